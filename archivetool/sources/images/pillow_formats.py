"""JPEG, PNG, WebP and BMP. Pillow reads their headers, and they are decoded whole."""

import io
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from archivetool.errors import UnreadableError
from archivetool.sources.images.decoder import Decoder
from archivetool.sources.images.pixels import Encoding, normalise_array, normalise_samples
from archivetool.sources.images.resolution import (
    NO_UNIT,
    Resolution,
    parse_camera_data,
    parse_exif_resolution,
    parse_resolution_tags,
    select_resolution,
)

Image.MAX_IMAGE_PIXELS = None  # `Decoder` has its own limits
warnings.filterwarnings("ignore", module=r"PIL\.")  # damaged tags do not affect the pixels
logging.getLogger("imagecodecs").setLevel(logging.ERROR)

PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "BMP")
JPEG_REDUCTIONS = {12_000_000: (1,), 100_000_000: (1, 4), np.inf: (1, 2, 4, 8)}
"""The DCT scales in use, by maximum pixel count. Each scale repeats the entropy decoding."""


class PillowDecoder(Decoder):
    def __init__(self, source: Path | bytes) -> None:
        """`source` is the file's path or its content."""
        self._source = source
        with self._open_with_pillow() as image:
            self._format = "JPEG" if image.format == "MPO" else image.format
            # PngImageFile.getexif would decode all pixels to look for a late eXIf chunk.
            exif = get_exif_tags(Image.Image.getexif(image))
            super().__init__(
                *image.size,
                select_resolution(self._get_resolution(image), parse_exif_resolution(exif)),
                parse_camera_data(exif),
                orientation=exif.get("Orientation", 1),
                icc_profile=image.info.get("icc_profile"),
            )
        if self._format == "JPEG":
            limit = min(limit for limit in JPEG_REDUCTIONS if self.width * self.height <= limit)
            self.reductions = JPEG_REDUCTIONS[limit]

    def decode(self, reduction: int) -> np.ndarray:
        if self._format == "JPEG":
            from archivetool.sources.images.jpeg_stream import decode_jpeg

            samples = decode_jpeg(self._read_bytes(), reduction)
            if samples.shape[2:] == (4,):  # Adobe's convention stores CMYK inverted
                encoding = Encoding("cmyk", 255, icc_profile=self.icc_profile)
                return normalise_samples(255 - samples, encoding)
            return normalise_array(samples, self.icc_profile)
        if self._format == "PNG":  # Pillow would reduce 16-bit colour to 8 bits
            import imagecodecs

            return normalise_array(imagecodecs.png_decode(self._read_bytes()), self.icc_profile)
        with self._open_with_pillow() as image:
            return convert_pillow_image(image, self.icc_profile)

    def _read_bytes(self) -> bytes:
        return self._source if isinstance(self._source, bytes) else self._source.read_bytes()

    def _open_with_pillow(self) -> Image.Image:
        file = io.BytesIO(self._source) if isinstance(self._source, bytes) else self._source
        try:
            return Image.open(file, formats=PILLOW_FORMATS)
        except UnidentifiedImageError as error:
            raise UnreadableError(
                "not a TIFF, JPEG, JPEG 2000, PNG, WebP, BMP, HEIC, PDF or camera RAW file, "
                "or its header is damaged"
            ) from error

    def _get_resolution(self, image: Image.Image) -> Resolution:
        """Return the resolution in the format's own header. Pillow invents a JPEG's `dpi`."""
        if self._format == "JPEG":
            x, y = image.info.get("jfif_density", (0, 0))
            return parse_resolution_tags(x, y, image.info.get("jfif_unit", 0) + 1)
        if "aspect" in image.info:
            x, y = image.info["aspect"]
            return parse_resolution_tags(x, y, NO_UNIT)
        return parse_resolution_tags(*image.info.get("dpi", (0, 0)))


def get_exif_tags(exif: Image.Exif) -> dict[str, Any]:
    """Return the tags of the main and Exif IFDs, keyed by name."""
    tags = {**exif.get_ifd(ExifTags.IFD.Exif), **exif}
    return {ExifTags.TAGS[code]: value for code, value in tags.items() if code in ExifTags.TAGS}


def parse_exif(payload: bytes | None) -> dict[str, Any]:
    """Return the tags in an EXIF `payload`, keyed by name; none if it is absent or damaged."""
    exif = Image.Exif()
    try:
        exif.load(payload or b"")
        return get_exif_tags(exif)
    except Exception:  # Pillow raises many types for damaged tags, which do not affect the pixels
        return {}


def convert_pillow_image(image: Image.Image, icc_profile: bytes | None) -> np.ndarray:
    if image.mode not in ("1", "L", "LA", "RGB", "RGBA", "I;16"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return normalise_array(np.asarray(image), icc_profile)
