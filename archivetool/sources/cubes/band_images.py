"""Read cubes made of ordinary images: one file or page per band, or the channels of an RGB scan."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from archivetool.errors import ArchiveToolError, UnreadableError
from archivetool.interfaces import Region
from archivetool.sources.cubes import discovery
from archivetool.sources.cubes.reader import StoredCube
from archivetool.sources.cubes.wavelengths import parse_band_names
from archivetool.sources.images import is_tiff, open_image
from archivetool.sources.images.decoder import translate_decode_errors
from archivetool.sources.images.opened_image import ORIENTATIONS
from archivetool.sources.images.tiff_integrity import enable_strict_decoding

SCAN_NM = np.array([460.0, 540.0, 625.0])
"""The peak sensitivities of a scanner's blue, green and red channels."""
GAMMA = 2.2


class BandImageArray:
    """Images as bands: a greyscale TIFF's stored values, and any other image's grey level.

    The image decoder would scale signed, 32-bit and float samples by each band's own range.
    """

    def __init__(self, pages: Sequence[tuple[Path, int]], height: int, width: int) -> None:
        self.pages, self.shape = pages, (len(pages), height, width)
        self._stored_types = [_read_stored_type(path, page) for path, page in pages]
        self.dtype = np.result_type(
            *(np.uint16 if dtype in (None, "uint8") else dtype for dtype in self._stored_types)
        )

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        bands = [self._read_band(index)[key[1:]] for index in range(self.shape[0])[key[0]]]
        return np.array(bands, self.dtype)

    def _read_band(self, index: int) -> np.ndarray:
        path, page = self.pages[index]
        with _name_band_in_errors(path):
            if self._stored_types[index]:
                with TiffFile(path) as file:
                    values = read_stored_page(file.pages.first)
            else:
                with closing(open_image(path, page, colour_managed=False)) as image:
                    values = image.read(grey=True)
        # 8-bit white stays below the saturation level, as exported images clip paper on purpose.
        return values * np.uint16(256) if values.dtype == np.uint8 else values


class RgbScanArray:
    """An RGB image as linear intensity, in the order blue, green, red."""

    def __init__(self, path: Path) -> None:
        self.image, self.dtype = open_image(path), np.dtype(np.float32)
        self.shape = (self.image.height, self.image.width, 3)
        self._linear = ((np.arange(256) / 255) ** GAMMA).astype(np.float32)
        self._lock = threading.Lock()

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        rows, columns = (range(size)[span] for size, span in zip(self.shape, key[:2], strict=False))
        with self._lock:
            pixels = self.image.read(Region(columns.start, rows.start, len(columns), len(rows)))
        return self._linear[pixels[..., ::-1][..., key[2]]]


def read_scan(path: Path) -> StoredCube:
    if discovery.get_suffix(path.name) in discovery.DATA_SUFFIXES:
        raise UnreadableError(f"no header {path.stem}.hdr in the data file's directory")
    scan = RgbScanArray(path)
    return StoredCube(scan, "YXB", wavelengths_nm=SCAN_NM, is_scan=True, close=scan.image.close)


def read_band_directory(directory: Path) -> StoredCube:
    names = discovery.list_band_names(os.listdir(directory))
    if len(names) < 2:
        raise UnreadableError("the directory contains neither a cube nor one image per band")
    stored = read_bands([(directory / name, 1) for name in names])
    stored.wavelengths_nm = parse_band_names([Path(name).stem for name in names])
    return stored


def read_bands(pages: Sequence[tuple[Path, int]]) -> StoredCube:
    """Return the cube whose bands are `pages`, each a path and a 1-based page number."""
    sizes: dict[tuple[int, int], str] = {}
    for path, page in pages:
        with (
            _name_band_in_errors(path),
            closing(open_image(path, page, colour_managed=False)) as image,
        ):
            sizes.setdefault((image.height, image.width), path.name)
    if len(sizes) > 1:
        summary = ", ".join(f"{name} is {w} x {h}" for (h, w), name in list(sizes.items())[:2])
        raise UnreadableError(f"the bands differ in size ({summary}); remove the other images")
    (size,) = sizes
    return StoredCube(BandImageArray(pages, *size), "BYX", (1, *size))


def is_greyscale(page: TiffPage) -> bool:
    """Return whether the stored samples of `page` are one band of intensities."""
    is_intensity = page.photometric == PHOTOMETRIC.MINISBLACK and page.bitspersample >= 8
    return is_intensity and page.ndim == 2


def read_stored_page(page: TiffPage) -> np.ndarray:
    """Return the samples of the greyscale `page`, unscaled, with its orientation applied."""
    is_transposed, *is_mirrored = get_orientation(page)
    values = enable_strict_decoding(page).asarray(maxworkers=1)
    column_step, row_step = (-1 if flag else 1 for flag in is_mirrored)
    return (values.T if is_transposed else values)[::row_step, ::column_step]


def get_orientation(page: TiffPage) -> tuple[bool, ...]:
    """Return whether to transpose `page`, then to mirror its columns, and then its rows."""
    return ORIENTATIONS.get(page.tags.valueof("Orientation"), ORIENTATIONS[1])


def _read_stored_type(path: Path, page: int) -> str | None:
    """Return the sample type if the band is a single greyscale TIFF, otherwise None."""
    if page > 1 or not is_tiff(path):
        return None
    with TiffFile(path) as file:
        first = file.pages.first
        return np.dtype(first.dtype).name if is_greyscale(first) else None


@contextmanager
def _name_band_in_errors(path: Path) -> Iterator[None]:
    try:
        with translate_decode_errors():
            yield
    except ArchiveToolError as error:
        raise type(error)(f"band {path.name}: {error}") from error
