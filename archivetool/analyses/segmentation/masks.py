"""Full-size masks, built and stored in bands so that an image may have any size."""

import zlib
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from archivetool.imaging.resample import reduce_by
from archivetool.interfaces import MAX_IN_MEMORY_PIXELS, TILE_PX, TiledRaster
from archivetool.records.base import Point


class Mask:
    """A compressed mask. Each of the boolean `bands` but the last is a multiple of `TILE_PX`
    high."""

    def __init__(self, bands: Iterable[np.ndarray], width: int, height: int) -> None:
        self.width, self.height = width, height
        self.fits_in_memory = width * height <= MAX_IN_MEMORY_PIXELS
        self.extension = "png" if self.fits_in_memory else "tif"
        self._packed = [
            zlib.compress(np.packbits(band[top : top + TILE_PX], axis=1).data, 1)
            for band in bands
            for top in range(0, len(band), TILE_PX)
        ]

    def to_raster(self) -> np.ndarray | TiledRaster:
        """Return a boolean array, or a tiled raster if the mask does not fit in memory."""
        if self.fits_in_memory:
            return np.vstack(list(self._iterate_bands())).view(bool)
        return TiledRaster(self.width, self.height, self._iterate_tiles)

    def downsample(self, reduction: int) -> np.ndarray:
        """Return the set fraction of each square of `reduction` px, from 0 to 255."""
        return np.vstack(
            [reduce_by(band * np.uint8(255), reduction) for band in self._iterate_bands()]
        )

    def _iterate_bands(self) -> Iterator[np.ndarray]:
        for packed in self._packed:
            rows = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(-1, -(-self.width // 8))
            yield np.unpackbits(rows, axis=1, count=self.width)

    def _iterate_tiles(self) -> Iterator[np.ndarray]:
        for band in self._iterate_bands():
            for left in range(0, self.width, TILE_PX):
                yield band[:, left : left + TILE_PX] * np.uint8(255)


def rasterize_polygon_bands(
    polygons: Sequence[Sequence[Point]], width: int, height: int
) -> Iterator[np.ndarray]:
    """Yield the union of `polygons` as boolean bands of `TILE_PX` rows."""
    for top in range(0, height, TILE_PX):
        band = np.zeros((min(TILE_PX, height - top), width), np.uint8)
        for polygon in polygons:  # a single fillPoly call would clear the overlaps
            cv2.fillPoly(band, [np.rint(polygon).astype(np.int32)], 1, offset=(0, -top))
        yield band.view(bool)
