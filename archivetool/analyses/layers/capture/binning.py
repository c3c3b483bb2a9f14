"""Read a cube once, and cache the logarithm of its spectral bins for the later steps."""

from typing import NamedTuple

import numpy as np

from archivetool.analyses.layers.capture.band_mixing import BandMixedCube, make_averaging_weights
from archivetool.analyses.layers.capture.focus_stacking import FocusStack
from archivetool.analyses.layers.cube import Cube
from archivetool.analyses.layers.points import Points
from archivetool.errors import UnreadableError
from archivetool.imaging.planes import Planes, map_tiles
from archivetool.interfaces import Region
from archivetool.progress import track_progress

MAX_BINS = 32
"""Pigments have no spectral feature narrower than about 20 nm, and binning reduces noise."""
STEPS_PER_NEPER = 2000
"""Logarithms are stored as int16; the quantization step is far below sensor noise."""
MISSING = -32768
MIN_RELATIVE_VALUE = 0.004
"""Values are clipped at this fraction of the bright level; lower values are noise."""
PROBE_ROW_COUNT = 9
SMOOTHING_SIGMA_PX = 0.6
NEIGHBOURHOOD_FILTERS = np.array(
    [
        np.full(9, 1 / 9),
        np.outer([1, 4, 1], [1, 4, 1]).ravel() / 36,  # a Gaussian of SMOOTHING_SIGMA_PX
        [0, 0, 0, 0, 1, -1, 0, 0, 0],
        [0, 0, 0, 0, 1, 0, 0, -1, 0],
    ],
    np.float32,
)


class Neighbourhoods(NamedTuple):
    """Statistics of the log reflectance in the 3 x 3 pixels around some points."""

    mean: np.ndarray
    smoothed: np.ndarray
    """Like `mean`, of shape (bins, points)."""
    differences: np.ndarray
    """The centre minus its right and its lower neighbour, as (2, bins, points)."""
    excess: np.ndarray
    """How much lighter the centre is than the darkest pixel."""
    is_valid: np.ndarray


class BinnedCube:
    def __init__(self, cube: Cube) -> None:
        self.height, self.width, self.scratch = cube.height, cube.width, cube.scratch
        self.count = min(cube.bands, MAX_BINS)
        bins = np.arange(cube.bands) * self.count // cube.bands
        self._bins = (
            cube.bin_bands(bins)
            if isinstance(cube, FocusStack)
            else BandMixedCube(cube, make_averaging_weights(bins))
        )
        self.wavelengths_nm = self._bins.wavelengths_nm
        self.offset, self._level = self._estimate_range()
        self._planes = Planes(self.count, self.height, self.width, np.int16, cube.scratch)
        blocks, valid_count = self._bins.list_blocks(), 0
        with track_progress("blocks read") as report_progress:
            for completed_count, block_valid_count in enumerate(
                map_tiles(self._store_block, blocks), 1
            ):
                valid_count += block_valid_count
                report_progress(completed_count, len(blocks))
        if not valid_count:
            raise UnreadableError("no valid pixels: all are saturated or marked as missing")
        self.masked_share = 1 - valid_count / (self.height * self.width)

    def read(self, region: Region) -> tuple[np.ndarray, np.ndarray]:
        """Return the log reflectance of `region` as (bins, rows, columns), and its valid mask."""
        values = self._planes.read(region, dtype=np.float32)
        valid_mask = values[0] != MISSING
        values *= np.float32(1 / STEPS_PER_NEPER)
        values += np.log(self._level, dtype=np.float32)
        return values, valid_mask

    def summarize_neighbourhoods(self, points: Points) -> Neighbourhoods:
        steps = np.arange(-1, 2)[:, None]
        rows, columns = np.broadcast_arrays(
            (points.rows + steps).clip(0, self.height - 1)[:, None],
            (points.columns + steps).clip(0, self.width - 1),
        )
        codes = self._planes.at(rows, columns).reshape(self.count, 9, -1)
        summaries = np.array([NEIGHBOURHOOD_FILTERS @ plane.astype(np.float32) for plane in codes])
        summaries *= np.float32(1 / STEPS_PER_NEPER)
        summaries[:, :2] += np.log(self._level, dtype=np.float32)
        lightness = codes.sum(axis=0, dtype=np.int32) / (self.count * STEPS_PER_NEPER)
        return Neighbourhoods(
            mean=summaries[:, 0],
            smoothed=summaries[:, 1],
            differences=summaries[:, 2:].swapaxes(0, 1),
            excess=lightness[4] - lightness.min(axis=0),
            is_valid=(codes[0] != MISSING).all(axis=0),
        )

    def _estimate_range(self) -> tuple[float, float]:
        """Return the offset that makes signed data positive, and the bright level."""
        rows = np.unique(np.linspace(0, self.height - 1, PROBE_ROW_COUNT).astype(int))
        columns = min(self.width, 1024)
        left = (self.width - columns) // 2
        values = np.hstack(
            [self._bins.read(Region(left, int(row), columns, 1)).ravel() for row in rows]
        )
        values = values[np.isfinite(values)]
        low, high = np.quantile(values, [0.05, 0.95]) if values.size else (0, 1)
        offset = -1.5 * low if low < -0.1 * high else 0
        return float(offset), float(high + offset) or 1.0

    def _store_block(self, block: Region) -> int:
        """Cache the quantized logarithm of `block`, and return its valid pixel count."""
        values = self._bins.read(block)
        invalid_mask = np.isnan(values[0])
        values += self.offset
        values /= self._level
        log_reflectance = np.log(np.clip(values, MIN_RELATIVE_VALUE, 1e6, out=values), out=values)
        log_reflectance *= STEPS_PER_NEPER
        log_reflectance[:, invalid_mask] = MISSING
        self._planes.write(block, np.rint(log_reflectance, out=log_reflectance))
        return invalid_mask.size - int(invalid_mask.sum())
