"""Detection of lost Zarr chunks, which zarr replaces with the fill value. Used for cubes too."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from archivetool.errors import UnreadableError

MAX_ABSENT_FRACTION = 0.5


def check_chunks(array: Any) -> None:
    """Raise `UnreadableError` if the local zarr `array` lacks chunks that held data.

    Writers omit a chunk that holds only the fill value, so absence alone proves nothing. A chunk
    counts as omitted only where the fill value continues into each stored neighbour, and at most
    half of the chunks may be omitted.
    """
    chunk_shape = array.shards or array.chunks
    grid_shape = [-(-side // step) for side, step in zip(array.shape, chunk_shape, strict=True)]
    chunk_count, stored_keys = math.prod(grid_shape), _list_keys(Path(array.store.root, array.path))
    stored_count = len(stored_keys)
    if stored_count >= chunk_count * (1 - MAX_ABSENT_FRACTION):  # which also bounds the grid
        is_stored = np.reshape(
            [array.metadata.encode_chunk_key(i) in stored_keys for i in np.ndindex(*grid_shape)],
            grid_shape,
        )
        stored_count = int(is_stored.sum())
        if 1 - stored_count / max(chunk_count, 1) <= MAX_ABSENT_FRACTION and not any(
            _has_data_at_gap(array, is_stored, axis, step)
            for axis in range(array.ndim)
            for step in (-1, 1)
        ):
            return
    raise UnreadableError(
        f"{chunk_count - stored_count} of the {chunk_count} Zarr chunks are missing; copy the "
        "store again or, if they are empty by design, write it with write_empty_chunks=True"
    )


def _list_keys(directory: Path) -> set[str]:
    """Return the relative path of each file under `directory`, except for the metadata."""
    return {
        os.path.relpath(os.path.join(parent, name), directory).replace(os.sep, "/")
        for parent, _, names in os.walk(directory, followlinks=True)
        for name in names
        if not name.startswith(".") and name != "zarr.json"
    }


def _has_data_at_gap(array: Any, is_stored: np.ndarray, axis: int, step: int) -> bool:
    """Return whether a stored chunk has mostly data on its face towards an absent neighbour.

    The neighbour is the one at offset `step` (-1 or 1) along `axis`.
    """
    chunk_shape, fill_value = array.shards or array.chunks, array.fill_value or 0
    for index in np.argwhere(is_stored & ~np.roll(is_stored, -step, axis)):
        if not 0 <= index[axis] + step < is_stored.shape[axis]:
            continue
        key: list[Any] = [
            slice(i * side, (i + 1) * side) for i, side in zip(index, chunk_shape, strict=True)
        ]
        key[axis] = key[axis].stop - 1 if step > 0 else key[axis].start
        face = np.asarray(array[tuple(key)])
        if np.isclose(face, fill_value, rtol=0, atol=0, equal_nan=True).mean() < 0.5:
            return True
    return False
