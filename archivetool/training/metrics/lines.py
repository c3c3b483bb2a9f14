"""Metrics that compare predicted lines with labelled lines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archivetool.analyses.chain_lines.geometry import Polyline, sort_polylines
from archivetool.training.chain_lines.labels import LineLabels

TOLERANCE_MM = 1.5
TYPICAL_SPACING_MM = 25
"""The assumed spacing, which gives a scale when the labels have none."""
PAPER_SIDE_PX, PAPER_TOLERANCE_PX = 2000, 50
MAX_COUNT_DIFFERENCE = 2
"""The paper compares intervals only where the number of lines is about right."""


class MatchCounts(NamedTuple):
    """The matching result for one image."""

    true_count: int
    false_count: int
    missed_count: int
    errors_px: list[float]
    interval_errors_px: list[float]


def compute_f_measure(true_count: float, false_count: float, missed_count: float) -> float:
    return 200 * true_count / max(2 * true_count + false_count + missed_count, 1)


def estimate_px_per_mm(labels: LineLabels, source_px_per_mm: float | None = None) -> float | None:
    if labels.px_per_mm or source_px_per_mm or len(labels.ends) < 2:
        return labels.px_per_mm or source_px_per_mm
    gaps = np.linalg.norm(np.diff(labels.ends.mean(axis=1), axis=0), axis=1)
    return float(np.median(gaps)) / TYPICAL_SPACING_MM


def match_lines(
    labels: LineLabels, predicted: np.ndarray, tolerance_px: float, margin_px: float
) -> MatchCounts:
    """Match each of `labels` greedily to the nearest `predicted` line within `tolerance_px`."""
    is_unmatched, shifts, errors = (
        np.ones(len(predicted), bool),
        np.full(len(labels.ends), np.nan),
        [],
    )
    for index, ends in enumerate(labels.ends):
        offsets = _compute_offsets(ends, predicted)
        distances = np.where(is_unmatched, np.abs(offsets).mean(axis=1), np.inf)
        if distances.min(initial=np.inf) <= tolerance_px:
            is_unmatched[nearest := distances.argmin()] = False
            if labels.visible[index]:
                shifts[index] = offsets[nearest].mean()
                errors.append(float(distances[nearest]))
    false_count = sum(
        not _is_unlabelled(line, labels, margin_px) for line in predicted[is_unmatched]
    )
    steps = np.abs(np.diff(shifts))
    missed_count = int(labels.visible.sum()) - len(errors)
    return MatchCounts(
        len(errors), false_count, missed_count, errors, steps[np.isfinite(steps)].tolist()
    )


def _compute_offsets(ends: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Return the offsets of `lines` from both `ends`; infinite if they overlap less than half."""
    span = ends[1] - ends[0]
    length = np.hypot(*span)
    frame = np.array([span, [span[1], -span[0]]]) / length
    along_offsets, normal_offsets = np.moveaxis((lines - ends[0]) @ frame.T, 2, 0)
    overlaps = np.ptp(along_offsets.clip(0, length), axis=1) >= length / 2
    slope = np.diff(normal_offsets) / np.where(overlaps[:, None], np.diff(along_offsets), 1)
    return np.where(
        overlaps[:, None],
        normal_offsets[:, :1] + slope * ([0, length] - along_offsets[:, :1]),
        np.inf,
    )


def _is_unlabelled(line: np.ndarray, labels: LineLabels, margin_px: float) -> bool:
    """Return whether `line` is on the paper, parallel to partial `labels` and outside them."""
    if not labels.partial or not len(labels.ends):
        return False
    along, labelled = (
        np.diff(segment, axis=0)[0] / np.hypot(*np.diff(segment, axis=0)[0])
        for segment in (line, labels.ends[0])
    )
    sides = (labels.ends.mean(axis=1) - line[0]) @ [along[1], -along[0]]
    outside = np.abs(sides).min() > 4 * margin_px and np.ptp(np.sign(sides)) == 0
    box, middle = labels.paper_box, line.mean(axis=0)
    on_paper = box is None or (np.minimum(middle - box[0], box[1] - middle) > margin_px).all()
    return bool(abs(along @ labelled) > 0.98 and outside and on_paper)


def compute_aligned_interval_difference(
    labels: LineLabels, intervals_px: Sequence[float], match_counts: MatchCounts
) -> float | None:
    """Return the paper's metric: the mean interval difference at the best alignment."""
    if len(labels.ends) < 2 or not intervals_px:
        return None
    if (
        max(match_counts.missed_count, abs(match_counts.false_count - match_counts.missed_count))
        > MAX_COUNT_DIFFERENCE
    ):
        return None
    expected = sort_polylines([Polyline(ends, 1) for ends in labels.ends])[1]
    short, long = sorted([expected, np.array(intervals_px)], key=len)
    # Least squares over the shifts: cross-correlation, with the runs' own energy taken out.
    differences = np.lib.stride_tricks.sliding_window_view(long, len(short)) - short
    return float(np.abs(differences[np.square(differences).sum(axis=1).argmin()]).mean())
