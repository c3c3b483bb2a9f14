"""Find the four corners of a sheet that lies wholly in the frame, on a plain background."""

import cv2
import numpy as np

from archivetool.imaging.resample import choose_reduction, rescale_points
from archivetool.imaging.sheet import SheetRegion, find_sheet_regions
from archivetool.interfaces import Image
from archivetool.records.base import Point

WORKING_SIDE_PX = 1000
MIN_AREA_FRACTION = 0.08
MIN_FILL = 0.9
"""A region that fills less of its bounding rectangle is torn, or touches a ruler or a chart."""
MIN_STEP = 8
"""The least difference in grey levels between the foreground and the background."""
LIGHT_TABLE_LEVEL = 240
RIM_PX = 7


def find_sheet_outline(image: Image) -> list[Point]:
    """Return the sheet's corners, or [] if there is none. The frame's edge is never returned."""
    reduction = choose_reduction(image, WORKING_SIDE_PX)
    grey = image.read(reduction=reduction, grey=True)
    grey = cv2.medianBlur(cv2.convertScaleAbs(grey, alpha=255 / np.iinfo(grey.dtype).max), 3)
    mask = np.ones(grey.shape, np.uint8)
    for _ in range(2):  # a light table may show in a black mask, with the sheet on it
        if (sheet := _find_rectangular_region(grey, mask)) is None:
            return []
        mask = sheet.draw_mask()
        if np.median(grey[_get_border_mask(mask)]) < LIGHT_TABLE_LEVEL:
            break
        if _find_rectangular_region(grey, mask) is None:  # blank white paper
            break
        if np.median(grey[mask > 0]) >= LIGHT_TABLE_LEVEL:  # white paper with a drawing on it
            return []
    assert sheet is not None
    corners = rescale_points(sheet.fit_corners(), reduction)
    return [(x, y) for x, y in corners.round(1).tolist()]


def _get_border_mask(mask: np.ndarray) -> np.ndarray:
    inner = _erode_mask(mask, 2)
    return inner > _erode_mask(inner, RIM_PX)


def _erode_mask(mask: np.ndarray, radius_px: int) -> np.ndarray:
    kernel = np.ones((2 * radius_px + 1,) * 2, np.uint8)
    return cv2.erode(mask, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=0)


def _find_rectangular_region(grey: np.ndarray, mask: np.ndarray) -> SheetRegion | None:
    """Return the largest region within `mask` that differs from the grey level of its border."""
    if not (border := grey[_get_border_mask(mask)]).size:
        return None
    inside = _erode_mask(mask, 2)
    difference = cv2.absdiff(grey, np.full_like(grey, np.median(border))) * inside
    noise = 6 * np.median(np.abs(border - np.median(border)))
    differing = difference[difference > max(noise, MIN_STEP)]
    if not differing.size:
        return None
    foreground = (difference > max(np.median(differing) / 2, noise)).view(np.uint8)
    foreground = cv2.morphologyEx(foreground, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    if not (regions := find_sheet_regions(foreground, MIN_AREA_FRACTION)):
        return None
    x, y = regions[0].contour.T
    is_truncated = (_erode_mask(inside, 1)[y, x] == 0).mean() > 0.02
    return None if is_truncated or regions[0].measure_fill() < MIN_FILL else regions[0]
