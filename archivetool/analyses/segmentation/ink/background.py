"""Find the parts of an image that cannot hold ink: a dark bed, and the border of a 1-bit scan."""

from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from archivetool.imaging.resample import reduce_by
from archivetool.interfaces import Image, Region

CELL_PX = 4
MARGIN_CELLS = 3
"""The cells beside a page that are never background, as its outline may be inexact."""
MAX_BRIGHTNESS_RATIO = 0.55
"""The brightness of the background relative to the paper's."""
MAX_BORDER_INSET = 0.015
"""The white gap between a black border and the image's edge, as a fraction of the longer side."""
MIN_BORDER_LENGTH = 0.08
"""The length of a border as a fraction of its side. A letter that the edge cuts is shorter."""


def find_dark_background(overview: np.ndarray, page_polygons: Sequence[np.ndarray]) -> np.ndarray:
    """Return where `overview` is both dark and outside `page_polygons`.

    Requiring both means that a wrong outline alone loses no writing.
    """
    grey = reduce_by(cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY), CELL_PX)
    page = np.zeros_like(grey)
    for polygon in page_polygons:
        cv2.fillPoly(page, [(polygon / CELL_PX).astype(np.int32)], 1)
    paper = np.median(grey[page > 0]) if page.any() else 0
    near_page = cv2.dilate(page, np.ones((2 * MARGIN_CELLS + 1,) * 2, np.uint8))
    is_dark = cv2.medianBlur(grey, 9) < MAX_BRIGHTNESS_RATIO * paper
    cells = is_dark & (near_page == 0)
    height, width = overview.shape[:2]
    return cells.repeat(CELL_PX, axis=1).repeat(CELL_PX, axis=0)[:height, :width]


def find_detached_black(overview: np.ndarray) -> np.ndarray:
    """Return the black shapes that reach no edge: they are ink, wherever the page outline runs."""
    black = cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY) < 128
    labels = cv2.connectedComponents(black.view(np.uint8), connectivity=4)[1]
    inset_px = max(round(MAX_BORDER_INSET * max(black.shape)), 1)
    edges = (labels[:inset_px], labels[-inset_px:], labels[:, :inset_px], labels[:, -inset_px:])
    detached = black & ~np.isin(labels, np.concatenate([edge.ravel() for edge in edges]))
    return cv2.dilate(detached.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def find_black_border(overview: np.ndarray) -> np.ndarray:
    """Return the black runs of `overview` that start at an edge and extend along it."""
    black = cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY) < 128
    border = np.zeros_like(black)
    inset_px = max(round(MAX_BORDER_INSET * max(black.shape)), 1)
    for quarter_turns in range(4):
        rows = np.rot90(black, quarter_turns)
        before_black = ~np.logical_or.accumulate(rows[:inset_px], axis=0)
        passable = rows.copy()
        passable[:inset_px] |= before_black
        runs = np.logical_and.accumulate(passable, axis=0) & rows
        # Dilating across the edge first joins the steps of a border that is slightly skewed.
        thickened = cv2.dilate(runs.view(np.uint8), np.ones((5, 1), np.uint8))
        line = np.ones((1, round(MIN_BORDER_LENGTH * rows.shape[1]) | 1), np.uint8)
        is_long = cv2.morphologyEx(thickened, cv2.MORPH_OPEN, line, borderValue=0)
        # The ragged inner side of a border is the rest of its runs, up to a limited depth.
        is_near = cv2.dilate(is_long, np.ones((inset_px | 1, 1), np.uint8)) > 0
        np.rot90(border, quarter_turns)[runs & is_near] = True
    return cv2.dilate(border.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def find_foreground_area(image: Image, background_mask: np.ndarray, reduction: int) -> Region:
    """Return the full-size bounding box of what `background_mask`, at `reduction`, leaves."""
    x, y, width, height = (
        value * reduction for value in cv2.boundingRect((~background_mask).view(np.uint8))
    )
    return Region(x, y, min(width, image.width - x), min(height, image.height - y))


def clear_background(
    bands: Iterable[np.ndarray], background_mask: np.ndarray, reduction: int
) -> Iterator[np.ndarray]:
    """Yield the full-size `bands` without `background_mask`, which is at `reduction`."""
    top = 0
    for band in bands:
        rows = background_mask[top // reduction : -(-(top + len(band)) // reduction)]
        if rows.any():
            expanded = rows.repeat(reduction, axis=1)[:, : band.shape[1]]
            band &= ~expanded.repeat(reduction, axis=0)[: len(band)]
        top += len(band)
        yield band
