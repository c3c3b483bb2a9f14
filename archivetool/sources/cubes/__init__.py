"""Find and open hyperspectral cubes. Neither this module nor `discovery` imports numpy."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from archivetool.errors import ArchiveToolError, UnreadableError
from archivetool.sources.cubes import discovery
from archivetool.sources.cubes.envi_header import parse_header, read_header_text

if TYPE_CHECKING:
    from archivetool.sources.cubes.reader import CubeReader, StoredCube


def open_cube(
    path: Path, scratch: Path | None = None, *, white: Path | None = None, dark: Path | None = None
) -> CubeReader:
    """Open the capture at `path` with references `white` and `dark`, or else those beside it.

    Data that exceeds the memory limit goes to temporary files in `scratch`.
    """
    path = discovery.find_main_file(path)
    references = discovery.find_references(path)
    if white:  # `white_dark` applies only to the white that it was captured with
        references = {**references, "white": white}
        references.pop("white_dark", None)
    cube = _open_single_cube(path, scratch)
    for role, reference in (references | ({"dark": dark} if dark else {})).items():
        try:
            cube.references[role] = _open_single_cube(discovery.find_main_file(reference), scratch)
        except ArchiveToolError as error:
            cube.close()
            raise type(error)(f"reference {reference.name}: {error}") from error
    return cube


def check_is_capture(path: Path, cube: CubeReader) -> None:
    """Raise `UnreadableError` if `cube`, opened from `path`, is not an image of an object."""
    path = discovery.find_main_file(path)
    is_envi = discovery.get_suffix(path.name) == "hdr"
    band_names = parse_header(read_header_text(path)).get("band names", "") if is_envi else ""
    if reason := discovery.explain_non_capture(cube.width, cube.height, band_names):
        raise UnreadableError(f"not a capture: {reason}")


def is_cube(path: Path) -> bool:
    """Return whether a TIFF or Zarr has more than four non-alpha samples, or a spectral axis."""
    from archivetool.sources.images import is_tiff
    from archivetool.sources.images.decoder import translate_decode_errors

    with translate_decode_errors():
        if path.is_dir():
            from archivetool.sources.cubes.zarr_store import is_zarr_cube

            return is_zarr_cube(path)
        if is_tiff(path):
            from archivetool.sources.cubes.tiff import is_tiff_cube

            return is_tiff_cube(path)
    return False


def _open_single_cube(path: Path, scratch: Path | None) -> CubeReader:
    from archivetool.sources.cubes.reader import CubeReader
    from archivetool.sources.images.decoder import translate_decode_errors

    with translate_decode_errors():
        return CubeReader(path.name, _select_reader(path)(path), scratch)


def _select_reader(path: Path) -> Callable[[Path], StoredCube]:
    from archivetool.sources.cubes import band_images, envi, tiff
    from archivetool.sources.images import is_tiff

    if path.is_dir() and discovery.is_zarr(path):
        from archivetool.sources.cubes.zarr_store import read_zarr

        return read_zarr
    if path.is_dir():
        return band_images.read_band_directory
    if discovery.get_suffix(path.name) == "hdr":
        return envi.read_envi
    if discovery.get_suffix(path.name) in discovery.HDF5_SUFFIXES:
        from archivetool.sources.cubes.hdf5 import read_hdf5

        return read_hdf5
    return tiff.read_tiff if is_tiff(path) and tiff.has_bands(path) else band_images.read_scan
