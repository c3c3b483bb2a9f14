"""The boxes of a JP2 file and the markers of its codestream (ITU-T T.800, annexes I and A)."""

import mmap
import struct
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

CODESTREAM_SIGNATURE = b"\xff\x4f\xff\x51"
EOC = b"\xff\xd9"
COD, COC, SOT = 0xFF52, 0xFF53, 0xFF90
SUPERBOXES = (b"jp2h", b"res ")
METADATA_BOXES = (b"colr", b"cdef", b"pclr", b"resc", b"resd", b"uuid")
MAX_METADATA_BOX_BYTES = 1 << 24
MAX_BOX_DEPTH = 2
Buffer = bytes | mmap.mmap


class Jpeg2000Header(NamedTuple):
    width: int
    height: int
    component_count: int
    bit_depth: int
    is_signed: bool
    level_count: int
    """The number of times that the decoder can halve the image."""
    boxes: dict[bytes, list[bytes]]
    """The payloads of the `METADATA_BOXES`, by box type."""


def parse_jpeg2000(data: Buffer) -> Jpeg2000Header:
    """Return the header of a JP2 file or a raw codestream.

    Raises `ValueError` if a tile or tile-part is missing: OpenJPEG would leave it black.
    """
    boxes: dict[bytes, list[bytes]] = {}
    codestream = (0, len(data)) if data[:4] == CODESTREAM_SIGNATURE else None
    for box_type, start, end in () if codestream else _iterate_boxes(data, 0, len(data)):
        if box_type == b"jp2c" and not codestream:
            codestream = (start, end)
        elif box_type in METADATA_BOXES and end - start <= MAX_METADATA_BOX_BYTES:
            boxes.setdefault(box_type, []).append(data[start:end])
    if not codestream or data[codestream[0] : codestream[0] + 4] != CODESTREAM_SIGNATURE:
        raise ValueError("the JPEG 2000 file has a header but no codestream")
    start, end = codestream
    right, bottom, left, top, *tiling, component_count, depth = struct.unpack_from(
        ">8IHB", data, start + 8
    )
    tile_width, tile_height, tile_left, tile_top = tiling
    if not tile_width or not tile_height:
        raise ValueError("the JPEG 2000 tile size is zero")
    tile_count = -(-(right - tile_left) // tile_width) * -(-(bottom - tile_top) // tile_height)
    position, level_counts = start + 2, []
    while (marker := struct.unpack_from(">H", data, position)[0]) != SOT:
        if marker == COD:
            level_counts.append(data[position + 9])
        elif marker == COC:
            level_counts.append(data[position + (6 if component_count < 257 else 7)])
        position += 2 + struct.unpack_from(">H", data, position + 2)[0]
    _check_tile_parts(data, position, min(end, len(data)), tile_count)
    return Jpeg2000Header(
        right - left,
        bottom - top,
        component_count,
        (depth & 0x7F) + 1,
        bool(depth & 0x80),
        min(level_counts, default=0),
        boxes,
    )


def _iterate_boxes(
    data: Buffer, position: int, end: int, depth: int = 0
) -> Iterator[tuple[bytes, int, int]]:
    """Yield the type and the payload's byte range of each box, descending into `SUPERBOXES`."""
    while position + 8 <= min(end, len(data)):
        length, box_type = struct.unpack_from(">I4s", data, position)
        start = position + 8
        if length == 1:
            length, start = int.from_bytes(data[start : start + 8]), start + 8
        position = max(position + length, start) if length else end
        if box_type == b"jp2c" and position > len(data):
            raise ValueError(f"the JPEG 2000 file has {len(data)} of {position} bytes")
        if box_type in SUPERBOXES and depth < MAX_BOX_DEPTH:
            yield from _iterate_boxes(data, start, position, depth + 1)
        else:
            yield box_type, start, position


def _check_tile_parts(data: Buffer, position: int, end: int, tile_count: int) -> None:
    """Follow the SOT markers from `position`, and compare them with the declared counts."""
    part_counts, declared_counts = Counter[int](), dict[int, int]()
    while position + 12 <= end:
        marker, _, tile_index, length, _, declared_count = struct.unpack_from(
            ">HHHIBB", data, position
        )
        if marker != SOT:
            break
        part_counts[tile_index] += 1
        declared_counts[tile_index] = declared_count or declared_counts.get(tile_index, 1)
        position += max(length, 12) if length else end - len(EOC) - position  # 0 means up to EOC
        if position > end:
            raise ValueError("the JPEG 2000 codestream ends inside a tile")
    if position < end and data[position : position + len(EOC)] != EOC:
        raise ValueError("the JPEG 2000 codestream does not end with an EOC marker")
    complete_count = sum(part_counts[index] >= count for index, count in declared_counts.items())
    if complete_count < tile_count:
        raise ValueError(f"only {complete_count} of {tile_count} JPEG 2000 tiles are complete")
