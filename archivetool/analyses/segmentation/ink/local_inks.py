"""Writing that is paler than the page's main ink but cannot be show-through.

Show-through is diffuse and has the main ink's colour, so red ink and hairline type are kept
whatever the page's ink contrast is.
"""

import cv2
import numpy as np

from archivetool.analyses.segmentation.ink.features import BLACK_LEVEL, estimate_background

MIN_RED_EXCESS, FULL_RED_EXCESS = 0.06, 0.14
"""The range over which a pixel becomes red ink: its green darkness less 1.5 times its red one."""
RED_DARKNESS_GAIN, MAX_RED_DARKNESS = 1.7, 0.72
RED_SAMPLING_STEP, MIN_RED_FRACTION = 4, 0.0005
HAIRLINE_WINDOW_PX, DENSITY_WINDOW_PX = 3, 31
MIN_HAIRLINE_DARKNESS = 0.17
MIN_HAIRLINE_DENSITY = 0.05
"""Tiny type and hatching cover this fraction of a window. A rule, a crease or fibres do not."""
MIN_GAP_RATIOS = (0.9, 0.7)
"""The brightness between hairlines, relative to the nearby and to the brightest paper."""


def darken_red_ink(rgb: np.ndarray) -> np.ndarray:
    """Return `rgb` with its red strokes redrawn in a dark neutral ink."""
    samples = np.ascontiguousarray(rgb[::RED_SAMPLING_STEP, ::RED_SAMPLING_STEP])
    is_red = _measure_red_ink(samples, estimate_background(samples))[1] > 0.9
    if is_red.mean() < MIN_RED_FRACTION:
        return rgb
    paper = estimate_background(rgb)
    darkness, redness = _measure_red_ink(rgb, paper)
    # A gain that clips would widen the strokes, so it is limited by the nearby peak.
    peak = cv2.dilate(darkness, np.ones((7, 7), np.uint8))
    gain = MAX_RED_DARKNESS / np.maximum(peak, MAX_RED_DARKNESS / RED_DARKNESS_GAIN)
    opacity = darkness.clip(0) * gain
    redrawn = cv2.blendLinear(np.zeros_like(paper), paper, opacity, 1 - opacity)
    redness = cv2.dilate(redness, np.ones((3, 3), np.uint8))  # includes the strokes' pale rims
    return cv2.blendLinear(redrawn, rgb, redness, 1 - redness)


def find_dense_hairlines(rgb: np.ndarray, ink_mask: np.ndarray) -> np.ndarray:
    """Return the pixels of densely packed strokes under 3 px wide that `ink_mask` lacks."""
    green = cv2.extractChannel(rgb, 1)
    window = np.ones((HAIRLINE_WINDOW_PX,) * 2, np.uint8)
    closed = cv2.morphologyEx(green, cv2.MORPH_CLOSE, window)
    fraction = 1 - MIN_HAIRLINE_DARKNESS
    is_thin = green < cv2.addWeighted(closed, fraction, closed, 0, -BLACK_LEVEL * (1 - fraction))
    missed = is_thin.view(np.uint8) > cv2.dilate(ink_mask.view(np.uint8), window)
    density = cv2.blur(missed * np.uint8(255), (DENSITY_WINDOW_PX,) * 2)
    is_dense = (density > 255 * MIN_HAIRLINE_DENSITY).view(np.uint8)
    # An area must be wider than the window, which the band along a line is not.
    side = DENSITY_WINDOW_PX + 2 * HAIRLINE_WINDOW_PX
    areas = cv2.erode(is_dense, np.ones((side, side), np.uint8), borderValue=0)
    if not areas.any():
        return np.zeros_like(ink_mask)
    areas = cv2.dilate(areas, np.ones((2 * side - 1,) * 2, np.uint8)) > 0
    paper = estimate_background(green)
    # Dirt, a binding's weave and a halftone are as fine, but have no bare paper in their gaps.
    gap_level = cv2.blur(cv2.dilate(green, window), (side, side))
    on_paper = gap_level > np.maximum(MIN_GAP_RATIOS[0] * paper, MIN_GAP_RATIOS[1] * paper.max())
    return areas & on_paper & (is_thin | (green < 0.7 * paper))


def _measure_red_ink(rgb: np.ndarray, paper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's green darkness, and how red it is from 0 to 1."""
    red, green = (
        (paper[..., channel] - rgb[..., channel].astype(np.float32))
        / (paper[..., channel] + np.float32(BLACK_LEVEL))
        for channel in (0, 1)
    )
    excess = green - 1.5 * red.clip(0)
    return green, ((excess - MIN_RED_EXCESS) / (FULL_RED_EXCESS - MIN_RED_EXCESS)).clip(0, 1)
