"""Score a class map against its ground truth."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score, balanced_accuracy_score, cohen_kappa_score, f1_score

from archivetool.errors import UsageError


class ClassScores(NamedTuple):
    oa: float
    """The overall accuracy, in per cent."""
    aa: float
    """The average (balanced) accuracy over the classes, in per cent."""
    kappa: float
    f1: dict[int, float]
    """The F1 score in per cent, by class id."""


def compute_class_scores(ground_truth: np.ndarray, predicted: np.ndarray) -> ClassScores:
    """Score two uint8 maps of class ids, ignoring the pixels where `ground_truth` is 0."""
    if ground_truth.shape != predicted.shape:
        raise UsageError(
            f"shape mismatch: ground truth is {ground_truth.shape}, prediction is {predicted.shape}"
        )
    is_scored = ground_truth > 0
    if not is_scored.any():
        raise UsageError("the ground truth has no labelled pixel")
    # Scoring each distinct pair once, weighted by its count, avoids sorting millions of pixels.
    counts = np.bincount(ground_truth[is_scored].astype(int) * 256 + predicted[is_scored])
    codes = np.flatnonzero(counts)
    pairs, weights = np.divmod(codes, 256), counts[codes]
    class_ids = np.unique(pairs[0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a single class, or one absent from the truth
        f1_scores = f1_score(*pairs, labels=class_ids, average=None, sample_weight=weights)
        return ClassScores(
            oa=100 * float(accuracy_score(*pairs, sample_weight=weights)),
            aa=100 * float(balanced_accuracy_score(*pairs, sample_weight=weights)),
            kappa=float(cohen_kappa_score(*pairs, sample_weight=weights, replace_undefined_by=1.0)),
            f1=dict(zip(class_ids.tolist(), (100 * f1_scores).tolist(), strict=True)),
        )
