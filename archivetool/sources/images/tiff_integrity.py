"""Detection of lost strips and tiles, which tifffile replaces with zeros. Used for cubes too."""

import hashlib
from typing import Any, Literal

import numpy as np
from tifffile import COMPRESSION, TIFF, TiffFile, TiffPage

from archivetool.errors import UnreadableError

JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
FAX_COMPRESSIONS = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4)
FAX_PADDINGS = [hashlib.shake_128(seed).digest(256) for seed in (b"1", b"2")]
"""Arbitrary bytes, which decode to some black pixels."""


def is_truncated(file: TiffFile) -> bool:
    """Return whether the last IFD points past the end of `file`, which tifffile only logs."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    pointer = file.filehandle.read(file.tiff.offsetsize)
    byte_order: Literal["little", "big"] = "little" if file.byteorder == "<" else "big"
    return int.from_bytes(pointer, byte_order) > file.filehandle.size - file.tiff.tagnosize


def enable_strict_decoding(page: TiffPage) -> TiffPage:
    """Return `page`, set up so that lost data raises `UnreadableError` or a codec's error.

    The segment table is checked now. Each strip or tile is checked when `asarray` or `aszarr`
    decodes it, so call this before either.
    """
    check_segment_table(page)
    if not isinstance(page.decode, _StrictSegmentDecoder):
        page.decode = _StrictSegmentDecoder(page)
    return page


def check_segment_table(page: TiffPage) -> None:
    """Raise `UnreadableError` unless every strip or tile of `page` lies within the file."""
    expected_count = int(np.prod(page.chunked))
    listed_count = min(len(page.dataoffsets), len(page.databytecounts))
    offsets = np.array(page.dataoffsets[:listed_count], np.uint64)
    byte_counts = np.array(page.databytecounts[:listed_count], np.uint64)
    is_stored = (offsets > 0) & (byte_counts > 0)
    if not is_stored.any() or (offsets + byte_counts).max() > page.parent.filehandle.size:
        raise _create_error("the file ends before its pixel data does")
    if page.is_contiguous:
        if byte_counts.sum() < page.nbytes:
            raise _create_error(f"the pixel data has {byte_counts.sum()} of {page.nbytes} bytes")
        return
    # GDAL omits the segments that hold only its no-data value.
    present_count = listed_count if "GDAL_NODATA" in page.tags else int(is_stored.sum())
    if present_count < expected_count:
        missing_count = expected_count - present_count
        raise _create_error(f"{missing_count} of {expected_count} strips or tiles are missing")


def check_subsampled_segments(page: TiffPage) -> None:
    """Raise `UnreadableError` if a segment of subsampled YCbCr is short; libtiff would pad it."""
    block_width, block_height = page.subsampling or (2, 2)
    width = page.tilewidth or page.imagewidth
    segments: Any = page.parent.filehandle.read_segments(
        page.dataoffsets, page.databytecounts, length=int(np.prod(page.chunked))
    )
    for data, index in segments:
        rows = page.tilelength or min(
            page.rowsperstrip, page.imagelength - index * page.rowsperstrip
        )
        block_count = -(-rows // block_height) * -(-width // block_width)
        decoded = TIFF.DECOMPRESSORS[page.compression](data or b"")
        if len(decoded) < block_count * (block_width * block_height + 2):
            raise _create_short_segment_error()


def _create_error(cause: str) -> UnreadableError:
    return UnreadableError(f"{cause}; restore the file from a backup")


def _create_short_segment_error() -> UnreadableError:
    return _create_error("a strip or tile is shorter than its rows")


class _ForbiddenFill(int):
    """A fill value that raises when tested, which tifffile does only to pad a short segment."""

    def __bool__(self) -> bool:
        raise _create_short_segment_error()


class _StrictSegmentDecoder:
    """Wraps `TiffPage.decode`, as tifffile has no strict mode."""

    def __init__(self, page: TiffPage) -> None:
        self._page, self._decode = page, page.decode

    def __call__(self, data: Any, index: int, /, **keywords: Any) -> Any:
        result = self._decode(data, index, **(keywords | {"_fillvalue": _ForbiddenFill()}))
        if data is None:
            return result
        if self._page.compression in JPEG_COMPRESSIONS and not keywords.get("jpegheader"):
            from archivetool.sources.images.jpeg_stream import EOI, check_jpeg

            check_jpeg((keywords.get("jpegtables") or b"").removesuffix(EOI) + bytes(data))
        elif self._page.compression in FAX_COMPRESSIONS:
            # The fax codecs fill lost rows with white. Only a short segment reads appended bytes.
            for padding in FAX_PADDINGS:
                padded_samples = self._decode(bytes(data) + padding, index, **keywords)[0]
                if not np.array_equal(result[0], padded_samples):
                    raise _create_short_segment_error()
        return result
