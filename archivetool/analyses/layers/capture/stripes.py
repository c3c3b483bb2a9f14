"""Detect and repair the stripes that defective detector elements draw in a line scanner's cube.

A stripe is up to three columns wide, runs through every row, and has perfectly sharp edges. A ruled
line on the sheet passes through the lens, which spreads it into the adjacent columns.
"""

from typing import NamedTuple

import numpy as np

from archivetool.analyses.layers.cube import Cube
from archivetool.analyses.layers.points import make_grid, read_points
from archivetool.interfaces import Region

MAX_WIDTH_PX = 3
MIN_SIDE_PX = 20
"""In a smaller cube, a feature of the scene can pass for a stripe."""
SAMPLED_ROW_COUNT, MIN_ROW_COUNT = 15, 8
MAX_SAMPLES = 8_000_000
"""The limit on the values in the sampled rows; a very wide cube gets fewer rows."""
MIN_STEP, MIN_STEP_DEVIATIONS = 0.03, 6
"""An edge is a relative step above both: this size, and this multiple of the band's deviation."""
MAX_SPILL = 0.15
"""The step just outside an edge, relative to the edge. A blur of 0.5 px gives more."""


class Stripes(NamedTuple):
    """For each defective element: its band, its column, and the nearest good columns."""

    bands: np.ndarray
    columns: np.ndarray
    left: np.ndarray
    right: np.ndarray

    def pad_region(self, region: Region) -> Region:
        """Return `region`, widened to the columns from which its stripes are interpolated."""
        is_inside = (self.columns >= region.x) & (self.columns < region.x + region.width)
        sources = np.concatenate([self.left[is_inside], self.right[is_inside]])
        start = int(sources.min(initial=region.x))
        stop = int(sources.max(initial=region.x + region.width - 1)) + 1
        return region._replace(x=start, width=stop - start)

    def repair(self, values: np.ndarray, first_column: int) -> None:
        """Interpolate over the stripes in `values` (bands, rows, columns), in place."""
        positions = np.array([self.columns, self.left, self.right]) - first_column
        is_inside = ((positions >= 0) & (positions < values.shape[2])).all(axis=0)
        bands, (columns, left, right) = self.bands[is_inside], positions[:, is_inside]
        weights = ((columns - left) / np.maximum(right - left, 1)).astype(np.float32)[:, None]
        start, end = values[bands, :, left], values[bands, :, right]
        values[bands, :, columns] = start + weights * (end - start)


def detect_stripes(cube: Cube) -> np.ndarray:
    """Return the mask of the defective elements of `cube`, as (bands, columns)."""
    if min(cube.height, cube.width) < MIN_SIDE_PX:
        return np.zeros((cube.bands, cube.width), bool)
    row_count = np.clip(MAX_SAMPLES // (cube.bands * cube.width), MIN_ROW_COUNT, SAMPLED_ROW_COUNT)
    points = make_grid(Region(0, 0, cube.width, cube.height), row_count, cube.width)
    rows = read_points(cube, points).reshape(-1, cube.width, cube.bands).transpose(2, 1, 0)
    rows = np.nan_to_num(np.ascontiguousarray(rows), posinf=0, neginf=0)
    # The mean of all bands reveals a column that is only slightly weak in each of them.
    return _find_narrow_steps(rows) | _find_narrow_steps(rows.mean(axis=0, keepdims=True))


def plan_repairs(is_defective: np.ndarray) -> Stripes:
    """Return the stripes of the mask `is_defective` (bands, columns) that have a good neighbour."""
    width = is_defective.shape[1]
    positions = np.arange(width)
    left = np.maximum.accumulate(np.where(is_defective, -1, positions), axis=1)
    right = np.minimum.accumulate(np.where(is_defective, width, positions)[:, ::-1], axis=1)[
        :, ::-1
    ]
    bands, columns = np.nonzero(is_defective & ((left >= 0) | (right < width)))
    left, right = left[bands, columns], right[bands, columns]
    return Stripes(
        bands, columns, np.where(left < 0, right, left), np.where(right < width, right, left)
    )


def _find_narrow_steps(rows: np.ndarray) -> np.ndarray:
    """Return where `rows` (bands, columns, rows) step away and back within MAX_WIDTH_PX."""
    width, margin = rows.shape[1], MAX_WIDTH_PX + 1
    rows = np.pad(rows, ((0, 0), (margin, margin), (0, 0)), mode="reflect")
    magnitudes = np.abs(rows)
    steps = np.diff(rows, axis=1) / (np.maximum(magnitudes[:, 1:], magnitudes[:, :-1]) + 1e-20)
    steps.sort(axis=2)
    count = steps.shape[2]
    low, median, high = (steps[..., index] for index in (count // 5, count // 2, -1 - count // 5))
    size = np.abs(median)
    deviation = 1.48 * np.median(size, axis=1, keepdims=True)
    is_edge = size > np.maximum(MIN_STEP_DEVIATIONS * deviation, MIN_STEP)
    is_edge &= np.minimum(low * median, high * median) > size**2 / 4
    max_spill = np.maximum(MAX_SPILL * size, 3 * deviation)
    is_start = is_edge & (np.roll(size, 1, axis=1) <= max_spill)
    is_end = is_edge & (np.roll(size, -1, axis=1) <= max_spill)
    is_defective = np.zeros(rows.shape[:2], bool)
    for span in range(1, MAX_WIDTH_PX + 1):
        is_opposite = median[:, :-span] * median[:, span:] < 0
        is_stripe = is_start[:, :-span] & is_end[:, span:] & is_opposite
        for offset in range(1, span):  # a larger step inside is the core of a blurred line
            is_stripe &= (size * is_edge)[:, offset : offset - span] < size[:, :-span]
        bands, starts = np.nonzero(is_stripe)
        is_defective[bands[:, None], starts[:, None] + np.arange(1, span + 1)] = True
    return is_defective[:, margin : margin + width]
