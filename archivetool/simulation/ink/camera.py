"""Effects of the capture: illumination, blur, sharpening, tone curves, noise and compression."""

import numpy as np
import torch
from scipy.fft import dct
from torch.nn.functional import avg_pool2d, interpolate

from archivetool.analyses.segmentation.ink.torch_features import convert_to_grey
from archivetool.inference.device import copy_to_device
from archivetool.simulation.ink.sampling import InkBatch, Sampler, blur_batch

JPEG_BLOCK_PX = 8
MAX_SMALL_STROKE_PX = 3
"""Small writing keeps its labels under blur, as wider ones would join its letters."""


def vary_illumination(sampler: Sampler, batch: InkBatch) -> None:
    shading = sampler.draw_field(100, 400) * sampler.draw_uniform(0.03, 0.25)
    batch.image.mul_(shading.exp_().clamp_(max=1.1))


def defocus_image(sampler: Sampler, batch: InkBatch) -> None:
    """Blur the image by up to half a stroke's width, and move the labels with the edges."""
    sigma_px = sampler.draw_uniform(0.12, 0.5).mul_(batch.stroke_px).clamp_(0.45, 2.2)
    batch.image.copy_(blur_batch(batch.image, sigma_px, 5))
    # Outlines are labelled where they are steepest, which blur moves outwards.
    spread_ratio = (1 + (2 * sigma_px / batch.stroke_px).square()).sqrt_()
    widened = (blur_batch(batch.ink, sigma_px * 0.7, 3) * spread_ratio).clamp_(max=1)
    batch.ink.copy_(batch.ink.maximum(widened * (batch.stroke_px > MAX_SMALL_STROKE_PX)))
    batch.ink_density.div_(spread_ratio)


def sharpen_image(sampler: Sampler, batch: InkBatch) -> None:
    detail = batch.image - blur_batch(batch.image, sampler.draw_uniform(0.7, 2))
    batch.image.addcmul_(detail, sampler.draw_uniform(0.3, 1.3)).clamp_(min=0)


def overexpose_image(sampler: Sampler, batch: InkBatch) -> None:
    """Raise the exposure until the paper is white or nearly so, as microfilm does."""
    brightness = batch.image.mean((1, 2, 3), keepdim=True).clamp_(min=0.3)
    headroom = 0.25 * batch.ink_density.clamp(max=1) * sampler.draw_uniform(-0.5, 0.4)
    batch.image.copy_(convert_to_grey(batch.image).mul_((0.96 + headroom) / brightness))


def remove_colour(sampler: Sampler, batch: InkBatch) -> None:
    batch.image.copy_(convert_to_grey(batch.image))


def add_sensor_noise(sampler: Sampler, batch: InkBatch) -> None:
    deviation = sampler.draw_log_uniform(0.003, 0.035) * (2 * batch.ink_density).clamp_(max=1)
    noise = sampler.draw_noise(3).mul_(sampler.draw_uniform(-1, 0.7).relu_()) + sampler.draw_noise()
    batch.image.addcmul_(noise, deviation)


def compress_image(sampler: Sampler, batch: InkBatch) -> None:
    """Quantise the luma's 8 x 8 cosine coefficients and halve the chroma, as JPEG does."""
    image, size = batch.image.clamp(0, 1), JPEG_BLOCK_PX
    luma = convert_to_grey(image)
    chroma = interpolate(avg_pool2d(image - luma, 2), scale_factor=2, mode="bilinear")
    cosines = dct(np.eye(size), norm="ortho")
    basis = copy_to_device(np.kron(cosines, cosines).astype(np.float32), image.device)
    frequencies = np.add.outer(np.arange(size), np.arange(size)).ravel()
    quality = np.exp(sampler.rng.uniform(np.log(0.15), np.log(1.1), (sampler.count, 1)))
    steps = sampler.upload(quality * (10 + 7 * frequencies) / 255).permute(0, 2, 3, 1)
    blocks = torch.pixel_unshuffle(luma, size).permute(0, 2, 3, 1)
    restored = ((blocks @ basis / steps).round_() * steps) @ basis.T
    batch.image.copy_(torch.pixel_shuffle(restored.permute(0, 3, 1, 2), size) + chroma)
