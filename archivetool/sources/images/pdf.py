"""PDF pages, through PDFium: a page's one embedded scan, or else the rendered page."""

import math
import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c

from archivetool.errors import TooLargeError, UnreadableError
from archivetool.sources.files import read_stamp
from archivetool.sources.images.decoder import MAX_DECODED_PIXELS, Decoder
from archivetool.sources.images.opened_image import ORIENTATIONS
from archivetool.sources.images.resolution import INCH, NO_UNIT, Resolution, parse_resolution_tags

POINTS_PER_INCH = 72
DEFAULT_RENDER_DPI = 300
"""Used for a page without a large image, whose own resolution would apply otherwise."""
MIN_IMAGE_AREA_FRACTION = 0.05
"""A smaller image, such as a logo, does not set the page's resolution."""
MIN_SCAN_AREA_FRACTION, MAX_SCAN_AREA_FRACTION = 0.5, 1.5
"""Relative to the page. A larger image is cropped by the page, as one side of an opening is."""
USER_UNIT = re.compile(rb"/UserUnit(?!\s+1(?:\.0*)?[\s/>])")
MAX_SKEW_PX = 0.5
TRAILER_SEARCH_BYTES = 4096
BLOCK_BYTES, BLOCK_OVERLAP_BYTES = 1 << 20, 32
PDFIUM_LOCK = threading.RLock()
"""PDFium is not thread-safe, even across documents."""


class PlacedImage(NamedTuple):
    image: pdfium.PdfImage
    size: tuple[int, int]
    axes: np.ndarray
    """Its columns are the image's x and y sides on the displayed page, in points, with y down."""

    def compute_dpi(self) -> np.ndarray:
        return np.divide(self.size, np.linalg.norm(self.axes, axis=0)) * POINTS_PER_INCH

    def compute_area(self) -> float:
        return abs(float(np.linalg.det(self.axes)))


def count_pdf_pages(path: Path) -> int:
    with _open_document(path) as document:
        return len(document)


class PdfDecoder(Decoder):
    """Holds no document open between calls, so memory does not grow with the page count."""

    def __init__(self, path: Path, page_number: int) -> None:
        self._path, self._page_number = path, page_number
        with self._open_page() as page:
            images, page_size = _list_images(page), page.get_size()
            scan = _find_scan(page, images)
        if any(math.prod(placed.size) > MAX_DECODED_PIXELS for placed in images):
            limit = MAX_DECODED_PIXELS // 10**6
            raise TooLargeError(f"an image on this page is past the limit of {limit} megapixels")
        self._render_dpi, has_scale = None, not _has_user_unit(path, read_stamp(path))
        if scan:
            x_dpi, y_dpi = scan.compute_dpi()
            resolution = parse_resolution_tags(x_dpi, y_dpi, INCH if has_scale else NO_UNIT)
            super().__init__(*scan.size, resolution, orientation=_get_orientation(scan))
            return
        min_area = MIN_IMAGE_AREA_FRACTION * math.prod(page_size)
        self._render_dpi = dpi = max(
            (
                float(placed.compute_dpi().max())
                for placed in images
                if placed.compute_area() >= min_area
            ),
            default=DEFAULT_RENDER_DPI,
        )
        width, height = (max(round(side * dpi / POINTS_PER_INCH), 1) for side in page_size)
        super().__init__(width, height, Resolution(dpi if has_scale else None))

    def decode(self, reduction: int) -> np.ndarray:
        with self._open_page() as page:
            images = _list_images(page)
            for placed in images:
                _check_image_data(placed.image)
            return _convert_bitmap(
                self._render_page(page) if self._render_dpi else images[0].image.get_bitmap()
            )

    def _render_page(self, page: pdfium.PdfPage) -> pdfium.PdfBitmap:
        """`PdfPage.render` rounds the size up, which would resample a page-sized image."""
        box = (0, 0, self.width, self.height)
        bitmap = pdfium.PdfBitmap.new_native(self.width, self.height, pdfium_c.FPDFBitmap_BGR)
        bitmap.fill_rect((255, 255, 255, 255), *box)
        pdfium_c.FPDF_RenderPageBitmap(bitmap, page, *box, 0, 0)  # no rotation, no annotations
        return bitmap

    @contextmanager
    def _open_page(self) -> Iterator[pdfium.PdfPage]:
        with (
            _open_document(self._path) as document,
            closing(document[self._page_number - 1]) as page,
        ):
            yield page


@contextmanager
def _open_document(path: Path) -> Iterator[pdfium.PdfDocument]:
    with PDFIUM_LOCK, path.open("rb") as file:
        file.seek(max(path.stat().st_size - TRAILER_SEARCH_BYTES, 0))
        if b"%%EOF" not in file.read():  # PDFium would rebuild the file with blank pages
            raise UnreadableError(
                "the PDF is truncated (no %%EOF marker); restore it from a backup"
            )
        try:
            document = pdfium.PdfDocument(file)
        except pdfium.PdfiumError as error:
            if error.err_code in (pdfium_c.FPDF_ERR_PASSWORD, pdfium_c.FPDF_ERR_SECURITY):
                raise UnreadableError(
                    "the PDF is locked with a password or certificate; save an unlocked copy"
                ) from error
            raise
        with closing(document):
            yield document


@lru_cache(maxsize=4)
def _has_user_unit(path: Path, stamp: str) -> bool:
    """Return whether the file redefines the point, which PDFium neither applies nor reports."""
    with path.open("rb") as file:
        data = b""
        while block := file.read(BLOCK_BYTES):
            data = data[-BLOCK_OVERLAP_BYTES:] + block
            match = USER_UNIT.search(data)
            if match and match.start() < len(data) - BLOCK_OVERLAP_BYTES:
                return True
    return False


def _convert_bitmap(bitmap: pdfium.PdfBitmap) -> np.ndarray:
    """Return a grey or RGB copy of `bitmap`, whose buffer PDFium frees with it."""
    samples = np.atleast_3d(bitmap.to_numpy())
    return (
        samples[..., 0].copy()
        if bitmap.n_channels == 1
        else cv2.cvtColor(samples, cv2.COLOR_BGR2RGB)
    )


def _list_images(page: pdfium.PdfPage) -> list[PlacedImage]:
    cosine, sine = {0: (1, 0), 90: (0, 1), 180: (-1, 0), 270: (0, -1)}[page.get_rotation()]
    flip_y, images = np.diag([1, -1]), []
    for image in page.get_objects([pdfium_c.FPDF_PAGEOBJ_IMAGE]):
        matrix, node = np.eye(2), image
        while node:  # up through the form XObjects that contain it
            a, b, c, d, _, _ = node.get_matrix().get()
            matrix, node = np.array([[a, c], [b, d]]) @ matrix, node.container
        axes = np.array([[cosine, -sine], [sine, cosine]]) @ flip_y @ matrix @ flip_y
        images.append(PlacedImage(image, image.get_px_size(), axes))
    return images


def _find_scan(page: pdfium.PdfPage, images: list[PlacedImage]) -> PlacedImage | None:
    """Return the page's only image if it is the page's content and needs no rendering."""
    if len(images) != 1 or not (scan := images[0]).compute_area():
        return None
    skew_px = np.abs(scan.axes).min(axis=0) * scan.compute_dpi() / POINTS_PER_INCH
    # A stencil mask has no colour space: it paints the page with the fill colour.
    if skew_px.max() > MAX_SKEW_PX or _is_stencil_mask(scan.image):
        return None
    # Text and paths over a page-sized scan are OCR, stamps and captions: no part of the paper.
    area_fraction = scan.compute_area() / math.prod(page.get_size())
    if area_fraction >= MIN_SCAN_AREA_FRACTION:
        return scan if area_fraction <= MAX_SCAN_AREA_FRACTION else None
    kinds = (pdfium_c.FPDF_PAGEOBJ_TEXT, pdfium_c.FPDF_PAGEOBJ_PATH, pdfium_c.FPDF_PAGEOBJ_SHADING)
    is_visible = (
        pdfium_c.FPDFTextObj_GetTextRenderMode(item) != pdfium_c.FPDF_TEXTRENDERMODE_INVISIBLE
        for item in page.get_objects(kinds)
    )
    return None if any(is_visible) else scan


def _is_stencil_mask(image: pdfium.PdfImage) -> bool:
    if {"DCTDecode", "JPXDecode"} & set(image.get_filters()):
        return False  # never a stencil, and reading the metadata would decode it
    return image.get_metadata().colorspace == pdfium_c.FPDF_COLORSPACE_UNKNOWN


def _get_orientation(scan: PlacedImage) -> int:
    """Return the EXIF orientation that turns the stored image as the page displays it."""
    is_transposed = bool(abs(scan.axes[1, 0]) > abs(scan.axes[0, 0]))
    is_flipped = scan.axes[[0, 1], [1, 0] if is_transposed else [0, 1]] < 0
    operations = (is_transposed, *is_flipped.tolist())
    return next(code for code, candidate in ORIENTATIONS.items() if candidate == operations)


def _check_image_data(image: pdfium.PdfImage) -> None:
    """Raise if the stream of `image` has lost data, which PDFium would fill with white."""
    filters = image.get_filters()
    if "DCTDecode" in filters:
        from archivetool.sources.images.jpeg_stream import check_jpeg

        check_jpeg(bytes(image.get_data(decode_simple=True)))
    elif "JPXDecode" in filters:
        from archivetool.sources.images.jpeg2000_stream import parse_jpeg2000

        parse_jpeg2000(bytes(image.get_data(decode_simple=True)))
    elif filters[:1] == ["FlateDecode"]:
        inflater, data, byte_count = zlib.decompressobj(), bytes(image.get_data()), 0
        while not inflater.eof and (block := inflater.decompress(data, 16 * BLOCK_BYTES)):
            data, byte_count = inflater.unconsumed_tail, byte_count + len(block)
        width, height = image.get_px_size()
        # Some writers omit the stream's checksum, after complete rows.
        if not inflater.eof and (byte_count % height or byte_count * 8 < width * height):
            raise ValueError("a compressed image stream is truncated")
