"""JPEG 2000, decoded at the wavelet level that a reduction needs."""

import mmap
import struct
from pathlib import Path

import imagecodecs
import numpy as np

from archivetool.sources.images.decoder import Decoder
from archivetool.sources.images.jpeg2000_stream import parse_jpeg2000
from archivetool.sources.images.pillow_formats import parse_exif
from archivetool.sources.images.pixels import ColourModel, Encoding, normalise_samples
from archivetool.sources.images.resolution import (
    CENTIMETRE,
    Resolution,
    parse_camera_data,
    parse_exif_resolution,
    parse_resolution_tags,
    select_resolution,
)

EXIF_UUID = b"JpgTiffExif->JP2"
ENUMERATED_CMYK = b"\0\0\0\x0c"
ICC_METHODS = (b"\x02", b"\x03")
OPACITY, PREMULTIPLIED_OPACITY = 1, 2


class Jpeg2000Decoder(Decoder):
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            self._header = header = parse_jpeg2000(data)
        boxes = header.boxes
        exif_boxes = (box for box in boxes.get(b"uuid", []) if box.startswith(EXIF_UUID))
        exif = parse_exif(next(exif_boxes, b"").removeprefix(EXIF_UUID))
        resolutions = map(_parse_resolution_box, boxes.get(b"resc", []) + boxes.get(b"resd", []))
        profiles = (box[3:] for box in boxes.get(b"colr", []) if box.startswith(ICC_METHODS))
        # Averaging palette indices is meaningless, so such an image has no reduced levels.
        level_count = 0 if b"pclr" in boxes else header.level_count
        super().__init__(
            header.width,
            header.height,
            select_resolution(*resolutions, parse_exif_resolution(exif)),
            parse_camera_data(exif),
            icc_profile=next(profiles, None),
            reductions=[2**level for level in range(level_count + 1)],
            has_centred_samples=False,
        )

    def decode(self, reduction: int) -> np.ndarray:
        data = self._path.read_bytes()
        samples = imagecodecs.jpeg2k_decode(data, planar=False, skipres=reduction.bit_length() - 1)
        samples = np.atleast_3d(samples)
        return normalise_samples(samples, self._get_encoding(samples))

    def _get_encoding(self, samples: np.ndarray) -> Encoding:
        boxes, sample_count = self._header.boxes, samples.shape[2]
        bit_depth = self._header.bit_depth
        if b"pclr" in boxes:
            bit_depth = (boxes[b"pclr"][0][3] & 0x7F) + 1
        black = -(2 ** (bit_depth - 1)) if samples.dtype.kind == "i" else 0
        definitions = struct.iter_unpack(">HHH", boxes.get(b"cdef", [b""])[0][2:])
        alpha_types = {
            index: channel_type
            for index, channel_type, _ in definitions
            if channel_type in (OPACITY, PREMULTIPLIED_OPACITY)
        }
        model: ColourModel = "rgb" if sample_count >= 3 else "grey"
        is_cmyk = any(
            box[3:7] == ENUMERATED_CMYK or box[19:23] == b"CMYK" for box in boxes.get(b"colr", [])
        )
        return Encoding(
            "cmyk" if is_cmyk and sample_count >= 4 else model,
            white=black + 2**bit_depth - 1,
            black=black,
            # OpenJPEG moves the colour channels to the front.
            alpha_index=(min(alpha_types) or sample_count - 1) if alpha_types else None,
            is_premultiplied=PREMULTIPLIED_OPACITY in alpha_types.values(),
            icc_profile=self.icc_profile,
        )


def _parse_resolution_box(payload: bytes) -> Resolution:
    """Parse a `resc` or `resd` box, which holds pixels per metre with signed decimal exponents."""
    if len(payload) < 10:
        return Resolution()
    y_numerator, y_denominator, x_numerator, x_denominator, y_exponent, x_exponent = (
        struct.unpack_from(">4H2b", payload)
    )
    return parse_resolution_tags(
        (x_numerator * 10.0 ** (x_exponent - 2), x_denominator),
        (y_numerator * 10.0 ** (y_exponent - 2), y_denominator),
        CENTIMETRE,
    )
