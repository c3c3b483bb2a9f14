"""Read cubes from HDF5, and detect the lost data that HDF5 replaces with a fill value."""

import math
from pathlib import Path

import h5py
import numpy as np

from archivetool.errors import UnreadableError
from archivetool.sources.cubes.array_layout import describe_array, select_cube_array
from archivetool.sources.cubes.reader import StoredCube


def read_hdf5(path: Path) -> StoredCube:
    file, arrays = h5py.File(path, "r", locking=False), {}
    try:
        file.visititems(
            lambda key, node: arrays.update({key: node} if isinstance(node, h5py.Dataset) else {})
        )
        array = select_cube_array(arrays)
        scales = [axis[0] if len(axis) else None for axis in array.dims]
        names = [
            axis.label or ("" if scale is None else scale.name.rpartition("/")[2])
            for axis, scale in zip(array.dims, scales, strict=True)
        ]
        attributes = {**file.attrs, **array.parent.attrs, **array.attrs}
        stored = describe_array(array, names, scales, attributes, arrays)
        _check_storage(array, stored, path.parent)
    except BaseException:
        file.close()
        raise
    stored.close = file.close
    return stored


def _check_storage(array: h5py.Dataset, stored: StoredCube, directory: Path) -> None:
    """Raise if a part of `array` was never written, unless it reads as missing data."""
    if array.external:
        names = ", ".join(name for name, _, _ in array.external)
        raise UnreadableError(
            f"external storage ({names}) is unsupported; run h5repack on the file"
        )
    if array.is_virtual:
        for name in {source.file_name for source in array.virtual_sources()}:
            if not (directory / name).exists():
                raise UnreadableError(f"{name}, a source of the virtual dataset, is missing")
        return
    if array.dtype.kind not in "iuf":
        return  # CubeReader reports the type
    if array.chunks:
        expected_count = math.prod(
            math.ceil(length / step) for length, step in zip(array.shape, array.chunks, strict=True)
        )
        stored_count = array.id.get_num_chunks()
    else:
        expected_count, stored_count = 1, int(array.id.get_storage_size() > 0)
    fill_is_missing = np.isnan(array.fillvalue) or array.fillvalue in stored.no_data_values
    if stored_count < expected_count and not fill_is_missing:
        raise UnreadableError(
            f"{expected_count - stored_count} of the {expected_count} HDF5 chunks were never "
            "written; export the cube again"
        )
