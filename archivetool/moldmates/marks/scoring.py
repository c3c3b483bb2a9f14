"""Score aligned marks by a fitted model of three classes: unrelated, twin, and the same wires.

`python -m archivetool.training.mark_matching` fits it and writes `model.json`.
"""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archivetool.moldmates.marks.alignment import MarkQuery
from archivetool.moldmates.marks.features import FitFeatures, measure_fits

MODEL_PATH = Path(__file__).with_name("model.json")
BATCH_SIZE = 32
NULL_QUANTILE = 0.8
MAX_NULL_SHIFT = 4.0
NULL_PRIOR_MARKS = 15
"""The simulated null distribution has the weight of this many marks of the index."""


class MarkModel(NamedTuple):
    twin: list[float]
    """The coefficients of the terms in the log likelihood ratio of a twin against unrelated."""
    same: list[float]
    null_quantile: float
    """The score that `NULL_QUANTILE` of unrelated marks stay below."""
    null_scores: list[float]
    null_log_p_values: list[float]
    """The log of the fraction of unrelated marks that reach each of `null_scores`."""


class MarkScores(NamedTuple):
    """Each has the axes (candidate, hypothesis)."""

    twin: np.ndarray
    same: np.ndarray
    orientations: np.ndarray
    affine: np.ndarray
    agreement: np.ndarray
    size_error: np.ndarray

    @property
    def motif(self) -> np.ndarray:
        """The log likelihood ratio of one design, bent once or twice, against two designs."""
        return np.logaddexp(self.twin, self.same) - np.log(2)

    def select(self, index: object) -> "MarkScores":
        return MarkScores(*(values[index] for values in self))


@cache
def load_model() -> MarkModel:
    return MarkModel(**json.loads(MODEL_PATH.read_text()))


def compute_terms(features: FitFeatures) -> np.ndarray:
    """Return the model's inputs on a new last axis."""
    agreement = np.sqrt(features.query_agreement * features.candidate_agreement)
    length = np.log1p(features.evidence * (0.2 + features.isotropy))
    has_sizes, size_error = np.isfinite(features.size_error), np.nan_to_num(features.size_error)
    precision = features.fine_agreement / (agreement + 0.1)
    terms = (
        np.ones_like(agreement),
        agreement,
        length,
        agreement * length,
        np.sqrt(agreement * features.evidence) / 5,
        features.rigid_agreement * length,
        np.sqrt(features.fine_agreement * features.evidence) / 5,
        precision,
        precision * length,
        features.query_overlap,
        features.candidate_overlap,
        np.minimum(features.query_overlap, features.candidate_overlap) * agreement,
        np.log(features.deformation.clip(0.1, 2)),
        features.shear.clip(max=0.15) * 10,
        np.abs(features.log_scale),
        has_sizes,
        *(has_sizes * np.exp(-0.5 * np.square(size_error / sigma)) for sigma in (0.02, 0.1)),
    )
    return np.stack(terms, axis=-1)


def score_marks(query: MarkQuery, candidates: np.ndarray, *, upright: bool = False) -> MarkScores:
    """Align and score each of `candidates`, of which there must be at least one."""
    model, batches = load_model(), []
    for start in range(0, len(candidates), BATCH_SIZE):
        batch = candidates[start : start + BATCH_SIZE]
        fits = query.align(batch, upright=upright)
        features = measure_fits(query, batch, fits)
        terms = compute_terms(features)
        agreement = np.sqrt(features.query_agreement * features.candidate_agreement)
        batches.append(
            MarkScores(
                *(terms @ model.twin, terms @ model.same),
                *(fits.orientations, fits.affine, agreement, features.size_error),
            )
        )
    return MarkScores(*map(np.concatenate, zip(*batches, strict=True)))


def estimate_null_shift(sample_scores: np.ndarray) -> float:
    """Return how much higher than simulated ones a random sample of indexed marks scores.

    A simple or common query resembles many marks. The shift is never negative, to be safe.
    """
    excess = np.quantile(sample_scores, NULL_QUANTILE, method="lower") - load_model().null_quantile
    weight = len(sample_scores) / (len(sample_scores) + NULL_PRIOR_MARKS)
    return float(weight * np.clip(excess, 0, MAX_NULL_SHIFT))


def compute_mark_p_value(score: float) -> float:
    """Return the probability that an unrelated mark reaches `score`.

    Beyond the simulated scores it falls as the inverse of the likelihood ratio.
    """
    model = load_model()
    log_p_value = np.interp(score, model.null_scores, model.null_log_p_values)
    return float(np.exp(log_p_value - max(score - model.null_scores[-1], 0)))
