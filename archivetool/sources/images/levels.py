"""Operations on an image level: the whole image, reduced by a power of two."""

import cv2
import numpy as np

from archivetool.imaging.resample import reduce_by
from archivetool.interfaces import Region


def halve_repeatedly(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Return `pixels` reduced by `factor` in steps of two.

    Unlike a single step, this rounds identically whichever intermediate level it starts from.
    """
    for _ in range(factor.bit_length() - 1):
        pixels = reduce_by(pixels, 2)
    return pixels


def reduce_region(region: Region, reduction: int) -> Region:
    """Return the pixels of the level at `reduction` that represent `region`."""
    x, y, width, height = region
    return Region(x // reduction, y // reduction, -(-width // reduction), -(-height // reduction))


def crop_level(pixels: np.ndarray, reduction: int, region: Region | None) -> np.ndarray:
    """Return a view of `region` in `pixels`, the level at `reduction`."""
    if not region:
        return pixels
    x, y, width, height = reduce_region(region, reduction)
    return pixels[y : y + height, x : x + width]


def crop_or_pad(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return `pixels` at `size` (width, height), cropping or repeating the last row and column."""
    pixels = pixels[: size[1], : size[0]]
    bottom, right = size[1] - pixels.shape[0], size[0] - pixels.shape[1]
    if not bottom and not right:
        return pixels
    return cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
