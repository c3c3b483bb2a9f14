"""Converts pixels from an embedded ICC profile to sRGB, through Little CMS."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import product

import cv2
import numpy as np

Transform = Callable[[np.ndarray], np.ndarray]
COLOUR_SPACES = {1: "gray", 3: "rgb", 4: "cmyk"}
"""Little CMS's name for each channel count."""
TOLERANCE = 2 / 255
"""Versions of the sRGB profile differ by up to this fraction of white."""
BLOCK_PIXELS = 250_000
"""Keeps the floating-point intermediates in the CPU cache."""


def apply_icc_profile(pixels: np.ndarray, profile: bytes | None) -> np.ndarray | None:
    """Return grey, RGB or CMYK `pixels` converted to sRGB, at their bit depth; grey stays grey.

    Returns None if `profile` is absent, invalid, for another colour space, or equivalent to sRGB.
    """
    if not profile:
        return None
    channel_count = pixels.shape[2] if pixels.ndim == 3 else 1
    transform = _create_transform(profile, channel_count, pixels.dtype)
    return transform(pixels) if transform else None


@lru_cache(maxsize=8)
def _create_transform(profile: bytes, channel_count: int, dtype: np.dtype) -> Transform | None:
    """Return the fastest transform that reproduces `profile` on a grid of test colours."""
    import imagecodecs

    colour_space, full = COLOUR_SPACES[channel_count], np.iinfo(dtype).max
    intents, flags = imagecodecs.CMS.INTENT, imagecodecs.CMS.FLAGS

    def convert_with_cms(pixels: np.ndarray, target: str = "", exact: bool = True) -> np.ndarray:
        output_profile = imagecodecs.cms_profile(
            target or ("sgray" if channel_count == 1 else "srgb")  # type: ignore[arg-type]
        )
        return imagecodecs.cms_transform(
            pixels,
            profile,
            output_profile,
            colorspace=colour_space,
            planar=False,
            outcolorspace="gray" if channel_count == 1 else "rgb",
            intent=intents.RELATIVE_COLORIMETRIC,
            flags=flags.BLACKPOINTCOMPENSATION | (flags.NOOPTIMIZE if exact else 0),
        )

    def is_close(pixels: np.ndarray, expected: np.ndarray) -> bool:
        return bool(np.abs(pixels.astype(int) - expected).max() <= TOLERANCE * full)

    ramp = np.arange(full + 1, dtype=dtype)[None]
    levels = np.rint(np.linspace(0, 1, 7) ** 2 * full).astype(dtype)
    grid = np.array(list(product(levels, repeat=channel_count)))[None]
    try:
        if imagecodecs.cms_info(profile)["colorspace"] != colour_space:
            return None
        if channel_count == 1:
            curve = convert_with_cms(ramp)
            return None if is_close(curve, ramp) else partial(_apply_curve, curve=curve[0])
        expected = convert_with_cms(grid)
    except (imagecodecs.CmsError, ValueError):
        return None
    if channel_count == 3:
        if is_close(grid, expected):
            return None
        grey_ramp = np.dstack([ramp] * 3)
        apply_curve = partial(_apply_curve, curve=convert_with_cms(grey_ramp)[0, :, 1].copy())
        if is_close(apply_curve(grid), expected):
            return apply_curve
        # Little CMS is slow at 16 bits, or else interpolates a table that is coarse in the shadows.
        apply_matrix = partial(
            _apply_matrix,
            curve=convert_with_cms(grey_ramp / np.float32(full), "linearrgb")[0, :, 1].copy(),
            matrix=convert_with_cms(np.eye(3, dtype=np.float32)[None], "linearrgb")[0].T,
        )
        if is_close(apply_matrix(grid), expected):
            return apply_matrix
    return partial(convert_with_cms, exact=False)


def _apply_curve(pixels: np.ndarray, curve: np.ndarray) -> np.ndarray:
    return cv2.LUT(pixels, curve)


def _apply_matrix(pixels: np.ndarray, curve: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Linearise `pixels` by `curve`, convert the primaries by `matrix`, and encode as sRGB."""
    result, encoding_curve = np.empty_like(pixels), _build_srgb_curve(pixels.dtype)
    row_count = max(BLOCK_PIXELS // pixels.shape[1], 1)
    for start in range(0, len(pixels), row_count):
        rows = slice(start, start + row_count)
        linear = cv2.transform(cv2.LUT(pixels[rows], curve), matrix * 65535)
        saturated = cv2.add(linear, (0, 0, 0, 0), dtype=cv2.CV_16U)
        result[rows] = cv2.LUT(saturated, encoding_curve)
    return result


@lru_cache(maxsize=2)
def _build_srgb_curve(dtype: np.dtype) -> np.ndarray:
    """Return the table from 16-bit linear values to sRGB values of `dtype` (IEC 61966-2-1)."""
    linear = np.linspace(0, 1, 65536)
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(encoded * np.iinfo(dtype).max).astype(dtype)
