"""An image as analyses see it: upright, with square pixels, at any reduction."""

from __future__ import annotations

from typing import TYPE_CHECKING

import cv2
import numpy as np

from archivetool.interfaces import MAX_IN_MEMORY_PIXELS, Region, ResolutionMetadata
from archivetool.sources.images.decoder import Decoder, translate_decode_errors
from archivetool.sources.images.levels import (
    crop_level,
    crop_or_pad,
    halve_repeatedly,
    reduce_region,
)
from archivetool.sources.images.pixels import convert_to_grey, convert_to_rgb, estimate_white_level

if TYPE_CHECKING:
    from archivetool.sources.images.streaming import BlockReader

ORIENTATIONS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
"""For each EXIF orientation: whether to transpose, then to flip x, then to flip y."""
STREAMED_OVERVIEW_PIXELS = 16_000_000
"""The largest level of a streamed image that is cached without being requested."""


class OpenedImage:
    """Implements `Image` over a `Decoder`.

    The result of `read` depends only on its arguments. Each reduction derives from one fixed
    stored level by repeated halving, so the cache affects only the speed.
    """

    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self.orientation = decoder, decoder.orientation
        self._is_transposed, *self._is_flipped = ORIENTATIONS[
            1 if decoder.is_upright else decoder.orientation
        ]
        step, aspect = -1 if self._is_transposed else 1, decoder.resolution.pixel_aspect
        width, height = self._stored_size = (decoder.width, decoder.height)[::step]
        x_stretch, y_stretch = (max(1 / aspect, 1), max(aspect, 1))[::step]
        self.width, self.height = round(width * x_stretch), round(height * y_stretch)
        self.resolution_metadata = ResolutionMetadata(
            tag_dpi=decoder.resolution.dpi,
            has_exposure_data=decoder.camera.has_exposure_data,
            focal_length_35mm=decoder.camera.focal_length_35mm,
            stored_size=None if (width, height) == (self.width, self.height) else (width, height),
        )
        self._levels: dict[int, np.ndarray] = {}
        self._block_readers: dict[int, BlockReader] = {}
        self._white_levels: dict[int, int] = {}

    def read(
        self, region: Region | None = None, reduction: int = 1, *, grey: bool = False
    ) -> np.ndarray:
        with translate_decode_errors():
            pixels = self._read_pixels(region, reduction)
            if grey:
                pixels = convert_to_grey(pixels)
            elif pixels.dtype == np.uint16:
                pixels = convert_to_rgb(pixels, self._get_white_level(reduction))
            else:
                pixels = convert_to_rgb(pixels)
        view = pixels.view()
        view.flags.writeable = False
        return view

    def close(self) -> None:
        self._levels.clear()
        self._block_readers.clear()
        self._decoder.close()

    def _read_pixels(self, region: Region | None, reduction: int) -> np.ndarray:
        stored_reduction = self._select_stored_reduction(reduction)
        if region and self._needs_streaming(reduction):
            factor = reduction // stored_reduction
            x, y, width, height = (value * factor for value in reduce_region(region, reduction))
            spans = (slice(y, y + height), slice(x, x + width))[:: -1 if self._is_transposed else 1]
            window = self._get_block_reader(stored_reduction).read_window(*spans)
            return self._transpose(halve_repeatedly(window, factor))
        return crop_level(self._get_level(reduction), reduction, region)

    def _select_stored_reduction(self, reduction: int) -> int:
        return max(stored for stored in self._decoder.reductions if stored <= reduction)

    def _compute_size(self, reduction: int) -> tuple[int, int]:
        return -(-self.width // reduction), -(-self.height // reduction)

    def _is_streamed(self, stored_reduction: int) -> bool:
        pixel_count = self.width * self.height / stored_reduction**2
        return self._decoder.is_streamable and pixel_count > MAX_IN_MEMORY_PIXELS

    def _needs_streaming(self, reduction: int) -> bool:
        """Return whether `reduction` derives from a streamed level, and from no cached one."""
        stored_reduction = self._select_stored_reduction(reduction)
        is_cached = any(stored_reduction <= cached <= reduction for cached in self._levels)
        return self._is_streamed(stored_reduction) and not is_cached

    def _get_level(self, reduction: int) -> np.ndarray:
        if reduction in self._levels:
            return self._levels[reduction]
        stored_reduction = self._select_stored_reduction(reduction)
        if self._needs_streaming(reduction) and reduction <= self._find_overview(stored_reduction):
            reader = self._get_block_reader(stored_reduction)
            pixels = self._transpose(reader.read_reduced(reduction // stored_reduction))
        elif reduction > stored_reduction:
            pixels = halve_repeatedly(self._get_level(reduction // 2), 2)
        else:
            pixels = self._decode_level(reduction)
        self._levels[reduction] = pixels
        return pixels

    def _find_overview(self, stored_reduction: int) -> int:
        """Return the finest reduction of a streamed level that is small enough to keep."""
        reduction = stored_reduction
        while self.width * self.height > STREAMED_OVERVIEW_PIXELS * reduction**2:
            reduction *= 2
        return reduction

    def _get_white_level(self, reduction: int) -> int:
        """Return the 16-bit value that maps to 255 in the stored level behind `reduction`."""
        reduction = self._select_stored_reduction(reduction)
        if self._is_streamed(reduction):
            reduction = self._find_overview(reduction)
        if reduction not in self._white_levels:
            self._white_levels[reduction] = estimate_white_level(self._get_level(reduction))
        return self._white_levels[reduction]

    def _get_block_reader(self, stored_reduction: int) -> BlockReader:
        if stored_reduction not in self._block_readers:
            step = -1 if self._is_transposed else 1
            reader = self._decoder.open_block_reader(stored_reduction)
            reader.set_view(self._compute_size(stored_reduction)[::step], self._is_flipped[::step])
            self._block_readers[stored_reduction] = reader
        return self._block_readers[stored_reduction]

    def _decode_level(self, reduction: int) -> np.ndarray:
        pixels = self._transpose(self._decoder.decode(reduction))
        # Move the samples to the centres of the upright image's blocks. Otherwise every coordinate
        # would be off by a fraction of a block.
        size, shift = [], []
        for axis, side in enumerate(self._stored_size):
            first_centre = (reduction - 1) / 2 if self._decoder.has_centred_samples else 0
            if self._is_flipped[axis]:
                pixels = cv2.flip(pixels, 1 - axis)
                first_centre = side - 1 - first_centre - (pixels.shape[1 - axis] - 1) * reduction
            size.append(-(-side // reduction))
            shift.append((first_centre - (reduction - 1) / 2) / reduction)
        if any(shift):
            matrix = np.column_stack([np.eye(2), shift])
            pixels = cv2.warpAffine(
                pixels, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
            )
        if self.resolution_metadata.stored_size:
            fx, fy = np.divide((self.width, self.height), self._stored_size)
            pixels = cv2.resize(pixels, None, fx=fx, fy=fy, interpolation=cv2.INTER_CUBIC)
        return crop_or_pad(pixels, self._compute_size(reduction))

    def _transpose(self, pixels: np.ndarray) -> np.ndarray:
        return cv2.transpose(pixels) if self._is_transposed else pixels
