"""The perspective that a ruler shows along its length."""

import math

from archivetool.records.base import Point


def compute_scale_change(start: Point, middle: Point, end: Point) -> float:
    """Return the log ratio of a ruler's scale at `end` to its scale at `start`."""
    return 2 * math.log(math.dist(middle, end) / math.dist(start, middle))
