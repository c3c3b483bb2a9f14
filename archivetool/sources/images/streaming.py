"""Reads an image that does not fit in memory block by block, through zarr and dask."""

import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from archivetool.sources.images.levels import crop_or_pad, halve_repeatedly
from archivetool.sources.images.pixels import Encoding, normalise_samples

BLOCK_PIXELS = 16_000_000
PROBE_SIDE_PX = 64


class MappedArray:
    """Uncompressed samples in a file. Each read maps it again, so resident pages do not grow."""

    def __init__(self, path: str, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.path, self.offset, self.shape, self.dtype = path, offset, shape, dtype
        self.chunks = (1,) * len(shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape)
        return np.array(mapped[key], self.dtype.newbyteorder("="))


class BlockReader:
    """Reads normalised windows of a chunked array."""

    def __init__(self, array: Any, axes: str, encoding: Encoding) -> None:
        """`axes` has Y, X and optionally S for samples; of any other axis, index 0 is read."""
        self._array, self._axes = array, axes
        self._stored_shape = self._shape = tuple(array.shape[axes.index(axis)] for axis in "YX")
        self._chunk_shape = tuple(array.chunks[axes.index(axis)] for axis in "YX")
        self._is_flipped: Sequence[bool] = (False, False)
        self._cached_rows: tuple[slice, np.ndarray] | None = None
        if not encoding.white:
            corners = (
                np.multiply(self._shape, fraction).astype(int) for fraction in (0.3, 0.5, 0.7)
            )
            probes = [
                self._read_samples(slice(y, y + PROBE_SIDE_PX), slice(x, x + PROBE_SIDE_PX)).ravel()
                for y, x in corners
            ]
            encoding = encoding.estimate_range(np.concatenate(probes))
        self._encoding = encoding

    def set_view(self, size: Sequence[int], is_flipped: Sequence[bool]) -> None:
        """Present the array flipped along x and y as `is_flipped` says, then at `size` (x, y)."""
        self._shape, self._is_flipped = tuple(size[::-1]), is_flipped[::-1]

    def read_window(self, rows: slice, columns: slice) -> np.ndarray:
        if self._chunk_shape[1] < self._stored_shape[1]:
            return self._read_pixels(rows, columns)
        # A strip spans the width, so decode it once for a whole row of windows.
        if not self._cached_rows or self._cached_rows[0] != rows:
            self._cached_rows = None  # release the old rows first
            self._cached_rows = (rows, self._read_pixels(rows, slice(None)))
        return self._cached_rows[1][:, columns]

    def read_reduced(self, reduction: int) -> np.ndarray:
        """Return the whole array reduced by `reduction`, holding one block at a time."""

        def round_up_to_chunks(side: float, chunk_side: int) -> int:
            return math.ceil(math.ceil(side / chunk_side) * chunk_side / reduction) * reduction

        chunk_height, chunk_width = self._chunk_shape
        width = min(round_up_to_chunks(math.sqrt(BLOCK_PIXELS), chunk_width), self._shape[1])
        block_shape = (round_up_to_chunks(BLOCK_PIXELS / width, chunk_height), width)

        def read_block(block_id: tuple[int, ...]) -> np.ndarray:
            spans = (
                slice(index * side, (index + 1) * side)
                for index, side in zip(block_id, block_shape, strict=False)
            )
            return halve_repeatedly(self._read_pixels(*spans), reduction)

        first_pixel = self._read_pixels(slice(1), slice(1))
        chunks = [
            tuple(math.ceil(min(step, side - start) / reduction) for start in range(0, side, step))
            for side, step in zip(self._shape, block_shape, strict=True)
        ]
        chunks += [(sample_count,) for sample_count in first_pixel.shape[2:]]
        blocks = da.map_blocks(read_block, chunks=chunks, meta=first_pixel[:0], name="reduce")
        # Objects already run in parallel, one per core.
        return blocks.compute(scheduler="synchronous")

    def _read_pixels(self, rows: slice, columns: slice) -> np.ndarray:
        spans, sides = [], []
        for axis, span in enumerate((rows, columns)):
            start, stop, _ = span.indices(self._shape[axis])
            sides.append(stop - start)
            side = self._stored_shape[axis]  # a pyramid's level may be one pixel short
            start, stop = min(start, side - 1), min(stop, side)
            spans.append(
                slice(side - stop, side - start) if self._is_flipped[axis] else slice(start, stop)
            )
        pixels = normalise_samples(self._read_samples(*spans), self._encoding)
        if flipped_axes := np.flatnonzero(self._is_flipped).tolist():
            pixels = np.ascontiguousarray(np.flip(pixels, flipped_axes))
        return crop_or_pad(pixels, (sides[1], sides[0]))

    def _read_samples(self, rows: slice, columns: slice) -> np.ndarray:
        spans = {"Y": rows, "X": columns, "S": slice(None)}
        axes = [axis for axis in self._axes if axis in spans]
        samples = np.asarray(self._array[tuple(spans.get(axis, 0) for axis in self._axes)])
        return samples.transpose([axes.index(axis) for axis in spans if axis in axes])
