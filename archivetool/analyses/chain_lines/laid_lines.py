"""Measure the laid lines, which cross the chain lines about a millimetre apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from archivetool.analyses.chain_lines.features import compute_features, compute_local_contrast
from archivetool.analyses.chain_lines.geometry import Polyline, compute_mean_direction
from archivetool.analyses.chain_lines.views import View, read_base_view, read_view, select_reduction
from archivetool.interfaces import Image, Region, RemoteImage

FINEST_SPACING_PX = 140
"""At this chain spacing the densest laid wires are 3 px apart."""
LAID_LINES_PER_INTERVAL = (10, 48)
"""The range from 2 mm wires at a 20 mm chain spacing to 0.65 mm wires at 31 mm."""
MIN_PERIOD_PX = 2.4
MIN_ROWS_PER_INTERVAL, MAX_FREQUENCY = 4, 0.48
"""The band in which the harmonics of text rows are looked for."""
UNALIASED_SPACING_PX, CLEAR_PERIOD_PX = 70, 3.2
"""At this chain spacing, any alias of the laid lines is shorter than this period."""
STRIP_PX = 24
"""Across this width, a sagging or slanted wire stays within a quarter of its period."""
WINDOW_PX = 256
MIN_PROMINENCE = 1.9
"""The ratio of peak power to background power. Wove paper stays under 1.5."""
CLEAR_PROMINENCE = 4
STRIP_LINES = 3
"""Three lines give two compartments, which matching compares independently."""
COMPETING_PEAK_RATIO = 0.6
"""A peak is rejected if one other reaches this relative height, or three reach half of it."""
GRID_PERIODS_PX = np.array([16, 12, 8, 6, 4, 3, 8 / 3])
"""JPEG blocks and scanners' sensors leave sharp peaks at exactly these periods."""
BLOCK_PX, NOISE_PROMINENCE = 8, 1.15


@dataclass(frozen=True)
class LaidField:
    """The paper between the outer chain lines, rotated so that laid lines are horizontal."""

    view: View
    polylines: Sequence[Polyline]
    """The chain lines inside `view`: all of them, unless only a strip was fetched."""
    texture: np.ndarray
    """The local contrast of `view`, clipped to limit ink and specks."""
    period_px: float | None
    """The laid period in image pixels, or None if laid lines are not resolved."""
    prominence: float


def measure_laid_field(image: Image, polylines: Sequence[Polyline], spacing_px: float) -> LaidField:
    """Measure the laid lines between `polylines` at the coarsest level that resolves them."""
    source, field = read_base_view(image), None
    if spacing_px >= UNALIASED_SPACING_PX * source.step_px:
        field = _measure_view(source, polylines, spacing_px)
        if (field.period_px or 0) >= CLEAR_PERIOD_PX * source.step_px:
            return field
    reduction = select_reduction(image, spacing_px / FINEST_SPACING_PX * 1.4)
    if reduction == round(source.step_px):
        return field or _measure_view(source, polylines, spacing_px)
    tile_size_px = image.get_tile_size_px(reduction) if isinstance(image, RemoteImage) else None
    if tile_size_px and (strip := _select_strip(image, polylines, tile_size_px)):
        region, strip_lines = strip
        field = _measure_view(read_view(image, reduction, region), strip_lines, spacing_px)
        if field.prominence >= CLEAR_PROMINENCE:
            return field
    return _measure_view(read_view(image, reduction), polylines, spacing_px)


def measure_spectral_purity(field: LaidField, spacing_px: float) -> float:
    """Return the laid-line peak of `field` divided by the highest other peak of its spectrum.

    Laid lines are nearly sinusoidal, whereas rows of text or ruling give a comb of harmonics.
    """
    if not field.period_px:
        return 1
    min_frequency = MIN_ROWS_PER_INTERVAL * field.view.step_px / spacing_px
    frequencies, excess = _compute_spectrum(field.texture, min_frequency, MAX_FREQUENCY)
    is_peak = np.abs(frequencies * field.period_px / field.view.step_px - 1) < 0.15
    return float(excess[is_peak].max(initial=0) / excess[~is_peak].max(initial=1))


def _select_strip(
    image: Image, polylines: Sequence[Polyline], tile_size_px: int
) -> tuple[Region, list[Polyline]] | None:
    """Return the narrowest region that contains `STRIP_LINES` whole lines, and those lines.

    Each laid wire crosses the whole mould, so such a strip contains all of them.
    """
    axis = int(np.abs(compute_mean_direction(polylines)).argmin())
    side = (image.width, image.height)[axis]
    spans = [(line.points[:, axis].min(), line.points[:, axis].max()) for line in polylines]
    for width in range(tile_size_px, side // 2, tile_size_px):
        lines_by_start = {
            start: [
                line
                for line, (low, high) in zip(polylines, spans, strict=True)
                if start <= low and high < start + width
            ]
            for start in range(0, side - width + 1, tile_size_px)
        }
        start = max(
            lines_by_start,
            key=lambda left: (len(lines_by_start[left]), -abs(2 * left + width - side)),
        )
        if len(lines_by_start[start]) >= STRIP_LINES:
            upright = Region(start, 0, width, image.height)
            return Region(0, start, image.width, width) if axis else upright, lines_by_start[start]
    return None


def _measure_view(source: View, polylines: Sequence[Polyline], spacing_px: float) -> LaidField:
    step_px = max(spacing_px / FINEST_SPACING_PX, source.step_px)
    points = np.concatenate([line.points for line in polylines])
    view = source.rotate_upright(compute_mean_direction(polylines), step_px, points)
    texture = compute_local_contrast(view.pixels).clip(-2, 2)
    period, prominence = _estimate_period(texture, spacing_px / step_px, step_px)
    if prominence < CLEAR_PROMINENCE:  # retry with ink masked
        paper_texture = compute_features(view.pixels, texture)[1]
        paper_period, paper_prominence = _estimate_period(
            paper_texture, spacing_px / step_px, step_px
        )
        agree = abs(paper_period - period) < 0.05 * period
        # If the periods differ, the first is a harmonic of the text rows.
        if paper_prominence > (prominence if agree else min(prominence, MIN_PROMINENCE)):
            period, prominence = paper_period, paper_prominence
    resolved = prominence >= MIN_PROMINENCE
    return LaidField(view, polylines, texture, period * step_px if resolved else None, prominence)


def _estimate_period(texture: np.ndarray, spacing_px: float, step_px: float) -> tuple[float, float]:
    """Return the period and the prominence of the laid-line peak in `texture`, or zeros."""
    min_frequency, max_frequency = np.array(LAID_LINES_PER_INTERVAL) / spacing_px
    max_frequency = min(max_frequency, 1 / MIN_PERIOD_PX)
    if len(texture) < 48 or texture.shape[1] < 2 * STRIP_PX or max_frequency < 1.1 * min_frequency:
        return 0, 0
    frequencies, excess = _compute_spectrum(texture, min_frequency * 0.6, max_frequency)
    for grid_px in GRID_PERIODS_PX:
        distance_bins = np.abs(frequencies - step_px / grid_px) * min(WINDOW_PX, len(texture))
        if not (lobe := distance_bins < 2.5).any():
            continue
        side_level = excess[~lobe & (distance_bins < 4)].max(initial=1)
        is_grid = distance_bins[lobe][excess[lobe].argmax()] < 0.3 and side_level < 1.4
        if is_grid and grid_px == BLOCK_PX and excess[lobe].max() > MIN_PROMINENCE:
            # JPEG blocks are periodic on both axes, and laid lines on one.
            is_grid = (
                _compute_spectrum(texture.T.copy(), min_frequency * 0.6, max_frequency)[1][
                    lobe
                ].max()
                > NOISE_PROMINENCE
            )
        if is_grid:
            excess[lobe] = 1
    peak = int((excess * (frequencies >= min_frequency)).argmax())
    if _has_competing_peaks(frequencies / frequencies[peak], excess - 1):
        return 0, 0
    half = (np.abs(frequencies / frequencies[peak] - 0.5) < 0.025) & (frequencies >= min_frequency)
    if half.any() and excess[half].max() > max(MIN_PROMINENCE, excess[peak] / 2):
        peak = int((excess * half).argmax())  # sharp wires have a strong harmonic
    ratios = frequencies / frequencies[peak]
    weights = np.square((excess - 0.9).clip(1e-6)) * (np.abs(ratios - 1) < 0.08)
    return float(1 / np.average(frequencies, weights=weights)), float(excess[peak])


def _has_competing_peaks(ratios: np.ndarray, heights: np.ndarray) -> bool:
    """Return whether the peak at ratio 1 is one of several, like harmonics of ruling or text."""
    peak = heights[np.abs(ratios - 1).argmin()]
    peak_indices = (
        np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:])) + 1
    )
    harmonic_distances = np.abs(ratios[peak_indices] / np.rint(ratios[peak_indices]).clip(1) - 1)
    relative_heights = heights[peak_indices][harmonic_distances > 0.07] / max(peak, 1e-6)
    distant = heights[peak_indices][
        (harmonic_distances > 0.13) & (ratios[peak_indices] > 0.55) & (ratios[peak_indices] < 1.8)
    ]
    return bool(
        (relative_heights > COMPETING_PEAK_RATIO / 2).sum() >= 3
        or (distant > COMPETING_PEAK_RATIO * peak).any()
    )


def _compute_spectrum(
    texture: np.ndarray, min_frequency: float, max_frequency: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return frequencies and Welch's spectrum of vertical strips, divided by its background."""
    height, width = texture.shape
    window, frequencies = min(WINDOW_PX, height), np.fft.rfftfreq(4 * WINDOW_PX)
    band = np.flatnonzero((frequencies >= min_frequency) & (frequencies <= max_frequency))
    strips = cv2.resize(texture, (width // STRIP_PX, height), interpolation=cv2.INTER_AREA)
    segments = np.lib.stride_tricks.sliding_window_view(strips, window, axis=0)[:: window // 2]
    tapered = (segments * np.hanning(window)).reshape(-1, window)
    power = np.square(np.abs(np.fft.rfft(tapered, 4 * WINDOW_PX)))
    spectrum = (power / (power[:, band].mean(axis=1, keepdims=True) + 1e-9)).mean(axis=0) + 1e-9
    knots = band[::6]
    background = [np.median(spectrum[int(index / 1.35) : int(index * 1.35) + 1]) for index in knots]
    noise_factor = 1 + 2.5 / np.sqrt(len(power))  # few segments give a noisy spectrum
    excess = spectrum[band] / np.interp(band, knots, background) / noise_factor
    return frequencies[band], cv2.GaussianBlur(excess[None], (0, 0), 2)[0]
