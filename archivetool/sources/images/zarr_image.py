"""Zarr arrays and OME-Zarr (NGFF) pyramids, including bioformats2raw's layout."""

import math
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from archivetool.errors import UnreadableError
from archivetool.records.ruler import MM_PER_INCH
from archivetool.sources.images.decoder import Decoder
from archivetool.sources.images.pixels import MAX_IMAGE_SAMPLES, get_default_encoding
from archivetool.sources.images.resolution import Resolution, parse_resolution_tags
from archivetool.sources.images.streaming import BlockReader
from archivetool.sources.images.zarr_integrity import check_chunks

MM_PER_UNIT = {
    "angstrom": 1e-7,
    "nanometer": 1e-6,
    "micrometer": 1e-3,
    "millimeter": 1,
    "centimeter": 10,
    "decimeter": 100,
    "meter": 1e3,
    "inch": MM_PER_INCH,
    "foot": 12 * MM_PER_INCH,
    "yard": 36 * MM_PER_INCH,
}
AXIS_CODES = {"c": "S", "channel": "S", "y": "Y", "x": "X"}


def list_series(path: Path) -> list[Any]:
    """Return the array or group of each image in the store. Only bioformats2raw writes several."""
    root: Any = zarr.open(path, mode="r")
    if "bioformats2raw.layout" not in _get_ome_attributes(root):
        return [root]
    names = _get_ome_attributes(root["OME"]).get("series") if "OME" in root else None
    names = names or takewhile(root.__contains__, map(str, count()))
    return [root[name] for name in names] or [root]


class ZarrDecoder(Decoder):
    def __init__(self, path: Path, page: int) -> None:
        node = list_series(path)[page - 1]
        if isinstance(node, zarr.Array):
            arrays, self._axes, resolution = [node], _infer_axes(node), Resolution()
        elif pyramids := _get_ome_attributes(node).get("multiscales"):
            pyramid = pyramids[0]
            arrays = [node[dataset["path"]] for dataset in pyramid["datasets"]]
            axes = [
                axis if isinstance(axis, dict) else {"name": axis}
                for axis in pyramid.get("axes", "tczyx")
            ]
            self._axes = _encode_axes(axes)
            resolution = _read_resolution(pyramid, axes, self._axes)
        else:
            raise UnreadableError(
                "this Zarr group is not an OME-Zarr image; name one of its arrays"
            )
        sizes = dict(zip(self._axes, arrays[0].shape, strict=False))
        width, height, self._sample_count = sizes.get("X", 0), sizes.get("Y", 0), sizes.get("S", 1)
        is_one_image = arrays[0].size == width * height * self._sample_count
        if not is_one_image or self._sample_count > MAX_IMAGE_SAMPLES:
            raise UnreadableError(f"an array of shape {arrays[0].shape} is not a single image")
        super().__init__(width, height, resolution, is_streamable=True)
        self._arrays = {}
        for array in reversed(arrays):
            sides = [array.shape[self._axes.index(axis)] for axis in "XY"]
            reduction = 2 ** max(round(math.log2(width / sides[0])), 0)
            if np.abs(np.divide((width, height), reduction) - sides).max() <= 1:
                check_chunks(array)
                self._arrays[reduction] = array
        self.reductions = tuple(self._arrays)

    def decode(self, reduction: int) -> np.ndarray:
        return self.open_block_reader(reduction).read_reduced(1)

    def open_block_reader(self, reduction: int) -> BlockReader:
        array = self._arrays[reduction]  # Zarr has no way to mark a channel as alpha
        return BlockReader(array, self._axes, get_default_encoding(self._sample_count, array.dtype))


def _get_ome_attributes(node: Any) -> Any:
    return node.attrs.get("ome", node.attrs)


def _infer_axes(array: Any) -> str:
    """Return the axis codes of a plain array, from its dimension names or else from its shape."""
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    codes = "".join(AXIS_CODES.get(str(name).lower(), "?") for name in names or ())
    if sorted(codes) in (["X", "Y"], ["S", "X", "Y"]):
        return codes
    if array.ndim == 3:
        return "YXS" if array.shape[-1] <= MAX_IMAGE_SAMPLES else "SYX"
    return "YX" if array.ndim == 2 else ""


def _encode_axes(axes: list[dict]) -> str:
    """Return S, Y, X or ? for each of the NGFF `axes`. The last two are spatial by default."""
    codes = "".join(
        "S" if axis.get("type") == "channel" else AXIS_CODES.get(axis["name"].lower(), "?")
        for axis in axes
    )
    return codes if "X" in codes and "Y" in codes else f"{codes[:-2]}YX"


def _read_resolution(pyramid: dict, axes: list[dict], codes: str) -> Resolution:
    scales = [
        transform["scale"]
        for node in (pyramid, pyramid["datasets"][0])
        for transform in node.get("coordinateTransformations", [])
        if "scale" in transform
    ]
    indices = [codes.index(code) for code in "XY"]
    units_mm = [MM_PER_UNIT.get(axes[index].get("unit", "")) for index in indices]
    if not scales or None in units_mm:
        return Resolution()
    x_mm, y_mm = (np.prod(scales, axis=0)[indices] * units_mm).tolist()
    return parse_resolution_tags((MM_PER_INCH, x_mm), (MM_PER_INCH, y_mm))
