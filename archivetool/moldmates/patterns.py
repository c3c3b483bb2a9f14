"""Many sheets' chain lines as arrays, with a column (a slot) for each wire of the mould."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from archivetool.analyses.chain_lines.intervals import (
    GAP_RATIO,
    TYPICAL_RATIO_RANGE,
    compute_typical_interval,
)
from archivetool.moldmates.sheets import MAX_LINES, Sheet

STRAY_RATIO, STRAY_TOLERANCE = 0.7, 0.1
"""An interval this short, which sums to a typical one with the next, ends at a false line."""
LAID_NOISE = (0.01, 0.02)
"""The relative errors of a laid density from an image and from a manual count."""
MAX_INTERVAL_DEVIATION = 0.2
"""Relative deviations from the mean interval, as at a mould's edge, are clipped to this."""


@dataclass(frozen=True)
class Patterns:
    """Lengths are in units of the sheet's own spacing, and logarithms are natural."""

    offsets: np.ndarray
    """Each line's offset from an even ruling; NaN for a missed line and after the last."""
    steps: np.ndarray
    """Each interval's deviation from the sheet's mean; zero after the last."""
    tilts: np.ndarray
    """Zero where unknown. It has no columns if no sheet has any."""
    interval_counts: np.ndarray
    """The number of intervals, with missed lines put back. Zero for an object with no lines."""
    degrees_of_freedom: np.ndarray
    scatter: np.ndarray
    """The sum of the steps' squares, which has `freedom` degrees of freedom."""
    spacing: np.ndarray
    """Log millimetres; NaN without a scale."""
    laid: np.ndarray
    """The log of the number of laid lines to an interval; NaN if unknown."""
    laid_noise: np.ndarray
    noise: np.ndarray

    def __len__(self) -> int:
        return len(self.interval_counts)

    def take(self, rows: np.ndarray | Sequence[int]) -> "Patterns":
        columns_by_name = {
            field.name: getattr(self, field.name).take(rows, axis=0) for field in fields(self)
        }
        width = max(int(columns_by_name["interval_counts"].max(initial=0)), 1)
        for name, columns in (("offsets", width + 1), ("steps", width), ("tilts", width + 1)):
            columns_by_name[name] = columns_by_name[name][:, :columns]
        return Patterns(**columns_by_name)

    @classmethod
    def build(cls, sheet: Sheet) -> "Patterns":
        return build_patterns(
            pad_rows(sheet.intervals, np.array([len(sheet.intervals)])),
            pad_rows(sheet.tilts, np.array([len(sheet.tilts)])),
            np.array([sheet.has_scale]),
            np.array([sheet.laid_period], np.float32),
            np.array([sheet.noise], np.float32),
        ).take([0])  # trims the slot that a false line leaves empty, or reversal would shift it


def pad_rows(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return `values` split into rows of the lengths `counts`, padded with NaN."""
    rows = np.full((len(counts), counts.max(initial=0)), np.nan, np.float32)
    rows[np.arange(rows.shape[1]) < counts[:, None]] = values
    return rows


def assign_slots(intervals: np.ndarray) -> np.ndarray:
    """Return the index of the mould wire of each line, or -1 for a false line."""
    slots = np.arange(len(intervals) + 1)
    if intervals.max() < TYPICAL_RATIO_RANGE[1] * intervals.min():
        return slots
    ratios, slot, line = (intervals / compute_typical_interval(intervals)).tolist(), 0, 0
    while line < len(ratios):
        pair = ratios[line : line + 2]
        if len(pair) == 2 and min(pair) < STRAY_RATIO and abs(sum(pair) - 1) < STRAY_TOLERANCE:
            line += 1
            slots[line] = -1
            slot += 1
        else:
            slot += round(pair[0]) if pair[0] >= GAP_RATIO else 1
        line += 1
        slots[line] = slot if slot < MAX_LINES else -1
    return slots


def build_patterns(
    intervals: np.ndarray,
    tilts: np.ndarray,
    has_scale: np.ndarray,
    laid_period: np.ndarray,
    noise: np.ndarray,
) -> Patterns:
    """Return the patterns of NaN-padded rows of `intervals` and `tilts`."""
    widest = np.fmax.reduce(intervals, axis=1, initial=0)
    narrowest = np.fmin.reduce(intervals, axis=1, initial=np.inf)
    uneven = {
        row: assign_slots(intervals[row][np.isfinite(intervals[row])])
        for row in np.flatnonzero(widest >= TYPICAL_RATIO_RANGE[1] * narrowest)
    }
    width = max([intervals.shape[1], 1, *(slots.max() for slots in uneven.values())]) + 1
    positions = np.full((len(intervals), width), np.nan, np.float32)
    positions[:, 0], positions[:, 1 : intervals.shape[1] + 1] = 0, intervals.cumsum(axis=1)
    tilts = np.pad(np.nan_to_num(tilts), ((0, 0), (0, width - tilts.shape[1] if tilts.size else 0)))
    for row, slots in uneven.items():
        line_indices = np.flatnonzero(slots >= 0)
        for values, blank in ((positions, np.nan), (tilts, 0)):
            if values.size:
                lines, values[row] = values[row, line_indices], blank
                values[row, slots[line_indices]] = lines
    return build_patterns_from_positions(positions, tilts, has_scale, laid_period, noise)


def build_patterns_from_positions(
    positions: np.ndarray,
    tilts: np.ndarray,
    has_scale: np.ndarray,
    laid_period: np.ndarray,
    noise: np.ndarray,
) -> Patterns:
    is_detected, slots = np.isfinite(positions), np.arange(positions.shape[1], dtype=np.float32)
    spans = (is_detected * slots).max(axis=1)
    within, count = slots[:-1] < spans[:, None], np.maximum(spans, 1)
    intervals = np.where(within, np.diff(interpolate_missed_lines(positions)), 0)
    unit = np.where(spans > 0, intervals.sum(axis=1) / count, 1)
    for _ in range(2):  # a mean that a narrow interval at the edge does not move
        is_typical = np.abs(intervals / unit[:, None] - 1) < MAX_INTERVAL_DEVIATION
        total, number = (
            (intervals * is_typical).sum(axis=1),
            is_typical.sum(axis=1, dtype=np.float32),
        )
        unit = np.where(number > 0, total / np.maximum(number, 1), unit)
    steps = (intervals / unit[:, None] - 1).clip(
        -MAX_INTERVAL_DEVIATION, MAX_INTERVAL_DEVIATION
    ) * within
    steps -= (steps.sum(axis=1) / count)[:, None] * within
    return Patterns(
        offsets=positions / unit[:, None] - slots,
        steps=steps,
        tilts=tilts,
        interval_counts=spans.astype(np.int8),
        degrees_of_freedom=(is_detected.sum(axis=1) - 2).clip(0).astype(np.int8),
        scatter=np.square(steps).sum(axis=1),
        spacing=np.where(has_scale, np.log(unit), np.nan),
        laid=np.log(unit / laid_period),
        laid_noise=np.where(tilts.any(axis=1), *LAID_NOISE).astype(np.float32),
        noise=noise,
    )


def interpolate_missed_lines(positions: np.ndarray) -> np.ndarray:
    """Return `positions` with each missed line interpolated between its neighbours."""
    gaps = np.flatnonzero((np.isnan(positions[:, :-1]) & np.isfinite(positions[:, 1:])).any(axis=1))
    rows, slots = positions[gaps], np.arange(positions.shape[1])
    is_detected = np.isfinite(rows)
    before = np.maximum.accumulate(np.where(is_detected, slots, 0), axis=1)
    after = np.minimum.accumulate(np.where(is_detected, slots, slots[-1])[:, ::-1], axis=1)[:, ::-1]
    low, high = np.take_along_axis(rows, before, 1), np.take_along_axis(rows, after, 1)
    filled = positions.copy()
    filled[gaps] = low + (high - low) * (slots - before) / np.maximum(after - before, 1)
    return filled
