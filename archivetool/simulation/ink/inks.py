"""Effects that change the ink itself: fading, wear, colour and tone curves."""

import numpy as np
import torch
from torch import Tensor

from archivetool.analyses.segmentation.ink.torch_features import estimate_paper
from archivetool.simulation.ink.sampling import (
    InkBatch,
    Sampler,
    blur_batch,
    choose_slice,
    dilate_batch,
)

REFLECTANCE_FLOOR = 0.02
MIN_INK_DENSITY = 0.16
BROWN_ABSORPTION = np.array([0.75, 1.0, 1.35])
"""The relative absorption of red, green and blue by rust, damp and ink that has soaked through."""
INK_ABSORPTIONS = np.array(
    [
        [0.2, 1.3, 1.5],  # vermilion
        [0.4, 1.25, 1.3],  # dark red
        [0.7, 1.0, 1.3],  # iron gall
        [1.25, 1.0, 0.5],  # blue
        [1.0, 1.15, 0.45],  # violet
        [1.2, 0.85, 1.1],  # green
        [1.0, 1.0, 1.0],  # carbon or graphite
    ]
)
INK_PROBABILITIES = (0.25, 0.13, 0.14, 0.12, 0.1, 0.04, 0.22)


def draw_stain_absorption(sampler: Sampler) -> Tensor:
    """Return an RGB absorption between grey and strong brown for each sample."""
    exponents = sampler.rng.uniform(-0.2, 1.5, (sampler.count, 1))
    jitter = sampler.rng.lognormal(0, 0.05, (sampler.count, 3))
    return sampler.upload(BROWN_ABSORPTION**exponents * jitter)


def draw_ink_absorption(sampler: Sampler) -> Tensor:
    """Return the RGB absorption of a random ink for each sample."""
    colours = sampler.rng.choice(INK_ABSORPTIONS, sampler.count, p=INK_PROBABILITIES)
    return sampler.upload(colours ** sampler.rng.uniform(0.6, 1.2, (sampler.count, 1)))


def draw_region(sampler: Sampler) -> Tensor:
    """Return a mask of blocks with the size of words, lines or paragraphs."""
    return (sampler.draw_field(16, 120, elongation=3) * 12 - 4).clamp_(0, 1)


def add_density(batch: InkBatch, density: Tensor, absorption: Tensor) -> None:
    """Darken `batch.image` by a dye of optical `density` and RGB `absorption`."""
    batch.image.mul_((density * -absorption).exp_())


def render_ink(sampler: Sampler, coverage: Tensor) -> Tensor:
    """Return the unit density that a pen or worn type leaves where `coverage` is set."""
    softened = blur_batch(coverage, sampler.draw_uniform(0.3, 1.0), 2)
    unevenness = sampler.draw_grain() * sampler.draw_uniform(0.03, 0.35)
    return softened.pow_(sampler.draw_uniform(1, 1.5)).mul_(unevenness.exp_())


def vary_ink(rng: np.random.Generator, batch: InkBatch) -> None:
    """Apply a random subset of the ink effects and paper tints to each sample of `batch`."""
    paper = estimate_paper(batch.image) + REFLECTANCE_FLOOR
    density = (paper / (batch.image + REFLECTANCE_FLOOR)).log_()
    for probability, effect in (
        (0.2, _harden_tone_curve),
        (0.35, _fade_ink),
        (0.15, _wear_ink),
        (0.15, _recolour_ink),
        (0.25, _change_ink_by_region),
    ):
        indices = choose_slice(rng, len(batch), probability)
        if len(subset := batch[indices]):
            effect(Sampler(rng, subset), subset, density[indices])
    indices = choose_slice(rng, len(batch), 0.45)
    if len(subset := batch[indices]):
        paper[indices] *= draw_paper_colour(Sampler(rng, subset)) / paper[indices].mean(
            (2, 3), True
        )
    torch.sub(paper * density.neg_().exp_(), REFLECTANCE_FLOOR, out=batch.image).clamp_(min=0)


def draw_paper_colour(sampler: Sampler) -> Tensor:
    """Return the RGB reflectance of white, brown, grey or coloured paper, or of a palm leaf."""
    rng, count = sampler.rng, sampler.count
    tint = BROWN_ABSORPTION ** rng.uniform(-0.2, 1.5, (count, 1)) - 1
    tint = np.where(rng.random((count, 1)) < 0.15, rng.normal(0, 0.3, (count, 3)), tint)
    colour = rng.triangular(0.4, 0.9, 1.02, (count, 1)) * np.exp(-0.45 * tint)
    leaf = rng.uniform(0.35, 0.7, (count, 1)) * [1, 0.72, 0.42] ** rng.uniform(0.6, 1.8, (count, 1))
    return sampler.upload(np.where(rng.random((count, 1)) < 0.12, leaf, colour.clip(0, 1.02)))


def _harden_tone_curve(sampler: Sampler, batch: InkBatch, density: Tensor) -> None:
    """Give strokes wider than 2.6 px black cores, with pale rims and hairlines."""
    is_wide = batch.stroke_px > 2.6
    relative = blur_batch(density / batch.ink_density, sampler.draw_uniform(0.3, 1.3), 3)
    strength = batch.ink_density.maximum(sampler.draw_log_uniform(1.2, 4))
    hardened = relative.clamp_(0, 3).pow_(sampler.draw_uniform(1.5, 2.8)).mul_(strength)
    density.copy_(hardened.where(is_wide, density))
    batch.ink_density.copy_(strength.where(is_wide, batch.ink_density))


def _fade_ink(sampler: Sampler, batch: InkBatch, density: Tensor) -> None:
    gain = sampler.draw_log_uniform(0.25, 1.7).maximum(MIN_INK_DENSITY / batch.ink_density)
    fading = (sampler.draw_field(25, 120) * sampler.draw_uniform(0, 0.45)).exp_().clamp_(0.35, 1.3)
    density.mul_(fading * gain)
    batch.ink_density.mul_(gain)


def _wear_ink(sampler: Sampler, batch: InkBatch, density: Tensor) -> None:
    """Remove part of the ink in flakes and in short runs, as abrasion and a dry pen do."""
    flakes = sampler.draw_field(2, 14).add_(sampler.draw_uniform(-0.9, 0.1)).clamp_(0, 1)
    density.mul_(1 - flakes * sampler.draw_uniform(0.3, 0.8) * dilate_batch(batch.ink, 3))


def _recolour_ink(sampler: Sampler, batch: InkBatch, density: Tensor) -> None:
    coloured = density.mean(1, keepdim=True) * draw_ink_absorption(sampler)
    density.lerp_(coloured, _find_ink_neighbourhood(sampler, batch))


def _change_ink_by_region(sampler: Sampler, batch: InkBatch, density: Tensor) -> None:
    """Turn some words or paragraphs into rubrics, or into a paler ink."""
    gain = sampler.draw_log_uniform(0.3, 1.1).maximum(MIN_INK_DENSITY / batch.ink_density)
    coloured = density.mean(1, keepdim=True) * (draw_ink_absorption(sampler) * gain)
    density.lerp_(coloured, draw_region(sampler) * _find_ink_neighbourhood(sampler, batch))


def _find_ink_neighbourhood(sampler: Sampler, batch: InkBatch) -> Tensor:
    return blur_batch(dilate_batch(batch.ink, 5), sampler.draw_uniform(0.8, 1.2), 2)
