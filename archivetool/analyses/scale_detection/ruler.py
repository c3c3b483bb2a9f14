"""Read a ruler in the frame, and return nothing if the reading is ambiguous."""

import math

import cv2
import numpy as np

from archivetool.analyses.scale_detection.graduation import infer_mm_per_tick
from archivetool.analyses.scale_detection.perspective import compute_scale_change
from archivetool.analyses.scale_detection.tick_bands import find_tick_bands
from archivetool.imaging.resample import choose_reduction, reduce_by, rescale_points
from archivetool.interfaces import Image
from archivetool.records.ruler import Ruler

WORKING_SIDE_PX = 1500
SMALLEST_SIDE_PX = 200
MAX_DISAGREEMENT = 0.015
"""Two readings that differ by more than this are misread or lie in different planes."""


def read_ruler(image: Image) -> Ruler | None:
    reduction = choose_reduction(image, WORKING_SIDE_PX)
    grey = image.read(reduction=reduction, grey=True)
    pixels = cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_32F)
    readings: list[tuple[float, Ruler]] = []
    while max(pixels.shape) >= SMALLEST_SIDE_PX and not readings:
        for band in find_tick_bands(pixels):
            if mm := infer_mm_per_tick(band):
                start, middle, end = rescale_points(band.points, reduction).round(2).tolist()
                length_px, length_mm = math.dist(start, end), (band.cells.shape[1] - 1) * mm
                px_per_mm = round(length_px / length_mm, 4)
                readings.append(
                    (length_px, Ruler(start=start, middle=middle, end=end, px_per_mm=px_per_mm))
                )
        pixels, reduction = reduce_by(pixels, 2), reduction * 2
    if not readings:
        return None
    longest = max(readings, key=lambda reading: reading[0])[1]
    return longest if all(_is_consistent(longest, ruler) for _, ruler in readings) else None


def _is_consistent(ruler: Ruler, other: Ruler) -> bool:
    """Return whether `other` has the scale that the perspective of `ruler` implies at its place."""
    assert ruler.middle
    span = np.subtract(ruler.end, ruler.start)
    offset = (
        (np.add(other.start, other.end) - np.add(ruler.start, ruler.end)) / 2 @ span / (span @ span)
    )
    expected_log_ratio = compute_scale_change(ruler.start, ruler.middle, ruler.end) * offset
    return abs(math.log(other.px_per_mm / ruler.px_per_mm) - expected_log_ratio) <= MAX_DISAGREEMENT
