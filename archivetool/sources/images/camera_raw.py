"""Camera RAW and DNG, developed by LibRaw from the sensor's data and never from a preview."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import imagecodecs
import numpy as np
import rawpy
from tifffile import TiffFile

from archivetool.errors import UnreadableError
from archivetool.sources.images.decoder import Decoder
from archivetool.sources.images.pixels import normalise_array
from archivetool.sources.images.resolution import CameraData, Resolution, parse_camera_data
from archivetool.sources.images.signatures import TIFF_SIGNATURES
from archivetool.sources.images.tiff_integrity import check_segment_table
from archivetool.sources.images.tiff_layout import find_sensor_pages

ORIENTATION_BY_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)
"""The EXIF orientation for each value of LibRaw's `flip`."""


class RawDecoder(Decoder):
    def __init__(self, path: Path) -> None:
        self._path = path
        focal_length = self._check_container().focal_length_35mm
        with self._open_file() as raw:
            sizes = raw.sizes
        super().__init__(
            sizes.width,
            sizes.height,
            Resolution(),  # a sensor's data has no scale
            CameraData(has_exposure_data=True, focal_length_35mm=focal_length),
            orientation=ORIENTATION_BY_FLIP[sizes.flip & 7],
            icc_profile=imagecodecs.cms_profile("linearrgb"),
        )

    def decode(self, reduction: int) -> np.ndarray:
        """Develop linearly: the camera's white balance, and no tone curve or automatic exposure."""
        with self._open_file() as raw:
            samples = raw.postprocess(
                demosaic_algorithm=rawpy.DemosaicAlgorithm.PPG,
                use_camera_wb=True,
                no_auto_bright=True,
                adjust_maximum_thr=0,
                gamma=(1, 1),
                output_bps=16,
                user_flip=0,
            )
        if samples.shape[:2] != (self.height, self.width):
            raise UnreadableError(
                "the sensor's pixels are not on a square grid; develop it to TIFF"
            )
        if samples.shape[2] == 1:  # a monochrome sensor; the profile is for RGB
            samples = samples.repeat(3, axis=2)
        return normalise_array(samples, self.icc_profile)

    def _check_container(self) -> CameraData:
        """Raise if a DNG lacks strips or tiles, and return the camera data in its EXIF tags."""
        with self._path.open("rb") as file:
            if not file.read(4).startswith(TIFF_SIGNATURES):
                return CameraData()
        with TiffFile(self._path) as container:
            if not container.pages:
                raise UnreadableError(
                    "the file ends before its first IFD; restore it from a backup"
                )
            first_page = container.pages.first
            for page in find_sensor_pages(first_page) if first_page.is_dng else ():
                check_segment_table(page)
            return parse_camera_data(first_page.tags.valueof("ExifTag") or {})

    @contextmanager
    def _open_file(self) -> Iterator[rawpy.RawPy]:
        try:
            with self._path.open("rb") as file, rawpy.imread(file) as raw:
                yield raw
        except rawpy.LibRawFileUnsupportedError as error:
            raise UnreadableError(
                "this RAW format is not supported, or its header is damaged; develop it to TIFF"
            ) from error
