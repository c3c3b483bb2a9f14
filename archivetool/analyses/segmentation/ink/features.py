"""Measure the paper's tone, and the darkness and width of strokes, in 8-bit images."""

import cv2
import numpy as np

from archivetool.imaging.local_mean import resize_like
from archivetool.imaging.resample import reduce_by

BACKGROUND_CELL_PX = 4
BACKGROUND_WINDOW_CELLS = 11
"""A dark shape wider than this many cells, or about ten strokes, counts as background."""
BLACK_LEVEL = 24
"""Added to the background level, so that noise in a black area has little contrast."""
MIN_CONTRAST = 0.1
"""The lower limit of the ink contrast, which limits the gain on a blank page's texture."""
CONTRAST_QUANTILE = 0.75


def estimate_background(pixels: np.ndarray) -> np.ndarray:
    """Return `pixels` with their dark strokes removed by a morphological closing."""
    window = np.ones((BACKGROUND_WINDOW_CELLS, BACKGROUND_WINDOW_CELLS), np.uint8)
    closed = cv2.morphologyEx(reduce_by(pixels, BACKGROUND_CELL_PX), cv2.MORPH_CLOSE, window)
    return resize_like(cv2.blur(closed, (3, 3)), pixels)


def compute_darkness(rgb: np.ndarray) -> np.ndarray:
    """Return the fraction of the background's light that each pixel of `rgb` absorbs."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    paper = estimate_background(grey).astype(np.float32)
    return (paper - grey) / (paper + BLACK_LEVEL)


def estimate_ink_contrast(darkness_of_ink: np.ndarray) -> float:
    """Return the typical darkness of a page's ink, given `darkness_of_ink` at its pixels."""
    if not darkness_of_ink.size:
        return MIN_CONTRAST
    return max(float(np.quantile(darkness_of_ink, CONTRAST_QUANTILE)), MIN_CONTRAST)


def estimate_stroke_width_px(ink: np.ndarray) -> float | None:
    """Return twice the area of the mask `ink` over its perimeter, which pixel edges overstate by 4
    / pi. An empty mask gives None."""
    edges = np.count_nonzero(np.diff(ink, axis=-1)) + np.count_nonzero(np.diff(ink, axis=-2))
    return 8 / np.pi * np.count_nonzero(ink) / edges if edges else None
