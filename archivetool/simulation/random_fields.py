"""Random numbers and textures that the simulators share."""

from collections.abc import Sequence
from functools import cache
from typing import TypeVar

import cv2
import numpy as np

T = TypeVar("T")
Shape = tuple[int, int]
TEXTURE_SIZE_PX = 1024
OCTAVE_COUNT = 6


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def choose_item[T](rng: np.random.Generator, items: Sequence[T]) -> T:
    return items[int(rng.integers(len(items)))]


def sample_sign(rng: np.random.Generator) -> int:
    return 1 if rng.random() < 0.5 else -1


def generate_smooth_field(
    rng: np.random.Generator, shape: Shape, cell_px: float | tuple[float, float]
) -> np.ndarray:
    """Return smooth noise of about unit variance, with knots `cell_px` apart (or y and x)."""
    knot_shape = np.ceil(np.divide(shape, cell_px)).astype(int) + 1
    knots = rng.standard_normal(tuple(knot_shape), np.float32)
    return cv2.resize(knots, shape[::-1], interpolation=cv2.INTER_CUBIC)


def generate_grain(rng: np.random.Generator, shape: Shape, slope: float) -> np.ndarray:
    """Return unit-variance noise in which each octave is `2 ** slope` times the next finer."""
    weights = 2.0 ** (slope * np.arange(OCTAVE_COUNT)) * rng.uniform(0.75, 1.25, OCTAVE_COUNT)
    total = np.zeros(shape, np.float32)
    for octave, weight in zip(
        _generate_octave_textures(), weights / np.linalg.norm(weights), strict=True
    ):
        if max(shape) > TEXTURE_SIZE_PX * 3 // 4:
            octave = np.tile(octave, [side // TEXTURE_SIZE_PX + 2 for side in shape])
        top, left = (rng.integers(octave.shape[axis] - shape[axis]) for axis in (0, 1))
        window = octave[top : top + shape[0], left : left + shape[1]]
        total = cv2.scaleAdd(window, float(weight * sample_sign(rng)), total)
    return total


@cache
def _generate_octave_textures() -> list[np.ndarray]:
    """Return periodic band-limited textures; cropping them is much faster than filtering."""
    rng = np.random.default_rng(0)
    frequency = (
        np.hypot(np.fft.fftfreq(TEXTURE_SIZE_PX)[:, None], np.fft.rfftfreq(TEXTURE_SIZE_PX)) + 1e-9
    )
    bands = []
    for octave in range(OCTAVE_COUNT):
        band_gain = np.exp(-(np.log2(frequency * 2**octave / 0.35) ** 2))
        band = np.fft.irfft2(
            np.fft.rfft2(rng.standard_normal((TEXTURE_SIZE_PX, TEXTURE_SIZE_PX))) * band_gain
        )
        bands.append((band / band.std()).astype(np.float32))
    return bands
