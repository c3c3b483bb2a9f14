"""Read ENVI cubes, which consist of a text header and a raw data file."""

import gzip
import math
import os
import re
from pathlib import Path

import numpy as np

from archivetool.errors import UnreadableError
from archivetool.sources.cubes import discovery
from archivetool.sources.cubes.envi_header import Header, parse_header, read_header_text
from archivetool.sources.cubes.reader import BLOCK_SAMPLES, StoredCube, check_size
from archivetool.sources.cubes.wavelengths import convert_to_nanometres, parse_band_names

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
AXES = {"bsq": "BYX", "bil": "YBX", "bip": "YXB"}
MAX_GZIP_RATIO = 1032
"""The maximum compression ratio of deflate, which bounds the size of the decoded data."""
MAX_TRAILER_BYTES = 4096
"""The trailer limit for a cube so small that one more row, column or band would be shorter."""
EXPOSURE_KEYS = (
    "tint",
    "tint1",
    "integration time",
    "exposure (ms)",
    "exposure time",
    "exposure",
    "shutter",
)


class RawArray:
    """An uncompressed array read by seek and read, as mapped pages would count as memory."""

    def __init__(self, path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.path, self.offset, self.shape, self.dtype = path, offset, shape, dtype

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        outer, middle = (range(size)[span] for size, span in zip(self.shape, key[:2], strict=False))
        runs = np.empty((len(outer), len(middle), self.shape[2]), self.dtype)
        with self.path.open("rb") as file:
            for run, index in zip(runs, outer, strict=True):
                file.seek(self.offset + (index * self.shape[1] + middle.start) * runs.strides[1])
                if file.readinto(run.data) != run.nbytes:
                    raise UnreadableError(f"{self.path.name} is truncated")
        return runs[:, :, key[2]]


class GzipArray:
    """A gzip-compressed array, which must be read sequentially along its first axis."""

    def __init__(self, path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.file, self.offset, self.shape, self.dtype = gzip.GzipFile(path), offset, shape, dtype

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        outer = range(self.shape[0])[key[0]]
        slabs = np.empty((len(outer), *self.shape[1:]), self.dtype)
        self.file.seek(self.offset + outer.start * slabs.strides[0])
        if self.file.readinto(slabs.data.cast("B")) != slabs.nbytes:
            raise UnreadableError(
                f"the decompressed data has {self.file.tell()} bytes, but the header needs "
                f"{self.offset + self.shape[0] * slabs.strides[0]}; restore it from a backup"
            )
        if outer.stop == self.shape[0]:  # reading to the end also verifies the CRC
            size = self.file.seek(0, os.SEEK_END)
            _check_trailer("the decompressed data", size, self.offset, self.shape, self.dtype)
        return slabs[:, key[1], key[2]]


def read_envi(path: Path) -> StoredCube:
    text = read_header_text(path)
    header = parse_header(text)
    if discovery.NON_CUBE_TYPE_PATTERN.search(text):
        raise UnreadableError(f"file type is {header.get('file type')}, not a cube")
    stored = _open_data_file(path, header)
    unit, wavelengths = header.get("wavelength units", ""), header.get_numbers("wavelength")
    bands = header.get_integer("bands")
    if wavelengths and len(wavelengths) != bands:
        raise UnreadableError(
            f"the header has {len(wavelengths)} wavelengths for {bands} bands; correct the header"
        )
    stored.wavelengths_nm = convert_to_nanometres(wavelengths, unit)
    if not wavelengths and len(names := header.get_items("band names")) == bands:
        stored.wavelengths_nm = parse_band_names(names, unit)
    if flags := header.get_numbers("bbl"):
        stored.good_bands = np.array(flags) != 0
    if (no_data := _get_leading_number(header, "data ignore value", "no data value")) is not None:
        stored.no_data_values = [no_data]
    stored.exposure = _get_leading_number(header, *EXPOSURE_KEYS) or None
    _set_value_scaling(stored, header, path.name, bands)
    return stored


def _open_data_file(path: Path, header: Header) -> StoredCube:
    sizes = {
        axis: header.get_integer(key)
        for axis, key in zip("BYX", ("bands", "lines", "samples"), strict=True)
    }
    check_size(*sizes.values())
    interleave = header.get("interleave", "bsq" if sizes["B"] == 1 else "missing")
    if not (axes := AXES.get(interleave.lower().strip("\"'"))):
        raise UnreadableError(
            f"interleave is {interleave!r}, not bsq, bil or bip; correct the header"
        )
    if (code := header.get_integer("data type")) not in DATA_TYPES:
        raise UnreadableError(f"data type {code} is unsupported; export as integers or floats")
    if (order := header.get_integer("byte order", 0)) > 1:
        raise UnreadableError(f"byte order is {order}, not 0 or 1; correct the header")
    if any(header.get_numbers("major frame offsets") + header.get_numbers("minor frame offsets")):
        raise UnreadableError("frame offsets are unsupported; export the cube without them")
    if not (data := discovery.find_data_file(path)):
        raise UnreadableError(f"no data file, such as {path.stem}.raw, in the header's directory")
    dtype, shape = np.dtype("<>"[order] + DATA_TYPES[code]), tuple(sizes[axis] for axis in axes)
    offset = header.get_integer("header offset", 0)
    is_compressed = header.get_integer("file compression", 0) or data.suffix.lower() == ".gz"
    size, expected_size = data.stat().st_size, offset + math.prod(shape) * dtype.itemsize
    if size * (MAX_GZIP_RATIO if is_compressed else 1) < expected_size:
        raise UnreadableError(
            f"{data.name} has {size} bytes, but the header needs {expected_size}; "
            "restore it from a backup"
        )
    if not is_compressed:
        _check_trailer(data.name, size, offset, shape, dtype)
        return StoredCube(RawArray(data, offset, shape, dtype), axes)
    array = GzipArray(data, offset, shape, dtype)
    slabs = 1 if axes[0] == "B" else max(BLOCK_SAMPLES // math.prod(shape[1:]), 1)
    return StoredCube(array, axes, (slabs, *shape[1:]), is_sequential=True, close=array.file.close)


def _check_trailer(
    name: str, size: int, offset: int, shape: tuple[int, ...], dtype: np.dtype
) -> None:
    """Raise if data of `size` bytes is long enough to imply a wrong dimension or type."""
    data_bytes = math.prod(shape) * dtype.itemsize
    excess = size - offset - data_bytes
    slice_sizes = [data_bytes // length for length in shape]
    is_trailer = excess < min(slice_sizes) or (
        excess <= min(MAX_TRAILER_BYTES, data_bytes // 2)
        and all(excess % slice_size for slice_size in slice_sizes)
    )
    if not is_trailer:
        raise UnreadableError(
            f"{name} has {size} bytes, but the header describes {offset + data_bytes}; "
            "check its samples, lines, bands and data type"
        )


def _set_value_scaling(stored: StoredCube, header: Header, name: str, bands: int) -> None:
    depth = _get_leading_number(header, "bit depth")
    ceiling = _get_leading_number(header, "ceiling") or (
        2**depth - 1 if depth and depth <= 32 else None
    )
    scale = _get_leading_number(header, "reflectance scale factor")
    scale = None if scale == ceiling and scale != 1 else scale  # a raw cube's full scale
    kind = "data reflectance" if "data reflectance gain values" in header else "data"
    gains, offsets = (header.get_numbers(f"{kind} {term} values") for term in ("gain", "offset"))
    if gains or scale:
        stored.gains = np.array(gains or [1] * bands) / (scale or 1)
    if offsets:
        stored.offsets = np.array(offsets) / (scale or 1)
    stored.is_reflectance = bool(
        scale
        or kind != "data"
        or _get_leading_number(header, "reflectance data")
        or name.lower().startswith("reflectance_")
    )
    stored.saturation_level = None if stored.is_reflectance else ceiling


def _get_leading_number(header: Header, *keys: str) -> float | None:
    """Return the number at the start of the first of `keys`, ignoring any units after it."""
    for key in keys:
        text = header.get(key, "").strip("\"'")
        if key not in EXPOSURE_KEYS and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
            raise UnreadableError(
                f"the header's '{key}' is {text}, which is ambiguous; write it without a comma"
            )
        if match := re.match(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", text, re.I):
            return float(match[0].replace(",", "."))
    return None
