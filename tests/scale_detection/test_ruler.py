import cv2
import numpy as np
import pytest
from PIL import Image

from archivetool.analyses.scale_detection.outline import find_sheet_outline
from archivetool.analyses.scale_detection.ruler import read_ruler
from archivetool.sources.images import open_image
from tests.rulers import AMBIGUOUS, KINDS, simulate_ruler_capture
from tests.sheets import simulate_sheet


@pytest.fixture
def open_as_jpeg(tmp_path):
    def open_pixels(pixels):
        Image.fromarray(pixels).save(tmp_path / "capture.jpg", quality=90)
        return open_image(tmp_path / "capture.jpg")

    return open_pixels


def test_most_rulers_are_read_and_none_wrongly(open_as_jpeg):
    ratios = []
    for seed, graduation in enumerate([*KINDS.values()] * 2):
        px_per_mm = np.random.default_rng(seed).uniform(3.5, 5) / min(graduation[0], 1) ** 0.7
        if ruler := read_ruler(open_as_jpeg(simulate_ruler_capture(seed, graduation, px_per_mm))):
            ratios.append(ruler.px_per_mm / px_per_mm)
    assert len(ratios) >= 12
    assert ratios == pytest.approx([1] * len(ratios), abs=0.005)


@pytest.mark.parametrize("kind", AMBIGUOUS)
def test_a_scale_of_unknown_unit_is_not_read(open_as_jpeg, kind):
    for seed, px_per_mm in enumerate((4.1, 6.1, 7.6)):
        assert (
            read_ruler(open_as_jpeg(simulate_ruler_capture(seed, AMBIGUOUS[kind], px_per_mm)))
            is None
        )


def test_laid_lines_and_graph_paper_are_not_rulers(open_as_jpeg):
    assert read_ruler(open_as_jpeg(simulate_sheet(dpi=200).pixels)) is None
    graph = np.full((600, 600), 240, np.uint8)
    for step, shade in ((5, 170), (25, 110), (50, 50)):
        graph[::step], graph[:, ::step] = shade, shade
    assert read_ruler(open_as_jpeg(graph)) is None


def test_real_rulers_are_read(reference_data, open_as_jpeg):
    (radiograph,) = (reference_data / "chain-lines/other/images").glob("RVR*")
    assert read_ruler(open_image(radiograph)).px_per_mm == pytest.approx(6.3, rel=0.01)
    sheets = sorted((reference_data / "chain-lines/traced/images").glob("*detail*"))[::5]
    for zoom, path in zip((0.8, 1.3, 1.9, 2.6), sheets, strict=False):
        pixels = cv2.resize(cv2.imread(str(path), 0), None, None, zoom, zoom, cv2.INTER_CUBIC)
        assert read_ruler(open_as_jpeg(pixels)).px_per_mm == pytest.approx(3.937 * zoom, rel=0.005)


@pytest.mark.parametrize("background", ["black", "light table", "light table in a mask"])
def test_the_outline_is_the_sheets_and_not_the_frames(open_as_jpeg, background):
    sheet = simulate_sheet(shape=(700, 600), margin_mm=20, skew_degrees=5)
    pixels = sheet.pixels if background == "black" else np.where(sheet.paper, sheet.pixels, 252)
    corners = np.array(
        find_sheet_outline(open_as_jpeg(np.pad(pixels, 40 * ("mask" in background))))
    )
    sides = np.sort(np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1))
    assert sides == pytest.approx(np.repeat([600, 700], 2) - 2 * 20 * 100 / 25.4, rel=0.005)


def test_a_sheet_that_runs_out_of_the_frame_has_no_outline(open_as_jpeg):
    assert find_sheet_outline(open_as_jpeg(simulate_sheet().pixels)) == []
    assert find_sheet_outline(open_as_jpeg(simulate_sheet(margin_mm=15).pixels[:, :400])) == []
