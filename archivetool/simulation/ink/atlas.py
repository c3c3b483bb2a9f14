"""Labelled pages at several scales, packed on the training device for random cropping."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from archivetool.analyses.segmentation.ink.features import (
    compute_darkness,
    estimate_ink_contrast,
    estimate_stroke_width_px,
)
from archivetool.inference.device import copy_to_device

SCALES = tuple(2 ** (exponent / 2) for exponent in range(-6, 3))
STROKE_RANGE_PX = (1.0, 13.0)
TYPICAL_STROKE_PX, STROKE_LOG_DEVIATION = 3.3, 0.55
"""The log-normal distribution of stroke widths from which crops are drawn."""
NATIVE_SCALE_WEIGHT = 2.5
MAX_ENLARGED_SIDE_PX = 1500
UNLABELLED = 255
"""The label code of a pixel that the loss ignores. Codes up to 254 encode ink coverage."""


@dataclass(frozen=True)
class InkPage:
    """An RGB image, its label codes and the statistics of its strokes."""

    rgb: np.ndarray
    coverage: np.ndarray
    """The fraction of each pixel that is ink, from 0 to 255."""
    unlabelled_mask: np.ndarray | None
    stroke_px: float
    contrast: float
    sampling_weight: float = 1

    @classmethod
    def from_arrays(
        cls,
        rgb: np.ndarray,
        ink_mask: np.ndarray,
        unlabelled_mask: np.ndarray | None = None,
        sampling_weight: float = 1,
    ) -> InkPage:
        """Measure the strokes of the boolean `ink_mask` on `rgb`."""
        stroke_px = estimate_stroke_width_px(ink_mask) or TYPICAL_STROKE_PX
        contrast = estimate_ink_contrast(compute_darkness(rgb)[ink_mask])
        coverage = ink_mask * np.uint8(255)
        return cls(rgb, coverage, unlabelled_mask, stroke_px, contrast, sampling_weight)


class Crops(NamedTuple):
    """Square crops as (count, channels, side, side) tensors, with (count, 1, 1, 1) statistics."""

    image: Tensor
    """RGB reflectance from 0 to 1."""
    ink: Tensor
    is_labelled: Tensor
    contrast: Tensor
    stroke_px: Tensor


class _Level(NamedTuple):
    pixels: np.ndarray
    """Red, green, blue and the label code, as (height, width, 4) bytes."""
    contrast: float
    stroke_px: float
    weight: float


class PageAtlas:
    """Every page of `pages` at each useful scale, in one buffer on `device`."""

    def __init__(self, pages: Sequence[InkPage], device: torch.device) -> None:
        with ThreadPoolExecutor(4) as executor:
            pyramids = executor.map(_build_pyramid, pages, range(len(pages)))
            levels = [level for pyramid in pyramids for level in pyramid]
        shapes = np.array([level.pixels.shape[:2] for level in levels])
        offsets = np.concatenate([[0], shapes.prod(axis=1).cumsum()])
        self._pixels = torch.empty(int(offsets[-1]), dtype=torch.int32, device=device)
        for level, start, end in zip(levels, offsets[:-1], offsets[1:], strict=True):
            self._pixels[start:end] = torch.from_numpy(level.pixels.view(np.int32).ravel())
        self._geometry = np.column_stack([offsets[:-1], shapes])
        self._statistics = np.array([level[1:3] for level in levels], np.float32)
        weights = np.array([level.weight for level in levels])
        self._probabilities = weights / weights.sum()

    def choose_levels(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return `count` random indices, each of one page at one scale."""
        return rng.choice(len(self._probabilities), count, p=self._probabilities)

    def crop_levels(self, rng: np.random.Generator, levels: np.ndarray, side_px: int) -> Crops:
        """Return one random crop of each of `levels`. A smaller level is repeated."""
        device, geometry = self._pixels.device, self._geometry[levels]
        corners = rng.integers(np.maximum(geometry[:, 1:] - side_px, 0) + 1)
        table = copy_to_device(np.hstack([geometry, corners]), device)
        offset, height, width, top, left = table.T[..., None]
        steps = torch.arange(side_px, device=device)
        rows, columns = offset + (top + steps) % height * width, (left + steps) % width
        pixels = self._pixels[rows[:, :, None] + columns[:, None, :]]
        planes = pixels[..., None].view(torch.uint8).permute(0, 3, 1, 2).contiguous()
        is_labelled = (planes[:, 3:] != UNLABELLED).float()
        statistics = copy_to_device(self._statistics[levels], device)
        contrast, stroke_px = statistics.T[..., None, None, None]
        ink = planes[:, 3:] * is_labelled / (UNLABELLED - 1)
        return Crops(planes[:, :3] / 255, ink, is_labelled, contrast, stroke_px)

    def sample_crops(self, rng: np.random.Generator, count: int, side_px: int) -> Crops:
        """Return `count` crops of random pages at random scales."""
        return self.crop_levels(rng, self.choose_levels(rng, count), side_px)


def _build_pyramid(page: InkPage, seed: int) -> list[_Level]:
    """Return `page` at each of `SCALES` that leaves its strokes within `STROKE_RANGE_PX`."""
    rng = np.random.default_rng(seed)
    widths = np.multiply(SCALES, page.stroke_px)
    weights = np.exp(-0.5 * (np.log(widths / TYPICAL_STROKE_PX) / STROKE_LOG_DEVIATION) ** 2)
    weights[SCALES.index(1)] *= NATIVE_SCALE_WEIGHT
    weights[np.greater(SCALES, 1)] *= 0.6  # enlargement adds no detail
    is_usable = (widths >= STROKE_RANGE_PX[0]) & (widths <= STROKE_RANGE_PX[1])
    is_usable[weights.argmax()] = True
    weights *= page.sampling_weight / weights[is_usable].sum()
    levels = []
    for index in np.flatnonzero(is_usable):
        stroke_px = float(widths[index])
        # A stroke near one pixel wide loses contrast when it is resampled.
        peak_ratio = SCALES[index] * np.hypot(page.stroke_px, 1) / np.hypot(stroke_px, 1)
        contrast = page.contrast * min(float(peak_ratio), 1)
        pixels = _resize_page(rng, page, SCALES[index])
        levels.append(_Level(pixels, contrast, stroke_px, float(weights[index])))
    return levels


def _resize_page(rng: np.random.Generator, page: InkPage, scale: float) -> np.ndarray:
    """Return the RGB and label codes of `page` at `scale`, with a random aspect ratio."""
    window = np.s_[:, :]
    if scale > 1:
        side = round(MAX_ENLARGED_SIDE_PX / scale)
        top, left = (rng.integers(max(size - side, 0) + 1) for size in page.coverage.shape)
        window = np.s_[top : top + side, left : left + side]
    pixels = cv2.merge([page.rgb[window], page.coverage[window]])
    stretch = 1 if scale in (0.25, 0.5, 1) else rng.lognormal(0, 0.1)
    size = np.multiply(pixels.shape[1::-1], [scale * stretch, scale / stretch]).round().clip(1)
    size = size.astype(int).tolist()
    pixels = cv2.resize(
        pixels, size, interpolation=cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    )
    codes = np.minimum(pixels[..., 3], UNLABELLED - 1)
    if page.unlabelled_mask is not None:
        unlabelled = cv2.resize(page.unlabelled_mask[window] * np.uint8(255), size)
        codes[unlabelled > 100] = UNLABELLED
    pixels[..., 3] = codes
    return pixels
