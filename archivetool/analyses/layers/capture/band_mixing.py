"""Compute weighted sums of bands, interpolating saturated and missing samples."""

import numpy as np

from archivetool.analyses.layers.cube import Cube, DerivedCube
from archivetool.imaging.planes import get_slices
from archivetool.interfaces import Region


class BandMixedCube(DerivedCube):
    """The product of `weights` and the bands of `cube`. Reads of any size run block by block."""

    def __init__(self, cube: Cube, weights: np.ndarray) -> None:
        super().__init__(cube)
        self._weights, self.bands = weights.astype(np.float32), len(weights)
        if cube.wavelengths_nm is not None:
            self.wavelengths_nm = self._weights @ cube.wavelengths_nm
        boxes = np.array(cube.list_blocks())
        self._starts, self._ends = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]

    def read(self, region: Region) -> np.ndarray:
        values = np.empty((self.bands, region.height, region.width), np.float32)
        starts = np.maximum(self._starts, region[:2])
        sizes = np.minimum(self._ends, np.add(region[:2], region[2:])) - starts
        for box in np.hstack([starts, sizes])[(sizes > 0).all(axis=1)].tolist():
            part = Region(*box)
            relative_part = part._replace(x=part.x - region.x, y=part.y - region.y)
            values[:, *get_slices(relative_part)] = self._mix_region(part)
        return values

    def _mix_region(self, region: Region) -> np.ndarray:
        spectra = self._source.read(region).transpose(1, 0, 2)  # BLAS-friendly in any interleave
        with np.errstate(invalid="ignore", over="ignore"):
            sums = self._weights @ spectra
            rows, columns = np.nonzero(~np.isfinite(sums.sum(axis=1)))
        if len(rows):
            sums[rows, :, columns] = (
                interpolate_missing_bands(spectra[rows, :, columns]) @ self._weights.T
            )
        return sums.transpose(1, 0, 2)


def make_averaging_weights(groups: np.ndarray) -> np.ndarray:
    """Return the (groups, bands) matrix that averages bands by their number in `groups`."""
    members = groups == np.unique(groups)[:, None]
    return members / members.sum(axis=1, keepdims=True)


def interpolate_missing_bands(spectra: np.ndarray) -> np.ndarray:
    """Fill NaNs in (pixels, bands) `spectra` linearly; all are NaN if half are missing."""
    count, valid_mask = spectra.shape[1], np.isfinite(spectra)
    usable = 2 * valid_mask.sum(axis=1) > count
    filled = np.full_like(spectra, np.nan)
    spectra, valid_mask, band = (
        spectra[usable],
        valid_mask[usable],
        np.arange(count, dtype=np.int16),
    )
    before = np.maximum.accumulate(np.where(valid_mask, band, -1), axis=1)
    after = np.minimum.accumulate(np.where(valid_mask, band, count)[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before), np.where(after == count, before, after)
    low, high = (np.take_along_axis(spectra, index, 1) for index in (before, after))
    filled[usable] = low + (high - low) * (band - before).astype(np.float32) / np.maximum(
        after - before, 1
    )
    return filled
