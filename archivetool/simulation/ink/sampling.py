"""Random parameters, textures and filters for batches of square images."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d, interpolate, max_pool2d, pad

from archivetool.inference.device import copy_to_device


@dataclass
class InkBatch:
    """Samples under construction. Effects modify the tensors in place."""

    image: Tensor
    """RGB reflectance from 0 to 1, as (count, 3, side, side)."""
    ink: Tensor
    """The fraction of each pixel that is ink, as (count, 1, side, side)."""
    is_labelled: Tensor
    ink_density: Tensor
    """The optical density of the page's main ink, as (count, 1, 1, 1)."""
    stroke_px: Tensor

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, indices: slice) -> InkBatch:
        """Return a view of the samples at `indices`."""
        return InkBatch(*(getattr(self, field.name)[indices] for field in fields(self)))


def choose_slice(rng: np.random.Generator, count: int, probability: float) -> slice:
    """Return a non-empty or empty range that holds each of `count` indices with `probability`.

    A range selects a view, so an effect costs time only for the samples that it changes.
    """
    if probability >= 1:
        return slice(0, count)
    length = count * probability / (1 - probability)
    start = rng.uniform(-length, count)
    return slice(max(math.ceil(start - 0.5), 0), max(math.ceil(start + length - 0.5), 0))


class Sampler:
    """Draws one value or texture for each sample of `batch`, on the batch's device.

    Scalars come from `rng`. Textures come from torch's global generator.
    """

    def __init__(self, rng: np.random.Generator, batch: InkBatch) -> None:
        self.rng, self.count = rng, len(batch)
        self.side_px, self.device = batch.image.shape[-1], batch.image.device

    def upload(self, values: np.ndarray) -> Tensor:
        """Return `values`, one row a sample, as a (count, channels, 1, 1) tensor."""
        rows = np.ascontiguousarray(values, np.float32).reshape(self.count, -1, 1, 1)
        return copy_to_device(rows, self.device)

    def draw_uniform(self, low: float, high: float) -> Tensor:
        return self.upload(self.rng.uniform(low, high, self.count))

    def draw_log_uniform(self, low: float, high: float) -> Tensor:
        return self.upload(np.exp(self.rng.uniform(np.log(low), np.log(high), self.count)))

    def draw_bernoulli(self, probability: float) -> Tensor:
        return self.upload(self.rng.random(self.count) < probability)

    def draw_noise(self, channels: int = 1) -> Tensor:
        """Return white noise of unit variance."""
        return torch.randn(self.count, channels, self.side_px, self.side_px, device=self.device)

    def draw_field(self, min_cell_px: float, max_cell_px: float, elongation: float = 1) -> Tensor:
        """Return smooth noise of about unit variance, `elongation` times smoother along x."""
        cell_px = math.exp(self.rng.uniform(math.log(min_cell_px), math.log(max_cell_px)))
        shape = [math.ceil(self.side_px / size) + 1 for size in (cell_px, cell_px * elongation)]
        knots = torch.randn(self.count, 1, *shape, device=self.device)
        return interpolate(knots, (self.side_px,) * 2, mode="bicubic", align_corners=True)

    def draw_grain(self) -> Tensor:
        """Return noise of about unit variance that mixes scales from 1 to 12 px."""
        weights = self.rng.dirichlet((1, 1, 0.7), self.count) ** 0.5
        fine, medium, coarse = self.upload(weights).split(1, dim=1)
        grain = (self.draw_noise() * fine).addcmul_(self.draw_field(1.5, 3.5), medium)
        return grain.addcmul_(self.draw_field(4, 12), coarse)

    def draw_axes(self, angles: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the coordinates in px along and across each of `angles`, from the centre."""
        x = torch.arange(self.side_px, device=self.device) - self.side_px / 2
        cosine, sine = self.upload(np.column_stack([np.cos(angles), np.sin(angles)])).split(1, 1)
        return x * cosine + x[:, None] * sine, x[:, None] * cosine - x * sine

    def draw_upright_axes(self, angle_deviation: float) -> tuple[Tensor, Tensor]:
        """Return `draw_axes` for multiples of 90 degrees, perturbed by `angle_deviation` rad."""
        quarter_turns = self.rng.integers(4, size=self.count)
        return self.draw_axes(self.rng.normal(quarter_turns * np.pi / 2, angle_deviation))


def blur_batch(images: Tensor, sigma_px: Tensor, radius_px: int = 4) -> Tensor:
    """Return `images` filtered by a Gaussian, with one `sigma_px` for each sample."""
    count, channels, height, width = images.shape
    offsets = torch.arange(-radius_px, radius_px + 1, device=images.device)
    kernels = (-0.5 * (offsets / sigma_px).square()).softmax(-1)
    kernels = kernels.expand(count, channels, 1, -1).reshape(count * channels, 1, 1, -1)
    planes = pad(images, (radius_px,) * 4, "replicate").flatten(0, 1)[None]
    for kernel in (kernels, kernels.transpose(2, 3)):
        planes = conv2d(planes, kernel, groups=count * channels)
    return planes.reshape(count, channels, height, width)


def dilate_batch(planes: Tensor, side_px: int) -> Tensor:
    """Return the maximum of `planes` over a square window of odd `side_px`."""
    return max_pool2d(planes, side_px, 1, side_px // 2)
