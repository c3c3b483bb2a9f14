"""Trace the ridges of a wire probability map, including bent and converging ones."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from archivetool.analyses.chain_lines.prediction import get_cell_centres

SLOPE_ROWS = 3
MAX_SLOPE = 3.4
"""The steepest slope in cells per row, which is 23 degrees."""
RIDGE_CELLS = 3
"""The half-width of a ridge, in cells."""
RIDGE_MASS = 2.5
"""The sum of the training target across a line."""
STEP_COST = 0.25
"""The penalty for a sideways step, which keeps a path straight where the ridge is faint."""
MIN_SEPARATION_CELLS = 6
MIN_CONFIDENCE = 0.08
MIN_ROWS = 4
STIFFNESS = 150
"""The curvature penalty of the smoother, which allows bends over about 2 cm."""


@dataclass(frozen=True)
class Trace:
    points: np.ndarray
    """The x and y in view pixels, from the top of the paper to its bottom."""
    confidence: float
    position: float
    """The x in view pixels, with the common slope removed."""

    @property
    def length(self) -> float:
        return float(self.points[-1, 1] - self.points[0, 1])


def trace_lines(wires: np.ndarray, paper: np.ndarray) -> list[Trace]:
    """Return every candidate ridge of `wires` within `paper`, from left to right."""
    rows, columns = wires.shape
    if rows < MIN_ROWS or columns < 4 * RIDGE_CELLS or wires.max() < MIN_CONFIDENCE:
        return []
    shift = _estimate_slope(wires) * (np.arange(rows) - (rows - 1) / 2)
    margin = int(np.abs(shift).max()) + RIDGE_CELLS + 1
    x = (np.arange(-margin, columns + margin) + shift[:, None]).astype(np.float32)
    y = np.broadcast_to(np.arange(rows, dtype=np.float32)[:, None], x.shape).copy()
    wires, paper = (cv2.remap(plane, x, y, cv2.INTER_LINEAR) for plane in (wires, paper))
    traces: list[Trace] = []
    accepted_paths: list[np.ndarray] = []
    for path in _find_best_paths(wires):
        on_paper = _find_paper_span(paper[np.arange(rows), path])
        if on_paper[1] - on_paper[0] < MIN_ROWS:
            continue
        inside = np.arange(round(on_paper[0]), round(on_paper[1]))
        if any(
            np.abs(path - other)[inside].min() < MIN_SEPARATION_CELLS for other in accepted_paths
        ):
            continue
        if wires[inside, path[inside]].mean() < MIN_CONFIDENCE / 2:
            continue
        smooth_path, mass = _smooth_path(wires[inside], path[inside])
        full_path = np.interp(np.arange(rows), inside, smooth_path)
        if mass < MIN_CONFIDENCE:
            continue
        accepted_paths.append(full_path)
        sample_rows = np.concatenate([[on_paper[0] - 0.5], inside[1:-1], [on_paper[1] - 0.5]])
        sample_x = _extrapolate_path(inside, smooth_path + shift[inside], sample_rows) - margin
        position = get_cell_centres(full_path[rows // 2 : rows // 2 + 1] - margin, np.zeros(1))[
            0, 0
        ]
        traces.append(Trace(get_cell_centres(sample_x, sample_rows), mass, position))
    return sorted(traces, key=lambda trace: trace.position)


def _estimate_slope(wires: np.ndarray) -> float:
    """Return the slope, in cells per row, that best aligns rows of `wires` with later rows."""
    max_shift = int(MAX_SLOPE * SLOPE_ROWS) + 1
    strong = np.square(wires)
    upper = cv2.copyMakeBorder(
        strong[:-SLOPE_ROWS], 0, 0, max_shift, max_shift, cv2.BORDER_CONSTANT
    )
    width = wires.shape[1]
    correlations = np.array(
        [
            np.einsum("ij,ij", upper[:, s : s + width], strong[SLOPE_ROWS:])
            for s in range(2 * max_shift + 1)
        ]
    )
    best = int(np.clip(correlations.argmax(), 1, len(correlations) - 2))
    left, peak, right = np.log(correlations[best - 1 : best + 2] + 1e-12)
    subcell_offset = np.clip((left - right) / min(2 * (left - 2 * peak + right), -1e-9), -1, 1)
    return float(max_shift - best - subcell_offset) / SLOPE_ROWS


def _find_best_paths(wires: np.ndarray) -> np.ndarray:
    """Return the best path through each local maximum of the middle row, best first."""
    middle = len(wires) // 2
    gain = cv2.blur(wires, (3, 1))
    (above, upward_steps), (below, downward_steps) = (
        _accumulate_scores(gain[: middle + 1]),
        _accumulate_scores(gain[: middle - 1 : -1]),
    )
    total = above + below - gain[middle]
    highest = cv2.dilate(total[None], np.ones((1, MIN_SEPARATION_CELLS + 1), np.uint8))[0]
    peaks = np.flatnonzero((total == highest) & (total > MIN_CONFIDENCE * MIN_ROWS * 2))
    peaks = peaks[np.argsort(-total[peaks], kind="stable")]
    halves = []
    for steps in (upward_steps, downward_steps):
        half = [peaks]
        for step in steps[::-1]:
            half.append(half[-1] + step[half[-1]])
        halves.append(half)
    return np.array(halves[0][::-1] + halves[1][1:]).T


def _accumulate_scores(gain: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the best path score at each cell of the last row, and the backtracking steps."""
    best, steps = gain[0], []
    options = np.full((3, gain.shape[1]), -np.inf, np.float32)
    for row in gain[1:]:
        options[0], options[1, 1:], options[2, :-1] = (
            best,
            best[:-1] - STEP_COST,
            best[1:] - STEP_COST,
        )
        steps.append(np.array([0, -1, 1])[options.argmax(axis=0)])
        best = options.max(axis=0) + row
    return best, steps


def _find_paper_span(paper: np.ndarray) -> tuple[float, float]:
    """Return the first and last row of the sheet in `paper`, bridging holes and heavy ink."""
    running = np.concatenate([[0], np.cumsum(paper - 0.35)])
    stop = int((running - np.minimum.accumulate(running)).argmax())
    start = int(running[: stop + 1].argmin())
    if stop - start < MIN_ROWS:
        return 0, 0
    # The probability of an edge cell is the fraction of it that is paper.
    level = max(float(np.median(paper[start:stop])), 0.5)
    fraction = (paper / level).clip(0, 1)
    return start + 1 - fraction[max(start - 1, 0) : start + 1].sum(), stop - 1 + fraction[
        stop - 1 : stop + 1
    ].sum()


def _smooth_path(wires: np.ndarray, path: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a smooth curve through the ridge centres near `path`, and its mean probability."""
    rows = np.arange(len(path))
    smooth_path = path.astype(float)
    for _ in range(2):
        window_columns = np.rint(smooth_path).astype(int)[:, None] + np.arange(
            -RIDGE_CELLS, RIDGE_CELLS + 1
        )
        values = wires[rows[:, None], window_columns.clip(0, wires.shape[1] - 1)]
        squared_values = np.square(values) + 1e-9
        weights = np.square(values.max(axis=1)) + 1e-3
        centres = (squared_values * window_columns).sum(axis=1) / squared_values.sum(axis=1)
        smooth_path = np.linalg.solve(
            np.diag(weights) + _build_bending_penalty(len(path)), weights * centres
        )
    return smooth_path, float((values.sum(axis=1) / RIDGE_MASS).clip(0, 1).mean())


@lru_cache(maxsize=32)
def _build_bending_penalty(rows: int) -> np.ndarray:
    bending = np.diff(np.eye(rows), 2, axis=0)
    return STIFFNESS * bending.T @ bending


def _extrapolate_path(
    rows: np.ndarray, smooth_path: np.ndarray, sample_rows: np.ndarray
) -> np.ndarray:
    slope = (smooth_path[-1] - smooth_path[0]) / (rows[-1] - rows[0])
    return np.interp(sample_rows, rows, smooth_path - slope * rows) + slope * sample_rows
