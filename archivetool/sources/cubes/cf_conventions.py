"""Apply the attributes of the CF conventions (sections 2.5.1 and 8.1) to a stored cube."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from archivetool.errors import UnreadableError
from archivetool.sources.cubes.reader import StoredCube

NO_DATA_KEYS = ("_fillvalue", "missing_value", "data_ignore_value", "nodata")


def normalize_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `attributes` by lower-case key, with underscores for spaces and text decoded."""
    return {
        key.lower().replace(" ", "_"): (
            value.decode(errors="replace") if isinstance(value, bytes) else value
        )
        for key, value in attributes.items()
    }


def read_packing(attributes: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and the offset in `attributes`: value = stored * scale + offset.

    The names are case-sensitive: NEON's `Scale_Factor`, for example, is a divisor.
    """
    return _parse_numbers(attributes, "scale_factor", 1), _parse_numbers(
        attributes, "add_offset", 0
    )


def apply_cf_attributes(stored: StoredCube, attributes: Mapping[str, Any]) -> None:
    """Set the packing, the missing values and the valid range of `stored` from `attributes`."""
    if not {"scale_factor", "add_offset"}.isdisjoint(attributes):
        band_count = stored.array.shape[stored.axes.index("B")]
        stored.gains, stored.offsets = (
            np.repeat(values, band_count) if len(values) == 1 else values
            for values in read_packing(attributes)
        )
        stored.saturation_level = np.inf  # packed values are not sensor counts
    metadata = normalize_attributes(attributes)
    no_data = [_parse_no_data(metadata.get(key)) for key in NO_DATA_KEYS]
    bounds = _parse_numbers(metadata, "valid_range", [-np.inf, np.inf])
    low, high = (
        _parse_numbers(metadata, key, bound)[0]
        for key, bound in (("valid_min", bounds[0]), ("valid_max", bounds[-1]))
    )
    if str(metadata.get("_unsigned")).lower() == "true" and stored.array.dtype.kind == "i":
        modulus = 2 ** (8 * stored.array.dtype.itemsize)
        stored.array.dtype = np.dtype(stored.array.dtype.str.replace("i", "u"))
        no_data, high = [values % modulus for values in no_data], high + modulus * (high < 0)
    stored.no_data_values = np.concatenate(no_data).tolist()
    stored.valid_range = (low, high) if np.isfinite([low, high]).any() else None
    stored.is_reflectance = any(
        "reflectance" in str(metadata.get(key)).lower()
        for key in ("quantity", "standard_name", "units")
    )


def _parse_numbers(attributes: Mapping[str, Any], key: str, default: Any) -> np.ndarray:
    try:
        values = np.asarray(attributes.get(key, default), float).ravel()
    except (TypeError, ValueError):
        values = np.array([])
    if not values.size or np.isnan(values).any():
        raise UnreadableError(f"attribute {key} is {attributes[key]!r}, not a number; correct it")
    return values


def _parse_no_data(value: Any) -> np.ndarray:
    """Return the numbers in `value`. In Zarr 3, xarray writes a float's bytes in base64."""
    try:
        if isinstance(value, str) and len(value) == 12 and value.endswith("="):
            return np.frombuffer(base64.b64decode(value), "<f8")
        return np.asarray([] if value is None else value, float).ravel()
    except (TypeError, ValueError):
        return np.array([])
