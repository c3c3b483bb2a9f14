"""Read cubes from Zarr: a bare array, an xarray dataset or an OME-Zarr image."""

from pathlib import Path
from typing import Any

import zarr

from archivetool.errors import UnreadableError
from archivetool.sources.cubes.array_layout import SPECTRAL_NAMES, describe_array, select_cube_array
from archivetool.sources.cubes.reader import StoredCube
from archivetool.sources.images.pixels import MAX_IMAGE_SAMPLES
from archivetool.sources.images.zarr_integrity import check_chunks


def is_zarr_cube(path: Path) -> bool:
    try:
        stored, axis_names = _open_zarr(path)
    except UnreadableError:
        return False  # the image reader reports the cause
    is_spectral = stored.wavelengths_nm is not None or not set(axis_names).isdisjoint(
        SPECTRAL_NAMES
    )
    return is_spectral or stored.array.shape[stored.axes.index("B")] > MAX_IMAGE_SAMPLES


def read_zarr(path: Path) -> StoredCube:
    stored = _open_zarr(path)[0]
    check_chunks(stored.array.array)
    return stored


def _open_zarr(path: Path) -> tuple[StoredCube, list[str]]:
    node: Any = zarr.open(path, mode="r")
    if "bioformats2raw.layout" in node.attrs.get("ome", node.attrs):
        node = node["0"]
    attributes, names = dict(node.attrs), []
    ome = attributes.get("ome", attributes)
    if isinstance(node, zarr.Array):
        arrays = {"": node}
    elif "multiscales" in ome:
        pyramid = ome["multiscales"][0]
        arrays = {"": node[pyramid["datasets"][0]["path"]]}
        names = [
            axis["name"] if isinstance(axis, dict) else axis
            for axis in pyramid.get("axes", "tczyx")
        ]
        attributes["band_names"] = [
            channel.get("label", "") for channel in ome.get("omero", {}).get("channels", [])
        ]
    else:
        arrays = {key: array for key, array in node.members(None) if isinstance(array, zarr.Array)}
    array = select_cube_array(arrays)
    names = (
        names
        or getattr(array.metadata, "dimension_names", None)
        or array.attrs.get("_ARRAY_DIMENSIONS")
        or [None] * array.ndim
    )[-array.ndim :]
    if "_ARRAY_DIMENSIONS" in array.attrs and array.fill_value:  # xarray's _FillValue in Zarr 2
        attributes["_FillValue"] = array.fill_value
    coordinates = [arrays.get(str(Path(array.path).parent / str(name))) for name in names]
    names = [str(name).lower() for name in names]
    return describe_array(array, names, coordinates, attributes | dict(array.attrs), arrays), names
