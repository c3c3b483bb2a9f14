"""Evaluate a class map against ground-truth labels."""

from pathlib import Path

import numpy as np
from PIL import Image

from archivetool.errors import UsageError
from archivetool.training.evaluation import Metrics
from archivetool.training.metrics.classes import compute_class_scores


def evaluate_layers(class_map: Path, labels: Path) -> Metrics:
    scores = compute_class_scores(_read_class_map(labels), _read_class_map(class_map))
    return {
        "oa": round(scores.oa, 2),
        "aa": round(scores.aa, 2),
        "kappa": round(scores.kappa, 4),
        **{f"f1_class_{class_id}": round(value, 2) for class_id, value in scores.f1.items()},
    }


def _read_class_map(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as image:
            if image.mode not in ("L", "P"):
                raise UsageError(f"{path}: is {image.mode}, not an 8-bit image of class ids")
            return np.asarray(image)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror or error}") from error
