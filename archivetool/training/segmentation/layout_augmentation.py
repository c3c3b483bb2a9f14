"""Batched augmentation on the training device, which makes each reuse of a sample different."""

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate, pad


def sample_uniform(images: Tensor, low: float, high: float, channel_count: int = 1) -> Tensor:
    """Return random values that broadcast over the pixels of each of `images`."""
    shape = (len(images), channel_count, 1, 1)
    return torch.empty(shape, device=images.device).uniform_(low, high)


def sample_flags(images: Tensor, probability: float) -> Tensor:
    """Return a boolean for each of `images`, which is true with `probability`."""
    return sample_uniform(images, 0, 1) < probability


def warp_planes(planes: Tensor, scales: Tensor, shifts: Tensor, side: int) -> Tensor:
    """Resample square `planes` to `side` cells, reading at `position * scales + shifts`.

    Positions run from -1 to 1, and `scales` and `shifts` have shape (N, 2), in x and y.
    """
    matrices = torch.cat([torch.diag_embed(scales), shifts[..., None]], 2)
    grid = affine_grid(matrices, [len(planes), 1, side, side], align_corners=False)
    return grid_sample(planes.float(), grid, padding_mode="border", align_corners=False)


def jitter_photometry(images: Tensor, film_probability: float, min_film_white: float) -> Tensor:
    """Return (N, 3, H, W) `images`, from 0 to 255, as other lights and cameras would record them.

    With `film_probability`, an image becomes high-contrast microfilm whose white point is at least
    `min_film_white` times the brightness of the paper. A few images become negatives.
    """
    images = images / 255
    is_film = sample_flags(images, film_probability)
    is_grey = is_film | sample_flags(images, 0.06)
    sensitivity = sample_uniform(images, 0.05, 1, 3) ** 2
    grey = (images * (sensitivity / sensitivity.sum(1, keepdim=True))).sum(1, keepdim=True)
    images = torch.lerp(grey, images, sample_uniform(images, 0.55, 1.45) * ~is_grey)

    cast = sample_uniform(images, -1, 1, 3) * torch.where(sample_flags(images, 0.07), 0.35, 0.07)
    lighting = torch.randn(len(images), 1, 3, 3, device=images.device)
    lighting = interpolate(lighting, images.shape[2:], mode="bicubic", align_corners=True)
    exposure = sample_uniform(images, 0.8, 1.12) * torch.where(sample_flags(images, 0.1), 0.65, 1.0)
    images = images * ((cast * ~is_grey).exp() * exposure)
    images = images * (1 + lighting * sample_uniform(images, 0, 0.3) ** 2)

    blurred = pad(images, (1, 1, 1, 1), "replicate")
    blurred = blurred[..., :-2] + blurred[..., 1:-1] + blurred[..., 2:]
    blurred = (blurred[:, :, :-2] + blurred[:, :, 1:-1] + blurred[:, :, 2:]) / 9
    images = torch.lerp(images, blurred, sample_uniform(images, -0.7, 0.8))

    levels = images[:, 1, 4::16, 4::16].flatten(1).sort().values
    paper = levels[:, int(0.8 * levels.shape[1])].view(-1, 1, 1, 1).clamp(min=0.25)
    white = torch.where(is_film, paper * sample_uniform(images, min_film_white, 1.2), 1.0)
    black = torch.where(
        is_film, paper * sample_uniform(images, 0, 0.6), sample_uniform(images, -0.08, 0.04)
    )
    images = ((images - black) / (white - black)).clamp(1e-4, 1)
    images = (images.log() * sample_uniform(images, -0.35, 0.35).exp()).exp()

    noise = torch.randn_like(images[:, :1]) * (sample_uniform(images, -0.1, 0.15).relu() ** 2)
    images = (images + noise).clamp(0, 1)
    return torch.where(is_grey & sample_flags(images, 0.12), 1 - images, images) * 255
