import json
import xml.etree.ElementTree as ElementTree
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import archivetool
from archivetool.analyses.watermarks.views import list_views
from archivetool.imaging.polylines import decode_path, draw_polylines
from archivetool.simulation.paper.light_table import HIGH_CONTRAST_APPEARANCE, render_backlit_sheet
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.structure import View, project_watermark
from archivetool.simulation.paper.surface_marks import draw_typescript
from archivetool.simulation.paper.watermark_motifs import fit_wires, generate_lily
from archivetool.sources.images import open_image
from archivetool.training.metrics.wires import compute_wire_f1

PX_PER_MM = 4
DPI = PX_PER_MM * 25.4
LILY = fit_wires(generate_lily(np.random.default_rng(0)), (0, 0), 40, 56)
WOVE = replace(HIGH_CONTRAST_APPEARANCE, wire=0, shadow=0, laid=0, watermark=3)


def simulate_marked_sheet(
    wires=LILY, appearance=HIGH_CONTRAST_APPEARANCE, shape=(560, 620), skew=0
):
    """Return a sheet with handwriting, and its watermark's wires in pixels."""
    rng = np.random.default_rng(3)
    mould, view = replace(Mould.random(rng), watermark=wires), View(shape, PX_PER_MM, skew)
    return render_backlit_sheet(rng, mould, view, appearance), project_watermark(mould, view)


def detect_watermarks(pixels, directory, **options):
    Image.fromarray(pixels).save(directory / "sheet.png")
    path, output_directory = directory / "sheet.png", directory / "out"
    return archivetool.detect(path, out=output_directory, only=["watermarks"], **options).watermarks


def find_image(directory, name):
    return next((directory / "out").rglob(name))


@pytest.mark.parametrize(
    ("zoom", "polarity", "is_transposed", "skew"),
    [(1, "bright", False, 0), (2.6, "dark", False, 1), (1.4, "bright", True, 9)],
)
def test_mark_is_traced_and_measured(tmp_path, zoom, polarity, is_transposed, skew):
    sheet, wires = simulate_marked_sheet(skew=skew)
    pixels = cv2.resize(sheet.pixels, None, None, zoom, zoom, cv2.INTER_CUBIC)
    expected = draw_polylines([wire * zoom - 0.5 for wire in wires], pixels.shape) > 0
    if is_transposed:
        pixels, expected = pixels.T.copy(), expected.T.copy()
    record = detect_watermarks(
        pixels if polarity == "bright" else ~pixels, tmp_path, dpi=DPI * zoom
    )
    (mark,) = record.marks
    mask = np.asarray(Image.open(find_image(tmp_path, record.mask)).convert("L")) > 127
    assert record.wires == polarity
    assert compute_wire_f1(expected, mask, 3 * zoom) > 88
    assert (mark.width_mm, mark.height_mm) == pytest.approx((40, 56), abs=2)
    offsets_mm = (
        np.array([np.interp(280, *line.T[::-1]) for line in sheet.lines]) - 310
    ) / PX_PER_MM
    offsets_mm *= np.cos(np.radians(skew))
    expected_distances = (
        -20 - offsets_mm[offsets_mm < -20].max(),
        offsets_mm[offsets_mm > 20].min() - 20,
    )
    assert mark.chain_line_distances_mm == pytest.approx(expected_distances, abs=1.5)
    assert len(decode_path(mark.wires)) == len(mark.wire_confidences)


def test_mark_on_wove_paper_is_found_without_a_scale(tmp_path):
    sheet, wires = simulate_marked_sheet(appearance=WOVE)
    (mark,) = detect_watermarks(sheet.pixels, tmp_path).marks
    points = np.concatenate(wires)
    assert mark.box == pytest.approx([*points.min(axis=0), *points.max(axis=0)], abs=10)
    assert (mark.width_mm, mark.chain_line_distances_px) == (None, None)


def test_countermark_and_fragment_at_the_edge_are_separate_marks(tmp_path):
    wires = [wire - (45, 0) for wire in LILY] + [wire + np.array([100, 10]) for wire in LILY]
    sheet, _ = simulate_marked_sheet(wires, shape=(480, 800))
    whole, fragment = detect_watermarks(sheet.pixels, tmp_path, dpi=DPI).marks
    assert (whole.width_mm, fragment.width_mm) == pytest.approx((40, 20), abs=2.5)


def test_stamp_and_its_show_through_are_not_marks(tmp_path):
    sheet, _ = simulate_marked_sheet(wires=[])
    stamp = draw_polylines([wire * PX_PER_MM + (170, 280) for wire in LILY], (560, 620), 3) / 255
    coverage = 0.7 * stamp + 0.2 * cv2.GaussianBlur(stamp[:, ::-1], (0, 0), 1.5)
    record = detect_watermarks((sheet.pixels * (1 - coverage)).astype(np.uint8), tmp_path)
    assert (record.marks, record.mask) == ([], None)


def test_page_without_paper_structure_runs_no_network(tmp_path):
    rng = np.random.default_rng(0)
    page = 230 - 0.8 * draw_typescript(rng, (900, 700), 4) + rng.normal(0, 2, (900, 700))
    Image.fromarray(page.astype(np.uint8)).save(tmp_path / "page.png")
    assert list_views(open_image(tmp_path / "page.png"), None) == []


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (64, 64), (70, 2500)])
def test_noise_of_any_shape_has_no_mark(tmp_path, shape):
    pixels = np.random.default_rng(0).normal(128, 20, shape).astype(np.uint8)
    assert detect_watermarks(pixels, tmp_path).marks == []


def test_new_scale_updates_millimetres_and_images_without_a_new_analysis(tmp_path):
    (tmp_path / "masters").mkdir()
    Image.fromarray(simulate_marked_sheet()[0].pixels).save(tmp_path / "masters/sheet.png")
    sidecars = []
    for options in ({}, {"dpi": DPI}):
        archivetool.scan(
            tmp_path / "masters", out=tmp_path / "out", only=["watermarks"], workers=1, **options
        )
        sidecars.append(json.loads(find_image(tmp_path, "sheet.png.json").read_text()))
    (before,), (after,) = (sidecar["watermarks"]["marks"] for sidecar in sidecars)
    assert sidecars[0]["provenance"]["watermarks"] == sidecars[1]["provenance"]["watermarks"]
    assert (before["width_mm"], after["width_mm"]) == (None, pytest.approx(40, abs=2))
    crop = Image.open(find_image(tmp_path, after["image"]))
    tracing = ElementTree.parse(find_image(tmp_path, after["tracing"])).getroot()
    assert crop.info["dpi"][0] == pytest.approx(DPI, rel=0.01)
    assert tracing.get("width") == f"{crop.width / PX_PER_MM:.2f}mm"
    assert find_image(tmp_path, sidecars[1]["watermarks"]["mask"]).exists()
