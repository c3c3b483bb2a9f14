"""Opens image files of any supported format as `Image` objects."""

from pathlib import Path

from archivetool.errors import TooLargeError, UnreadableError
from archivetool.sources.images.decoder import MAX_PAGES, Decoder, translate_decode_errors
from archivetool.sources.images.opened_image import OpenedImage
from archivetool.sources.images.signatures import SIGNATURE_BYTES, ImageFormat, identify_format


def open_image(path: Path, page: int = 1, *, colour_managed: bool = True) -> OpenedImage:
    """Read the header of `page` (from 1) of `path`; pixels are decoded on the first `read`.

    With `colour_managed` false, an ICC profile is ignored and camera RAW stays linear.
    """
    with translate_decode_errors():
        decoder = _create_decoder(path, page)
    if not colour_managed:
        decoder.icc_profile = None
    return OpenedImage(decoder)


def count_pages(path: Path) -> int:
    """Return the number of pages in `path`. The first lost page of a truncated TIFF counts."""
    page_count = 1
    with translate_decode_errors():
        image_format = _read_format(path)
        if image_format == "tiff":
            from archivetool.sources.images.tiff_layout import read_page_layout

            page_count = len(read_page_layout(path))
        elif image_format == "pdf":
            from archivetool.sources.images.pdf import count_pdf_pages

            page_count = count_pdf_pages(path)
        elif image_format == "zarr":
            from archivetool.sources.images.zarr_image import list_series

            page_count = len(list_series(path))
    if page_count > MAX_PAGES:
        raise TooLargeError(f"the file has more than {MAX_PAGES} pages; split it")
    return page_count


def is_tiff(path: Path) -> bool:
    with translate_decode_errors():
        return path.is_file() and _read_format(path) == "tiff"


def _read_format(path: Path) -> ImageFormat | None:
    if path.is_dir():
        return "zarr"
    with path.open("rb") as file:
        return identify_format(file.read(SIGNATURE_BYTES), path.suffix)


def _create_decoder(path: Path, page: int) -> Decoder:
    """Return the decoder for the format of `path`. Each format's library is imported on demand."""
    image_format = _read_format(path)
    if image_format == "tiff":
        from archivetool.sources.images.tiff import TiffDecoder
        from archivetool.sources.images.tiff_layout import read_page_layout

        if layout := read_page_layout(path)[page - 1]:
            return TiffDecoder(path, layout)
        if layout is not None:
            raise UnreadableError("the file ends before this page; restore it from a backup")
        image_format = "raw"
    if image_format == "raw":
        from archivetool.sources.images.camera_raw import RawDecoder

        return RawDecoder(path)
    if image_format == "zarr":
        from archivetool.sources.images.zarr_image import ZarrDecoder

        return ZarrDecoder(path, page)
    if image_format == "pdf":
        from archivetool.sources.images.pdf import PdfDecoder

        return PdfDecoder(path, page)
    if image_format == "heif":
        from archivetool.sources.images.heif import HeifDecoder

        return HeifDecoder(path)
    if image_format == "jpeg2000":
        from archivetool.sources.images.jpeg2000 import Jpeg2000Decoder

        return Jpeg2000Decoder(path)
    if not path.stat().st_size:
        raise UnreadableError("the file is empty; restore it from a backup")
    from archivetool.sources.images.pillow_formats import PillowDecoder

    return PillowDecoder(path)
