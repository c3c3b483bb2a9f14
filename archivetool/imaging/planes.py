"""Stacks of planes of any size, and the tiles in which they are processed."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from archivetool.errors import UnavailableError
from archivetool.interfaces import Region

T = TypeVar("T")
MAX_HELD_BYTES = 400_000_000
MAPPED_BYTES = 64_000_000
MAX_THREADS = 4
"""Each thread holds a tile, so this bounds memory on a machine with many cores."""


class Planes:
    """A stack held in memory if small, else in an unnamed file that is freed even after SIGKILL."""

    def __init__(
        self, count: int, height: int, width: int, dtype: DTypeLike, scratch: Path | None
    ) -> None:
        self.count, self.height, self.width, self.dtype = count, height, width, np.dtype(dtype)
        self._plane_bytes = height * width * self.dtype.itemsize
        size = count * self._plane_bytes
        self.is_held = size <= MAX_HELD_BYTES
        if self.is_held:
            self.held = np.zeros((count, height, width), dtype)
            return
        directory = scratch or Path(tempfile.gettempdir())
        directory.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(directory).free < size:
            raise UnavailableError(f"{size / 1e9:.1f} GB free space needed in {directory}")
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115 (it lives as long as this)
        self._file.truncate(size)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    @property
    def whole(self) -> Region:
        return Region(0, 0, self.width, self.height)

    def read(
        self, region: Region, planes: Sequence[int] | None = None, dtype: DTypeLike | None = None
    ) -> np.ndarray:
        planes = range(self.count) if planes is None else planes
        values = np.empty((len(planes), region.height, region.width), dtype or self.dtype)
        for target, index in zip(values, planes, strict=True):
            target[...] = self._plane(index)[get_slices(region)]
        return values

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the values at `rows` and `columns`, with the planes on the first axis."""
        if self.is_held:
            return self.held.reshape(self.count, -1).take(rows * self.width + columns, axis=1)
        values = np.empty((self.count, *rows.shape), self.dtype)
        band = rows // max(MAPPED_BYTES * self.height // self._plane_bytes, 1)
        for selected in (band == number for number in np.unique(band)):
            pixels = rows[selected], columns[selected]
            for index in range(self.count):
                values[index][selected] = self._plane(index)[pixels]
        return values

    def write(
        self, region: Region, values: Sequence[np.ndarray] | np.ndarray, first: int = 0
    ) -> None:
        for index, plane in enumerate(values, first):
            self._plane(index)[get_slices(region)] = plane

    def _plane(self, index: int) -> np.ndarray:
        if self.is_held:
            return self.held[index]
        with self._lock:  # mapped anew each time, so that touched pages do not pile up
            shape = (self.height, self.width)
            return np.memmap(self._file, self.dtype, "r+", index * self._plane_bytes, shape)


def get_slices(region: Region) -> tuple[slice, slice]:
    return slice(region.y, region.y + region.height), slice(region.x, region.x + region.width)


def split_into_tiles(height: int, width: int, rows: int, columns: int) -> list[Region]:
    return [
        Region(x, y, min(columns, width - x), min(rows, height - y))
        for y in range(0, height, rows)
        for x in range(0, width, columns)
    ]


def pad_region(region: Region, margin: int, height: int, width: int) -> tuple[Region, Region]:
    """Return `region` padded by `margin` within the image, and its position in the result."""
    x, y = max(region.x - margin, 0), max(region.y - margin, 0)
    right = min(region.x + region.width + margin, width)
    bottom = min(region.y + region.height + margin, height)
    return Region(x, y, right - x, bottom - y), region._replace(x=region.x - x, y=region.y - y)


def map_tiles[T](function: Callable[[Region], T], regions: Sequence[Region]) -> Iterator[T]:
    """Yield `function` of each of `regions` in order. Long lists run through dask in batches."""
    threads = min(int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1), MAX_THREADS)
    if len(regions) <= 2 * MAX_THREADS:  # less work than importing dask
        yield from map(function, regions)
        return
    import dask
    from threadpoolctl import threadpool_limits

    task = dask.delayed(lambda index: function(regions[index]), pure=False)
    step = 4 * threads
    with threadpool_limits(1):
        for first in range(0, len(regions), step):
            batch = map(task, range(first, min(first + step, len(regions))))
            yield from dask.compute(*batch, scheduler="threads", num_workers=threads)
