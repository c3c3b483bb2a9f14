"""Find the cube among the arrays of a Zarr or HDF5 store, with its axes and wavelengths."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from archivetool.errors import UnreadableError
from archivetool.sources.cubes.cf_conventions import (
    apply_cf_attributes,
    normalize_attributes,
    read_packing,
)
from archivetool.sources.cubes.reader import StoredCube
from archivetool.sources.cubes.wavelengths import convert_to_nanometres, parse_band_names

SPECTRAL_NAMES = (
    "wavelength",
    "wavelengths",
    "wavelength_nm",
    "wavelengths_nm",
    "radiation_wavelength",
    "sensor_band_central_radiation_wavelength",
    "wl",
    "lambda",
    "wavenumber",
    "band",
    "bands",
)
AXIS_NAMES = {
    **dict.fromkeys((*SPECTRAL_NAMES, "c", "channel"), "B"),
    **dict.fromkeys(("y", "row", "rows", "line", "lines"), "Y"),
    **dict.fromkeys(("x", "column", "columns", "sample", "samples"), "X"),
}
SPECTRAL_UNITS = ("nm", "nanometer", "nanometers", "nanometre", "nanometres", "cm-1")
"""Micrometres are excluded, because microscopes use them for the spatial axes."""


class SqueezedArray:
    """A view of `array` without its singleton axes, such as OME's time and depth."""

    def __init__(self, array: Any) -> None:
        by_length = sorted(range(array.ndim), key=lambda axis: (array.shape[axis] > 1, axis))
        self.array, self.dtype = array, np.dtype(array.dtype)
        self.retained_axes = sorted(by_length[-3:])
        self.shape = tuple(array.shape[axis] for axis in self.retained_axes)

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        slices = dict(zip(self.retained_axes, key, strict=True))
        samples = self.array[tuple(slices.get(axis, 0) for axis in range(self.array.ndim))]
        return samples.view(self.dtype)


def select_cube_array(arrays: Mapping[str, Any]) -> Any:
    """Return the largest of `arrays` with three dimensions, preferring it to its references."""
    cubes = {
        key: array
        for key, array in arrays.items()
        if array.ndim >= 3 and sum(length > 1 for length in array.shape) <= 3
    }
    if not cubes:
        raise UnreadableError("not a cube: no array has rows, columns and bands")
    size = max(array.size for array in cubes.values())
    largest = [key for key, array in cubes.items() if array.size == size]
    if len(largest) > 1:
        largest = [
            key for key in largest if not any(word in key.lower() for word in ("white", "dark"))
        ]
    if len(largest) != 1:
        raise UnreadableError(f"contains several cubes ({', '.join(cubes)}); save one on its own")
    return cubes[largest[0]]


def describe_array(
    array: Any,
    axis_names: Sequence[str],
    coordinates: Sequence[Any],
    attributes: Mapping[str, Any],
    arrays: Mapping[str, Any],
) -> StoredCube:
    """Return `array` as a cube.

    `axis_names` and `coordinates` (an axis's coordinate variable, or None) have an entry for each
    axis. `arrays` is the whole store by path, which may hold wavelengths that no axis links to.
    """
    squeezed, metadata = SqueezedArray(array), normalize_attributes(attributes)
    roles = "".join(
        _get_axis_role(axis_names[axis], coordinates[axis]) for axis in squeezed.retained_axes
    )
    band_coordinate = (
        coordinates[squeezed.retained_axes[roles.index("B")]] if "B" in roles else None
    )
    wavelengths_nm, listed_count = _read_wavelengths(band_coordinate, metadata, arrays)
    if roles.count("B") != 1:
        unknown_axes = [axis for axis in (2, 0, 1) if roles[axis] not in "YX"] or [2, 0, 1]
        axis = _infer_spectral_axis(squeezed.shape, listed_count, unknown_axes)
        roles = roles[:axis].replace("B", "?") + "B" + roles[axis + 1 :].replace("B", "?")
    spatial = roles.replace("B", "")
    spatial = "XY" if spatial in ("XY", "X?", "?Y") else "YX"
    axes = spatial[: roles.index("B")] + "B" + spatial[roles.index("B") :]
    chunks = array.chunks and tuple(array.chunks[axis] for axis in squeezed.retained_axes)
    stored = StoredCube(squeezed, axes, chunks, wavelengths_nm=wavelengths_nm)
    apply_cf_attributes(stored, attributes)
    return stored


def _get_axis_role(name: str, coordinate: Any) -> str:
    """Return B, Y or X for an axis, or `?` if neither `name` nor `coordinate` identifies it."""
    metadata = {} if coordinate is None else normalize_attributes(coordinate.attrs)
    for text in (name, metadata.get("standard_name"), metadata.get("axis")):
        if role := AXIS_NAMES.get(str(text).lower()):
            return role
    return "B" if str(metadata.get("units")).lower() in SPECTRAL_UNITS else "?"


def _read_wavelengths(
    band_coordinate: Any, metadata: Mapping[str, Any], arrays: Mapping[str, Any]
) -> tuple[np.ndarray | None, int]:
    """Return the first list that holds wavelengths, and the length of any per-band list."""
    by_name = {key.rpartition("/")[2].lower(): array for key, array in arrays.items()}
    sources: list[Any] = [
        band_coordinate,
        *(holder.get(key) for holder in (metadata, by_name) for key in SPECTRAL_NAMES),
        metadata.get("band_names"),
    ]
    listed_count = 0
    for source in sources:
        if sum(length > 1 for length in np.shape(source)) != 1:
            continue
        attributes = dict(getattr(source, "attrs", {}))
        values = np.ravel(source[...] if hasattr(source, "attrs") else source)
        unit = str(
            normalize_attributes(attributes).get("units", metadata.get("wavelength_units", ""))
        )
        if values.dtype.kind in "iuf":
            scale, offset = read_packing(attributes)
            wavelengths_nm = convert_to_nanometres(values * scale + offset, unit)
        else:
            wavelengths_nm = parse_band_names(list(map(str, values)))
        if wavelengths_nm is not None:
            return wavelengths_nm, len(values)
        listed_count = listed_count or len(values)
    return None, listed_count


def _infer_spectral_axis(shape: tuple[int, ...], band_count: int, candidates: list[int]) -> int:
    """Return the one of `candidates` with `band_count` entries, or else the shorter outer axis."""
    matching_axes = [axis for axis in candidates if shape[axis] == band_count]
    if matching_axes or len(candidates) == 1:
        return (matching_axes or candidates)[0]
    if shape[0] == shape[1] or shape[1] == shape[2]:  # a square image
        return 2 if shape[0] == shape[1] else 0
    return 0 if shape[0] < shape[2] else 2
