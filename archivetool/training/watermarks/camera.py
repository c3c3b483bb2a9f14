"""Degrade a batch of simulated sheets as a camera, a codec and the resampling do."""

import math

import torch
from torch import Tensor

from archivetool.training.watermarks.random_batch import RandomBatch

JPEG_BLOCK_PX = 8


def apply_camera(batch: RandomBatch, images: Tensor, noise_scale: Tensor) -> Tensor:
    """Return `images`, which range from 0 to 1, as grey levels after blur, noise and compression.

    `noise_scale` is each image's standard deviation of the formation.
    """
    images = images.clamp(1e-4, 1) ** batch.sample_normal(0.15).exp()
    blurred = batch.blur(images, batch.sample_log_uniform(0.4, 1.1))
    weight = batch.choose(0.7, batch.sample_uniform(-0.6, 0.1), batch.sample_uniform(0.3, 1))
    images = torch.lerp(images, blurred, weight)
    images += (
        batch.generate_noise() * noise_scale * batch.sample_uniform(0, 0.4) * batch.sample_flag(0.3)
    )
    pixels = (images * 255).clamp_(0, 255).round_()
    pixels = batch.choose(0.5, _quantize_blocks(batch, pixels, noise_scale * 255), pixels)
    for dimension in (1, 2):  # interpolation by a fraction of a pixel, in either direction
        neighbours = batch.choose(0.5, pixels.roll(1, dimension), pixels.roll(-1, dimension))
        pixels = torch.lerp(
            pixels, neighbours, batch.sample_uniform(0, 0.25) * batch.sample_flag(0.4)
        )
    return pixels.round_()


def _quantize_blocks(batch: RandomBatch, pixels: Tensor, noise_scale: Tensor) -> Tensor:
    """Return `pixels` with their block DCT quantised more coarsely at higher frequencies."""
    index = torch.arange(JPEG_BLOCK_PX, device=batch.device)
    basis = ((index + 0.5) * index[:, None] * (math.pi / JPEG_BLOCK_PX)).cos()
    basis /= basis.norm(dim=1, keepdim=True)
    transform = torch.kron(torch.eye(batch.side_px // JPEG_BLOCK_PX, device=batch.device), basis)
    frequency = index.repeat(batch.side_px // JPEG_BLOCK_PX)
    base_step = torch.minimum(batch.sample_log_uniform(1, 7), noise_scale)
    steps = base_step * (1 + 0.5 * (frequency + frequency[:, None]))
    coefficients = (transform @ pixels @ transform.T / steps).round_() * steps
    return (transform.T @ coefficients @ transform).clamp_(0, 255).round_()
