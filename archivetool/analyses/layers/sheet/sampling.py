"""Sample a binned cube on a grid, and estimate its backgrounds and noise."""

from collections.abc import Callable
from itertools import groupby

import numpy as np
from scipy.linalg import eigh

from archivetool.analyses.layers.capture.binning import BinnedCube
from archivetool.analyses.layers.points import Points, make_grid
from archivetool.analyses.layers.sheet.mount import (
    Mount,
    estimate_backgrounds,
    refine_coverage,
    subtract_mount,
)
from archivetool.analyses.layers.sheet.paper import average_broad_bins, measure_deviation
from archivetool.analyses.layers.sheet.white_tile import find_white_tile
from archivetool.imaging.planes import map_tiles, pad_region, split_into_tiles
from archivetool.imaging.resample import choose_reduction, reduce_by
from archivetool.interfaces import Region

TILE_PX = 512
GRID_POINTS = 256
"""Points per side. Point samples, unlike cell means, see paper between hatched lines."""
EDGE_SIDE_PX = 1024
"""The sheet's edge on a dark mount is traced at 1 to 2 times this size."""
NOISE_FLOOR = 1e-3
"""The minimum noise assumed in any bin."""


class CubeSample:
    """Sampled spectra as (pixels, bins): absorbance on a sheet, otherwise log reflectance."""

    def __init__(
        self, binned: BinnedCube, is_sheet: bool | None = None, white_region: Region | None = None
    ) -> None:
        self.binned, shape = binned, (binned.height, binned.width)
        grid = make_grid(Region(0, 0, binned.width, binned.height), GRID_POINTS, GRID_POINTS)
        grid_shape = [min(side, GRID_POINTS) for side in shape]
        neighbourhoods = binned.summarize_neighbourhoods(grid)
        means = neighbourhoods.mean.reshape(-1, *grid_shape)
        valid_mask = neighbourhoods.is_valid.reshape(grid_shape)
        self._tile_mask = None
        if white_region:
            # Padding by half the grid's step gives the smallest region a grid point.
            seed_region = pad_region(white_region, max(shape) // GRID_POINTS // 2 + 1, *shape)[0]
            tile_mask = find_white_tile(means, grid.is_within(seed_region).reshape(grid_shape))
            self._tile_mask, valid_mask = (
                tile_mask[None].astype(np.float32),
                valid_mask & ~tile_mask,
            )
        valid_mask = valid_mask if valid_mask.any() else ~valid_mask
        self.paper, mount = estimate_backgrounds(means, valid_mask, shape)
        self.is_sheet = self.paper.is_sheet if is_sheet is None else is_sheet
        self.mount = mount if self.is_sheet else None
        if self.mount and np.median(self.paper.log_reflectance - self.mount.log_reflectance) > 0:
            self.mount = self._refine_dark_mount(self.mount)
        is_valid = valid_mask.ravel()
        self.points, self.log_reflectance = (
            grid.select(is_valid),
            neighbourhoods.smoothed.T[is_valid],
        )
        self.spectra = self._convert_to_spectra(self.log_reflectance, self.points)
        self.strength = measure_deviation(self.spectra.T)
        on_sheet = self.get_mount_coverage(self.points) == 0
        self.blank = on_sheet & (self.strength < self.paper.tolerance)
        max_excess = 0.15 * self.strength + self.paper.tolerance
        self.is_core = on_sheet & (neighbourhoods.excess[is_valid] < max_excess)
        """Whether each point is at the centre of a stroke rather than at its edge."""
        if self.is_sheet and self.blank.sum() > 4 * binned.count:
            noise = self.spectra[self.blank]
        else:
            noise = np.hstack(neighbourhoods.differences[..., is_valid]).T / 2**0.5
        self.noise = _compute_second_moments(noise) + NOISE_FLOOR**2 * np.eye(binned.count)

    def read_spectra(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        neighbourhoods = self.binned.summarize_neighbourhoods(points)
        return self._convert_to_spectra(neighbourhoods.smoothed.T, points), neighbourhoods.is_valid

    def read(self, region: Region) -> tuple[np.ndarray, np.ndarray]:
        """Return spectra as (bins, rows, columns) and the valid mask; invalid pixels are paper."""
        values, valid_mask = self.binned.read(region)
        if self._tile_mask is not None:
            valid_mask &= self.paper.interpolate(region, self._tile_mask)[0] < 0.5
        if self.is_sheet:
            paper = self.paper.interpolate(region)
            np.subtract(paper, values, out=values)
            if (
                self.mount
                and (coverage := self.paper.interpolate(region, self.mount.coverage)[0]).any()
            ):
                contrast = paper - self.paper.interpolate(region, self.mount.log_reflectance)
                values = subtract_mount(values, contrast, coverage)
        if not valid_mask.all():
            values[:, ~valid_mask] = 0 if self.is_sheet else self.paper.spectrum[:, None]
        return values, valid_mask

    def get_mount_coverage(self, points: Points) -> np.ndarray:
        """Return 1 for `points` on a mount, 0 on the sheet, and 0.5 near its edge."""
        if not self.mount:
            return np.zeros(len(points.rows), np.float32)
        return self.paper.interpolate_points(*points, self.mount.coverage)[0]

    def is_mount(self, region: Region) -> np.ndarray:
        """Return the mask of the pixels in `region` whose background is the mount."""
        if not self.mount:
            return np.zeros((region.height, region.width), bool)
        log_reflectance, coverage = (
            self.binned.read(region)[0],
            self.paper.interpolate(region, self.mount.coverage)[0],
        )
        paper, mount = (
            measure_deviation(log_reflectance - self.paper.interpolate(region, plane))
            for plane in (None, self.mount.log_reflectance)
        )
        return coverage + 0.5 * (mount < paper) > 0.75

    def extrapolate_paper_level(self, region: Region) -> float | None:
        """Return the mean log reflectance that paper would have at the centre of `region`.

        A quadratic is used, because the paper model is too flexible to extrapolate.
        """
        if not self.blank.any():
            return None
        points, levels = (
            self.points.select(self.blank),
            self.log_reflectance[self.blank].mean(axis=1),
        )
        y = (points.rows - region.y - region.height / 2) / self.binned.height
        x = (points.columns - region.x - region.width / 2) / self.binned.width
        terms = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])
        return float(np.linalg.lstsq(terms, levels)[0][0])

    def list_tiles(self) -> list[Region]:
        return split_into_tiles(self.binned.height, self.binned.width, TILE_PX, TILE_PX)

    def get_reduction(self, longest_side_px: int) -> int:
        return min(choose_reduction(self.binned, longest_side_px), TILE_PX)  # type: ignore[arg-type]

    def render_reduced(
        self, render_tile: Callable[[Region], np.ndarray], reduction: int
    ) -> np.ndarray:
        """Return the mosaic of `render_tile` over all tiles, downsampled by `reduction`."""
        all_tiles = self.list_tiles()
        parts = map_tiles(lambda tile: reduce_by(render_tile(tile), reduction), all_tiles)
        rows = groupby(zip(all_tiles, parts, strict=True), lambda pair: pair[0].y)
        return np.vstack([np.hstack([part for _, part in row]) for _, row in rows])

    def fit_projection(self, spectra: np.ndarray, count: int, whitening: float) -> np.ndarray:
        """Return the (count, bins) projection of `spectra` with the highest signal-to-noise.

        `whitening` scales the components from 0 (equal noise) to 0.5 (equal variance).
        """
        power, vectors = eigh(_compute_second_moments(spectra), self.noise)
        power = np.maximum(power[::-1][:count], 1e-6)
        scale = np.maximum(power, 1) ** -whitening
        return (vectors[:, ::-1][:, :count] * scale / np.sqrt(power @ scale**2)).T.astype(
            np.float32
        )

    def _refine_dark_mount(self, mount: Mount) -> Mount:
        def render_paper_fraction(tile: Region) -> np.ndarray:
            light, paper, background = (
                np.exp(average_broad_bins(values))
                for values in (
                    self.binned.read(tile)[0],
                    self.paper.interpolate(tile),
                    self.paper.interpolate(tile, mount.log_reflectance),
                )
            )
            contrast = np.maximum(paper - background, 0.02 * paper)
            return np.ascontiguousarray(np.moveaxis((light - background) / contrast, 0, 2))

        image = self.render_reduced(render_paper_fraction, self.get_reduction(EDGE_SIDE_PX))
        return mount._replace(
            coverage=refine_coverage(mount.coverage[0], np.atleast_3d(image))[None]
        )

    def _convert_to_spectra(self, log_reflectance: np.ndarray, points: Points) -> np.ndarray:
        if not self.is_sheet:
            return log_reflectance
        paper = self.paper.interpolate_points(*points)
        if not self.mount:
            return paper.T - log_reflectance
        contrast = paper - self.paper.interpolate_points(*points, self.mount.log_reflectance)
        return subtract_mount(
            paper - log_reflectance.T, contrast, self.get_mount_coverage(points)
        ).T


def _compute_second_moments(spectra: np.ndarray) -> np.ndarray:
    spectra = spectra.astype(float)
    return spectra.T @ spectra / len(spectra)
