"""Measure a mark's box, size and position among the chain lines."""

import cv2
import numpy as np

from archivetool.analyses.chain_lines.geometry import get_normal
from archivetool.analyses.chain_lines.views import View
from archivetool.analyses.watermarks.grouping import WireGroup
from archivetool.imaging.polylines import encode_path
from archivetool.records.chain_lines import ChainLines, Leaf
from archivetool.records.watermarks import Watermark

ON_LINE_TOLERANCE = 0.02
"""A side that crosses a chain line by under this fraction of an interval lies on that line."""


def measure_mark(group: WireGroup, view: View, chain_lines: ChainLines | None) -> Watermark:
    """Return the record, in image pixels, of the wires in `group`, which are in `view`'s pixels."""
    confident = group.select(group.is_confident)
    points = view.map_to_image(np.concatenate(confident.polylines))
    size_px, distances_px = np.ptp(points, axis=0), None
    if leaf := _find_leaf(points.mean(axis=0), chain_lines):
        size_px, distances_px = _measure_on_leaf(points, leaf)
    return Watermark(
        box=np.concatenate([points.min(axis=0), points.max(axis=0)]).round(1).tolist(),
        confidence=round(
            float(np.average(confident.probabilities, weights=confident.lengths_px)), 3
        ),
        width_px=round(float(size_px[0]), 1),
        height_px=round(float(size_px[1]), 1),
        chain_line_distances_px=distances_px,
        wires=encode_path([view.map_to_image(polyline) for polyline in group.polylines]),
        wire_confidences=group.probabilities.tolist(),
    )


def _find_leaf(centre: np.ndarray, chain_lines: ChainLines | None) -> Leaf | None:
    """Return the leaf with chain lines that contains `centre`."""
    for leaf in chain_lines.leaves if chain_lines else ():
        outline = np.array(leaf.outline or (), np.float32)
        if leaf.intervals_px and (
            not leaf.outline or cv2.pointPolygonTest(outline, centre.tolist(), False) >= 0
        ):
            return leaf
    return None


def _measure_on_leaf(
    points: np.ndarray, leaf: Leaf
) -> tuple[np.ndarray, tuple[float | None, float | None]]:
    """Return the size across and along the chain lines, and each side's distance to the next."""
    homography = np.array(leaf.plane.homography) if leaf.plane else np.eye(3)
    points, *lines = (
        cv2.perspectiveTransform(np.array(polyline, float)[None], homography)[0]
        for polyline in (points, *(line.points for line in leaf.lines))
    )
    direction = np.sum([line[-1] - line[0] for line in lines], axis=0)
    direction /= np.linalg.norm(direction)
    normal = get_normal(direction)
    offsets, heights = points @ normal, points @ direction
    tolerance_px = ON_LINE_TOLERANCE * np.median(leaf.intervals_px)
    distances_px = []
    for index, sign in ((offsets.argmin(), -1), (offsets.argmax(), 1)):
        line_offsets = [
            np.interp(heights[index], line @ direction, line @ normal) for line in lines
        ]
        gaps = sign * (np.array(line_offsets) - offsets[index])
        outside = gaps[gaps >= -tolerance_px]
        # Beyond one interval, the nearest line was not detected.
        is_known = len(outside) and outside.min() <= 1.25 * np.median(leaf.intervals_px)
        distances_px.append(round(max(float(outside.min()), 0), 1) if is_known else None)
    return np.array([np.ptp(offsets), np.ptp(heights)]), (distances_px[0], distances_px[1])
