"""Translate a geometric alignment of two leaves into a placement of their chain lines."""

from typing import NamedTuple

import numpy as np

from archivetool.moldmates.patterns import assign_slots
from archivetool.moldmates.sheets import Sheet


class Placement(NamedTuple):
    """As in `likelihood.enumerate_placements`, with the direction of the lines."""

    direction: int
    """1 if the lines are turned end for end."""
    reverse: bool
    shift: int

    def get_index(self, shifts: np.ndarray) -> int | None:
        """Return its index in the arrays of a `LineComparison`; None if no interval is shared."""
        indices = np.flatnonzero(shifts == self.shift)
        return int(indices[int(self.reverse)]) if len(indices) else None


def locate_on_slots(sheet: Sheet, lines: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return `positions` across the chain `lines` of `sheet` as fractional slots.

    Beyond the outer lines, slots continue at the mean interval.
    """
    slots = assign_slots(sheet.intervals)
    lines, slots = lines[: len(slots)][slots >= 0], slots[slots >= 0]
    interval = (lines[-1] - lines[0]) / slots[-1]
    lines, positions = lines / interval, positions / interval
    return np.interp(positions, lines, slots) + positions - positions.clip(lines[0], lines[-1])


def match_lines(
    query: Sheet,
    query_lines: np.ndarray,
    candidate: Sheet,
    candidate_lines: np.ndarray,
    direction: int,
    centre: float,
) -> tuple[Placement, float]:
    """Return the placement that two sets of line positions on one axis imply.

    The second value is the distance between the sets near `centre`, in intervals.
    """
    slots = assign_slots(candidate.intervals)
    positions, slots = candidate_lines[: len(slots)][slots >= 0], slots[slots >= 0]
    located = locate_on_slots(query, query_lines, positions)
    reverse, last_slot = bool(located[-1] < located[0]), assign_slots(query.intervals).max()
    # Lines beyond the query's have no counterpart, so they count only if there are no others.
    remoteness = np.abs(located - locate_on_slots(query, query_lines, np.array([centre])))
    is_outside = np.abs(located - last_slot / 2) > last_slot / 2 + 0.3
    weights = np.exp(-0.5 * np.minimum(remoteness, 8) ** 2 / 1.5**2) * np.where(is_outside, 1e-3, 1)
    shifts = (last_slot - located if reverse else located) - slots
    shift = float(np.quantile(shifts, 0.5, weights=weights, method="inverted_cdf"))
    errors = (shifts - round(shift)).clip(-0.5, 0.5)
    return Placement(direction, reverse, round(shift)), abs(
        float(np.average(errors, weights=weights))
    )
