"""Find the intervals that are foreshortened because the leaf curls into a gutter.

A curl narrows the outer intervals progressively. One narrow interval alone is normal at the edge
of a mould, so it counts as curled only with a second cue: shading, or a change of depth, which
changes the apparent period of the laid lines.
"""

import numpy as np

from archivetool.analyses.chain_lines.intervals import compute_typical_interval
from archivetool.analyses.chain_lines.laid_lines import LaidField
from archivetool.analyses.chain_lines.line_selection import EDGE_INTERVAL

MIN_INTERVAL_COUNT = 3
MIN_VARIATION = 0.02
"""The least standard deviation that is assumed for the relative intervals of a mould."""
NARROWING_DEVIATIONS, MIN_SLOPE_DEFICIT = 2.5, 1.25
"""The narrowing, in standard deviations, that counts alone and with a second cue."""
MIN_SHADING = 0.06
"""The fall in brightness over the outer interval that indicates a slope. It is halved for an
interval that is clearly narrow."""
MIN_PERIOD_CHANGE = 0.012


def find_curled_intervals(intervals: np.ndarray, field: LaidField) -> np.ndarray:
    """Return a mask of the `intervals`, between the lines of `field`, that lie on a curl."""
    is_curled = np.zeros(len(intervals), bool)
    if len(intervals) < MIN_INTERVAL_COUNT:
        return is_curled
    lines = [field.view.map_from_image(line.points) for line in field.polylines]
    for step in (1, -1):
        ordered = intervals[::step]
        inner = ordered[max(len(ordered) // 3, 1) :]
        typical = compute_typical_interval(inner)
        variation = max(1.48 * np.median(np.abs(inner / typical - 1)), MIN_VARIATION)
        deficits = (1 - ordered / typical) / variation
        count = int(np.argmin(np.append(deficits > NARROWING_DEVIATIONS, False)))
        is_progressive = count > 1 and (np.diff(deficits[:count]) < -1).all()
        if ordered[0] < EDGE_INTERVAL[1] * typical:  # it may be the extra wire at the mould's edge
            is_progressive &= deficits[1] > 2 * NARROWING_DEVIATIONS
        has_all_lines = len(lines) > len(intervals)
        if is_progressive or (has_all_lines and _is_sloping(field, lines[::step], deficits[0])):
            # The curl begins before its narrowing is detectable, so one more interval is marked.
            is_curled[::step][: max(count, 1) + 1] = True
    return is_curled


def _is_sloping(field: LaidField, lines: list[np.ndarray], deficit: float) -> bool:
    """Return whether the paper slopes at the first of `lines`, whose interval has `deficit`."""
    if deficit < MIN_SLOPE_DEFICIT:
        return False
    strips = [_sample_compartment(field, *lines[index : index + 2]) for index in range(3)]
    # Levels are compared at the same phase of each interval, so that rib shadows cancel.
    outer, second, third = (np.quantile(grey[:, 1:6], 0.6) + 1 for grey, _ in strips)
    min_shading = MIN_SHADING * MIN_SLOPE_DEFICIT / min(deficit, NARROWING_DEVIATIONS)
    if outer < (1 - min_shading) * second and third - second < second - outer:
        return True
    if not field.period_px:
        return False
    period = field.period_px / field.view.step_px
    return abs(_measure_period_change(strips[0][1], period)) > MIN_PERIOD_CHANGE


def _sample_compartment(
    field: LaidField, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the grey levels and the texture of `field` in 24 columns between two lines."""
    rows = np.arange(len(field.texture))
    start, end = (np.interp(rows, *line[line[:, 1].argsort()].T[::-1]) for line in (first, second))
    columns = np.linspace(start, end, 24).T.round().astype(int).clip(0, field.texture.shape[1] - 1)
    return field.view.pixels[rows[:, None], columns], field.texture[rows[:, None], columns]


def _measure_period_change(texture: np.ndarray, period: float) -> float:
    """Return the relative change of the laid period across `texture`, or 0 if it is not resolved.

    The same wires cross all of its columns, so their phase difference is linear in the row.
    """
    window = round(6 * period)
    rows = np.arange(len(texture) // window * window)
    strips = texture[rows].reshape(len(rows), 6, -1).mean(axis=2)
    envelopes = (
        (strips * np.exp(-2j * np.pi * rows / period)[:, None]).reshape(-1, window, 6).sum(axis=1)
    )
    products = envelopes[:, :-1] * envelopes[:, 1:].conj()
    changes = np.linspace(-0.02, 0.02, 81)
    phases = 2 * np.pi * np.outer(changes, rows[::window]) / period
    responses = np.abs(np.exp(-1j * phases) @ products).sum(axis=1)
    is_coherent = len(products) >= 12 and responses.max() > 0.6 * np.abs(products).sum()
    return float(changes[responses.argmax()] * 6) if is_coherent else 0
