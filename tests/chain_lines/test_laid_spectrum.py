"""Laid lines are measured on bare paper, and no other periodic pattern is taken for them."""

import csv
from contextlib import closing

import cv2
import numpy as np
import pytest

from archivetool.analyses.chain_lines.laid_spectrum import add_laid_lines
from archivetool.records.chain_lines import Leaf
from archivetool.simulation.books import PX_PER_MM, render_page
from archivetool.sources.images import open_image


def measure_file(path, **fields):
    with closing(open_image(path)) as image:
        add_laid_lines(leaf := Leaf(lines=[], **fields), image)
    return leaf


def measure_pixels(tmp_path, pixels, quality=85, **fields):
    cv2.imwrite(str(path := tmp_path / "page.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return measure_file(path, **fields)


def render_wove_page():
    return render_page(np.random.default_rng(1), 1, False, contrast=0)


def add_waves(page, *waves):
    """Return `page` with a sinusoid of 1% for each (x, y) frequency in `waves`."""
    y, x = np.indices(page.shape)
    return cv2.convertScaleAbs(
        page * (1 + 0.01 * sum(np.sin(2 * np.pi * (fx * x + fy * y)) for fx, fy in waves))
    )


def add_ruling(page, pitch_px):
    rows = np.arange(len(page)) % pitch_px < 1
    return cv2.convertScaleAbs(page * (1 - 0.04 * rows[:, None]))


def add_show_through(page):
    """Return a blank page on which rows of small type show through."""
    rng, (height, width) = np.random.default_rng(0), page.shape
    letters = (rng.random(page.shape) < 0.3) & (np.arange(height)[:, None] % 12 < 6)
    tone = 200 - 12 * cv2.GaussianBlur(np.float32(letters), (0, 0), 1.2)
    return cv2.convertScaleAbs(tone + rng.normal(0, 1, (height, width)))


@pytest.mark.parametrize("is_vertical", [False, True])
@pytest.mark.parametrize("period_mm", [0.7, 8 / PX_PER_MM, 1.6])
def test_period_and_orientation(tmp_path, period_mm, is_vertical):
    leaf = measure_pixels(
        tmp_path, render_page(np.random.default_rng(0), period_mm, is_vertical, 0.003)
    )
    assert leaf.laid_lines.period_px == pytest.approx(period_mm * PX_PER_MM, rel=0.02)
    assert leaf.laid_lines.orientation == ("vertical" if is_vertical else "horizontal")
    assert leaf.paper_type == "laid"


@pytest.mark.parametrize(("period_px", "sharpness"), [(8, 1), (7.7, 99)])
def test_lines_on_the_jpeg_grid_and_sharp_lines(tmp_path, period_px, sharpness):
    page = render_wove_page()
    wave = (sharpness * np.sin(2 * np.pi * np.arange(len(page)) / period_px)).clip(-1, 1)
    leaf = measure_pixels(tmp_path, cv2.convertScaleAbs(page * (1 + 0.015 * wave[:, None])))
    assert leaf.laid_lines.period_px == pytest.approx(period_px, rel=0.01)


def test_each_leaf_of_an_opening_is_measured_within_its_outline(tmp_path):
    pages = [render_page(np.random.default_rng(0), period, False, 0.003) for period in (0.9, 1.3)]
    height, width = pages[0].shape
    for index, period_mm in enumerate((0.9, 1.3)):
        outline = [(index * width, 0), ((index + 1) * width, height)]
        leaf = measure_pixels(tmp_path, np.hstack(pages), outline=outline)
        assert leaf.laid_lines.period_px == pytest.approx(period_mm * PX_PER_MM, rel=0.02)


NEGATIVES = {
    "wove": lambda page: page,
    "wire mesh": lambda page: add_waves(page, (0.2, 0), (0, 0.27), (0.1, 0.135)),
    "ruling": lambda page: add_ruling(page, 47.3),
    "fine ruling": lambda page: add_ruling(page, 15.7),
    "show-through": add_show_through,
    "blank": lambda page: np.full_like(page, 255),
    "black": np.zeros_like,
    "tiny": lambda page: page[:10, :10],
    "bilevel": lambda page: np.uint8(page > 128) * 255,
}


@pytest.mark.parametrize("quality", [40, 90])
@pytest.mark.parametrize("kind", NEGATIVES)
def test_other_patterns_are_not_laid_lines(tmp_path, kind, quality):
    leaf = measure_pixels(tmp_path, NEGATIVES[kind](render_wove_page()), quality)
    assert (leaf.laid_lines, leaf.paper_type) == (None, "unknown")


def test_real_wove_paper_and_parchment(reference_data):
    paths = sorted((reference_data / "chain-lines/none/images").iterdir())
    assert paths and not [path.name for path in paths if measure_file(path).laid_lines]


def test_real_library_scans(reference_data):
    with (reference_data / "laid-paper/pages.csv").open() as table:
        rows = list(csv.DictReader(table))
    measured_count = 0
    for row in rows:
        if laid_lines := measure_file(
            reference_data / "laid-paper/images" / row["file"]
        ).laid_lines:
            assert laid_lines.orientation == row["laid_orientation"], row
            assert laid_lines.period_px == pytest.approx(float(row["laid_period_px"]), rel=0.05), (
                row
            )
            measured_count += 1
    assert measured_count >= 18
