"""Select the traces that are a sheet's chain lines, with a soft prior for even spacing."""

import math

import numpy as np

from archivetool.analyses.chain_lines.tracing import Trace

SPACING_SIGMA = 0.09
REGULAR_REWARD = 0.9
"""The log odds added for a typical interval, which admits a faint line beside a clear one."""
IRREGULAR_COST = 1.6
"""The log odds subtracted for any other interval, which only a clear line outweighs."""
MIN_INTERVAL_RATIO = 0.28
EDGE_INTERVAL = (0.33, 0.7)
"""Many moulds have an extra wire at their edge, at this fraction of the typical interval."""
MIN_EDGE_CONFIDENCE = 0.3
ScoredPath = tuple[float, list[int]]


def select_lines(traces: list[Trace], logit_bias: float = 0) -> list[Trace]:
    """Return the best-scoring subset of `traces`, with `logit_bias` added to each logit."""
    if len(traces) < 2:
        return []
    longest = max(trace.length * (trace.confidence > 0.3) for trace in traces) or 1
    length_factors = [min(trace.length / longest * 1.5, 1) for trace in traces]
    logits = [
        _compute_logit(value.confidence * length_factor)
        for value, length_factor in zip(traces, length_factors, strict=True)
    ]
    logits = [value + logit_bias for value in logits]
    positions = np.array([trace.position for trace in traces])
    strongest_positions = np.sort(
        positions[np.argsort(logits)[-max(sum(w > 0 for w in logits), 3) :]]
    )
    spacings = np.unique(np.round(np.diff(strongest_positions) / 3) * 3).clip(1)
    (_, selected_indices), spacing = max(
        (_find_best_path(positions, logits, value), value) for value in spacings
    )
    if len(selected_indices) > 3:
        for end, side in ((0, -1), (-1, 1)):
            outward_offsets = (positions - positions[selected_indices[end]]) * side / spacing
            edge_indices = np.flatnonzero(
                (outward_offsets > EDGE_INTERVAL[0]) & (outward_offsets < EDGE_INTERVAL[1])
            )
            best = max(edge_indices, key=logits.__getitem__, default=None)
            inner = (
                abs(positions[selected_indices[end]] - positions[selected_indices[end - side]])
                / spacing
            )
            if (
                best is not None
                and inner > 0.8
                and logits[best] >= _compute_logit(MIN_EDGE_CONFIDENCE)
            ):
                selected_indices = sorted([*selected_indices, int(best)])
    return [traces[index] for index in selected_indices] if len(selected_indices) > 1 else []


def _compute_logit(probability: float) -> float:
    probability = min(max(probability, 0.02), 0.97)
    return math.log(probability / (1 - probability))


def _find_best_path(positions: np.ndarray, logits: list[float], spacing: float) -> ScoredPath:
    paths: list[ScoredPath] = []
    for index, position in enumerate(positions):
        options: list[ScoredPath] = [(0.0, [])] + [
            (score + _score_interval((position - positions[path[-1]]) / spacing), path)
            for score, path in paths
        ]
        score, path = max(options)
        paths.append((score + logits[index], [*path, index]))
    return max(paths)


def _score_interval(ratio: float) -> float:
    if ratio < MIN_INTERVAL_RATIO:
        return -math.inf
    count = max(round(ratio), 1)
    penalty = ((ratio - count) / SPACING_SIGMA) ** 2 / 2 / count
    return max((REGULAR_REWARD if count == 1 else 0) - penalty, -IRREGULAR_COST)
