"""Read any stored cube as float32 (bands, rows, columns), with NaN for invalid samples."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from archivetool.errors import TooLargeError, UnreadableError
from archivetool.imaging.planes import Planes, get_slices, split_into_tiles
from archivetool.interfaces import Region, ResolutionMetadata
from archivetool.sources.images.decoder import MAX_STREAMED_PIXELS, translate_decode_errors

BLOCK_SAMPLES = 4_000_000
MAX_BLOCK_SAMPLES = 64_000_000
"""A store whose chunks require larger blocks is first unpacked to a temporary file."""
MAX_BANDS = 10_000
SATURATION_LEVELS = (255, 1023, 4095, 16383, 65535)
"""The maximum counts of sensors of 8 to 16 bits."""
PROBE_ROW_COUNT = 5


@dataclass
class StoredCube:
    """A format reader's output. `array` takes one slice for each of `axes`: B, Y and X."""

    array: Any
    axes: str
    chunks: tuple[int, ...] | None = None
    """The decoding unit, or None if any range of rows is efficient to read."""
    is_sequential: bool = False
    wavelengths_nm: np.ndarray | None = None
    good_bands: np.ndarray | None = None
    gains: np.ndarray | None = None
    offsets: np.ndarray | None = None
    no_data_values: Sequence[float] = ()
    valid_range: tuple[float, float] | None = None
    """The inclusive limits of valid samples. Like `no_data_values`, they precede `gains`."""
    saturation_level: float | None = None
    """The sensor's maximum count if stated; infinity disables saturation masking."""
    exposure: float | None = None
    is_reflectance: bool = False
    is_scan: bool = False
    """Whether the source is an RGB image, whose bands are blue, green and red."""
    close: Callable[[], None] = lambda: None


def check_size(bands: int, height: int, width: int) -> None:
    if not (bands and height and width):
        raise UnreadableError("the cube has no pixels; restore it from a backup")
    if bands > MAX_BANDS or height * width > MAX_STREAMED_PIXELS:
        raise TooLargeError(
            f"{width} x {height} px in {bands} bands exceeds the limit of "
            f"{MAX_STREAMED_PIXELS // 10**6} megapixels and {MAX_BANDS} bands; split it"
        )


class CubeReader:
    resolution_metadata, orientation = ResolutionMetadata(), 1

    def __init__(self, name: str, stored: StoredCube, scratch: Path | None) -> None:
        self.name, self.scratch, self._stored = name, scratch, stored
        self.bands, self.height, self.width = self._reorder_axes(stored.array.shape)
        check_size(self.bands, self.height, self.width)
        self.wavelengths_nm, self.exposure = stored.wavelengths_nm, stored.exposure
        self.is_reflectance, self.is_scan = stored.is_reflectance, stored.is_scan
        self.good_bands = (
            np.ones(self.bands, bool) if stored.good_bands is None else stored.good_bands
        )
        self.references: dict[str, CubeReader] = {}
        self._validate()
        self._chunk = self._reorder_axes(stored.chunks) if stored.chunks else (1, 1, self.width)
        self._needs_unpacking = bool(stored.chunks) and (
            stored.is_sequential
            or self.bands * math.prod(self._chunk[1:]) > MAX_BLOCK_SAMPLES
            or self._chunk[1:] == (self.height, self.width)
        )
        self._lock = threading.Lock()

    def list_blocks(self) -> list[Region]:
        """Return regions that cover the cube and are efficient to read in order."""
        rows, columns = (1, self.width) if self._needs_unpacking else self._chunk[1:]
        columns *= max(BLOCK_SAMPLES // (self.bands * rows * columns), 1)
        columns = min(columns, self.width)
        rows *= max(BLOCK_SAMPLES // (self.bands * rows * columns), 1)
        return split_into_tiles(self.height, self.width, rows, columns)

    def read(self, region: Region) -> np.ndarray:
        """Return `region` as float32 (bands, rows, columns); no-data and saturation are NaN."""
        stored, samples = self._stored, self._read_samples(region)
        with np.errstate(over="ignore"):
            values = samples.astype(np.float32)
            for no_data_value in stored.no_data_values:
                values[values == np.float32(no_data_value)] = np.nan
            if stored.valid_range:
                low, high = np.float32(stored.valid_range)
                values[(values < low) | (values > high)] = np.nan
        if self._saturation_levels and (peak := samples.max()) >= self._saturation_levels[0]:
            for ceiling in (level for level in self._saturation_levels if level <= peak):
                values[samples == ceiling] = np.nan
        if stored.gains is not None:
            values *= stored.gains.astype(np.float32)[:, None, None]
        if stored.offsets is not None:
            values += stored.offsets.astype(np.float32)[:, None, None]
        return values

    def sample_pixels(self) -> np.ndarray:
        """Return a few evenly spaced rows as (bands, pixels), for estimating the value range."""
        return np.hstack([self.read(row)[:, 0] for row in self._list_probe_rows()])

    def close(self) -> None:
        self._stored.close()
        for reference in self.references.values():
            reference.close()

    def _list_probe_rows(self) -> list[Region]:
        width = self.width if self._needs_unpacking else min(max(self._chunk[2], 256), self.width)
        rows = np.unique(
            (np.arange(PROBE_ROW_COUNT) + 0.5) * self.height // PROBE_ROW_COUNT
        ).astype(int)
        return [Region((self.width - width) // 2, int(row), width, 1) for row in rows]

    @cached_property
    def _saturation_levels(self) -> list[float]:
        """The stated saturation level, or that of every bit depth that the values allow."""
        stored = self._stored
        if stored.saturation_level is not None:
            return [stored.saturation_level]
        if self.is_reflectance or stored.array.dtype.kind not in "iu":
            return []
        peak = max(self._read_samples(row).max() for row in self._list_probe_rows())
        min_level = (
            SATURATION_LEVELS[0] if stored.array.dtype.itemsize == 1 else SATURATION_LEVELS[1]
        )
        return [ceiling for ceiling in SATURATION_LEVELS if ceiling >= max(peak, min_level)]

    def _read_samples(self, region: Region) -> np.ndarray:
        with translate_decode_errors():
            if not self._needs_unpacking:
                return self._read_slice(slice(None), *get_slices(region))
            with self._lock:
                unpacked = self._unpacked_planes
            return unpacked.read(region)

    @cached_property
    def _unpacked_planes(self) -> Planes:
        """The decoded cube, with each chunk decoded once."""
        dtype = self._stored.array.dtype.newbyteorder("=")
        planes = Planes(self.bands, self.height, self.width, dtype, self.scratch)
        for first in range(0, self.bands, self._chunk[0]):
            for tile in split_into_tiles(self.height, self.width, *self._chunk[1:]):
                planes.write(
                    tile,
                    self._read_slice(slice(first, first + self._chunk[0]), *get_slices(tile)),
                    first,
                )
        return planes

    def _read_slice(self, *slices: slice) -> np.ndarray:
        axes = self._stored.axes
        samples = self._stored.array[tuple(slices["BYX".index(axis)] for axis in axes)]
        return np.asarray(samples).transpose([axes.index(axis) for axis in "BYX"])

    def _reorder_axes(self, sizes: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sizes[self._stored.axes.index(axis)] for axis in "BYX")

    def _validate(self) -> None:
        if self._stored.array.dtype.kind not in "iuf":
            raise UnreadableError(
                "samples are not real numbers; export the cube as integers or floats"
            )
        for description, values in {
            "wavelengths": self.wavelengths_nm,
            "entries in its bad band list": self.good_bands,
            "gains": self._stored.gains,
            "offsets": self._stored.offsets,
        }.items():
            if values is not None and len(values) != self.bands:
                raise UnreadableError(
                    f"the cube has {len(values)} {description} for {self.bands} bands; "
                    "correct the header"
                )
        if not self.good_bands.any():
            raise UnreadableError("the bad band list excludes every band; correct the header")
