"""Decide whether candidates are chain lines, with two fitted logistic regressions.

One gives the probability that a line set belongs to a mould, and the other that a line belongs to
its set. `archivetool train chain-line-classifier` fits both.
"""

from collections.abc import Mapping

import numpy as np
from safetensors.numpy import load_file

from archivetool.analyses.chain_lines.features import CELL_PX
from archivetool.analyses.chain_lines.geometry import fit_segment
from archivetool.analyses.chain_lines.intervals import compute_typical_interval, is_typical
from archivetool.analyses.chain_lines.laid_lines import LaidField, measure_spectral_purity
from archivetool.analyses.chain_lines.line_selection import EDGE_INTERVAL
from archivetool.analyses.chain_lines.ruling import measure_ink_alignment
from archivetool.analyses.chain_lines.search import LineCandidates
from archivetool.errors import UsageError
from archivetool.inference.weights import Weights

Features = Mapping[str, float | np.ndarray]
"""Values by feature name: scalars for a line set, or arrays with one element per line."""

SET_MODEL, LINE_MODEL = "set", "line"
INTERCEPT = "intercept"
DECREASING_FEATURES = frozenset(
    {"possible_ruling", "crossing_rows", "machine_evenness", "ink_periodicity", "gutter_depth"}
    | {"excess_line_count", "confidence_deficit", "excess_ridge_depth", "excess_roughness"}
    | {"side_asymmetry", "background_level", "edge_proximity", "spacing_misfit", "is_edge_wire"}
    | {"slope_deviation", "excess_gutter_depth"}
)
"""These can only lower a probability, and the others only raise it. The constraint keeps the fit
from learning accidents of the simulator."""
MIN_SET_PROBABILITY = 0.45
MIN_LINE_PROBABILITY = 0.7
"""The decision thresholds, which were chosen on the reference sets."""
MIN_LAID_LINES_PER_INTERVAL = 14
"""The rows of a text column reach this count. The reference sheets have 17 to 43 laid lines."""
MAX_PURITY = 4
MAX_LEAF_LINES = 16
HAND_SEWN_VARIATION = 0.02
EDGE_OFFSET_PX = 10
"""In local contrast, the edge of a sheet resembles a wire over this width, about 2.5 mm."""


class Classifier:
    """The coefficients of both models, in tensors that are named `<model>.<feature>`."""

    def __init__(self, weights: Weights) -> None:
        self._path, self._coefficients = weights.path, load_file(weights.path)

    def predict_probability(self, model: str, features: Features) -> np.ndarray:
        """Return the probability that `model` gives to `features`."""
        terms = {f"{model}.{name}": value for name, value in {**features, INTERCEPT: 1}.items()}
        if terms.keys() != {name for name in self._coefficients if name.startswith(model)}:
            raise UsageError(f"{self._path}: was fitted to other features; train it again")
        logit = sum(self._coefficients[name].item() * value for name, value in terms.items())
        return 1 / (1 + np.exp(-np.clip(logit, -30, 30)))


def compute_set_features(
    candidates: LineCandidates, intervals: np.ndarray, field: LaidField, is_ink_free: bool
) -> dict[str, float]:
    """Return the features of the line set `candidates`, whose laid lines are in `field`."""
    traces, ridges = candidates.traces, candidates.ridges
    assert ridges
    spacing_px = compute_typical_interval(intervals)
    ratios = intervals / spacing_px
    typical_ratios = ratios[is_typical(ratios)]
    laid_count = spacing_px / field.period_px if field.period_px else 0
    prominence = field.prominence if laid_count >= MIN_LAID_LINES_PER_INTERVAL else 1
    purity = measure_spectral_purity(field, spacing_px) if prominence > 1 else 1
    alignment = measure_ink_alignment(field.view, field.polylines)
    confidences = [trace.confidence for trace in traces]
    logit = _compute_logit(np.average(confidences, weights=confidences))
    variation = typical_ratios.std() if len(typical_ratios) > 2 else HAND_SEWN_VARIATION
    laid_evidence = np.log(np.clip(purity, 1, MAX_PURITY)) / np.log(MAX_PURITY)
    may_be_ink = not (candidates.wires_bright or is_ink_free)
    features = {
        "confidence": logit,
        "ridge_contrast": np.log(np.clip(np.median(ridges.contrasts), 1, 5)),
        "laid_purity": laid_evidence,
        "bright_confidence": (not may_be_ink) * (1 - laid_evidence) * max(float(logit), 0),
        "possible_ruling": may_be_ink * (1 - laid_evidence),
        "crossing_rows": may_be_ink * (1 - laid_evidence) * np.log(min(prominence, 10)),
        "machine_evenness": (1 - laid_evidence)
        * -np.log(np.clip(variation / HAND_SEWN_VARIATION, 0.2, 1)),
        "ink_periodicity": np.clip(alignment.periodicity - 0.1, 0, 0.3),
        "gutter_depth": np.clip(alignment.gutter_depth - 0.15, 0, 0.5),
        "excess_gutter_depth": np.clip(alignment.gutter_depth - 0.45, 0, 0.2),
        "typical_interval_count": np.log(np.clip(len(typical_ratios), 1, 6)),
        "typical_interval_fraction": len(typical_ratios) / len(ratios),
        "excess_line_count": np.log(max(len(traces) / MAX_LEAF_LINES, 1)) * (1 - laid_evidence),
    }
    return {name: float(value) for name, value in features.items()}


def compute_line_features(candidates: LineCandidates) -> dict[str, np.ndarray]:
    """Return the features of each trace of `candidates`, mostly relative to its set."""
    traces, ridges = candidates.traces, candidates.ridges
    assert ridges
    logits = _compute_logit(np.array([trace.confidence for trace in traces]))
    lengths = np.array([trace.length for trace in traces])
    relative_contrasts = ridges.contrasts / max(np.median(ridges.contrasts), 1)
    return {
        "confidence": logits,
        "confidence_deficit": (np.median(logits) - logits).clip(0),
        "ridge_contrast": np.log(ridges.contrasts.clip(0.5, 6)),
        "relative_ridge_contrast": np.log(relative_contrasts.clip(0.1, 1)),
        "ridge_coverage": ridges.coverages.clip(0, 1),
        "excess_ridge_depth": np.log(
            (ridges.depths / (np.median(ridges.depths) + 1e-6)).clip(1.5, 12)
        ),
        "excess_roughness": np.log(
            (ridges.roughnesses / np.median(ridges.roughnesses)).clip(1.2, 5)
        ),
        "side_asymmetry": ridges.asymmetries.clip(0, 0.3),
        "background_level": ridges.backgrounds.clip(0.1, 0.5),
        "edge_proximity": _measure_edge_proximity(candidates),
        "relative_length": (lengths / np.median(lengths)).clip(0, 1),
        **_compute_lattice_features(
            np.array([trace.position for trace in traces]),
            np.array([fit_segment(trace.points) for trace in traces]),
        ),
    }


def _compute_lattice_features(positions: np.ndarray, ends: np.ndarray) -> dict[str, np.ndarray]:
    """Return how well the lines at `positions`, with the straight fits `ends`, fit their set."""
    ratios = np.diff(positions) / compute_typical_interval(np.diff(positions))
    misfits = np.pad(np.abs(ratios - np.rint(ratios).clip(1)), 1, constant_values=np.inf)
    is_edge_wire = np.zeros(len(positions))
    is_edge_wire[[0, -1]] = (ratios[[0, -1]] > EDGE_INTERVAL[0]) & (
        ratios[[0, -1]] < EDGE_INTERVAL[1]
    )
    spans = ends[:, 1] - ends[:, 0]
    slopes = spans[:, 0] / spans[:, 1]
    # Chain lines may converge, so each slope is compared with a robust trend across the set.
    first, second = np.triu_indices(len(slopes), 1)
    residuals = slopes - np.median((slopes[second] - slopes[first]) / (second - first)) * np.arange(
        len(slopes)
    )
    return {
        "is_edge_wire": is_edge_wire,
        "spacing_misfit": (np.minimum(misfits[:-1], misfits[1:]) * (1 - is_edge_wire)).clip(
            0.03, 0.2
        ),
        "slope_deviation": np.abs(residuals - np.median(residuals)).clip(0.005, 0.03),
    }


def _compute_logit(probability: float | np.ndarray) -> np.ndarray:
    clipped = np.clip(probability, 0.03, 0.97)
    return np.log(clipped / (1 - clipped))


def _measure_edge_proximity(candidates: LineCandidates) -> np.ndarray:
    """Return, for each trace, the relative drop (0 to 1) in paper probability on one side."""
    paper, proximities = candidates.paper, []
    for trace in candidates.traces:
        rows = (trace.points[:, 1:] / CELL_PX[0]).astype(int).clip(0, len(paper) - 1)
        columns = (trace.points[:, :1] + np.array([-1, 1]) * EDGE_OFFSET_PX) / CELL_PX[1]
        sides = paper[rows, columns.astype(int).clip(0, paper.shape[1] - 1)].mean(axis=0)
        proximities.append(1 - sides.min() / (sides.max() + 1e-6))
    return np.array(proximities)
