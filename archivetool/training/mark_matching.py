"""Fit the model that scores aligned watermarks, on simulated designs.

python -m archivetool.training.mark_matching [QUERY_COUNT]
"""

import json
import sys

import numpy as np
from sklearn.linear_model import LogisticRegression

from archivetool.moldmates.marks.alignment import MarkQuery
from archivetool.moldmates.marks.features import FitFeatures, measure_fits
from archivetool.moldmates.marks.scoring import MODEL_PATH, NULL_QUANTILE, MarkModel, compute_terms
from archivetool.moldmates.marks.shapes import build_mark
from archivetool.simulation.paper.watermark_designs import generate_watermark
from archivetool.simulation.paper.watermark_motifs import Wires
from archivetool.simulation.paper.watermark_views import (
    bend_twin,
    simulate_detection,
    simulate_tracing,
)

UNRELATED, TWIN, SAME = range(3)
UNRELATED_PER_QUERY, RELATED_PER_QUERY = 16, 2
POOL_SIZE = 250
MIN_ALIGNED_EVIDENCE = 8
"""A related pair with less matched wire shows disjoint fragments, and is left out."""
NULL_P_VALUES = (0.999, 0.9, 0.5, 0.2, 0.1, 0.03, 0.01, 0.003, 0.001)


def simulate_mark(rng: np.random.Generator, wires: Wires, tracing_probability: float) -> np.ndarray:
    """Return a random view of `wires`: traced or detected, whole or cut, scaled or not."""
    simulate = simulate_tracing if rng.random() < tracing_probability else simulate_detection
    view = simulate(rng, wires, is_fragment=rng.random() < 0.35)
    px_per_mm = view.px_per_mm if rng.random() < 0.7 else None
    return build_mark(view.wires, view.confidences, px_per_mm=px_per_mm, view=view.corners)


def simulate_pairs(rng: np.random.Generator, query_count: int) -> tuple[FitFeatures, np.ndarray]:
    """Return the features of aligned pairs, and the class of each."""
    pool = np.concatenate(
        [simulate_mark(rng, generate_watermark(rng), 0.5) for _ in range(POOL_SIZE)]
    )
    features, labels = [], []
    for _ in range(query_count):
        wires = generate_watermark(rng)
        marks = [simulate_mark(rng, wires, 0.15), rng.choice(pool, UNRELATED_PER_QUERY)]
        marks += [simulate_mark(rng, bend_twin(rng, wires), 0.4) for _ in range(RELATED_PER_QUERY)]
        marks += [simulate_mark(rng, wires, 0.3) for _ in range(RELATED_PER_QUERY)]
        if all(map(len, marks)):
            query, candidates = MarkQuery(marks[0][0]), np.concatenate(marks[1:])
            features.append(measure_fits(query, candidates, query.align(candidates)))
            labels += [UNRELATED] * UNRELATED_PER_QUERY
            labels += [TWIN] * RELATED_PER_QUERY + [SAME] * RELATED_PER_QUERY
    return FitFeatures(*map(np.concatenate, zip(*features, strict=True))), np.array(labels)


def fit_model(features: FitFeatures, labels: np.ndarray) -> MarkModel:
    """Fit a multinomial regression to each pair's best hypothesis, which the fit itself chooses."""
    terms, rows = compute_terms(features), np.arange(len(labels))
    scores = features.query_agreement * features.candidate_agreement * features.evidence
    used = (labels == UNRELATED) | (features.evidence.max(axis=1) >= MIN_ALIGNED_EVIDENCE)
    for _ in range(2):
        regression = LogisticRegression(alpha=0.3, max_iter=3000)
        regression.fit(terms[rows, scores.argmax(axis=1), 1:][used], labels[used])
        intercepts = regression.intercept_ - np.log(np.bincount(labels[used]))
        coefficients = np.column_stack([intercepts, regression.coef_])
        coefficients = (coefficients[1:] - coefficients[UNRELATED]).round(4)
        scores = np.logaddexp(*np.moveaxis(terms @ coefficients.T, -1, 0)) - np.log(2)
    null_scores = scores[labels == UNRELATED].max(axis=1)
    return MarkModel(
        coefficients[0].tolist(),
        coefficients[1].tolist(),
        round(float(np.quantile(null_scores, NULL_QUANTILE)), 3),
        np.quantile(null_scores, 1 - np.array(NULL_P_VALUES)).round(3).tolist(),
        np.log(NULL_P_VALUES).round(3).tolist(),
    )


if __name__ == "__main__":
    model = fit_model(*simulate_pairs(np.random.default_rng(0), int([*sys.argv, "220"][1])))
    MODEL_PATH.write_text(json.dumps(model._asdict(), indent=1) + "\n")
