"""Marks that are not ink: stains, mould, fibres, rules, holes, page edges and bindings."""

import numpy as np
import torch
from torch import Tensor

from archivetool.simulation.ink.inks import (
    add_density,
    draw_ink_absorption,
    draw_stain_absorption,
)
from archivetool.simulation.ink.sampling import InkBatch, Sampler, blur_batch

EDGE_PROFILE_PX = 384
"""The half-length of the tabulated brightness profile across a page edge."""


def add_stains(sampler: Sampler, batch: InkBatch) -> None:
    """Add damp stains with their tide lines."""
    field = sampler.draw_field(30, 200) + sampler.draw_uniform(-1, 0.3)
    field.addcmul_(sampler.draw_grain(), sampler.draw_log_uniform(0.01, 0.3))
    field /= sampler.draw_log_uniform(0.03, 1)
    tide = (field - 0.7).square_().neg_().exp_() * sampler.draw_uniform(0, 0.7).square()
    density = (field.clamp_(0, 1) + tide) * sampler.draw_log_uniform(0.1, 1)
    add_density(batch, density * _cap_density(batch).sqrt(), draw_stain_absorption(sampler))


def add_foxing(sampler: Sampler, batch: InkBatch) -> None:
    """Add spots of rust and mould, some of them as dark as the ink."""
    field = sampler.draw_field(4, 30).add_(sampler.draw_grain(), alpha=0.35)
    spots = ((field - sampler.draw_uniform(0.6, 2.6)) * sampler.draw_uniform(0.6, 2)).clamp_(0, 1)
    spots = blur_batch(spots, sampler.draw_uniform(0.6, 2)) * sampler.draw_log_uniform(0.2, 2)
    add_density(batch, spots * _cap_density(batch).sqrt(), draw_stain_absorption(sampler))


def add_mottling(sampler: Sampler, batch: InkBatch) -> None:
    """Add the dense, blotchy discolouration of a mouldy or dirty page."""
    field = sampler.draw_field(6, 30).add_(sampler.draw_grain(), alpha=0.7)
    density = (field * 0.6).exp_() * sampler.draw_uniform(0.05, 0.25) * _cap_density(batch)
    add_density(batch, density, draw_stain_absorption(sampler))


def add_grain(sampler: Sampler, batch: InkBatch) -> None:
    density = sampler.draw_grain() * (sampler.draw_log_uniform(0.02, 0.15) * _cap_density(batch))
    add_density(batch, density, draw_stain_absorption(sampler))


def add_streaks(sampler: Sampler, batch: InkBatch) -> None:
    """Add the veins of a palm leaf, the fibres of papyrus, laid lines or film scratches."""
    field = sampler.draw_field(1.5, 4, 25) + sampler.draw_field(4, 14, 12)
    field = field.transpose(2, 3) if sampler.rng.random() < 0.3 else field
    density = (field + 0.3 * field.relu().square()) * sampler.draw_log_uniform(0.03, 0.14)
    add_density(batch, density * _cap_density(batch), draw_stain_absorption(sampler))


def add_ruling(sampler: Sampler, batch: InkBatch) -> None:
    """Add ruled or squared lines that are paler than the ink, or bright like backlit wires."""
    period, half_width = sampler.draw_log_uniform(12, 200), sampler.draw_log_uniform(0.4, 1.8)
    along, across = (
        _draw_line((axis + 1000) % period - period / 2, half_width)
        for axis in sampler.draw_upright_axes(0.015)
    )
    lines = along.maximum(across * sampler.draw_bernoulli(0.4))
    lines *= 1 + sampler.draw_uniform(0, 0.3) * sampler.draw_grain()
    strength = sampler.draw_uniform(0.08, 0.6) * (1 - 1.6 * sampler.draw_bernoulli(0.15))
    add_density(batch, lines * (strength * _cap_density(batch)), draw_ink_absorption(sampler))


def add_printed_frame(sampler: Sampler, batch: InkBatch) -> None:
    """Add a printed rule or a row of identical type ornaments, in a gap cleared of writing."""
    along, across = sampler.draw_upright_axes(0.015)
    across += sampler.draw_uniform(-0.45, 0.45) * sampler.side_px
    across.add_(sampler.draw_field(40, 150), alpha=0.5)
    half_width = sampler.draw_log_uniform(0.6, 2.5)
    second_rule = _draw_line(across - 3 * half_width - 1, half_width * 0.5)
    rules = _draw_line(across, half_width) + second_rule * sampler.draw_bernoulli(0.3)
    radius = sampler.draw_log_uniform(3, 10)
    ornaments = _draw_ornament_row(sampler, along, across, radius)
    frame = rules.lerp(ornaments, sampler.draw_bernoulli(0.45))
    frame = blur_batch(
        frame * (sampler.draw_grain() * 0.35).exp_(), sampler.draw_uniform(0.4, 1), 2
    )
    gap = (radius + sampler.draw_uniform(3, 25) - across.abs()).clamp_(0, 1)
    gap = gap.maximum((across > 0) * sampler.draw_bernoulli(0.5))
    batch.image.lerp_(_estimate_paper_colour(batch) * (1 + 0.015 * sampler.draw_noise()), gap)
    batch.ink.mul_(1 - gap)
    density = frame * (batch.ink_density * sampler.draw_uniform(0.5, 1.1))
    add_density(batch, density, draw_stain_absorption(sampler).sqrt())


def add_holes(sampler: Sampler, batch: InkBatch) -> None:
    """Add holes and torn corners, through which a white or dark backing shows."""
    field = sampler.draw_field(70, 220).add_(sampler.draw_field(5, 30), alpha=0.06)
    depth = (field - sampler.draw_uniform(0.7, 1.6)) * 60
    shadow = (depth / sampler.draw_uniform(1, 4)).square_().neg_().exp_()
    hole = depth.clamp_(0, 1)
    backing = sampler.upload(sampler.rng.choice([0.08, 0.8, 1, 1], sampler.count))
    batch.image.lerp_(backing.expand_as(batch.image), hole)
    batch.image.mul_(1 - shadow * sampler.draw_uniform(0, 0.6))
    batch.ink.mul_(1 - hole)


def add_page_edge(sampler: Sampler, batch: InkBatch) -> None:
    """End the page within the image, on further leaves, a gutter, a binding or a scanner bed."""
    rng = sampler.rng
    depth, _ = sampler.draw_upright_axes(0.03 if rng.random() < 0.85 else 0.4)
    depth.addcmul_(sampler.draw_field(12, 160), sampler.draw_log_uniform(0.1, 3))
    depth -= sampler.draw_uniform(-0.3, 0.49) * sampler.side_px
    profiles = sampler.upload(np.stack([_draw_edge_profile(rng) for _ in range(sampler.count)]))
    indices = (depth * 2 + 2 * EDGE_PROFILE_PX).clamp_(0, 4 * EDGE_PROFILE_PX - 1).long().flatten(1)
    light, bed_fraction = (
        profile.gather(1, indices).view_as(depth)
        for profile in profiles.view(sampler.count, 2, -1).unbind(1)
    )
    roughness = sampler.draw_grain() * sampler.draw_log_uniform(0.02, 0.35)
    marbling = sampler.draw_field(5, 40) * sampler.draw_log_uniform(0.02, 0.45)
    outside = (depth + 0.5).clamp_(0, 1)
    batch.image.lerp_(_estimate_paper_colour(batch) * (0.3 * roughness).exp_(), outside)
    batch.image.mul_(light.pow((roughness + marbling).exp_() * draw_stain_absorption(sampler)))
    tones = np.stack([rng.uniform(0, 0.2, sampler.count), rng.uniform(0.1, 0.7, sampler.count)])
    tone = np.choose(rng.choice(3, sampler.count, p=[0.5, 0.35, 0.15]), [*tones, 1.05])
    colour = sampler.upload(tone[:, None] * rng.lognormal(0, 0.15, (sampler.count, 3)))
    batch.image.lerp_(colour * (roughness + marbling).exp_(), bed_fraction)
    batch.ink.mul_(1 - outside)
    batch.is_labelled.copy_(batch.is_labelled.maximum(outside))


def _draw_edge_profile(rng: np.random.Generator) -> np.ndarray:
    """Return the brightness and the bed's coverage at each half pixel across a page edge."""
    depths = np.arange(-2 * EDGE_PROFILE_PX, 2 * EDGE_PROFILE_PX) / 2
    light = 1 - rng.uniform(0, 0.8) * np.exp(-np.abs(depths) / np.exp(rng.uniform(0.4, 3.6)))
    position = 0.0
    for _ in range(rng.integers(0, 12)):  # one shadow for each further leaf
        shadow = np.exp(-np.square((depths - position) / np.exp(rng.uniform(-0.5, 1.4))))
        light *= 1 - rng.uniform(0.1, 0.9) * shadow
        position += np.exp(rng.uniform(0.7, 2.8))
    bed_fraction = ((depths - position) / np.exp(rng.uniform(-0.3, 1.6))).clip(0, 1)
    if rng.random() < 0.3:  # a board or gutter of limited width, with more paper beyond it
        bed_fraction *= (position + rng.uniform(8, 90) - depths).clip(0, 1)
    return np.stack([light, bed_fraction * (rng.random() < 0.85)])


def _draw_ornament_row(sampler: Sampler, along: Tensor, across: Tensor, radius: Tensor) -> Tensor:
    """Return the coverage of a repeated rosette, star or pierced square of the given `radius`."""
    phase = (along + 1000) % (radius * sampler.draw_uniform(1.8, 2.7)) - radius
    angle = torch.atan2(phase, across)
    lobe_count = sampler.upload(sampler.rng.choice([1, 2, 3, 4, 4, 4, 6, 8], sampler.count))
    distance = phase.hypot(across).lerp(
        phase.abs().maximum(across.abs()), sampler.draw_uniform(0, 1)
    )
    outline = radius * (0.85 + (angle * lobe_count).cos_() * sampler.draw_uniform(-0.3, 0.3))
    rings = (distance / radius * sampler.draw_uniform(2, 9) + sampler.draw_uniform(0, 6.3)).cos_()
    piercing = rings * (angle * lobe_count + sampler.draw_uniform(0, 6.3)).cos_()
    solid = ((piercing + sampler.draw_uniform(0, 0.8)) * 3).clamp_(0.1, 1)
    return (outline + 0.5 - distance).clamp_(0, 1) * solid


def _draw_line(distance_px: Tensor, half_width_px: Tensor) -> Tensor:
    return (half_width_px + 0.5 - distance_px.abs()).clamp_(0, 1)


def _cap_density(batch: InkBatch) -> Tensor:
    """Return the ink's density limited to 1, which scales marks that must not hide the ink."""
    return batch.ink_density.clamp(max=1)


def _estimate_paper_colour(batch: InkBatch) -> Tensor:
    samples = batch.image[..., ::16, ::16].flatten(2).sort().values
    return samples[..., samples.shape[2] * 7 // 10, None, None]
