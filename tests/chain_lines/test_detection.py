from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from archivetool.analyses import chain_lines
from archivetool.analyses.chain_lines.analysis import measure_lines
from archivetool.analyses.chain_lines.geometry import Polyline
from archivetool.analyses.chain_lines.paper_image import render_paper_image
from archivetool.options import Options
from archivetool.simulation.paper.light_table import HIGH_CONTRAST_APPEARANCE, render_backlit_sheet
from archivetool.simulation.paper.mould import SIDE_MM, Mould
from archivetool.simulation.paper.page_layouts import draw_columns, draw_staves, draw_table
from archivetool.simulation.paper.structure import View, WireAppearance
from archivetool.simulation.paper.surface_marks import draw_handwriting
from archivetool.sources.images import open_image
from tests.sheets import compute_max_offset_px, save_sheet, simulate_sheet

MOULD = Mould.random(np.random.default_rng(5))


@pytest.fixture(scope="module")
def detect_lines(tmp_path_factory):
    analyse, path = (
        chain_lines.load_detector(Options()),
        tmp_path_factory.mktemp("sheets") / "sheet.tif",
    )

    def detect_in_pixels(pixels, analyse=analyse):
        Image.fromarray(np.ascontiguousarray(pixels)).save(path)
        return analyse(open_image(path)).record

    return detect_in_pixels


def get_endpoints(record):
    return np.array([[line.start, line.end] for line in record.lines])


@pytest.mark.parametrize(("dpi", "skew"), [(75, 0), (100, -19), (300, 7), (700, 1)])
def test_lines_are_found_at_any_resolution_and_skew(detect_lines, dpi, skew):
    sheet = simulate_sheet(1, (int(4.2 * dpi), int(5.6 * dpi)), dpi, mould=MOULD, skew_degrees=skew)
    record, px_per_mm = detect_lines(sheet.pixels), dpi / 25.4
    full_length_lines = [line for line in sheet.lines if np.ptp(line[:, 1]) > 3.8 * dpi]
    assert len(full_length_lines) <= len(record.lines) <= len(sheet.lines)
    assert compute_max_offset_px(record, full_length_lines) < 0.5 * px_per_mm
    assert np.median(record.intervals_px) / px_per_mm == pytest.approx(MOULD.spacing_mm, rel=0.04)
    assert record.laid_lines.period_px / px_per_mm == pytest.approx(MOULD.laid_period_mm, rel=0.03)
    assert (record.orientation, record.wires) == ("vertical", "bright")


def rotate_image(pixels, degrees):
    matrix = cv2.getRotationMatrix2D(np.array(pixels.shape[::-1]) / 2, degrees, 1)
    matrix[:, 2] += 100
    size = np.add(pixels.shape[::-1], 200)
    return cv2.warpAffine(
        pixels, matrix, size, flags=cv2.INTER_CUBIC, borderValue=int(pixels[0, 0])
    ), matrix


TRANSFORMS = {
    "turned": lambda p: (np.rot90(p), [[0, 1, 0], [-1, 0, p.shape[1] - 1]]),
    "mirrored": lambda p: (p[:, ::-1], [[-1, 0, p.shape[1] - 1], [0, 1, 0]]),
    "inverted": lambda p: (255 - p, np.eye(3)[:2]),
    "12-bit in 16": lambda p: (p.astype(np.uint16) * 16, np.eye(3)[:2]),
    "skewed": lambda p: rotate_image(p, 12),
    "enlarged": lambda p: (
        cv2.resize(p, None, None, 4, 4, cv2.INTER_CUBIC),
        [[4, 0, 1.5], [0, 4, 1.5]],
    ),
}


def assert_same_lines(detect_lines, pixels, transform):
    original, (transformed, matrix) = (
        get_endpoints(detect_lines(pixels)),
        TRANSFORMS[transform](pixels),
    )
    restored = cv2.transform(
        get_endpoints(detect_lines(transformed)), cv2.invertAffineTransform(np.array(matrix, float))
    )
    assert len(restored) == len(original) > 3
    assert np.sort(restored[..., 0].mean(axis=1)) == pytest.approx(
        original[..., 0].mean(axis=1), abs=2
    )


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transformed_image_gives_the_same_lines(detect_lines, transform):
    assert_same_lines(detect_lines, simulate_sheet(2, margin_mm=9).pixels, transform)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transformed_real_sheet_gives_the_same_lines(detect_lines, reference_data, transform):
    (path,) = (reference_data / "chain-lines/traced/images").glob("*1386*detail*")
    assert_same_lines(detect_lines, cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), transform)


def test_bent_and_fanning_lines_are_followed_to_the_papers_edge(detect_lines):
    sheet = simulate_sheet(
        3, (800, 700), mould=MOULD, margin_mm=15, bow_per_mm=8e-4, keystone=(0, 4e-4)
    )
    record = detect_lines(sheet.pixels)
    assert compute_max_offset_px(record, [line for line in sheet.lines if len(line) > 75]) < 1.5
    middle = record.lines[len(record.lines) // 2]
    assert np.abs(np.array(middle.points)[[0, -1], 0].mean() - middle.points[12][0]) > 8
    assert (middle.start[1], middle.end[1]) == pytest.approx((59, 741), abs=16)


def test_a_missing_line_is_flagged_and_not_filled_in(detect_lines):
    removed_index = np.abs(MOULD.chain_mm - SIDE_MM / 2).argmin()
    mould = replace(MOULD, chain_mm=np.delete(MOULD.chain_mm, removed_index))
    sheet = simulate_sheet(4, (520, 800), mould=mould, margin_mm=6)
    record = detect_lines(sheet.pixels)
    assert len(record.lines) == len(sheet.lines)
    assert [note.code for note in record.needs_review] == ["missing_line"]


def test_a_narrow_interval_at_the_edge_is_kept(detect_lines):
    mould = MOULD.add_narrow_interval(np.random.default_rng(0), SIDE_MM / 2 + 65)
    sheet = simulate_sheet(5, (520, 720), mould=mould, margin_mm=6)
    record = detect_lines(sheet.pixels)
    assert len(record.lines) == len(sheet.lines)
    assert record.intervals_px[-1] < 0.72 * record.intervals_px[-2]
    assert record.needs_review == []


def test_laid_lines_that_do_not_show_are_null(detect_lines):
    record = detect_lines(
        simulate_sheet(6, (520, 700), look=replace(HIGH_CONTRAST_APPEARANCE, laid=0)).pixels
    )
    assert record.lines
    assert record.laid_lines is None


@pytest.mark.parametrize("kind", ["wove", "ruled", "table", "folded", "black"])
def test_pages_without_chain_lines_give_no_lines(detect_lines, kind):
    rng = np.random.default_rng(7)
    page = render_backlit_sheet(rng, None, View((900, 700), 4), margin_mm=8, ink=0).pixels * 1.0
    rows = np.arange(90, 850, 58)
    if kind == "ruled":
        page[rows, 40:-40] *= 0.85
        page *= 1 - draw_handwriting(rng, page.shape, 4, rows[:8] - 3) / 400
    elif kind == "table":
        page[60:-60, 70:660:96] *= 0.8
        page[rows[::2], 70:646] *= 0.8
    elif kind == "folded":
        page[40:-40, [240, 241, 242, 470, 471, 472]] *= 0.85
    assert detect_lines((page * (kind != "black")).astype(np.uint8)).lines == []


def test_precisions_agree(detect_lines, monkeypatch):
    pixels = simulate_sheet(8, margin_mm=8).pixels
    monkeypatch.setenv("ARCHIVETOOL_PRECISION", "float32")
    exact = detect_lines(pixels, chain_lines.load_detector(Options(batch_size=2)))
    assert exact.intervals_px == pytest.approx(detect_lines(pixels).intervals_px, abs=0.3)


def test_sheet_edge_at_the_typical_interval_is_not_a_line(detect_lines):
    sample = Path(__file__).parents[2] / "sample_data/sheets/letter-3.jpg"
    assert len(detect_lines(np.asarray(Image.open(sample))).lines) == 6


@pytest.mark.parametrize("seed", [100, 123, 209])
def test_rows_of_writing_are_not_laid_lines(tmp_path, seed):
    rng = np.random.default_rng(seed)
    mould, _, appearance = Mould.random(rng), WireAppearance.random(rng), WireAppearance.random(rng)
    dpi, path = rng.uniform(85, 170), tmp_path / "sheet.tif"
    sheet = save_sheet(path, 11, dpi, shape=(1100, 900), look=appearance, mould=mould)
    laid = measure_lines(open_image(path), [Polyline(line, 1) for line in sheet.lines]).laid_lines
    period_mm = laid and laid.period_px * 25.4 / dpi
    assert period_mm == (pytest.approx(mould.laid_period_mm, 0.05) if appearance.laid else None)


@pytest.mark.parametrize(("laid", "quality"), [(0.9, 95), (0, 12), (0, 30)])
def test_laid_lines_8_px_apart_are_distinguished_from_jpeg_blocks(tmp_path, laid, quality):
    appearance, dpi = replace(HIGH_CONTRAST_APPEARANCE, laid=laid), 8 / MOULD.laid_period_mm * 25.4
    sheet = simulate_sheet(shape=(800, 800), dpi=dpi, look=appearance, mould=MOULD)
    Image.fromarray(sheet.pixels).save(path := tmp_path / "sheet.jpg", quality=quality)
    laid_lines = measure_lines(
        open_image(path), [Polyline(line, 1) for line in sheet.lines]
    ).laid_lines
    assert (laid_lines and laid_lines.period_px) == (pytest.approx(8, 0.03) if laid else None)


@pytest.mark.parametrize(
    ("layout", "is_show_through"),
    [
        *((layout, False) for layout in (draw_columns, draw_table, draw_staves)),
        (draw_columns, True),
        (draw_table, True),
        pytest.param(
            draw_staves,
            True,
            marks=pytest.mark.xfail(
                reason="the bundled network was not trained on show-through staves", strict=True
            ),
        ),
    ],
)
def test_columns_tables_and_staves_are_not_chain_lines(detect_lines, layout, is_show_through):
    rng = np.random.default_rng(21)
    page = render_backlit_sheet(rng, None, View((700, 640), 4), ink=0).pixels
    ink = cv2.GaussianBlur(layout(rng, page.shape, 4), (0, 0), 1.5 if is_show_through else 0.5)
    pixels = page * (1 - ink / 255 * (0.2 if is_show_through else 0.8))
    assert detect_lines(pixels.astype(np.uint8)).lines == []


@pytest.mark.parametrize("name", ["newspaper-43.jpg", "newspaper-101.jpg", "scots-frag.tif"])
def test_real_newspaper_columns_are_not_chain_lines(detect_lines, reference_data, name):
    record = detect_lines(cv2.imread(str(reference_data / "ordinary/images" / name), 0))
    assert (record.lines, record.laid_lines) == ([], None)


def test_paper_image_keeps_a_dark_watermark_and_removes_ink(tmp_path):
    pixels = render_backlit_sheet(np.random.default_rng(9), None, View((520, 600), 4), ink=0).pixels
    wire, ink = np.zeros((2, *pixels.shape), np.uint8)
    cv2.circle(wire, (200, 260), 60, 1, 3)
    cv2.circle(ink, (420, 260), 60, 1, 3)
    pixels = pixels * (1 - 0.25 * wire) * (1 - 0.85 * ink)
    Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "sheet.tif")
    paper = render_paper_image(open_image(tmp_path / "sheet.tif"))
    assert np.median(paper[wire > 0]) < 80
    assert np.median(paper[ink > 0]) > 110
