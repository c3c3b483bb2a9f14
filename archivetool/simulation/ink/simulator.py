"""Compose batches of labelled crops from real pages, rendered pages and random effects."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from archivetool.analyses.segmentation.ink.torch_features import convert_to_grey, estimate_paper
from archivetool.simulation.ink import camera, damage, inks
from archivetool.simulation.ink.atlas import Crops, PageAtlas
from archivetool.simulation.ink.sampling import (
    InkBatch,
    Sampler,
    blur_batch,
    choose_slice,
    dilate_batch,
)

BLACK_LEVEL_FACTOR = 1.12
"""The ratio of the light that ink absorbs to its contrast, whose divisor has a black level."""
BLANK_PROBABILITY = 0.17
"""The probability that a redrawn sample has no ink."""


class InkSimulator:
    """Draws square samples of `side_px` from `photographs` and `shapes`.

    `photographs` pairs each atlas whose pixels are used with its fraction of a batch. The rest of
    the batch is redrawn on simulated paper from the labels of `shapes`, which also supply second
    inks and show-through. The first `clean_fraction` of a batch gets no effects.
    """

    def __init__(
        self,
        photographs: Sequence[tuple[PageAtlas, float]],
        shapes: Sequence[PageAtlas],
        clean_fraction: float,
        side_px: int,
    ) -> None:
        self._photographs, self._shapes = photographs, shapes
        self._clean_fraction, self._side_px = clean_fraction, side_px

    def generate_batch(self, rng: np.random.Generator, count: int) -> InkBatch:
        """Return `count` samples, with `image` rounded to 8 bits."""
        parts = [
            atlas.sample_crops(rng, round(count * fraction), self._side_px)
            for atlas, fraction in self._photographs
        ]
        photograph_count = sum(len(part.image) for part in parts)
        parts.append(self._sample_shapes(rng, count - photograph_count))
        crops = _concatenate_crops(parts)
        density = convert_contrast_to_density(crops.contrast)
        batch = InkBatch(crops.image, crops.ink, crops.is_labelled, density, crops.stroke_px)
        if len(redrawn := batch[photograph_count:]):
            self._redraw_ink(Sampler(rng, redrawn), redrawn)
        if len(degraded := batch[round(count * self._clean_fraction) :]):
            self._degrade_samples(rng, degraded)
        batch.image.clamp_(0, 1).mul_(255).round_().div_(255)
        return batch

    def _degrade_samples(self, rng: np.random.Generator, batch: InkBatch) -> None:
        inks.vary_ink(rng, batch)
        for probability, effect in (
            (0.06, _rotate_samples),
            (0.12, self._add_second_ink),
            (0.1, damage.add_printed_frame),
            (0.42, self._add_show_through),
            (0.2, damage.add_stains),
            (0.2, damage.add_foxing),
            (0.1, damage.add_mottling),
            (0.35, damage.add_grain),
            (0.12, damage.add_streaks),
            (0.14, damage.add_ruling),
            (0.04, damage.add_holes),
            (0.16, damage.add_page_edge),
            (0.2, camera.vary_illumination),
            (0.3, camera.defocus_image),
            (0.08, camera.sharpen_image),
            (0.08, camera.overexpose_image),
            (0.5, camera.add_sensor_noise),
            (0.22, camera.remove_colour),
            (0.25, camera.compress_image),
        ):
            if len(subset := batch[choose_slice(rng, len(batch), probability)]):
                effect(Sampler(rng, subset), subset)

    def _sample_shapes(self, rng: np.random.Generator, count: int) -> Crops:
        counts = rng.multinomial(count, np.full(len(self._shapes), 1 / len(self._shapes)))
        return _concatenate_crops(
            [
                atlas.sample_crops(rng, int(atlas_count), self._side_px)
                for atlas, atlas_count in zip(self._shapes, counts, strict=True)
            ]
        )

    def _redraw_ink(self, sampler: Sampler, batch: InkBatch) -> None:
        """Replace each image by its labels drawn on simulated paper, or by a blank page."""
        is_blank = sampler.draw_bernoulli(BLANK_PROBABILITY)
        has_margin = sampler.draw_bernoulli(0.2)
        position, _ = sampler.draw_upright_axes(0.01)
        in_margin = (position > sampler.draw_uniform(-0.4, 0.4) * sampler.side_px) * has_margin
        batch.ink.mul_((1 - is_blank) * (1 - in_margin))
        batch.is_labelled.fill_(1)
        batch.ink_density.copy_(sampler.draw_log_uniform(0.4, 3))
        texture = sampler.draw_grain() * sampler.draw_log_uniform(0.002, 0.03)
        batch.image.copy_(inks.draw_paper_colour(sampler) * texture.exp_())
        # Light mixes linearly within a pixel that ink covers in part.
        opacity = 1 - (batch.ink_density * -inks.draw_stain_absorption(sampler).sqrt()).exp()
        batch.image.mul_((1 - inks.render_ink(sampler, batch.ink) * opacity).clamp_(min=0.01))
        batch.ink.copy_(_emphasise_hairlines(batch.ink))
        # Show-through alone on a page is the hardest case, so most blank pages get it.
        show_through = self._draw_show_through(sampler) * is_blank * sampler.draw_bernoulli(0.7)
        density = show_through * sampler.draw_uniform(0.1, 0.45) * batch.ink_density.clamp(max=1)
        inks.add_density(batch, density, inks.draw_stain_absorption(sampler).sqrt())

    def _add_second_ink(self, sampler: Sampler, batch: InkBatch) -> None:
        """Add a stamp, a pencil note or a heading of another size, colour and darkness."""
        coverage = self._sample_shapes(sampler.rng, sampler.count).ink
        is_free = 1 - dilate_batch(batch.ink, 9) * sampler.draw_bernoulli(0.5)
        coverage *= inks.draw_region(sampler) * is_free
        strength = (batch.ink_density * sampler.draw_log_uniform(0.2, 1.2)).clamp_(0.14, 2)
        density = inks.render_ink(sampler, coverage) * strength
        inks.add_density(batch, density, inks.draw_ink_absorption(sampler))
        batch.ink.copy_(batch.ink.maximum(_emphasise_hairlines(coverage)))

    def _add_show_through(self, sampler: Sampler, batch: InkBatch) -> None:
        strength = sampler.draw_uniform(0.08, 0.75) * batch.ink_density.clamp(max=1.3)
        density = self._draw_show_through(sampler) * (1 - 0.6 * batch.ink) * strength
        inks.add_density(batch, density, inks.draw_stain_absorption(sampler))

    def _draw_show_through(self, sampler: Sampler) -> Tensor:
        """Return mirrored writing of about unit density, diffused by the paper."""
        reverse = self._sample_shapes(sampler.rng, sampler.count)
        grey = convert_to_grey(reverse.image)
        darkness = (1 - grey / estimate_paper(grey).clamp_(min=0.05)) / reverse.contrast
        photographed = darkness.clamp_(0, 1.2) * dilate_batch(reverse.ink, 3)
        strokes = reverse.ink.lerp(photographed, sampler.draw_bernoulli(0.6)).flip(3)
        sigma_px = (sampler.draw_log_uniform(0.18, 0.8) * reverse.stroke_px).clamp_(0.6, 3.5)
        spread = blur_batch(strokes, sigma_px, 7) * sampler.draw_uniform(1, 1.7)
        soaking = sampler.draw_field(8, 80) * sampler.draw_log_uniform(0.02, 0.5)
        soaking.addcmul_(sampler.draw_grain(), sampler.draw_uniform(-0.15, 0.35).relu_())
        return spread.clamp_(max=1) * soaking.exp_().clamp_(max=1.3)


def convert_contrast_to_density(contrast: Tensor) -> Tensor:
    return -(1 - BLACK_LEVEL_FACTOR * contrast).clamp(min=0.08).log()


def convert_density_to_contrast(density: Tensor) -> Tensor:
    return (1 - (-density).exp()) / BLACK_LEVEL_FACTOR


def _concatenate_crops(parts: Sequence[Crops]) -> Crops:
    return Crops(*(torch.cat(tensors) for tensors in zip(*parts, strict=True)))


def _emphasise_hairlines(coverage: Tensor) -> Tensor:
    """Return labels in which a stroke narrower than a pixel is still ink along its ridge."""
    return coverage / dilate_batch(coverage, 3).clamp_(min=0.75)


def _rotate_samples(sampler: Sampler, batch: InkBatch) -> None:
    quarter_turns = int(sampler.rng.integers(1, 4))
    for planes in (batch.image, batch.ink, batch.is_labelled):
        planes.copy_(planes.rot90(quarter_turns, (2, 3)))
