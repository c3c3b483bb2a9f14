"""Identifies a format from a file's first bytes, as extensions are often wrong."""

from typing import Literal

from archivetool.sources.suffixes import RAW_SUFFIXES

ImageFormat = Literal["tiff", "jpeg2000", "pdf", "heif", "raw", "zarr"]

SIGNATURE_BYTES = 1024
"""A PDF's header may start anywhere within this many bytes."""
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
JPEG_2000_SIGNATURES = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
PILLOW_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"RIFF", b"BM")
RAW_SIGNATURES = (b"FUJIFILM", b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"\0MRM", b"II\x1a\0\0\0HEAP")


def identify_format(header: bytes, suffix: str) -> ImageFormat | None:
    """Return the format of a file that starts with `header`, or None to let Pillow decide.

    Most RAW formats are TIFF containers whose first image is a preview, so `suffix` decides there.
    """
    has_raw_suffix = suffix.lower().removeprefix(".") in RAW_SUFFIXES
    if header.startswith(TIFF_SIGNATURES):
        return "raw" if has_raw_suffix or header[8:11] == b"CR\x02" else "tiff"
    if header.startswith(JPEG_2000_SIGNATURES):
        return "jpeg2000"
    if header.startswith(RAW_SIGNATURES) or header[4:12] == b"ftypcrx ":
        return "raw"
    if header[4:8] == b"ftyp":
        return "heif"
    if not header or header.startswith(PILLOW_SIGNATURES):
        return None
    if b"%PDF-" in header:
        return "pdf"
    return "raw" if has_raw_suffix else None
