"""HEIC and HEIF, as phones write them. Only the primary image is read."""

from pathlib import Path

import numpy as np
import pillow_heif

from archivetool.sources.images.decoder import Decoder
from archivetool.sources.images.pillow_formats import parse_exif
from archivetool.sources.images.pixels import normalise_array
from archivetool.sources.images.resolution import (
    Resolution,
    parse_camera_data,
    parse_exif_resolution,
)


class HeifDecoder(Decoder):
    def __init__(self, path: Path) -> None:
        self._path = path
        file = self._open_file()
        exif = parse_exif(file.info.get("exif"))
        resolution, orientation = parse_exif_resolution(exif), exif.get("Orientation", 1)
        if orientation in range(5, 9):  # the tags describe the axes before rotation
            resolution = Resolution(resolution.dpi, 1 / resolution.pixel_aspect)
        super().__init__(
            file.size[0],
            file.size[1],
            resolution,
            parse_camera_data(exif),
            orientation=orientation,
            icc_profile=file.info.get("icc_profile"),
            is_upright=True,  # libheif applies the container's transforms, which EXIF only repeats
        )

    def decode(self, reduction: int) -> np.ndarray:
        return normalise_array(np.array(self._open_file()), self.icc_profile)

    def _open_file(self) -> pillow_heif.HeifFile:
        return pillow_heif.open_heif(self._path.read_bytes(), convert_hdr_to_8bit=False)
