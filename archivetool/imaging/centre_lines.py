"""Convert strokes in a mask or a line drawing to polylines along their centres."""

from itertools import pairwise

import cv2
import numpy as np
from skimage.morphology import skeletonize

from archivetool.imaging.polylines import compute_length
from archivetool.imaging.resample import rescale_points

SIMPLIFICATION_PX = 0.4
MAX_DRAWING_SIDE_PX = 1200
MIN_CHAIN_LINE_FRACTION = 0.8
"""A drawn chain line covers at least this fraction of the drawing's extent in its direction."""


def trace_centre_lines(mask: np.ndarray, min_branch_px: float = 3) -> list[np.ndarray]:
    """Return the skeleton of the boolean `mask` as polylines between junctions and end points.

    Branches with a free end that are shorter than `min_branch_px` are dropped.
    """
    width = mask.shape[1] + 2
    pixels = set(np.flatnonzero(np.pad(skeletonize(mask), 1)).tolist())
    neighbours = {pixel: _list_neighbours(pixel, pixels, width) for pixel in sorted(pixels)}
    degrees = {pixel: len(adjacent) for pixel, adjacent in neighbours.items()}
    polylines = []
    # Walks start at junctions and end points; only closed loops remain after those.
    for start in sorted(neighbours, key=lambda pixel: degrees[pixel] == 2):
        while neighbours[start]:
            path = [start]
            while neighbours[path[-1]] and (len(path) == 1 or degrees[path[-1]] == 2):
                following = neighbours[path[-1]].pop()
                neighbours[following].remove(path[-1])
                path.append(following)
            points = np.column_stack(np.divmod(path, width)[::-1]).astype(np.float32) - 1
            has_free_end = 1 in (degrees[path[0]], degrees[path[-1]])
            if not has_free_end or compute_length(points) >= min_branch_px:
                polylines.append(_simplify_polyline(points))
    return polylines


def _list_neighbours(pixel: int, pixels: set[int], width: int) -> list[int]:
    """Return the adjacent `pixels`, without diagonals that two orthogonal steps also reach."""
    orthogonal = [pixel + step for step in (-width, -1, 1, width) if pixel + step in pixels]
    return orthogonal + [
        pixel + dy + dx
        for dy in (-width, width)
        for dx in (-1, 1)
        if pixel + dy + dx in pixels and pixel + dy not in pixels and pixel + dx not in pixels
    ]


def _simplify_polyline(points: np.ndarray) -> np.ndarray:
    """Smooth the pixel steps out of `points`, and drop the vertices that add no shape."""
    for _ in range(2):
        points[1:-1] = (points[:-2] + points[1:-1] + points[2:]) / 3
    # approxPolyDP drops the last vertex of a closed loop, so each half is simplified alone.
    halves = pairwise((0, len(points) // 2, len(points) - 1))
    first, second = (
        cv2.approxPolyDP(points[start : end + 1], SIMPLIFICATION_PX, False).reshape(-1, 2)
        for start, end in halves
    )
    return np.concatenate([first, second[1:]]).astype(float)


def trace_drawing(grey: np.ndarray) -> list[np.ndarray]:
    """Return the wires of a catalogue tracing, in the pixels of the black-on-white image `grey`.

    Straight lines that run through the whole drawing and end freely are chain lines, and are
    left out with the laid-line hatching beside them.
    """
    factor = min(MAX_DRAWING_SIDE_PX / max(grey.shape), 1)
    size = [max(round(side * factor), 1) for side in grey.shape[::-1]]
    reduced = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    if reduced.min() == reduced.max():
        return []
    threshold = cv2.threshold(reduced, 0, 255, cv2.THRESH_OTSU)[0]
    # Otsu's threshold breaks hairlines that are lighter than the bold strokes.
    strokes = reduced <= threshold + 0.25 * (float(reduced.max()) - threshold)
    stroke_width_px = strokes.sum() / max(skeletonize(strokes).sum(), 1)
    wires = _remove_chain_lines(strokes, stroke_width_px)
    wires = _remove_chain_lines(np.ascontiguousarray(wires.T), stroke_width_px).T
    polylines = trace_centre_lines(wires, 1.5 * stroke_width_px + 1)
    return [rescale_points(polyline, np.divide(grey.shape[::-1], size)) for polyline in polylines]


def _remove_chain_lines(strokes: np.ndarray, stroke_width_px: float) -> np.ndarray:
    """Return the boolean `strokes` without vertical chain lines and laid-line hatching."""
    rows = np.flatnonzero(strokes.any(axis=1))
    if not len(rows):
        return strokes
    height = rows[-1] - rows[0] + 1
    drift_px = max(round(0.012 * height), 1) | 1
    widened = cv2.dilate(strokes.view(np.uint8), np.ones((1, drift_px), np.uint8))
    is_line = widened.sum(axis=0) >= MIN_CHAIN_LINE_FRACTION * height
    margin_px = round(stroke_width_px) + 1
    cleaned = strokes.copy()
    for left, right in np.flatnonzero(np.diff(is_line, prepend=0, append=0)).reshape(-1, 2):
        left, right = max(left - 1, 0), right + 1
        line_rows = np.flatnonzero(strokes[:, left:right].any(axis=1))
        flanks = [
            strokes[:, max(left - 2 * margin_px, 0) : max(left - margin_px // 2, 0)].any(axis=1),
            strokes[:, right + margin_px // 2 : right + 2 * margin_px].any(axis=1),
        ]
        is_touched = flanks[0] | flanks[1]
        end_rows = max(round(0.03 * height), 2)
        # The side of a frame ends in corners, and a staff carries the rest of the design.
        if is_touched[line_rows[:end_rows]].any() and is_touched[line_rows[-end_rows:]].any():
            continue
        cleaned[~(flanks[0] & flanks[1]), left:right] = False
    if cleaned.sum() < 0.5 * strokes.sum() and _count_large_component_pixels(cleaned, height) == 0:
        return strokes
    return _remove_hatching(cleaned, height) if is_line.any() else strokes


def _count_large_component_pixels(strokes: np.ndarray, height: int) -> int:
    """Return the pixel count of the components of `strokes` that span a third of `height`."""
    statistics = cv2.connectedComponentsWithStats(strokes.view(np.uint8))[2][1:]
    is_large = statistics[:, 2:4].max(axis=1, initial=0) >= height / 3
    return int(statistics[is_large, cv2.CC_STAT_AREA].sum())


def _remove_hatching(strokes: np.ndarray, height: int) -> np.ndarray:
    """Drop the flat dashes that indicate laid lines, and the debris of removed chain lines."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(strokes.view(np.uint8))
    widths, heights = statistics[:, cv2.CC_STAT_WIDTH], statistics[:, cv2.CC_STAT_HEIGHT]
    is_debris = (heights <= max(0.02 * height, 3)) | (widths <= max(0.008 * height, 2))
    return strokes & ~is_debris[labels]
