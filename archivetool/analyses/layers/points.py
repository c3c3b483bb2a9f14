"""Address scattered pixels of a cube, and read their spectra."""

from typing import NamedTuple

import numpy as np

from archivetool.analyses.layers.cube import Cube
from archivetool.interfaces import Region


class Points(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray

    def select(self, selection: np.ndarray) -> "Points":
        return Points(self.rows[selection], self.columns[selection])

    def is_within(self, region: Region) -> np.ndarray:
        rows, columns = self.rows - region.y, self.columns - region.x
        return (rows >= 0) & (rows < region.height) & (columns >= 0) & (columns < region.width)

    def gather(self, planes: np.ndarray, region: Region) -> np.ndarray:
        """Return the values of `planes`, which cover `region`, at the points inside it."""
        inside = self.select(self.is_within(region))
        return planes[:, inside.rows - region.y, inside.columns - region.x].T

    def get_bounds(self) -> Region:
        (top, left), (bottom, right) = np.min(self, axis=1).tolist(), np.max(self, axis=1).tolist()
        return Region(left, top, right - left + 1, bottom - top + 1)


def make_grid(region: Region, row_count: int, column_count: int) -> Points:
    """Return evenly spaced points of `region` in row-major order, at most one per pixel."""
    axes = (
        start + ((np.arange(min(count, side)) + 0.5) * side / min(count, side)).astype(int)
        for start, side, count in (
            (region.y, region.height, row_count),
            (region.x, region.width, column_count),
        )
    )
    return Points(*(plane.ravel() for plane in np.meshgrid(*axes, indexing="ij")))


def read_points(cube: Cube, points: Points) -> np.ndarray:
    """Return the spectra at `points` as (points, bands), reading no block of `cube` twice."""
    spectra = np.empty((len(points.rows), cube.bands), np.float32)
    for block in cube.list_blocks():
        if (is_inside := points.is_within(block)).any():
            bounds = (inside := points.select(is_inside)).get_bounds()
            spectra[is_inside] = inside.gather(cube.read(bounds), bounds)
    return spectra
