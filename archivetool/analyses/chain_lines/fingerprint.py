"""The laid-wire fingerprint: each wire's spacing, strength and brightness (Gorske et al., 2021).

Values are indexed by wire, so they are invariant to resolution, shrinkage and perspective.
"""

import base64
import zlib
from itertools import pairwise

import cv2
import numpy as np

from archivetool.analyses.chain_lines.laid_lines import LaidField
from archivetool.analyses.chain_lines.paper_detail import extract_paper_detail
from archivetool.records.fingerprint import WIRES_PER_KNOT, Fingerprint

STRIPS_PER_COMPARTMENT = 6
"""A strip is about 4 mm wide, over which a wire is straight."""
ILLUMINATION_WINDOW_PX = 20
INK_THRESHOLD_DEVIATIONS = 8.5
"""Ink is masked so that it does not enter the profile. A lower value masks dark wires too."""
SAG_WIRES = 12
"""Neighbouring wires sag together, so strip alignment is smoothed over this many wires."""
COUNTING_WIRES = 3
"""The phase is smoothed over this many wires, which bridges a fold or a row of ink."""
EDGE_WIRES = 3
"""This many wires are dropped at each end, where the sheet edge dominates the signal."""
MIN_WIRES, MAX_WIRES = 32, 1000
STEPS_PER_DEVIATION = 3
MAX_STEPS = 12


def extract_fingerprint(field: LaidField) -> Fingerprint | None:
    """Return the fingerprint of `field`, or None if it resolves too few laid lines."""
    if field.period_px is None or len(field.polylines) < 2:
        return None
    period = field.period_px / field.view.step_px
    lines = [field.view.map_from_image(polyline.points) for polyline in field.polylines]
    first, last = np.median([line[[0, -1], 1] for line in lines], axis=0)
    rows = np.arange(max(int(first), 0), min(int(last), len(field.texture)))
    if len(rows) < (MIN_WIRES + 2 * EDGE_WIRES + 2) * period:
        return None
    columns = np.array([np.interp(rows, line[:, 1], line[:, 0]) for line in lines])
    paper = field.view.pixels[rows[0] : rows[-1] + 1]
    texture = extract_paper_detail(paper, ILLUMINATION_WINDOW_PX, INK_THRESHOLD_DEVIATIONS)[0].clip(
        -2, 2
    )
    strips = _align_strips(_average_strips(texture, columns), period)
    bands = strips.reshape(max(len(lines) - 1, 2), -1, len(rows)).mean(axis=1)
    bands *= _estimate_polarity(field.texture[rows[0] : rows[-1] + 1], columns)
    wires = _locate_wires(bands.mean(axis=0), period)
    if len(wires) <= MIN_WIRES:
        return None
    traits = _measure_traits(bands, wires, period)
    knots = wires[np.unique([*range(0, len(wires) - 1, WIRES_PER_KNOT), len(wires) - 2])]
    middle = np.interp(knots, rows - rows[0], (columns[0] + columns[-1]) / 2)
    return Fingerprint(
        wires=traits.shape[2],
        bands=len(bands),
        profile=base64.b64encode(zlib.compress(_quantise_traits(traits).tobytes())).decode(),
        knots=field.view.map_to_image(np.column_stack([middle, knots + rows[0]])).round(1).tolist(),
    )


def _smooth_profiles(values: np.ndarray, sigma: float) -> np.ndarray:
    """Return real or complex `values` blurred by `sigma` along the last axis."""
    is_complex = np.iscomplexobj(values)
    planes = np.atleast_2d(values).astype(np.complex64 if is_complex else np.float32, order="C")
    channels = planes.view(np.float32).reshape(*planes.shape, -1)
    blurred = cv2.GaussianBlur(channels, (2 * int(3 * sigma) + 1, 1), sigma)
    return blurred.reshape(len(planes), -1).view(planes.dtype).reshape(values.shape)


def _average_strips(texture: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the row means of `texture` in strips that follow the chain lines at `columns`."""
    edges = [
        np.linspace(left, right, STRIPS_PER_COMPARTMENT, endpoint=False)
        for left, right in pairwise(columns)
    ]
    indices = np.rint(np.vstack([*edges, columns[-1]])).astype(int).clip(0, texture.shape[1] - 1)
    sums = np.diff(_compute_cumulative_sums(texture, indices), axis=0)
    widths = np.diff(indices, axis=0)
    return (sums / np.where(widths, widths, 1)).astype(np.float32)


def _compute_cumulative_sums(texture: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the sum of each row of `texture` up to the column `indices`."""
    areas, rows = cv2.integral(texture, sdepth=cv2.CV_64F), np.arange(len(texture))
    return areas[rows + 1, indices] - areas[rows, indices]


def _estimate_polarity(texture: np.ndarray, columns: np.ndarray) -> int:
    """Return 1 if the chain lines at `columns` are bright in `texture`, and -1 if dark."""
    indices = np.rint(columns + np.reshape([0, -4, 4], (3, 1, 1))).astype(int)
    centre, left, right = texture[np.arange(len(texture)), indices.clip(0, texture.shape[1] - 1)]
    return 1 if (2 * centre - left - right).mean() >= 0 else -1


def _apply_high_pass(profiles: np.ndarray, period: float) -> np.ndarray:
    return profiles - _smooth_profiles(profiles, period / 2)


def _compute_envelope(profiles: np.ndarray, period: float, wires: float) -> np.ndarray:
    """Return the complex amplitude of `profiles` at `period`, smoothed over `wires` periods."""
    carrier = np.exp(-2j * np.pi * np.arange(profiles.shape[-1]) / period)
    return _smooth_profiles(_apply_high_pass(profiles, period) * carrier, period * wires)


def _align_strips(strips: np.ndarray, period: float) -> np.ndarray:
    """Return `strips`, each shifted into phase with its inner neighbours."""
    envelopes, rows = _compute_envelope(strips, period, 0.7), np.arange(strips.shape[1])
    shifts, middle = np.zeros(strips.shape), len(strips) // 2
    for step, stop in ((1, len(strips)), (-1, -1)):
        reference = envelopes[middle]
        for index in range(middle + step, stop, step):
            shift = shifts[index - step]
            shifted = np.interp(rows + shift, rows, envelopes[index])
            shifted *= np.exp(2j * np.pi * shift / period)
            phase_lead = _smooth_profiles(shifted * reference.conj(), period * SAG_WIRES)
            # Where the signal is weak, fall back on the strip's mean phase.
            phase_lead += 0.3 * np.abs(phase_lead).mean() * np.exp(1j * np.angle(phase_lead.sum()))
            shifts[index] = shift - np.angle(phase_lead) * period / (2 * np.pi)
            reference = 0.6 * reference + shifted * np.exp(-1j * np.angle(phase_lead))
    strip_numbers = np.indices(strips.shape, np.float32)[0]
    return cv2.remap(
        strips,
        (rows + shifts).astype(np.float32),
        strip_numbers,
        cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REFLECT,
    )


def _locate_wires(profile: np.ndarray, period: float) -> np.ndarray:
    """Return the approximate row of each wire in `profile`."""
    rows = np.arange(len(profile))
    phase = np.unwrap(np.angle(_compute_envelope(profile, period, COUNTING_WIRES)))
    count = np.maximum.accumulate(rows / period + phase / (2 * np.pi))
    wires = np.arange(np.ceil(count[0]) + EDGE_WIRES, count[-1] - EDGE_WIRES)
    excess_count = max(len(wires) - MAX_WIRES, 0) // 2
    return np.interp(wires[excess_count:][:MAX_WIRES], count, rows)


def _measure_traits(bands: np.ndarray, wires: np.ndarray, period: float) -> np.ndarray:
    """Return an array indexed by band, trait and wire.

    Each trait is linear in the pixel values, so noise cancels in a mean over bands.
    """
    offsets = np.arange(-int(1.3 * period), int(1.3 * period) + 2)
    rows = (wires.astype(int)[:, None] + offsets).clip(0, bands.shape[1] - 1)
    cycles = (rows - wires[:, None]) / period
    window = np.exp(-0.5 * np.square(cycles / 0.42))
    window /= window.sum(axis=1, keepdims=True)
    harmonic = (
        _apply_high_pass(bands, period)[:, rows] * (window * np.exp(-2j * np.pi * cycles))
    ).sum(axis=2)
    mean = harmonic.mean(axis=0)
    amplitude = np.maximum(_smooth_profiles(mean.real, 8), np.median(np.abs(mean)) / 2 + 1e-9)
    spacing = np.diff(wires - harmonic.imag / amplitude * period / (2 * np.pi))
    brightness = (bands[:, rows] * window).sum(axis=2)
    return np.stack([spacing, harmonic.real[:, :-1], brightness[:, :-1]], axis=1)


def _quantise_traits(traits: np.ndarray) -> np.ndarray:
    traits = traits - np.median(traits, axis=2, keepdims=True)
    deviation = 1.48 * np.median(np.abs(traits), axis=(0, 2), keepdims=True) + 1e-9
    return (
        np.rint(traits / deviation * STEPS_PER_DEVIATION)
        .clip(-MAX_STEPS, MAX_STEPS)
        .astype(np.int8)
    )
