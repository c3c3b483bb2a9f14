"""Add strokes that are too wide for the working scale, such as headlines, from a coarser scale."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from archivetool.analyses.segmentation.ink.features import estimate_background
from archivetool.interfaces import Image, Region

COARSE_FACTOR = 8
"""The ratio of the coarse scale's reduction to the working scale's."""
MIN_COARSE_SIDE_PX = 48
MIN_WIDTH_CELLS = 3
"""Narrower strokes at the coarse scale are left to the working scale."""
MAX_CONTACT = 0.4
"""The greatest fraction of the image's side along which it may cut a letter."""
MIN_CONTRAST_RATIO, MIN_WIDE_CONTRAST = 0.85, 0.45
"""A wide stroke's least contrast, relative to the page's ink and in itself. Stains and words that
the coarse scale has merged have less."""


def compute_wide_stroke_thresholds(
    coarse_rgb: np.ndarray, coarse_ink: np.ndarray, contrast: float
) -> np.ndarray:
    """Return the green level below which a pixel belongs to a wide stroke, or 0 away from them.

    `coarse_ink` is the ink mask of the positive `coarse_rgb`, whose ink has the given `contrast`.
    A dark shape that is mostly ink is kept whole. Bindings and the bed are left out.
    """
    green = cv2.extractChannel(coarse_rgb, 1)
    paper = estimate_background(green).astype(np.float32)
    min_contrast = max(MIN_CONTRAST_RATIO * contrast, MIN_WIDE_CONTRAST)
    is_dark = green < paper * (1 - min_contrast)
    _, shapes = cv2.connectedComponents(is_dark.view(np.uint8), connectivity=4)
    areas = np.bincount(shapes.ravel())
    is_mostly_ink = 2 * np.bincount(shapes[coarse_ink], minlength=len(areas)) > areas
    is_stroke = is_dark & (coarse_ink | is_mostly_ink[shapes])
    window = np.ones((MIN_WIDTH_CELLS,) * 2, np.uint8)
    cores = cv2.morphologyEx(is_stroke.view(np.uint8), cv2.MORPH_OPEN, window)
    cores[_find_edge_shapes(shapes)] = 0
    midpoint = (paper + cv2.erode(green, np.ones((5, 5), np.uint8))) / 2
    return midpoint.astype(np.uint8) * cv2.dilate(cores, window)


def _find_edge_shapes(shapes: np.ndarray) -> np.ndarray:
    """Return where the labelled `shapes` reach two sides of the image, or run along one."""
    sides = (shapes[0], shapes[-1], shapes[:, 0], shapes[:, -1])
    contacts = np.array(
        [np.bincount(side, minlength=shapes.max() + 1) / len(side) for side in sides]
    )
    return ((np.count_nonzero(contacts, axis=0) > 1) | (contacts.max(axis=0) > MAX_CONTACT))[shapes]


def add_wide_strokes(
    bands: Iterable[np.ndarray],
    image: Image,
    thresholds: np.ndarray,
    reduction: int,
    is_negative: bool,
) -> Iterator[np.ndarray]:
    """Yield `bands` with the pixels of `image` below `thresholds`, which are at `reduction`."""
    top = 0
    for band in bands:
        rows = thresholds[np.arange(top, top + len(band)) // reduction]
        column, y, column_count, height = cv2.boundingRect(rows)
        if height:
            x = column * reduction
            width = min(column_count * reduction, image.width - x)
            green = cv2.extractChannel(image.read(Region(x, top + y, width, height)), 1)
            limits = rows[y : y + height, column : column + column_count].repeat(reduction, axis=1)
            band[y : y + height, x : x + width] |= (~green if is_negative else green) < limits[
                :, :width
            ]
        top += len(band)
        yield band
