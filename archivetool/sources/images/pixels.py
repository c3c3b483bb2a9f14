"""Converts stored samples of every format to grey or sRGB pixels of 8 or 16 bits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from archivetool.sources.images.colour_profiles import apply_icc_profile

ColourModel = Literal["grey", "inverted", "palette", "rgb", "cmyk", "lab", "ycbcr"]
COLOUR_SAMPLE_COUNTS = {
    **dict.fromkeys(("grey", "inverted", "palette"), 1),
    **dict.fromkeys(("rgb", "lab", "ycbcr"), 3),
    "cmyk": 4,
}
MAX_IMAGE_SAMPLES = 4
"""An array with more bands than this, and no colour model, is a cube."""
STANDARD_WHITE_LEVELS = (1, 255, 65535)
SENSOR_WHITE_LEVELS = (1023, 4095, 16383, 65535)
HIGHLIGHT_HEADROOM = 2
"""Highlights in a float image may exceed its white level by this factor."""
MIN_NEGATIVE_RANGE_FRACTION = 1 / 16
"""Signed samples that reach this far into the negative range use the type's whole range."""


@dataclass(frozen=True)
class Encoding:
    """Describes how stored samples represent colour."""

    model: ColourModel
    white: float | None
    """The value of a full sample; None for floats and wide or signed integers."""
    black: float = 0
    alpha_index: int | None = None
    """The index of the sample that the file marks as alpha. Other extra samples are ignored."""
    is_premultiplied: bool = False
    palette: np.ndarray | None = None
    icc_profile: bytes | None = None

    def estimate_range(self, samples: np.ndarray) -> Encoding:
        """Return a copy with the range estimated from `samples`, unless `white` is set."""
        if self.white:
            return self
        finite = samples[np.isfinite(samples)]
        low, high = np.quantile(finite.astype(float), (0.001, 0.999)) if finite.size else (0, 0)
        if samples.dtype.kind == "i":
            limits = np.iinfo(samples.dtype)
            if samples.dtype.itemsize == 1 or low < limits.min * MIN_NEGATIVE_RANGE_FRACTION:
                return replace(self, white=limits.max, black=limits.min if low < 0 else 0)
        levels = (level for level in STANDARD_WHITE_LEVELS if high <= level * HIGHLIGHT_HEADROOM)
        return replace(self, white=next(levels, float(high)))


def get_default_encoding(
    sample_count: int, dtype: np.dtype, *, has_alpha: bool = False, icc_profile: bytes | None = None
) -> Encoding:
    """Return the encoding of grey or RGB samples that fill `dtype`, with alpha last if any."""
    white = 1 if dtype.kind == "b" else None
    if dtype.kind == "u" and dtype.itemsize <= 2:
        white = np.iinfo(dtype).max
    return Encoding(
        "grey" if sample_count < 3 else "rgb",
        white,
        alpha_index=sample_count - 1 if has_alpha else None,
        icc_profile=icc_profile,
    )


def normalise_array(samples: np.ndarray, icc_profile: bytes | None = None) -> np.ndarray:
    """Return the pixels for grey, grey and alpha, RGB or RGBA `samples`."""
    sample_count = np.atleast_3d(samples).shape[2]
    encoding = get_default_encoding(
        sample_count, samples.dtype, has_alpha=sample_count % 2 == 0, icc_profile=icc_profile
    )
    return normalise_samples(samples, encoding)


def normalise_samples(samples: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Return grey or sRGB pixels for `samples` of shape (height, width[, sample count]).

    Transparent areas become white, like paper.
    """
    samples = np.atleast_3d(samples)
    if encoding.palette is not None:
        palette = apply_icc_profile(encoding.palette[None], encoding.icc_profile)
        pixels = np.take(
            encoding.palette if palette is None else palette[0], samples[..., 0], 0, mode="clip"
        )
    else:
        colour_count = COLOUR_SAMPLE_COUNTS[encoding.model]
        encoding = encoding.estimate_range(samples[::4, ::4, :colour_count])
        samples = _scale_to_full_range(samples, encoding.black, encoding.white or 1)
        pixels = _convert_colour(_select_channels(samples, range(colour_count)), encoding)
    full, index = np.iinfo(pixels.dtype).max, encoding.alpha_index
    if index is None or index >= samples.shape[2] or samples.dtype != pixels.dtype:
        return pixels
    if samples[..., index].min() < full:
        alpha = _select_channels(samples, [index] * (1 if pixels.ndim == 2 else 3))
        if not encoding.is_premultiplied:
            pixels = cv2.multiply(pixels, alpha, scale=1 / full)
        pixels = cv2.add(pixels, full - alpha)
    return pixels


def _convert_colour(pixels: np.ndarray, encoding: Encoding) -> np.ndarray:
    full = np.iinfo(pixels.dtype).max
    if encoding.model == "lab":
        return _convert_lab_to_rgb(pixels, full)
    if encoding.model == "inverted":
        pixels = full - pixels
    elif encoding.model == "ycbcr":
        pixels = cv2.cvtColor(_select_channels(pixels, [0, 2, 1]), cv2.COLOR_YCrCb2RGB)
    if (converted := apply_icc_profile(pixels, encoding.icc_profile)) is not None:
        return converted
    if encoding.model == "cmyk":
        inverse = full - pixels
        return cv2.multiply(
            _select_channels(inverse, [0, 1, 2]), _select_channels(inverse, [3] * 3), scale=1 / full
        )
    return pixels


def _select_channels(samples: np.ndarray, indices: Sequence[int]) -> np.ndarray:
    """Return contiguous channels, as 2-D for one index. OpenCV interleaves faster than numpy."""
    if len(indices) == 1:
        return np.ascontiguousarray(samples[..., indices[0]])
    if not samples.flags.c_contiguous:
        return cv2.merge([samples[..., index] for index in indices])
    if list(indices) == list(range(samples.shape[2])):
        return samples
    planes = cv2.split(samples)
    return cv2.merge([planes[index] for index in indices])


def _scale_to_full_range(samples: np.ndarray, black: float, white: float) -> np.ndarray:
    """Return `samples` as uint8 or uint16, with `black` at 0 and `white` at the type's maximum."""
    if (samples.dtype, black, white) in ((np.uint8, 0, 255), (np.uint16, 0, 65535)):
        return samples
    if white == 1 and samples.dtype == bool:
        return samples.view(np.uint8).clip(0, 1) * np.uint8(255)
    dtype = np.uint8 if samples.dtype.itemsize == 1 else np.uint16
    full = np.iinfo(dtype).max
    gain = full / (white - black)
    scaled = np.nan_to_num(np.multiply(samples, gain, dtype=np.float32), copy=False)
    scaled += 0.5 - black * gain
    return scaled.clip(0, full, out=scaled).astype(dtype)


def _convert_lab_to_rgb(pixels: np.ndarray, full: int) -> np.ndarray:
    lab = pixels.view(f"i{pixels.itemsize}") * np.float32(256 / (full + 1))  # a and b are signed
    lab[..., 0] = pixels[..., 0] * np.float32(100 / full)
    return (cv2.cvtColor(lab, cv2.COLOR_Lab2RGB) * full + 0.5).astype(pixels.dtype)


def convert_to_grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def estimate_white_level(pixels: np.ndarray) -> int:
    """Return the white level of 16-bit `pixels`, which may hold only 10, 12 or 14 bits."""
    peak = int(pixels.max())
    return next(level for level in SENSOR_WHITE_LEVELS if peak <= level)


def convert_to_rgb(pixels: np.ndarray, white_level: int = 65535) -> np.ndarray:
    """Return 8-bit RGB. `white_level` is the value that maps to 255 if `pixels` has 16 bits."""
    if pixels.dtype == np.uint16:
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / white_level)
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
