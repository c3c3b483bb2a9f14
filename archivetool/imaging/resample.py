"""Resize images, and convert coordinates between sizes."""

import cv2
import numpy as np

from archivetool.interfaces import Image


def reduce_by(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Return the mean of each `factor` square. Edge pixels are repeated to fill the last."""
    if factor == 1:
        return pixels
    below, right = (-side % factor for side in pixels.shape[:2])
    if below or right:
        pixels = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_REPLICATE)
    size = (pixels.shape[1] // factor, pixels.shape[0] // factor)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def choose_reduction(image: Image, longest_side_px: float) -> int:
    """Return the largest power of two that leaves the longer side at least `longest_side_px`."""
    return 1 << max(int(max(image.width, image.height) / longest_side_px).bit_length() - 1, 0)


def rescale_points(points: np.ndarray, factor: float | np.ndarray) -> np.ndarray:
    """Return the coordinates of `points` in the same image enlarged by `factor`."""
    return (points + 0.5) * factor - 0.5


def resize_by(pixels: np.ndarray, factor: float) -> np.ndarray:
    """Resize by `factor` through repeated halving, five times as fast as OpenCV's area filter."""
    size = [max(round(side * factor), 1) for side in pixels.shape[1::-1]]
    interpolation = cv2.INTER_CUBIC if factor > 1 else cv2.INTER_LINEAR
    while factor < 0.55 and min(pixels.shape[:2]) > 1:
        # At half the size, interpolating takes the mean of four pixels.
        half = [(side + 1) // 2 for side in pixels.shape[1::-1]]
        pixels, factor = cv2.resize(pixels, half, interpolation=cv2.INTER_LINEAR), factor * 2
    return (
        pixels
        if size == list(pixels.shape[1::-1])
        else cv2.resize(pixels, size, interpolation=interpolation)
    )
