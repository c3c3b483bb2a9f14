"""The typical interval of a line set, and review notes on its irregular intervals."""

from collections.abc import Sequence

import numpy as np

from archivetool.analyses.chain_lines.geometry import Polyline
from archivetool.records.base import Note

NOMINAL_INTERVAL_MM = 25
"""Converts tolerances in millimetres to pixels before the scale is known."""
REVIEW_CONFIDENCE = 0.6
FAINT_CONFIDENCE = 0.3
TYPICAL_RATIO_RANGE = (0.8, 1.25)
MISPLACED_FRACTION = 0.1
"""A faint line that deviates from the spacing by this fraction may be a fold or a stroke."""
GAP_RATIO = 1.7


def compute_typical_interval(intervals: Sequence[float] | np.ndarray) -> float:
    """Return the median of the largest cluster of `intervals`, ignoring gaps and narrow edges."""
    values = np.asarray(intervals)
    ratios = values / values[:, None]
    is_similar = np.abs(np.log(ratios + 1e-9)) < np.log(TYPICAL_RATIO_RANGE[1])
    support = is_similar.sum(axis=1) + 0.5 * (np.abs(ratios - 2) < 0.25).sum(axis=1)
    return float(np.median(values[is_similar[np.lexsort((values, support))[-1]]]))


def is_typical(ratios: np.ndarray) -> np.ndarray:
    """Return which of `ratios` to the typical interval are within `TYPICAL_RATIO_RANGE`."""
    return (ratios > TYPICAL_RATIO_RANGE[0]) & (ratios < TYPICAL_RATIO_RANGE[1])


def build_review_notes(polylines: Sequence[Polyline], intervals: np.ndarray) -> list[Note]:
    """Return a note for each gap or irregular interval, and one for faint lines."""
    notes = []
    ratios = intervals / compute_typical_interval(intervals) if len(intervals) else intervals
    for index, ratio in enumerate(ratios):
        prefix = f"Lines {index + 1} and {index + 2} are {ratio:.1f} usual intervals apart"
        is_faint = min(line.confidence for line in polylines[index : index + 2]) < REVIEW_CONFIDENCE
        is_misplaced = is_faint and MISPLACED_FRACTION < abs(ratio - 1) < 0.25
        is_edge_interval = ratio < 1 and index in (0, len(ratios) - 1)
        if ratio >= GAP_RATIO:
            message = f"{prefix}: a line is probably missing."
            notes.append(Note(code="missing_line", message=message))
        elif is_misplaced or not (is_typical(ratio) or is_edge_interval):
            notes.append(Note(code="uneven_interval", message=f"{prefix}: check both lines."))
    confidences = np.array([line.confidence for line in polylines])
    if numbers := ", ".join(map(str, np.flatnonzero(confidences < FAINT_CONFIDENCE) + 1)):
        notes.append(Note(code="faint_line", message=f"Line {numbers} is barely visible."))
    elif confidences.mean() < REVIEW_CONFIDENCE:
        notes.append(Note(code="faint_line", message="The lines are faint: check them all."))
    return notes
