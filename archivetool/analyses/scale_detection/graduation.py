"""Infer from its tick lengths whether a band is a ruler, and the length that a tick denotes."""

import numpy as np

from archivetool.analyses.scale_detection.tick_bands import SAMPLES_PER_PITCH, TickBand
from archivetool.records.ruler import MM_PER_INCH

MIN_RANK_LENGTH_RATIO = 1.12
"""The minimum ratio between the tick lengths of successive ranks."""
MIN_AGREEMENT = 0.8
"""The fraction of a rank's ticks that must be longer, and of other ticks that must not be."""
MIN_MM_TICK_PITCHES = 1.6
"""A millimetre's tick is 2 to 5 mm long. Tenths of an inch and whole centimetres are also
grouped in fives, but their ticks are shorter than this against their pitch."""
MAX_TICK_PITCHES = 8
MIN_REPEATS = 3


def infer_mm_per_tick(band: TickBand) -> float | None:
    """Return the pitch of `band` in millimetres, or None if it is no ruler or is ambiguous."""
    if not (measured := _measure_tick_lengths(band)):
        return None
    lengths, numerals = measured
    if (pairs := _find_long_tick_phase(lengths, 2)) is None:
        return 1 if _is_metric(lengths) else None
    if _is_metric(lengths[pairs::2] / 2):
        return 0.5
    return _infer_inch_fraction(lengths, numerals)


def _measure_tick_lengths(band: TickBand) -> tuple[np.ndarray, np.ndarray] | None:
    """Return each tick's length in pitches, and the amount of ink beyond its tip."""
    after = band.cells
    before = np.roll(after, 1, axis=1)[..., ::-1]
    # Use the minimum on each side, as ticks of half the pitch may lie midway.
    contrast = after[..., 0] - (after[..., 1:3].min(axis=2) + before[..., :2].min(axis=2)) / 2
    middle = len(contrast) // 2
    full = np.median(contrast[middle - 1 : middle + 2])
    parity_profiles = [
        np.median(after[middle - 1 : middle + 2, turn::2], axis=(0, 1)) for turn in (0, 1)
    ]
    if (
        np.abs(parity_profiles[0] - parity_profiles[1]).max() >= full / 2
    ):  # two "ticks" to each real one
        return None
    inked = contrast > 0.45 * full
    inked[middle - 1 : middle + 2] = True
    extents = [np.cumprod(side, axis=0).sum(axis=0) for side in (inked[middle:], inked[middle::-1])]
    # Ticks share a base line on one side, and end at their own lengths on the other.
    outward = int(
        np.argmax([np.quantile(extent, 0.93) - np.quantile(extent, 0.3) for extent in extents])
    )
    lengths = (extents[outward] + np.median(extents[1 - outward]) - 1) / SAMPLES_PER_PITCH
    if np.quantile(lengths, 0.3) > MAX_TICK_PITCHES:
        return None
    cells = band.cells[middle:] if outward == 0 else band.cells[middle::-1]
    longest = min(int(np.quantile(extents[outward], 0.97)), len(cells) - 3)
    beyond = cells[longest + 1 : 2 * longest + 2]
    printed = (beyond - np.median(beyond, axis=(1, 2), keepdims=True) > 0.5 * full).sum(axis=(0, 2))
    return lengths, np.convolve(printed, np.ones(5), "same")


def _find_long_tick_phase(lengths: np.ndarray, period: int) -> int | None:
    """Return the phase at which every `period`th tick is longer than the others, or None."""
    rows = lengths[: len(lengths) // period * period].reshape(-1, period)
    if len(rows) < MIN_REPEATS:
        return None
    phase = int(np.median(rows, axis=0).argmax())
    typical_length = np.median(np.delete(rows, phase, axis=1))
    longer = rows > max(
        MIN_RANK_LENGTH_RATIO * typical_length, typical_length + 1.2 / SAMPLES_PER_PITCH
    )
    others = np.delete(longer, phase, axis=1).mean(axis=0)
    is_exclusive = others.mean() <= 1 - MIN_AGREEMENT and others.max() < 0.5
    return phase if is_exclusive and longer[:, phase].mean() >= MIN_AGREEMENT else None


def _is_metric(lengths: np.ndarray) -> bool:
    grouped = len(lengths) >= 25 and _find_long_tick_phase(lengths, 5) is not None
    if not grouped and _find_long_tick_phase(lengths, 10) is None:
        return False
    return bool(np.median(lengths) >= MIN_MM_TICK_PITCHES)


def _infer_inch_fraction(lengths: np.ndarray, numerals: np.ndarray) -> float | None:
    """Return the pitch in millimetres if ranks halve and only the longest ticks are numbered."""
    ticks, halves = np.arange(len(lengths)), np.arange(0)
    while (phase := _find_long_tick_phase(lengths[ticks], 2)) is not None:
        ticks, halves = ticks[phase::2], ticks[1 - phase :: 2]
    ticks_per_inch = int(ticks[1] - ticks[0])
    numbered = np.quantile(numerals[ticks], 0.25) > 3 * np.median(numerals[halves]) + 3
    return MM_PER_INCH / ticks_per_inch if numbered and ticks_per_inch in (8, 16, 32) else None
