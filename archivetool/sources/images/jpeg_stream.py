"""Strict decoding of JPEG (ITU-T T.81). By default, libjpeg fills lost data and only warns."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import simplejpeg

SOI, EOI = b"\xff\xd8", b"\xff\xd9"
APP0, APP14, SOS = 0xE0, 0xEE, 0xDA
SEQUENTIAL_FRAMES, PROGRESSIVE_FRAMES = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA)
LOSSLESS_FRAMES = (0xC3, 0xCB)
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
"""Matches EOI and each marker that starts a segment, but no stuffed byte or restart marker."""
TRAILING_BYTES_WARNING = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
MAX_PADDING_BYTES = 16
"""Some cameras pad the last scan. A longer remainder means that decoding lost synchronisation."""
UNSUPPORTED_STREAM = re.compile(r"subsampling level|data precision|color conversion|colorspace")
"""Matches TurboJPEG's errors for valid streams that only the full libjpeg API decodes."""


class Segment(NamedTuple):
    marker: int
    payload: bytes
    scan_data: bytes
    """The entropy-coded data that follows an SOS segment; empty for other segments."""


def decode_jpeg(data: bytes, reduction: int = 1, *, grey: bool = False) -> np.ndarray:
    """Return the grey, RGB or stored CMYK samples at 1/`reduction` scale (1, 2, 4 or 8).

    Raises `ValueError` if image data is missing or corrupt. `grey` skips the chroma planes.
    """
    stream, (height, width, component_count) = _normalise_stream(data)
    colour_space = "CMYK" if component_count == 4 else "GRAY" if grey else "RGB"
    if component_count == 1:
        colour_space = "GRAY"
    # TurboJPEG picks the smallest of its scales, in eighths, that reaches this size.
    size = {"min_height": -(-height // reduction), "min_width": -(-width // reduction)}
    try:
        return simplejpeg.decode_jpeg(stream, colour_space, strict=True, **size)
    except ValueError as error:
        if UNSUPPORTED_STREAM.search(str(error)):
            return _decode_unusual_stream(stream, reduction)
        if not _is_padding_warning(str(error), stream):
            raise
    return simplejpeg.decode_jpeg(stream, colour_space, strict=False, **size)


def check_jpeg(data: bytes) -> None:
    """Raise `ValueError` if the stream has lost data. This decodes at the cheapest scale."""
    decode_jpeg(data, 8, grey=True)


def _iterate_segments(data: bytes) -> Iterator[Segment]:
    """Yield the segments up to the first EOI, skipping stray bytes between them."""
    match = MARKER.search(data)
    while match and match[0] != EOI:
        marker, start = match[0][1], match.end()
        end = start + max(int.from_bytes(data[start : start + 2]), 2)
        match = MARKER.search(data, end)
        scan_data = data[end : match.start() if match else None] if marker == SOS else b""
        yield Segment(marker, data[start + 2 : end], scan_data)


def _normalise_stream(data: bytes) -> tuple[bytes, tuple[int, int, int]]:
    """Return the stream without the header defects that libjpeg warns of, and its shape.

    Strict mode then rejects only defects in the image data.
    """
    parts, frame, scan_headers = [SOI], None, []
    for marker, payload, scan_data in _iterate_segments(data):
        if marker in (*SEQUENTIAL_FRAMES, *PROGRESSIVE_FRAMES, *LOSSLESS_FRAMES):
            frame = Segment(marker, payload, b"")
        elif marker == APP0 and payload.startswith(b"JFIF\0"):
            payload = b"JFIF\0\x01" + payload[6:]  # the major version
        elif APP0 <= marker <= 0xEF and marker != APP14:
            continue  # metadata; only JFIF and Adobe segments affect the colour conversion
        elif marker == SOS and frame:
            if frame.marker not in (*PROGRESSIVE_FRAMES, *LOSSLESS_FRAMES):
                payload = payload[:-3] + b"\x00\x3f\x00"  # some phones leave these fields zero
            scan_headers.append(payload)
        parts += [bytes([0xFF, marker]), (len(payload) + 2).to_bytes(2), payload, scan_data]
    if not frame or len(frame.payload) < 9:
        raise ValueError("the JPEG stream has no frame header")
    _check_scan_coverage(frame, scan_headers)
    height, width = int.from_bytes(frame.payload[1:3]), int.from_bytes(frame.payload[3:5])
    return b"".join([*parts, EOI]), (height, width, frame.payload[5])


def _check_scan_coverage(frame: Segment, scan_headers: list[bytes]) -> None:
    """Raise `ValueError` unless the scans carry the last bit of every component's coefficients."""
    missing = {component_id: set(range(64)) for component_id in frame.payload[6::3]}
    for header in scan_headers:
        first, last, approximation = header[-3:] if len(header) >= 6 else (0, 0, 1)
        if frame.marker in LOSSLESS_FRAMES:
            first, last, approximation = 0, 63, 0
        if not approximation & 0x0F:
            for component_id in header[1:-3:2]:
                missing.get(component_id, set()).difference_update(range(first, last + 1))
    if any(missing.values()):
        raise ValueError("the JPEG stream ends before its last scan")


def _is_padding_warning(message: str, stream: bytes) -> bool:
    """Return whether `message` reports only padding between the last scan and EOI."""
    if not (match := TRAILING_BYTES_WARNING.search(message)):
        return False
    zero_count = len(stream) - len(EOI) - len(stream[: -len(EOI)].rstrip(b"\0"))
    # If the decoder consumed more zeros than this, they had replaced image data.
    return abs(int(match[1]) - zero_count) <= MAX_PADDING_BYTES


def _decode_unusual_stream(stream: bytes, reduction: int) -> np.ndarray:
    """Decode with libjpeg, which has no strict mode. A complete stream ignores appended bytes."""
    import imagecodecs

    samples, padded_samples = (
        imagecodecs.jpeg8_decode(stream[: -len(EOI)] + padding + EOI, scale=(1, reduction))
        for padding in (b"", b"\x5a" * 64)
    )
    if not np.array_equal(samples, padded_samples):
        raise ValueError("premature end of JPEG data")
    return samples
