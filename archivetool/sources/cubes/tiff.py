"""Read TIFF cubes, stored as many samples per pixel or as one page per band."""

import math
import re
from pathlib import Path

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from archivetool.errors import UnreadableError
from archivetool.sources.cubes.band_images import (
    get_orientation,
    is_greyscale,
    read_bands,
    read_stored_page,
)
from archivetool.sources.cubes.envi import RawArray
from archivetool.sources.cubes.reader import StoredCube
from archivetool.sources.cubes.wavelengths import convert_to_nanometres, parse_band_names
from archivetool.sources.images import count_pages
from archivetool.sources.images.pixels import MAX_IMAGE_SAMPLES
from archivetool.sources.images.tiff_integrity import enable_strict_decoding, is_truncated

ALPHA_SAMPLE_TYPES = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
MAX_SAVED_CHANNELS = 3
"""A colour TIFF with more extra samples is a cube: GDAL tags bands 1 to 3 as RGB."""


class RawPageArray:
    """Uncompressed pages, read directly from the file."""

    def __init__(self, pages: list[RawArray]) -> None:
        self.pages, self.dtype = pages, pages[0].dtype
        self.shape = (len(pages), *pages[0].shape[1:])

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        return np.concatenate([page[slice(1), key[1], key[2]] for page in self.pages[key[0]]])


class DecodedPageArray:
    """Compressed or oriented greyscale pages, each decoded whole."""

    def __init__(self, pages: list[TiffPage]) -> None:
        self.pages, self.dtype = pages, np.dtype(pages[0].dtype)
        is_transposed = get_orientation(pages[0])[0]
        self.shape = (len(pages), *pages[0].shape[:: -1 if is_transposed else 1])

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        return np.stack([read_stored_page(page)[key[1:]] for page in self.pages[key[0]]])


def is_tiff_cube(path: Path) -> bool:
    with TiffFile(path) as file:
        if not file.pages:
            return False
        page = file.pages.first
        if _has_many_samples(page):
            is_colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED)
            is_image = is_colour and len(page.extrasamples) <= MAX_SAVED_CHANNELS
            return not is_image or _read_wavelengths(file, page.samplesperpixel) is not None
        if file.is_imagej:  # the series of a truncated stack has lost its axes
            return (file.imagej_metadata or {}).get("channels", 1) > MAX_IMAGE_SAMPLES
        if not (file.is_ome or file.is_shaped):
            return False
        sizes = dict(zip(file.series[0].axes, file.series[0].shape, strict=True))
        return sizes.get("E", 1) > 1 or sizes.get("C", 1) > MAX_IMAGE_SAMPLES


def has_bands(path: Path) -> bool:
    """Return whether the TIFF at `path` has several bands or pages, rather than one image."""
    with TiffFile(path) as file:
        if not file.pages:
            return False
        page = file.pages.first
        is_grey = page.photometric == PHOTOMETRIC.MINISBLACK
        if is_grey and page.samplesperpixel > 1 and not _count_alpha_samples(page):
            return True
        if _has_many_samples(page) or _count_declared_pages(file) > 1:
            return True
    return is_tiff_cube(path) or count_pages(path) > 1


def read_tiff(path: Path) -> StoredCube:
    file = TiffFile(path)
    try:
        first = file.pages.first
        in_samples = _has_many_samples(first) or (
            first.samplesperpixel > 1 and first.photometric != PHOTOMETRIC.RGB
        )
        stored = (_read_multisample_page if in_samples else _read_page_stack)(path, file)
        stored.wavelengths_nm = _read_wavelengths(file, stored.array.shape[stored.axes.index("B")])
        if no_data_text := first.tags.valueof("GDAL_NODATA"):
            stored.no_data_values = [float(no_data_text)]
    except BaseException:
        file.close()
        raise
    stored.close = file.close
    return stored


def _open_raw_array(path: Path, page: TiffPage, shape: tuple[int, ...]) -> RawArray:
    dtype = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
    return RawArray(path, page.dataoffsets[0], shape, dtype)


def _read_multisample_page(path: Path, file: TiffFile) -> StoredCube:
    page = enable_strict_decoding(file.pages.first)
    axes = page.axes.replace("S", "B")
    if page.is_final:
        stored = StoredCube(_open_raw_array(path, page, page.shape), axes)
    else:
        import zarr

        array = zarr.open_array(page.aszarr(), mode="r")
        stored = StoredCube(array, axes, array.chunks)
    # Some writers mark every extra sample as alpha, so only a single last one is treated as such.
    if _count_alpha_samples(page) == 1 and page.extrasamples[-1] in ALPHA_SAMPLE_TYPES:
        stored.good_bands = np.arange(page.samplesperpixel) < page.samplesperpixel - 1
    return stored


def _read_page_stack(path: Path, file: TiffFile) -> StoredCube:
    if is_truncated(file):
        raise UnreadableError("the file ends before its last band; restore it from a backup")
    pages = [page for page in (frame.aspage() for frame in file.pages) if not page.is_reduced]
    if len({page.shape[:2] for page in pages}) > 1 and pages[0].samplesperpixel == 1:
        raise UnreadableError("the pages differ in size, so they are not the bands of one cube")
    if (declared_count := _count_declared_pages(file)) > len(pages):
        stored = _read_contiguous_stack(path, pages, declared_count)
    elif not all(is_greyscale(page) and page.dtype == pages[0].dtype for page in pages):
        return read_bands([(path, number) for number in range(1, count_pages(path) + 1)])
    elif all(enable_strict_decoding(p).is_final and not any(get_orientation(p)) for p in pages):
        arrays = [_open_raw_array(path, page, (1, *page.shape)) for page in pages]
        stored = StoredCube(RawPageArray(arrays), "BYX")
    else:
        array = DecodedPageArray(pages)
        stored = StoredCube(array, "BYX", (1, *array.shape[1:]))
    # 8-bit white is not saturation, as exported images clip paper on purpose.
    stored.saturation_level = np.inf if stored.array.dtype.itemsize == 1 else None
    return stored


def _count_declared_pages(file: TiffFile) -> int:
    """Return the page count that the ImageJ, OME or tifffile description of `file` states."""
    if file.is_imagej:
        return int((file.imagej_metadata or {}).get("images", 1))
    if file.is_ome:
        return file.series[0].size // file.pages.first.size
    # `shaped_metadata` discards a description that does not match the stored pages.
    shape = re.search(r'"shape": \[([\d, ]+)\]', file.pages.first.shaped_description or "")
    return math.prod(map(int, shape[1].split(","))) // file.pages.first.size if shape else 1


def _read_contiguous_stack(path: Path, pages: list[TiffPage], page_count: int) -> StoredCube:
    """Read `page_count` planes that follow a single IFD, as ImageJ writes stacks above 4 GB."""
    first = pages[0]
    if len(pages) > 1 or first.parent.is_ome or not first.is_final:
        raise UnreadableError(
            f"the file has {len(pages)} of the {page_count} bands that it declares; "
            "restore it from a backup, or save all bands in one file"
        )
    if first.ndim != 2:
        raise UnreadableError("an RGB stack with one IFD is unsupported; save it as greyscale")
    size, expected_size = (
        first.parent.filehandle.size,
        first.dataoffsets[0] + page_count * first.nbytes,
    )
    if size < expected_size:
        raise UnreadableError(
            f"the file has {size} bytes, but its {page_count} bands need {expected_size}; "
            "restore it from a backup"
        )
    return StoredCube(_open_raw_array(path, first, (page_count, *first.shape)), "BYX")


def _has_many_samples(page: TiffPage) -> bool:
    return page.samplesperpixel - _count_alpha_samples(page) > MAX_IMAGE_SAMPLES


def _count_alpha_samples(page: TiffPage) -> int:
    return sum(sample_type in ALPHA_SAMPLE_TYPES for sample_type in page.extrasamples)


def _read_wavelengths(file: TiffFile, bands: int) -> np.ndarray | None:
    """Return the wavelengths from GDAL, OME, ImageJ or tifffile metadata, if any."""
    text = f"{file.pages.first.tags.valueof('GDAL_METADATA', '')}{file.ome_metadata or ''}"
    shaped = (file.shaped_metadata or [{}])[0]
    numbers = (
        re.findall(r'name="wavelength" sample="\d+">([\d.]+)<', text, re.I)
        or re.findall(r'EmissionWavelength="([\d.]+)"', text)
        or shaped.get("wavelengths", shaped.get("wavelength", []))
    )
    names = re.findall(r'role="description">([^<]*)<', text) or (file.imagej_metadata or {}).get(
        "Labels", []
    )
    wavelengths_nm = (
        convert_to_nanometres(np.array(numbers, float)) if numbers else parse_band_names(names)
    )
    return wavelengths_nm if wavelengths_nm is not None and len(wavelengths_nm) == bands else None
