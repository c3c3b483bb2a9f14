"""Find rows of evenly spaced ticks at any angle, and rectify each row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

CELL_PX = 4
MIN_COHERENCE = 0.6
MIN_GRADIENT = 6
"""The minimum gradient in grey levels per pixel, which excludes most laid lines and ruling."""
MIN_LENGTH_CELLS = 14
MAX_CANDIDATES = 8
PITCH_RANGE_PX = (2.3, 14)
"""Coarser ticks are found in a reduced image."""
MIN_TICKS = 28
MIN_SEED_TICKS = 16
MIN_PURITY = 0.2
"""The minimum fraction of a band's power at its pitch. Writing has far less than ticks."""
PITCH_VARIATION = 0.03
"""The relative half-width of the spectral peak of ticks in perspective."""
DEPTH_PITCHES = 14
SAMPLES_PER_PITCH = 4
MAX_BEND_PITCHES = 0.2
"""The largest distance of ticks from an even spacing in perspective."""
MAX_DEPTH_CHANGE = 0.2
"""The largest relative change of the distance from the camera along a ruler."""


@dataclass(frozen=True)
class TickBand:
    points: np.ndarray
    """The first tick, the point halfway to the last on the ruler, and the last tick."""
    cells: np.ndarray
    """Pixels indexed by depth, tick and phase within the pitch. Ticks are maxima at phase 0."""


def find_tick_bands(pixels: np.ndarray) -> Iterator[TickBand]:
    for centre, direction, length in _find_candidates(pixels):
        yield from _track_band(pixels, centre, direction, length)


def _find_candidates(pixels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Return the centre, direction and length of regions elongated along their gradient.

    A row of ticks is such a region, whereas an edge or a stroke is elongated across its gradient.
    """
    size = [side // CELL_PX for side in pixels.shape[::-1]]
    if min(size) < 4:
        return []
    pixels = pixels[: size[1] * CELL_PX, : size[0] * CELL_PX]
    # Two-pixel differences, as wider ones are blind to the finest ticks.
    dx, dy = (
        cv2.filter2D(pixels, -1, np.array(kernel, np.float32) / 2)
        for kernel in ([[-1, 1], [-1, 1]], [[-1, -1], [1, 1]])
    )
    xx, yy, xy = (
        cv2.resize(product, size, interpolation=cv2.INTER_AREA)
        for product in (dx * dx, dy * dy, dx * dy)
    )
    cos, sin, energy = (cv2.blur(plane, (3, 3)) for plane in (xx - yy, 2 * xy, xx + yy))
    is_coherent = (cv2.magnitude(cos, sin) > MIN_COHERENCE * energy) & (energy > MIN_GRADIENT**2)
    candidates = []
    for angle in np.radians(np.arange(0, 180, 22.5)):
        is_aligned = (
            cos * np.cos(2 * angle) + sin * np.sin(2 * angle) > 0.8 * MIN_COHERENCE * energy
        )
        mask = (is_coherent & is_aligned).view(np.uint8)
        mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, _build_line_kernel(angle))
        for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
            if len(contour) < 2 * MIN_LENGTH_CELLS:
                continue
            *direction, x, y = cv2.fitLine(contour, cv2.DIST_HUBER, 0, 0.01, 0.01).ravel()
            length = np.ptp(contour[:, 0] @ direction)
            along = abs(np.dot(direction, [np.cos(angle), np.sin(angle)])) > np.cos(np.radians(13))
            if along and length > max(MIN_LENGTH_CELLS, 4 * cv2.contourArea(contour) / length):
                centre = np.array([x, y]) * CELL_PX
                candidates.append((centre, np.array(direction, float), float(length * CELL_PX)))
    return sorted(candidates, key=lambda candidate: -candidate[2])[:MAX_CANDIDATES]


def _build_line_kernel(angle: float) -> np.ndarray:
    radius = np.rint(2 * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    return cv2.line(np.zeros((5, 5), np.uint8), 2 - radius, 2 + radius, 1)


def _sample_strip(
    pixels: np.ndarray,
    origin: np.ndarray,
    along: np.ndarray,
    normal: np.ndarray,
    size: tuple[int, int],
) -> np.ndarray:
    """Return a strip of `size` whose middle row starts at `origin` and advances by `along`."""
    matrix = np.column_stack([along, normal, origin - normal * (size[1] - 1) / 2])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _track_band(
    pixels: np.ndarray, centre: np.ndarray, along: np.ndarray, length: float
) -> list[TickBand]:
    normal = np.array([-along[1], along[0]])
    pitch = _estimate_pitch(
        _sample_strip(pixels, centre - along * length / 2, along, normal, (int(length), 13))
    )
    if not pitch or length < MIN_SEED_TICKS * pitch:
        return []
    # The strip must reach the image border in both directions.
    to_edges = np.maximum(centre, pixels.shape[::-1] - centre) / (np.abs(along) + 1e-9)
    radius = int(max(to_edges.min(), length))
    for _ in range(2):  # the first pass corrects the angle and the offset
        origin, rows = centre - along * radius, 2 * round(4 * pitch) + 1
        strip = _sample_strip(pixels, origin, along, normal, (2 * radius, rows))
        wave = _demodulate_strip(strip, pitch)
        strength = np.abs(wave)
        seed = slice(radius - int(length / 2), radius + int(length / 2))
        by_row = cv2.blur(np.median(strength[:, seed], axis=1), (1, 3)).ravel()
        first, last = _find_run(by_row > 0.6 * by_row.max(), int(by_row.argmax()))
        line = wave[first:last].mean(axis=0)
        present = np.abs(line) > 0.4 * np.median(np.abs(line[seed]))
        start, stop = _find_run(
            present, radius - int(length / 2) + int(np.abs(line[seed]).argmax())
        )
        if stop - start < MIN_TICKS * pitch:
            return []
        t = np.arange(start, stop)
        weights = np.square(strength[max(first - 3, 0) : last + 3, start:stop])
        depths = np.arange(len(weights)) + max(first - 3, 0) - (rows - 1) / 2
        slope, offset = np.polyfit(t - t.mean(), depths @ weights / weights.sum(axis=0), 1)
        centre, length = origin + along * t.mean() + normal * offset, float(stop - start)
        along = (along + slope * normal) / np.hypot(1, slope)
        normal = np.array([-along[1], along[0]])
    inner = t[int(3 * pitch) : -int(3 * pitch)]
    cycles = np.unwrap(np.angle(line[inner])) / (2 * np.pi) + inner / pitch
    if not (locate := _fit_tick_positions(cycles, inner - t.mean())):
        return []
    # Perspective also shears the ticks, which shows as a phase step between adjacent rows.
    phase_steps = wave[first + 1 : last, inner] * wave[first : last - 1, inner].conj()
    shear = -np.angle(phase_steps.sum()) * pitch / (2 * np.pi)
    ticks = np.arange(np.ceil(cycles[0]) - 2, np.floor(cycles[-1]) + 3, 1 / SAMPLES_PER_PITCH)
    points = centre + locate(ticks)[:, None] * along
    return _rectify_band(pixels, points, (normal + shear * along) * pitch / SAMPLES_PER_PITCH)


def _fit_tick_positions(
    cycles: np.ndarray, positions: np.ndarray
) -> Callable[[np.ndarray], np.ndarray] | None:
    """Return the projective map from `cycles` to `positions`, or None if it fits them badly."""
    mean_cycle = cycles.mean()
    design = np.column_stack(
        [cycles - mean_cycle, np.ones(len(cycles)), (mean_cycle - cycles) * positions]
    )
    coefficients = np.linalg.lstsq(design, positions)[0]
    pitch, offset, convergence = coefficients
    error_pitches = np.quantile(np.abs(design @ coefficients - positions), 0.95) / pitch
    if error_pitches > MAX_BEND_PITCHES or abs(convergence) * np.ptp(cycles) > MAX_DEPTH_CHANGE:
        return None
    return lambda ticks: (
        (pitch * (ticks - mean_cycle) + offset) / (1 + convergence * (ticks - mean_cycle))
    )


def _estimate_pitch(strip: np.ndarray) -> float | None:
    size = 8 * strip.shape[1]
    rows = (strip - strip.mean(axis=1, keepdims=True)) * np.hanning(strip.shape[1])
    power = np.square(np.abs(np.fft.rfft(rows, size))).mean(axis=0)
    low, high = int(size / PITCH_RANGE_PX[1]), int(size / PITCH_RANGE_PX[0])
    peak = low + int(power[low:high].argmax())
    for overtone in (3, 2):  # thin ticks have overtones as strong as their fundamental
        near = power[peak // overtone - 2 : peak // overtone + 3]
        if near.max() > 0.5 * power[peak] and peak // overtone >= low:
            peak = peak // overtone - 2 + int(near.argmax())
    radius = max(12, round(peak * PITCH_VARIATION))
    is_pure = (
        power[max(peak - radius, 0) : peak + radius + 1].sum() > MIN_PURITY * power[low:high].sum()
    )
    return size / peak if is_pure else None


def _demodulate_strip(strip: np.ndarray, pitch: float) -> np.ndarray:
    """Return the complex amplitude of `strip` at `pitch`, averaged over five ticks."""
    window = (round(5 * pitch), 1)
    detail = strip - cv2.blur(strip, window)
    angle = (np.arange(strip.shape[1]) * (2 * np.pi / pitch)).astype(np.float32)
    return cv2.blur(detail * np.cos(angle), window) - 1j * cv2.blur(detail * np.sin(angle), window)


def _find_run(flags: np.ndarray, index: int) -> tuple[int, int]:
    gaps = np.concatenate([[-1], np.flatnonzero(~flags), [len(flags)]])
    after = int(np.searchsorted(gaps, index, side="right"))
    return int(gaps[after - 1]) + 1, int(gaps[after])


def _rectify_band(pixels: np.ndarray, points: np.ndarray, depth_step: np.ndarray) -> list[TickBand]:
    """Return the bands of the bright and of the dark stripes, either of which may be the ticks.

    `points` has `SAMPLES_PER_PITCH` positions per tick, and begins on a bright stripe.
    """
    radius = DEPTH_PITCHES * SAMPLES_PER_PITCH
    grid = (points + np.arange(-radius, radius + 1)[:, None, None] * depth_step).astype(np.float32)
    strip = cv2.remap(pixels, grid, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
    bands, sample_count = [], len(points) - SAMPLES_PER_PITCH
    for first, sign in ((0, 1), (SAMPLES_PER_PITCH // 2, -1)):
        cells = sign * strip[:, first : first + sample_count].reshape(
            len(strip), -1, SAMPLES_PER_PITCH
        )
        span = sample_count - SAMPLES_PER_PITCH
        bands.append(TickBand(points[first + np.array([0, span // 2, span])], cells))
    return bands
