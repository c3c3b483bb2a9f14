"""Clips polygons and polylines to a rectangle (Sutherland and Hodgman's algorithm)."""

from collections.abc import Sequence

from archivetool.records.base import Point

Bounds = tuple[float, float, float, float]
"""Left, top, right and bottom."""


def clip_path(points: Sequence[Point], bounds: Bounds, *, is_closed: bool) -> list[Point]:
    """Return the part of the path within `bounds`. Where it leaves them, it follows their edge."""
    path = list(points)
    for index, limit in enumerate(bounds):
        axis, sign = index % 2, 1 if index < 2 else -1
        clipped: list[Point] = []
        for position, point in enumerate(path):
            previous = path[position - 1] if position or is_closed else point
            depth, previous_depth = (sign * (end[axis] - limit) for end in (point, previous))
            if depth * previous_depth < 0:
                fraction = previous_depth / (previous_depth - depth)
                other = previous[1 - axis] + fraction * (point[1 - axis] - previous[1 - axis])
                clipped.append((other, limit) if axis else (limit, other))
            if depth >= 0:
                clipped.append(point)
        path = clipped
    return path
