"""Arrays that a worker and an inference process both map.

The memory is an anonymous file: it needs no room in /dev/shm, of which a container has 64 MB,
and it is freed when both processes have closed it or died.
"""

import ctypes
import math
import mmap
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from archivetool.inference.device import probe_device

ALIGNMENT_BYTES = 256
MIN_BUFFER_BYTES = 16 << 20
MFD_CLOEXEC = 1


class ArrayLayout(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    offset: int

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * np.dtype(self.dtype).itemsize


def plan_layouts(arrays: Iterable[tuple[Sequence[int], str]], offset: int = 0) -> list[ArrayLayout]:
    """Return consecutive layouts from `offset`, for `arrays` given as their shapes and dtypes."""
    layouts = []
    for shape, dtype in arrays:
        layouts.append(ArrayLayout(tuple(shape), dtype, offset + -offset % ALIGNMENT_BYTES))
        offset = layouts[-1].end
    return layouts


def create_memory_file() -> int:
    """Return the descriptor of a new anonymous file. Portable Python builds lack the os call."""
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"archivetool", MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    return descriptor


class SharedBuffer:
    """Maps the file `descriptor`, and grows it on demand. The two sides take turns to use it."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.memory = np.empty(0, np.uint8)

    def map_arrays(self, layouts: Sequence[ArrayLayout]) -> list[np.ndarray]:
        """Return a view of the buffer for each of `layouts`, which are in ascending order."""
        if layouts[-1].end > len(self.memory):
            self._remap(layouts[-1].end)
        return [
            self.memory[layout.offset : layout.end].view(layout.dtype).reshape(layout.shape)
            for layout in layouts
        ]

    def close(self) -> None:
        os.close(self.descriptor)

    def _remap(self, min_bytes: int) -> None:
        if os.fstat(self.descriptor).st_size < min_bytes:
            os.ftruncate(self.descriptor, max(2 * min_bytes, MIN_BUFFER_BYTES))
        self.memory = np.frombuffer(mmap.mmap(self.descriptor, 0), np.uint8)


class PinnedBuffer(SharedBuffer):
    """A shared buffer that a GPU reads and writes directly, with no copy through the driver."""

    _is_pinned = False

    def close(self) -> None:
        self._unpin()
        super().close()

    def _remap(self, min_bytes: int) -> None:
        self._unpin()
        super()._remap(min_bytes)
        runtime = torch.cuda.cudart()
        status = runtime.cudaHostRegister(self.memory.ctypes.data, len(self.memory), 0)
        self._is_pinned = status == runtime.cudaError.success
        if not self._is_pinned:  # pageable memory works too; the next kernel clears the status
            probe_device(torch.device("cuda"))

    def _unpin(self) -> None:
        if self._is_pinned:
            torch.cuda.synchronize()
            torch.cuda.cudart().cudaHostUnregister(self.memory.ctypes.data)
            self._is_pinned = False
