"""Identify cubes and their associated files, without reading pixel data."""

import hashlib
import os
import re
import time
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from archivetool.errors import UnreadableError
from archivetool.sources.cubes.envi_header import is_envi, parse_header, read_header_text
from archivetool.sources.files import compute_sha256, read_stamp

DATA_SUFFIXES = (
    "",
    "raw",
    "img",
    "dat",
    "bil",
    "bip",
    "bsq",
    "bin",
    "hyp",
    "hyspex",
    "cube",
    "sli",
)
HDF5_SUFFIXES = frozenset({"h5", "hdf5", "he5"})
TIFF_SUFFIXES = frozenset({"tif", "tiff", "btf", "tf8"})
PREVIEW_SUFFIXES = ("png", "jpg", "jpeg", "bmp")
PREVIEW_NAMES = (
    "{}",
    "{}_rgb",
    "{}_preview",
    "rgbscene_{}",
    "rgbbackground_{}",
    "rgbviewfinder_{}",
)
BAND_SUFFIXES = TIFF_SUFFIXES | {"png", "jpg", "jpeg", "jp2"}
REFERENCE_NAMES = {
    "white": ("whiteref_{}", "whitereference"),
    "dark": ("darkref_{}", "darkreference"),
    "white_dark": ("whitedarkref_{}",),
}
"""The file name patterns of Specim and Headwall, by role."""
REFERENCE_PATTERN = re.compile(r"(white|dark|whitedark)ref(_|erence\.)", re.I)
NON_CUBE_TYPE_PATTERN = re.compile(
    r"^[ \t]*file type[ \t]*=.*(library|classification|tiff|meta)", re.I | re.M
)
LOCATION_BAND_PATTERN = re.compile(
    r"\b(longitude|latitude|easting|northing|zenith|glt (sample|line)|igm [xy])\b", re.I
)
SPECIM_DIRECTORY = "capture"
MIN_CACHE_AGE_SECONDS = 3
"""Timestamps are coarse, so a directory modified more recently is not cached."""


class CubeFiles(NamedTuple):
    cubes: set[str]
    """ENVI headers and HDF5 files."""
    parts: set[str]
    """The cubes' data files, references and previews, which are not objects."""


def get_suffix(name: str) -> str:
    return name.rpartition(".")[2].lower()


def classify_directory(directory: str, names: Collection[str]) -> CubeFiles:
    """Find the cubes and their parts among `names`; other ENVI files are neither."""
    result = CubeFiles(set(), set())
    candidates = [
        name
        for name in names
        if name.lower().endswith((".hdr", ".h5", ".hdf5", ".he5", SPECIM_DIRECTORY))
        and not name.startswith(".")
    ]
    siblings = {name.lower(): name for name in names} if candidates else {}
    for name in candidates:
        path = os.path.join(directory, name)
        if name.lower() == SPECIM_DIRECTORY and os.path.isdir(path):
            for header in _list_cube_headers(Path(path)):
                result.parts.update(_list_preview_names(header.name, siblings))
        elif get_suffix(name) in HDF5_SUFFIXES:
            result.cubes.add(name)
        elif get_suffix(name) == "hdr" and (
            (is_reference := REFERENCE_PATTERN.match(name)) or _describes_cube(path)
        ):
            (result.parts if is_reference else result.cubes).add(name)
            result.parts.update(
                _list_data_names(name, siblings), _list_preview_names(name, siblings)
            )
    return result


def explain_non_capture(width: int, height: int, band_names: str) -> str | None:
    """Return what a cube is if its size or its `band_names` show that it is not a capture."""
    if width == height == 1:
        return "a single spectrum (1 x 1 px)"
    if 1 in (width, height):
        return f"a single line ({width} x {height} px), such as a calibration file or a reference"
    if LOCATION_BAND_PATTERN.search(band_names):
        return "a location file, whose bands are coordinates or angles"
    return None


def list_band_names(names: Collection[str]) -> list[str]:
    """Return the image files among `names` in natural order, with F2 before F10."""

    def get_natural_key(name: str) -> list[str | int]:
        parts = re.split(r"(\d+)", name.lower())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    images = (
        name for name in names if get_suffix(name) in BAND_SUFFIXES and not name.startswith(".")
    )
    return sorted(images, key=get_natural_key)


def is_band_directory(names: Collection[str]) -> bool:
    """Return whether a directory with children `names` is one cube, not a parent of cubes."""
    return len(list_band_names(names)) > 1 and not any(get_suffix(name) == "hdr" for name in names)


def is_zarr(directory: Path) -> bool:
    return any((directory / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))


def find_main_file(path: Path) -> Path:
    """Return the header for an ENVI data file or capture directory, otherwise `path`."""
    if path.is_dir():
        inner = _list_children(path).get(SPECIM_DIRECTORY)
        headers = _list_cube_headers(path / inner if inner else path)
        if len(headers) > 1:
            raise UnreadableError(
                f"the directory has {len(headers)} cubes; specify one, such as {headers[0]}"
            )
        return headers[0] if headers else path
    if get_suffix(path.name) in {"hdr", *BAND_SUFFIXES, *HDF5_SUFFIXES}:
        return path
    siblings = _list_children(path.parent)
    for stem in (path.name, path.stem, *(f"{path.stem}.{name}" for name in ("bil", "bip", "bsq"))):
        if header := siblings.get(f"{stem.lower()}.hdr"):
            return path.with_name(header)
    return path


def find_data_file(header: Path) -> Path | None:
    names = _list_data_names(header.name, _list_children(header.parent))
    return next((path for path in map(header.with_name, names) if path.is_file()), None)


def find_references(header: Path) -> dict[str, Path]:
    if get_suffix(header.name) != "hdr" or REFERENCE_PATTERN.match(header.name):
        return {}
    siblings, result = _list_children(header.parent), {}
    for role, patterns in REFERENCE_NAMES.items():
        names = (
            f"{pattern.format(stem)}.hdr"
            for pattern in patterns
            for stem in _get_stems(header.name)
        )
        if name := next((siblings[name] for name in names if name in siblings), None):
            result[role] = header.with_name(name)
    return result


def list_cube_files(path: Path) -> list[Path]:
    """Return every file that the result for `path` depends on, including references."""
    path = find_main_file(path)
    if path.is_dir() and not is_zarr(path):
        return [path / name for name in list_band_names(os.listdir(path))]
    if get_suffix(path.name) != "hdr":
        return [path]
    headers = [path, *find_references(path).values()]
    return [file for header in headers for file in (header, find_data_file(header)) if file]


def get_cube_stamp(path: Path) -> str:
    """Return a change stamp over all the cube's files; for one file, that file's stamp."""
    stamps = [read_stamp(file) for file in list_cube_files(path)]
    return stamps[0] if len(stamps) == 1 else _hash_strings(stamps)[:32]


def compute_cube_hash(path: Path) -> str:
    hashes = [compute_sha256(file) for file in list_cube_files(path)]
    return hashes[0] if len(hashes) == 1 else _hash_strings(hashes)


def _hash_strings(texts: list[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()


def _list_children(directory: Path) -> Mapping[str, str]:
    """Map the lower-case names in `directory` to real names, cached until it changes."""
    status = directory.stat()
    key = (str(directory), status.st_ino, status.st_mtime_ns)
    is_cacheable = time.time() - status.st_mtime > MIN_CACHE_AGE_SECONDS
    return (_list_children_cached if is_cacheable else _list_children_cached.__wrapped__)(key)


@lru_cache(maxsize=4)
def _list_children_cached(key: tuple[str, int, int]) -> Mapping[str, str]:
    return {name.lower(): name for name in os.listdir(key[0])}


def _list_cube_headers(directory: Path) -> list[Path]:
    try:
        names = sorted(os.listdir(directory))
    except OSError:
        return []  # the directory listing reports the error
    headers = (name for name in names if get_suffix(name) == "hdr" and not name.startswith("."))
    return [
        directory / name
        for name in headers
        if not REFERENCE_PATTERN.match(name) and _describes_cube(str(directory / name))
    ]


def _describes_cube(header: str) -> bool:
    """Return whether `header` is a cube's. An unreadable one is, so that it fails by name."""
    try:
        text = read_header_text(header)
    except IsADirectoryError:
        return False
    except OSError:
        return True
    if not is_envi(text) or NON_CUBE_TYPE_PATTERN.search(text):
        return not text
    try:
        fields = parse_header(text)
        size = fields.get_integer("samples"), fields.get_integer("lines")
    except UnreadableError:
        return True
    return not explain_non_capture(*size, fields.get("band names", ""))


def _get_stems(header: str) -> list[str]:
    """Return the possible data file stems of `header`: `x.bip` and `x` for `x.bip.hdr`."""
    stem = header[: -len(".hdr")].lower()
    return (
        [stem, stem.rpartition(".")[0]]
        if "." in stem and get_suffix(stem) in DATA_SUFFIXES
        else [stem]
    )


def _list_data_names(header: str, siblings: Mapping[str, str]) -> list[str]:
    names = (
        f"{stem}.{suffix}".removesuffix(".") + compression_suffix
        for stem in _get_stems(header)
        for suffix in DATA_SUFFIXES
        for compression_suffix in ("", ".gz")
    )
    return [siblings[name] for name in names if name in siblings]


def _list_preview_names(header: str, siblings: Mapping[str, str]) -> list[str]:
    names = (
        f"{pattern.format(stem.removeprefix(prefix))}.{suffix}"
        for stem in _get_stems(header)
        for prefix in ("", "reflectance_")
        for pattern in PREVIEW_NAMES
        for suffix in PREVIEW_SUFFIXES
    )
    return [siblings[name] for name in names if name in siblings]
