"""Extracts the texture of the unprinted paper in a reflected-light scan."""

from typing import NamedTuple

import cv2
import numpy as np

BACKGROUND_REDUCTION = 4
MAX_LOG_CONTRAST = 0.09
"""A pixel that differs more from the local paper tone is ink, a stain or an edge."""
MIN_PAPER_BRIGHTNESS = 0.6
"""Areas below this fraction of the bright paper's tone are the scanner bed or a picture."""
INK_MARGIN_PX = 4
MIN_AREA_SIDE_PX = 21
"""Narrower gaps, such as those between rows of text, hold more of the text than of the paper."""
HIGH_PASS_SIDE_PX = 25
MAX_DEVIATIONS = 2.5
MAX_GRID_DEVIATION = 0.25
"""JPEG blocks are weaker than this fraction of the texture, or else show along both axes."""
MAX_CONTRAST_RATIO = 1.6
"""Areas with more than this multiple of the median contrast, such as show-through, fade out."""


class BarePaper(NamedTuple):
    texture: np.ndarray
    """High-pass filtered brightness in units of its local deviation; zero outside `mask`."""
    mask: np.ndarray
    """Float32: 1 on unprinted paper, and 0 elsewhere."""


def extract_bare_paper(grey: np.ndarray, grid_px: int) -> BarePaper:
    """Return the paper texture in `grey`, a float32 image on a scale of 0 to 255.

    Any pattern that repeats exactly every `grid_px` pixels, as JPEG blocks do, is removed.
    """
    log_grey = cv2.log(grey + 4)
    mask = _find_bare_paper(grey, log_grey)
    if not mask.any():
        return BarePaper(mask, mask)
    kernel = (HIGH_PASS_SIDE_PX, HIGH_PASS_SIDE_PX)
    coverage = cv2.blur(mask, kernel) + 1e-3
    texture = (log_grey - cv2.blur(log_grey * mask, kernel) / (coverage - 0.999e-3)) * mask
    deviation = cv2.sqrt(np.maximum(cv2.blur(texture * texture, kernel), 0) / coverage)
    typical = max(float(np.median(deviation[::4, ::4][mask[::4, ::4] > 0])), 1e-4)
    deviation = np.maximum(deviation, typical)
    texture = (texture / deviation).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
    weights = np.minimum(np.square(MAX_CONTRAST_RATIO * typical / deviation), 1) * mask
    texture -= _estimate_grid_pattern(texture, mask, grid_px)
    return BarePaper(texture * weights, mask)


def _find_bare_paper(grey: np.ndarray, log_grey: np.ndarray) -> np.ndarray:
    scale = 1 / BACKGROUND_REDUCTION
    reduced = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    background = cv2.medianBlur(cv2.convertScaleAbs(reduced), 15)
    # Dense print darkens the median, so the closing, which ignores print, bounds it from below.
    closed = cv2.morphologyEx(reduced, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    closed = cv2.medianBlur(cv2.convertScaleAbs(closed), 15)
    background = np.maximum(background, closed * np.float32(1 - MAX_LOG_CONTRAST / 2))
    min_tone = MIN_PAPER_BRIGHTNESS * np.quantile(background, 0.8)
    background = cv2.resize(background, grey.shape[::-1])
    contrast = cv2.GaussianBlur(log_grey, (5, 5), 1) - cv2.log(background + 4)
    is_bare = ((np.abs(contrast) < MAX_LOG_CONTRAST) & (background > min_tone)).view(np.uint8)
    side = MIN_AREA_SIDE_PX + 2 * INK_MARGIN_PX
    cores = cv2.erode(is_bare, np.ones((side, side), np.uint8))
    return cv2.dilate(cores, np.ones((MIN_AREA_SIDE_PX,) * 2, np.uint8)).astype(np.float32)


def _estimate_grid_pattern(texture: np.ndarray, mask: np.ndarray, grid_px: int) -> np.ndarray:
    """Return the mean of `texture` at each phase of the grid, repeated over the image."""
    row_count, column_count = (side // grid_px for side in texture.shape)
    sums, counts = (
        plane[: row_count * grid_px, : column_count * grid_px]
        .reshape(row_count, grid_px, -1)
        .sum(axis=0)
        .reshape(grid_px, column_count, grid_px)
        .sum(axis=1)
        for plane in (texture, mask)
    )
    pattern = sums / np.maximum(counts, 1)
    weaker, stronger = sorted(pattern.mean(axis=axis).std() for axis in (0, 1))
    if stronger > max(MAX_GRID_DEVIATION, 10 * weaker):
        pattern[:] = 0  # laid lines whose period happens to divide the grid's
    pattern = np.tile(pattern, (row_count + 1, column_count + 1))
    return pattern[: texture.shape[0], : texture.shape[1]]
