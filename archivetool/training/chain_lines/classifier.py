"""Fit the line and line-set classifiers on what the network proposes for whole labelled pages."""

import logging
import multiprocessing
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from safetensors.numpy import save
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GroupKFold

from archivetool.analyses.chain_lines import CLASSIFIER, load_predictor
from archivetool.analyses.chain_lines.classification import (
    DECREASING_FEATURES,
    INTERCEPT,
    LINE_MODEL,
    SET_MODEL,
    compute_line_features,
    compute_set_features,
)
from archivetool.analyses.chain_lines.detection import resolve_candidates
from archivetool.analyses.chain_lines.intervals import NOMINAL_INTERVAL_MM
from archivetool.analyses.chain_lines.prediction import Forward
from archivetool.analyses.chain_lines.search import find_candidates
from archivetool.analyses.chain_lines.views import get_frame
from archivetool.errors import UsageError
from archivetool.imaging.resample import reduce_by, resize_by
from archivetool.inference.weights import read_weights
from archivetool.interfaces import Region, ResolutionMetadata
from archivetool.options import Options
from archivetool.progress import track_progress
from archivetool.simulation.paper.photograph import SheetImage
from archivetool.simulation.random_fields import choose_item, sample_log_uniform, sample_sign
from archivetool.storage.atomic_write import write_atomically
from archivetool.training.chain_lines.samples import (
    TrainingImages,
    read_training_images,
    simulate_sample,
)
from archivetool.training.metrics.lines import TOLERANCE_MM

log = logging.getLogger(__name__)

LAID_FRACTION, REAL_FRACTION = 0.45, 0.25
RULED_PAGE_FRACTION = 0.25
"""The fraction of simulated negatives that are wide enough for the 20 or more rules of a page."""
REAL_PAGE_WEIGHT, UNRESOLVED_LAID_WEIGHT = 4, 0.1
"""These weights bring the mixture nearer to a collection, in which ordinary pages outnumber the
simulator's adversarial ones, and few sheets show dark chain lines without laid lines."""
MIN_TRUE_FRACTION = 0.6
"""A line set is positive if at least this fraction of its lines match the ground truth."""
RIM_MM = 2
MIN_CLASS_COUNT = 5
L2_PENALTY = 2


class Example(NamedTuple):
    page_index: int
    model: str
    features: dict[str, float]
    is_positive: bool
    weight: float = 1


class _ArrayImage:
    """An `Image` of grey pixels in memory."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels, (self.height, self.width) = pixels, pixels.shape
        self.orientation, self.resolution_metadata = 1, ResolutionMetadata()

    def read(
        self, region: Region | None = None, reduction: int = 1, *, grey: bool = False
    ) -> np.ndarray:
        assert grey and not region
        return reduce_by(self._pixels, reduction)

    def close(self) -> None:
        pass


@cache
def _load_resources(data: Path | None, options: Options) -> tuple[TrainingImages, Forward]:
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    return read_training_images(data, include_held_out=True), load_predictor(options)


def label_page(index: int, seed: int, data: Path | None, options: Options) -> list[Example]:
    """Simulate page `index`, and return the labelled features of its candidates."""
    images, predictor = _load_resources(data, options)
    rng = np.random.default_rng([seed, 2, index])
    sheet, spacing_px, page_weight = _sample_page(rng, images)
    image = _ArrayImage(sheet.pixels)
    if not (candidates := find_candidates(image, predictor)):
        return []
    candidates, polylines, geometry = resolve_candidates(
        image, None, predictor, candidates, get_frame(image)
    )
    tolerance_px = TOLERANCE_MM * spacing_px / NOMINAL_INTERVAL_MM
    is_true = [_matches_any(line.points, sheet.lines, tolerance_px) for line in polylines]
    is_true_set = bool(np.mean(is_true) >= MIN_TRUE_FRACTION)
    if sheet.paper is not None:  # on the rim of a sheet, a line cannot be told from the edge
        rim_px = RIM_MM * spacing_px / NOMINAL_INTERVAL_MM
        is_true = [
            label and _is_inside(line.points, sheet.paper, rim_px)
            for line, label in zip(polylines, is_true, strict=True)
        ]
    set_features = compute_set_features(candidates, geometry.intervals_px, geometry.field, False)
    line_features = compute_line_features(candidates)
    if is_true_set:
        page_weight *= 1 - (1 - UNRESOLVED_LAID_WEIGHT) * set_features["possible_ruling"]
    return [Example(index, SET_MODEL, set_features, is_true_set, page_weight)] + [
        Example(
            index,
            LINE_MODEL,
            {name: float(values[row]) for name, values in line_features.items()},
            label,
        )
        for row, label in enumerate(is_true if is_true_set else ())
    ]


def _sample_page(
    rng: np.random.Generator, images: TrainingImages
) -> tuple[SheetImage, float, float]:
    """Return a page, its nominal chain spacing in pixels, and its weight in the fit."""
    real_pages = choose_item(rng, [images.negative_pages, images.source_images.pages])
    spacing_px, kind = sample_log_uniform(rng, 70, 130), rng.random()
    height, width = (rng.uniform([3, 3.5], [9, 10]) * spacing_px).astype(int).tolist()
    if kind < REAL_FRACTION and real_pages:
        page = choose_item(rng, real_pages)
        pixels = resize_by(page, sample_log_uniform(rng, 0.8, 1.3))[:, :: sample_sign(rng)]
        return (
            SheetImage(np.ascontiguousarray(pixels), [], True, None),
            spacing_px,
            REAL_PAGE_WEIGHT,
        )
    has_chain_lines = kind > 1 - LAID_FRACTION
    if not has_chain_lines and rng.random() < RULED_PAGE_FRACTION:
        height, width, spacing_px = height // 2 + 200, 1300, sample_log_uniform(rng, 45, 80)
    skew_degrees = rng.normal(0, 2)
    return (
        simulate_sample(rng, (height, width), spacing_px, skew_degrees, has_chain_lines, images),
        spacing_px,
        1,
    )


def _is_inside(points: np.ndarray, paper: np.ndarray, margin_px: float) -> bool:
    """Return whether most of `points` have `paper` at `margin_px` to both sides."""
    rows = points[:, 1:].astype(int).clip(0, len(paper) - 1)
    columns = (
        (points[:, :1] + np.array([-margin_px, margin_px])).astype(int).clip(0, paper.shape[1] - 1)
    )
    return bool(paper[rows, columns].all(axis=1).mean() > 0.5)


def _matches_any(
    points: np.ndarray, expected_lines: Sequence[np.ndarray], tolerance_px: float
) -> bool:
    return any(
        np.abs(np.interp(points[:, 1], line[:, 1], line[:, 0]) - points[:, 0]).mean() < tolerance_px
        for line in expected_lines
    )


def collect_examples(
    data: Path | None,
    options: Options,
    page_count: int,
    seed: int,
    worker_count: int | None,
    max_seconds: float | None = None,
) -> Iterator[Example]:
    """Yield the examples of `page_count` pages, or of as many as `max_seconds` allows."""
    deadline = time.monotonic() + (max_seconds or np.inf)
    label = partial(label_page, seed=seed, data=data, options=options)
    with (
        multiprocessing.get_context("spawn").Pool(worker_count) as pool,
        track_progress("pages") as update,
    ):
        for count, examples in enumerate(pool.imap(label, range(page_count), 4), 1):
            yield from examples
            update(count, page_count)
            if time.monotonic() > deadline:
                log.info("stopped after %d pages", count)
                break


def fit_classifier(examples: Iterable[Example], output_path: Path) -> dict[str, str]:
    """Fit both models, write them to `output_path`, and return its metadata.

    The metadata has each model's example count, and its cross-validated Brier score and expected
    calibration error.
    """
    if output_path.exists():  # only a weights file may be overwritten
        read_weights(output_path)
    examples, tensors, metadata = list(examples), {}, {"model": CLASSIFIER}
    for model in (SET_MODEL, LINE_MODEL):
        rows = [example for example in examples if example.model == model]
        labels = np.array([row.is_positive for row in rows], bool)
        if (count := min(labels.sum(), (~labels).sum())) < MIN_CLASS_COUNT:
            raise UsageError(
                f"the {model} classifier has {count} examples of its rarer class, and needs "
                f"{MIN_CLASS_COUNT}; raise --pages"
            )
        names, values = (
            list(rows[0].features),
            np.array([list(row.features.values()) for row in rows]),
        )
        signs = np.array([-1 if name in DECREASING_FEATURES else 1 for name in names])
        probabilities, weights = np.zeros(len(rows)), np.array([row.weight for row in rows])
        for training, test in GroupKFold().split(values, groups=[row.page_index for row in rows]):
            coefficients = _fit_logistic_regression(
                values[training], labels[training], weights[training], signs
            )
            probabilities[test] = expit(values[test] @ coefficients[:-1] + coefficients[-1])
        coefficients = _fit_logistic_regression(values, labels, weights, signs)
        for name, value in zip([*names, INTERCEPT], coefficients, strict=True):
            tensors[f"{model}.{name}"] = np.array([value], np.float32)
        bin_errors = np.bincount(
            (probabilities * 10).astype(int), (probabilities - labels) * weights
        )
        brier_score = brier_score_loss(labels, probabilities, sample_weight=weights)
        metadata |= {
            f"{model}_examples": f"{labels.sum()} positive, {(~labels).sum()} negative",
            f"{model}_brier_score": f"{brier_score:.4f}",
            f"{model}_calibration_error": f"{np.abs(bin_errors).sum() / weights.sum():.4f}",
        }
    write_atomically(output_path, save(tensors, metadata))
    return metadata


def _fit_logistic_regression(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """Return coefficients that have the given `signs`, followed by the intercept."""
    means, scales = values.mean(axis=0), (values.std(axis=0) + 1e-6) * signs
    design = np.column_stack([(values - means) / scales, np.ones(len(values))])
    penalties = np.append(np.full(len(signs), L2_PENALTY), 0)

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ parameters
        loss = weights @ (np.logaddexp(0, logits) - labels * logits) + penalties @ parameters**2 / 2
        return loss, design.T @ (weights * (expit(logits) - labels)) + penalties * parameters

    bounds = [(0, None)] * len(signs) + [(None, None)]
    parameters = minimize(compute_loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    coefficients = parameters[:-1] / scales
    return np.append(coefficients, parameters[-1] - coefficients @ means)
