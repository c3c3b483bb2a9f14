"""Converts the page network's maps to one polygon a page, in reading order."""

import cv2
import numpy as np

from archivetool.analyses.segmentation.layout.shapes import (
    expand_to_pixel_edges,
    iterate_components,
    simplify_outline,
    split_instances,
    trace_outline,
)
from archivetool.imaging.resample import rescale_points

GRID_PIXELS = 250_000
"""The area at which the maps are thresholded and traced."""
MIN_CORE_FRACTION = 0.004
"""The smallest core that makes a page, as a fraction of the image."""
MIN_RELATIVE_PAGE_AREA = 0.25
"""A smaller region, relative to the largest page, is a label or a sliver of the facing page."""
PAGE_ASPECTS, OPENING_ASPECTS = (0.42, 2.0), (1.0, 2.0)
"""The range of width over height of a book's page, and of an upright book's opening."""
MIN_GUTTER_DEPTH = 5.0
"""How far the core's logit must fall in the middle of an opening."""
MAX_GAP_PX, MIN_GAP_DEPTH = 21, 2.5
MIN_SOLIDITY = 0.88
"""A mask that fills less of its convex hull has lost dark content, and is replaced by the hull."""
MIN_QUADRILATERAL_IOU = 0.96
"""A page that a quadrilateral fits this well is reported as one; a torn one keeps its outline."""


def extract_pages(logits: np.ndarray, size: np.ndarray) -> list[np.ndarray]:
    """Return the page polygons of an image of `size`, from its page and core `logits`.

    An image in which no page is detected has no visible edge, and is one page as a whole.
    """
    grid_size = (size * np.sqrt(GRID_PIXELS / size.prod())).round().clip(16).astype(int)
    page_logits, core_logits = (cv2.resize(plane, grid_size) for plane in logits)
    inside = (page_logits > 0) & ~_find_gaps(page_logits)
    masks = list(split_instances(inside, core_logits > 0, MIN_CORE_FRACTION * inside.size))
    masks = _join_halves(masks) or [np.ones_like(inside)]
    polygons = fit_page_polygons(
        [part for mask in masks for part in _split_opening(mask, core_logits)]
    )
    return [rescale_points(polygon, size / grid_size) for polygon in polygons]


def _find_gaps(page_logits: np.ndarray) -> np.ndarray:
    """Return the narrow valleys between stacked leaves, in which `page_logits` stay above zero."""
    depths = cv2.morphologyEx(page_logits, cv2.MORPH_BLACKHAT, np.ones((MAX_GAP_PX, 1), np.uint8))
    return (depths > MIN_GAP_DEPTH) & (page_logits < MIN_GAP_DEPTH)


def _join_halves(masks: list[np.ndarray]) -> list[np.ndarray]:
    """Join two `masks` that touch side by side, if neither has the proportions of a book's page.

    They are then two columns of one page, or the halves of a palm leaf beside its string.
    """
    if len(masks) != 2:
        return masks
    joined = masks[0] | masks[1]
    *boxes, joined_box = (cv2.boundingRect(mask.view(np.uint8)) for mask in (*masks, joined))
    are_halves = all(
        width < 0.75 * joined_box[2] and not PAGE_ASPECTS[0] < width / height < PAGE_ASPECTS[1]
        for _, _, width, height in boxes
    )
    return [joined] if are_halves and len(list(iterate_components(joined))) == 1 else masks


def _split_opening(mask: np.ndarray, core_logits: np.ndarray) -> list[np.ndarray]:
    """Split a `mask` with the proportions of an opening at a valley in the middle of its core.

    The network's input is square, so a faint gutter looks like the gap between two columns of
    text, and lowers the core without dividing it.
    """
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not OPENING_ASPECTS[0] < width / height < OPENING_ASPECTS[1]:
        return [mask]
    rows = core_logits[top + height // 5 : top + height - height // 5, left : left + width]
    left_half, middle, right_half = np.split(
        rows.mean(axis=0), [int(0.42 * width), int(0.58 * width)]
    )
    if min(left_half.max(), right_half.max()) - middle.min() < MIN_GUTTER_DEPTH:
        return [mask]
    is_left = np.arange(mask.shape[1]) <= left + len(left_half) + middle.argmin()
    return [mask & is_left, mask & ~is_left]


def fit_page_polygons(masks: list[np.ndarray]) -> list[np.ndarray]:
    """Return the polygons of the `masks` that are large enough to be pages, in reading order."""
    min_area = MIN_RELATIVE_PAGE_AREA * max(map(np.count_nonzero, masks), default=0)
    return sort_pages([_fit_polygon(mask) for mask in masks if np.count_nonzero(mask) >= min_area])


def sort_pages(polygons: list[np.ndarray]) -> list[np.ndarray]:
    """Sort `polygons` in rows from top to bottom, and each row from left to right."""
    rows: list[list[np.ndarray]] = []
    for polygon in sorted(polygons, key=lambda polygon: _compute_centre(polygon)[1]):
        if rows and all(_is_beside(polygon, neighbour) for neighbour in rows[-1]):
            rows[-1].append(polygon)
        else:
            rows.append([polygon])
    return [page for row in rows for page in sorted(row, key=lambda page: _compute_centre(page)[0])]


def _compute_centre(polygon: np.ndarray) -> np.ndarray:
    return (polygon.min(axis=0) + polygon.max(axis=0)) / 2


def _is_beside(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two pages overlap in y, and are further apart in x for their size."""
    mean_size = (np.ptp(first, axis=0) + np.ptp(second, axis=0)) / 2
    x_offset, y_offset = np.abs(_compute_centre(first) - _compute_centre(second)) / mean_size
    return bool(y_offset < min(x_offset, 0.6))


def _fit_polygon(mask: np.ndarray) -> np.ndarray:
    """Return a quadrilateral, clipped to the image, if one fits `mask`, and else its outline."""
    outline, size = trace_outline(mask), np.array(mask.shape[::-1])
    hull = cv2.convexHull(outline)
    if cv2.contourArea(outline) < MIN_SOLIDITY * cv2.contourArea(hull):
        mask = cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), hull.astype(np.int32), 1) > 0
        outline = trace_outline(mask)
    corners = _fit_quadrilateral(outline, size)
    if corners is not None:
        filled = cv2.fillPoly(np.zeros(mask.shape, np.uint8), [corners.round().astype(int)], 1)
        if np.count_nonzero(filled & mask) >= MIN_QUADRILATERAL_IOU * np.count_nonzero(
            filled | mask
        ):
            polygon = _clip_to_image(corners, size)
            return expand_to_pixel_edges(np.roll(polygon, -polygon.sum(axis=1).argmin(), axis=0))
    return simplify_outline(outline)


def _fit_quadrilateral(outline: np.ndarray, size: np.ndarray) -> np.ndarray | None:
    """Fit a robust line to each side of `outline`, ignoring clips, dog-ears and cut-off corners."""
    box = cv2.boxPoints(cv2.minAreaRect(outline))
    directions = np.roll(box, -1, axis=0) - box
    offsets = outline[:, None] - box
    distances = np.abs(offsets[..., 0] * directions[:, 1] - offsets[..., 1] * directions[:, 0])
    nearest_side = (distances / (np.linalg.norm(directions, axis=1) + 1e-6)).argmin(axis=1)
    if np.bincount(nearest_side, minlength=4).min() < 8:
        return None
    is_interior = ((outline > 0) & (outline < size - 1)).all(axis=1)
    lines = []
    for side in range(4):
        selected = nearest_side == side
        if is_interior[selected].mean() > 0.5:
            selected &= is_interior
        dx, dy, x, y = cv2.fitLine(outline[selected], cv2.DIST_L1, 0, 0.01, 0.001).ravel()
        lines.append([dy, -dx, dx * y - dy * x])
    corners = np.cross(lines, np.roll(lines, 1, axis=0))
    if np.abs(corners[:, 2]).min() < 0.5:  # The sine of the corner's angle.
        return None
    return corners[:, :2] / corners[:, 2:]


def _clip_to_image(corners: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Clip a quadrilateral to the image. A corner that is far outside becomes two vertices."""
    clamped = corners.clip(0, size - 1)
    if np.abs(clamped - corners).max() < 0.015 * size.max():
        return clamped
    frame = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (size - 1)
    _, polygon = cv2.intersectConvexConvex(corners.astype(np.float32), frame.astype(np.float32))
    return polygon[:, 0]
