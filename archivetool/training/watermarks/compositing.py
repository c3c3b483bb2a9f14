"""Combine pooled layers into simulated photographs with bright wires, on the training device.

Amplitudes are in standard deviations of the formation noise. In backlit photographs at 100 dpi a
watermark's wire is about 3 px wide and peaks at 0.8 to 2.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from archivetool.analyses.watermarks.features import WORKING_SPACING_PX
from archivetool.training.watermarks.camera import apply_camera
from archivetool.training.watermarks.layers import (
    DEBRIS_LEVELS,
    DESIGN_PX_PER_MM,
    DISTANCE_RANGE_MM,
)
from archivetool.training.watermarks.random_batch import RandomBatch

SIDE_PX = 160
MARK_FRACTION = 0.72
REAL_PAGE_FRACTION = 0.12
PRINT_FRACTION = 0.22
NEAR_RADIUS_PX = 2.6
CENTRE_SIGMA_PX = 1.0
MIN_VISIBLE_AMPLITUDE = 0.45
"""A wire that is weaker than this left no trace, and is not a target."""


class TrainingBatch(NamedTuple):
    pixels: Tensor
    """Grey levels from 0 to 255 with bright wires, shaped (N, SIDE_PX, SIDE_PX)."""
    targets: Tensor


class MouldGeometry(NamedTuple):
    """Each pixel's position on the mould in millimetres, and each image's scale."""

    u: Tensor
    """Across the chain lines."""
    v: Tensor
    px_per_mm: Tensor
    spacing_mm: Tensor


def compose_photographs(
    designs: Tensor, writing: Tensor, prints: Tensor, debris: Tensor, pages: Tensor
) -> TrainingBatch:
    """Return one photograph for each of `designs`, from the layers that `draw_layers` returns."""
    batch = RandomBatch(len(designs), SIDE_PX, designs.device)
    geometry = _sample_geometry(batch)
    is_real_page = batch.sample_flag(REAL_PAGE_FRACTION)
    has_mark = batch.sample_flag(MARK_FRACTION) * (1 - is_real_page * batch.sample_flag(0.8))
    distance_mm = _place_design(batch, designs, geometry)
    clarity = batch.choose(
        0.8, batch.sample_log_uniform(1.35, 3.2), batch.sample_log_uniform(2.5, 8)
    )
    mark, visibility = _render_mark(batch, distance_mm, geometry, clarity * has_mark)
    mould, laid_wave = _render_mould(batch, geometry, clarity)
    wires = mould + mark * (1 + laid_wave * batch.sample_uniform(-0.1, 0.3))
    structure = (
        wires + _generate_formation(batch) + (batch.crop_layer(debris) - 128) / DEBRIS_LEVELS
    )
    structure += _render_show_through(batch, writing)
    contrast = batch.choose(
        0.72, batch.sample_log_uniform(0.055, 0.22), batch.sample_log_uniform(0.015, 0.1)
    )
    contrast = contrast / (clarity / 3).clamp(min=1)
    level = batch.sample_uniform(0.3, 0.85) * (1 - contrast)
    paper = level * (1 + structure * contrast).clamp(min=0.03)
    image, exposure = _add_ink(batch, paper, writing, prints, distance_mm.roll(1, 0), contrast)
    page = _render_real_page(batch, pages, structure, has_mark)
    image, on_sheet = _add_sheet_edge(batch, image, writing)
    image = torch.lerp(image, page, is_real_page)
    visibility = visibility * torch.lerp(on_sheet * exposure, (page * 5).clamp(0, 1), is_real_page)
    targets = compute_targets(distance_mm * geometry.px_per_mm) * visibility[:, None]
    return TrainingBatch(apply_camera(batch, image, contrast * level), targets)


def compute_targets(distance_px: Tensor) -> Tensor:
    """Return the network's two target planes from each pixel's distance to the nearest wire."""
    near = (NEAR_RADIUS_PX + 0.5 - distance_px).clamp(0, 1)
    return torch.stack([near, _evaluate_gaussian(distance_px, CENTRE_SIGMA_PX)], 1)


def _evaluate_gaussian(distance: Tensor, sigma: Tensor | float) -> Tensor:
    return (distance / sigma).square_().clamp_(max=60).mul_(-0.5).exp_()


def _sample_geometry(batch: RandomBatch) -> MouldGeometry:
    """Sample sheets that are upright at the working size, or at any size and angle."""
    spacing_mm = batch.sample_normal(0.14, math.log(26)).exp()
    working_scale = WORKING_SPACING_PX / spacing_mm * batch.sample_normal(0.07).exp()
    px_per_mm = batch.choose(0.75, working_scale, batch.sample_log_uniform(2.3, 6.5))
    free_angle = batch.choose(
        0.6, batch.sample_normal(0.04, math.pi / 2), batch.sample_normal(0.25)
    )
    x, y = batch.rotate_coordinates(batch.choose(0.82, batch.sample_normal(0.02), free_angle))
    waviness = batch.sample_log_uniform(0.05, 0.35)
    u = x / px_per_mm + batch.generate_field(70) * waviness + batch.sample_normal(16)
    v = y / px_per_mm + batch.generate_field(90, 50) * waviness + batch.sample_normal(16)
    return MouldGeometry(u, v, px_per_mm, spacing_mm)


def _place_design(batch: RandomBatch, designs: Tensor, geometry: MouldGeometry) -> Tensor:
    """Return each pixel's distance in millimetres to the nearest wire of its design."""
    u, v = (axis + batch.generate_field(14) * 0.12 for axis in (geometry.u, geometry.v))
    angle = batch.sample_normal(0.04) + batch.sample_flag(0.2) * (math.pi / 2)
    zoom = batch.sample_log_uniform(0.9, 1.35)
    cos, sin = (value * DESIGN_PX_PER_MM / zoom for value in (angle.cos(), angle.sin()))
    x, y = (u * cos - v * sin) * batch.sample_sign(), (u * sin + v * cos) * batch.sample_sign()
    proximity = batch.sample_layer(designs, x, y, "zeros")
    return ((1 - proximity / 255) * (DISTANCE_RANGE_MM * zoom) - 0.04).clamp_(min=0)


def _render_mark(
    batch: RandomBatch, distance_mm: Tensor, geometry: MouldGeometry, amplitude: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the mark's brightness, and from 0 to 1 whether a wire at each pixel would show."""
    unevenness = batch.generate_field(60) * batch.sample_uniform(0.1, 0.4)
    unevenness += batch.generate_field(16) * batch.sample_uniform(0.1, 0.4)
    gaps = (batch.generate_field(20) + batch.sample_uniform(1.2, 4)).mul_(2).clamp_(0, 1)
    strength = amplitude * unevenness.exp() * gaps
    sewing = (batch.generate_field(4) * batch.sample_uniform(0.05, 0.3)).exp()
    sigma_mm = batch.choose(0.8, batch.sample_uniform(0.22, 0.42), batch.sample_uniform(0.35, 0.7))
    sigma_mm = torch.hypot(sigma_mm * (unevenness * 0.25).exp(), 0.35 / geometry.px_per_mm)
    ridge = _evaluate_gaussian(distance_mm, sigma_mm) * strength * sewing
    # The pulp that a wire displaces lies beside it.
    flanks = batch.blur(ridge, batch.sample_uniform(2, 3.5)) * batch.sample_uniform(0, 0.7)
    visibility = ((strength - MIN_VISIBLE_AMPLITUDE) * 6 + 0.5).clamp_(0, 1)
    return ridge * 1.1 - flanks, visibility


def _render_mould(
    batch: RandomBatch, geometry: MouldGeometry, clarity: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the brightness of chain lines, rib shadows and laid lines, and the laid wave."""
    u, v, px_per_mm, spacing_mm = geometry
    is_laid = batch.sample_flag(0.86)
    period_mm = batch.choose(0.85, batch.sample_uniform(0.85, 1.55), batch.sample_uniform(1.4, 2.8))
    drift = sum(
        (v * batch.sample_uniform(0.1, 1.5) + batch.sample_normal(9)).sin() for _ in range(2)
    )
    phase = v / period_mm + drift * batch.sample_uniform(0, 0.1)
    is_resolved = (period_mm * px_per_mm - 2.2).clamp(0, 1)
    laid_wave = (phase * (2 * math.pi)).cos() * is_laid * is_resolved
    wire_variation = _hash_indices(batch, phase.round()) * batch.sample_uniform(0.1, 0.6)
    laid = laid_wave * (1 + batch.generate_field(30) * 0.3) + (laid_wave + 1) * wire_variation * 0.5
    laid *= batch.sample_log_uniform(0.12, 0.9) * clarity.sqrt()
    # A third of the marks are sewn onto a chain line.
    position = u / spacing_mm + batch.sample_uniform() * batch.sample_flag(0.67)
    index = position.round()
    offset_mm = (position - index) * spacing_mm + _hash_indices(batch, index) * index.abs().clamp(
        max=1
    ) * 1.5
    offset_mm += batch.generate_field(24) * batch.sample_uniform(0, 0.15)
    sigma_mm = torch.hypot(batch.sample_uniform(0.2, 0.5), 0.35 / px_per_mm)
    extra_line = _evaluate_gaussian(u - batch.sample_normal(25), sigma_mm) * batch.sample_flag(0.12)
    chain = (
        _evaluate_gaussian(offset_mm, sigma_mm) * (1 + _hash_indices(batch, index) * 0.35)
        + extra_line
    )
    unevenness = batch.generate_field(40) * 0.3 + batch.generate_field(9) * batch.sample_uniform(
        0, 0.4
    )
    chain *= unevenness.exp() * (1 + laid_wave * batch.sample_uniform(-0.3, 0.6))
    chain *= clarity * batch.sample_log_uniform(0.25, 1.15)
    shadow = _evaluate_gaussian(offset_mm + batch.sample_normal(0.7), batch.sample_uniform(1.5, 5))
    shadow *= batch.sample_log_uniform(0.1, 1.8) * batch.sample_flag(0.75)
    return (chain - shadow + laid) * is_laid, laid_wave


def _hash_indices(batch: RandomBatch, indices: Tensor) -> Tensor:
    """Return a pseudo-random value from -1 to 1 that is constant for each of the `indices`."""
    return ((indices * 12.9898 + batch.sample_normal(9)).sin() * 437.585).frac()


def _generate_formation(batch: RandomBatch) -> Tensor:
    """Return cloudy noise of unit variance, with a power-law spectrum, flocs and a grain."""
    vertical = torch.fft.fftfreq(SIDE_PX, device=batch.device)[:, None]
    horizontal = torch.fft.rfftfreq(SIDE_PX, device=batch.device)
    angle, stretch = batch.sample_uniform(0, math.pi), batch.sample_normal(0.12).exp()
    frequency = torch.hypot(
        (horizontal * angle.cos() + vertical * angle.sin()) * stretch,
        (vertical * angle.cos() - horizontal * angle.sin()) / stretch,
    )
    log_frequency = torch.hypot(frequency, batch.sample_log_uniform(0.004, 0.03)).log()
    floc_band = _evaluate_gaussian(log_frequency - batch.sample_uniform(-3.8, -1.6), 0.6)
    gain = (
        log_frequency * batch.sample_normal(0.12, -0.78) + floc_band * batch.sample_normal(0.2)
    ).exp()
    gain *= _evaluate_gaussian(frequency, batch.sample_log_uniform(0.3, 1.5))
    noise = torch.fft.irfft2(torch.fft.rfft2(batch.generate_noise()) * gain)
    noise = (noise - noise.mean((1, 2), True)) / noise.std((1, 2), keepdim=True)
    noise *= (batch.generate_field(14) * batch.sample_uniform(0, 0.2)).exp()
    noise += noise.square() * batch.sample_normal(0.04, -0.01)
    blotches = (batch.generate_field(18) + noise * 0.35 - batch.sample_uniform(1.2, 3.5)).clamp_(
        0, 0.7
    )
    noise += blotches * batch.sample_normal(2, -1.5)
    return noise + batch.generate_field(70) * batch.sample_log_uniform(0.1, 0.9)


def _render_show_through(batch: RandomBatch, writing: Tensor) -> Tensor:
    """Return ink that shows through the leaf, or that was subtracted imperfectly."""
    ink = batch.blur(batch.crop_layer(writing) / 255, batch.sample_log_uniform(0.3, 1.8))
    misregistered = ink.roll((1, 1), (1, 2)) * batch.sample_uniform(0, 1) * batch.sample_flag(0.4)
    amplitude = batch.sample_log_uniform(0.6, 6) * batch.sample_sign(0.3) * batch.sample_flag(0.4)
    return (ink - misregistered) * amplitude


def _add_ink(
    batch: RandomBatch,
    paper: Tensor,
    writing: Tensor,
    prints: Tensor,
    stamp_distance_mm: Tensor,
    contrast: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return `paper` under writing, a print or a stamp, and 0 where solid ink hides wide areas."""
    kind = batch.sample_uniform()
    # Under a print, wires of low contrast are lost, and would only add noise to the gradient.
    is_print, is_written = (kind < PRINT_FRACTION) & (contrast > 0.06), kind > 0.66
    coverage = (batch.crop_layer(prints) * is_print + batch.crop_layer(writing) * is_written) / 255
    opacity = torch.where(
        is_print, batch.sample_uniform(0.5, 0.9), batch.sample_uniform(0.25, 0.95)
    )
    gain = batch.sample_uniform(1, 1.5)
    coverage = (coverage * gain - (gain - 1) * batch.sample_uniform(0, 0.3)).clamp_(0, 1)
    stamp = ((batch.sample_uniform(0.15, 0.6) - stamp_distance_mm) * 5 + 0.5).clamp_(0, 1)
    coverage = torch.maximum(coverage, stamp * batch.sample_flag(0.07))
    # A negative, or dark wires in reflected light, shows its ink bright once the wires are bright.
    is_bright = batch.sample_flag(0.45) * (contrast < 0.05)
    dark = paper * (1 - coverage * opacity)
    bright = torch.lerp(paper * 0.4, torch.ones_like(paper), coverage * opacity)
    density = batch.blur(coverage * opacity, batch.sample_uniform(3, 3.1))
    return torch.lerp(dark, bright, is_bright), ((0.9 - density) * 10).clamp_(0, 1)


def _render_real_page(
    batch: RandomBatch, pages: Tensor, structure: Tensor, has_mark: Tensor
) -> Tensor:
    """Return real pages or their negatives; those with a mark also show the sheet's `structure`."""
    page = batch.crop_layer(pages) / 255
    is_backlit = torch.maximum(has_mark, batch.sample_flag(0.2))
    page = page * (1 + (structure * batch.sample_uniform(0.05, 0.12) - 0.25) * is_backlit)
    return torch.lerp(page, 1 - page, batch.sample_flag(0.35) * (1 - has_mark))


def _add_sheet_edge(batch: RandomBatch, image: Tensor, writing: Tensor) -> tuple[Tensor, Tensor]:
    """Return `image` cut by up to two edges, with a rim and a mount, and the sheet's coverage."""
    x, y = batch.rotate_coordinates(batch.sample_normal(0.015))
    limits = [
        batch.sample_uniform(0, SIDE_PX / 2) + 500 * batch.sample_flag(0.78) for _ in range(2)
    ]
    inside = torch.minimum(limits[0] - x * batch.sample_sign(), limits[1] - y * batch.sample_sign())
    inside += batch.generate_field(18) * batch.sample_log_uniform(0.1, 2.5) * batch.sample_flag(0.6)
    wear = (inside.clamp(min=0) / -batch.sample_log_uniform(1.5, 25)).exp()
    image = image * (1 + wear * batch.sample_normal(0.18))
    mount_level = batch.choose(0.7, batch.sample_flag(0.35), batch.sample_uniform())
    caption = batch.crop_layer(writing) / 255 * (inside < -25) * batch.sample_flag(0.5)
    surround = torch.lerp(mount_level.expand_as(image), (mount_level < 0.5).float(), caption)
    width_px = batch.sample_log_uniform(1.5, 20)
    for extent_px in (width_px + batch.sample_log_uniform(1, 12), width_px):
        rim = batch.sample_uniform(0, 1) + image * batch.sample_uniform(0, 0.4)
        softness_px = batch.choose(0.8, batch.sample_uniform(1, 2), batch.sample_uniform(2, 20))
        rim_coverage = ((inside + extent_px) / softness_px).clamp(0, 1) * batch.sample_flag(0.55)
        surround = torch.lerp(surround, rim, rim_coverage)
    on_sheet = (inside / batch.sample_uniform(1, 3) + 0.5).clamp_(0, 1)
    return torch.lerp(surround, image, on_sheet), on_sheet
