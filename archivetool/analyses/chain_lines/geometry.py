"""Straight fits and intervals of lines, in image pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archivetool.errors import ArchiveToolError

MAX_OVERHANG = 0.1
MIN_COSINE = 0.94
"""Converging lines stay within 20 degrees of their mean direction."""
MIN_SEPARATION_PX = 4


class Polyline(NamedTuple):
    points: np.ndarray
    confidence: float


def fit_segment(points: np.ndarray) -> np.ndarray:
    """Return the ends of the total-least-squares segment through `points`."""
    centre = points.mean(axis=0)
    along = np.linalg.svd(points - centre, full_matrices=False)[2][0]
    return centre + np.outer((points[[0, -1]] - centre) @ along, along)


def compute_bend(points: np.ndarray) -> float:
    """Return the root-mean-square distance of `points` from their straight fit."""
    return float(
        np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[1] / len(points) ** 0.5
    )


def apply_homography(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the (n, 2) `points` mapped by `matrix`, or by each of a stack of matrices."""
    mapped = points @ matrix[..., :2].swapaxes(-1, -2) + matrix[..., None, :, 2]
    return mapped[..., :2] / mapped[..., 2:]


def map_polylines(homography: np.ndarray, polylines: Sequence[Polyline]) -> list[Polyline]:
    return [line._replace(points=apply_homography(homography, line.points)) for line in polylines]


def compute_mean_direction(polylines: Sequence[Polyline]) -> np.ndarray:
    """Return the unit direction of `polylines`, pointing down or, if nearer horizontal, right."""
    spans = np.array([np.diff(fit_segment(line.points), axis=0)[0] for line in polylines])
    direction = np.linalg.svd(spans, full_matrices=False)[2][0]
    return direction * np.sign(direction[np.abs(direction).argmax()])


def get_normal(direction: np.ndarray) -> np.ndarray:
    """Return the unit normal of `direction` that points right or down."""
    normal = np.array([direction[1], -direction[0]])
    return normal * np.sign(normal[np.abs(normal).argmax()])


def sort_polylines(polylines: Sequence[Polyline]) -> tuple[list[Polyline], np.ndarray]:
    """Return `polylines` in reading order with a common direction, and their intervals."""
    direction = compute_mean_direction(polylines)
    normal = get_normal(direction)
    polylines = [
        line._replace(points=line.points[np.argsort(line.points @ direction)]) for line in polylines
    ]
    ends = np.array([fit_segment(line.points) for line in polylines])
    along_offsets, normal_offsets = ends @ direction, ends @ normal
    middle = np.median(along_offsets, axis=0).mean()
    fraction = (middle - along_offsets[:, 0]) / np.maximum(
        along_offsets[:, 1] - along_offsets[:, 0], 1e-9
    )
    positions = normal_offsets[:, 0] + fraction * (normal_offsets[:, 1] - normal_offsets[:, 0])
    order = np.argsort(positions)
    return [polylines[index] for index in order], np.diff(positions[order])


def parse_user_segments(
    segments: Sequence[Sequence[float]], width: int, height: int
) -> list[Polyline]:
    """Validate `segments` (x0, y0, x1, y1) against the image size and return sorted polylines."""
    if not segments:
        return []
    ends, size = np.reshape(segments, (-1, 2, 2)), np.array([width, height])
    if (np.abs(ends - size / 2) > (0.5 + MAX_OVERHANG) * size).any():
        raise ArchiveToolError(
            f"a given line lies outside the image of {width} x {height} px; check its numbers"
        )
    polylines, intervals = sort_polylines([Polyline(line, 1) for line in ends])
    spans = ends[:, 1] - ends[:, 0]
    if (np.abs(spans @ compute_mean_direction(polylines)) < MIN_COSINE * np.hypot(*spans.T)).any():
        raise ArchiveToolError("the given lines do not all run the same way")
    if (intervals < MIN_SEPARATION_PX).any():
        raise ArchiveToolError("two given lines lie on each other; delete one")
    return polylines
