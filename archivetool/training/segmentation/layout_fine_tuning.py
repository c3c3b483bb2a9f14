"""Fine-tune the layout model on a user's labels."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from archivetool.analyses.segmentation import LAYOUT
from archivetool.analyses.segmentation.layout.detector import LayoutDetector
from archivetool.analyses.segmentation.layout.networks import LayoutModel
from archivetool.inference.predictor import load_weights
from archivetool.inference.weights import Weights
from archivetool.options import Options
from archivetool.simulation.pages.labelled_page import LabelledPage, compute_coverage
from archivetool.training.fine_tuning import Measurement, ValidationChange, fine_tune_model
from archivetool.training.labels import (
    LabelPair,
    read_labelled_images,
)
from archivetool.training.loop import TrainingPlan
from archivetool.training.metrics import masks
from archivetool.training.segmentation import layout
from archivetool.training.segmentation.fine_tuning import pool_f_measures
from archivetool.training.segmentation.layout_data import LayoutData
from archivetool.training.segmentation.layout_labels import read_layout

LEARNING_RATE_FACTOR = 0.3
"""Multiplies the learning rate of training from scratch."""
REAL_FRACTION = 0.7
"""The fraction of the page network's samples that are the user's images, and not simulated."""


def fine_tune_layout(
    plan: TrainingPlan, images: Path, labels: Path, initial_path: Path | None
) -> list[ValidationChange]:
    """Fine-tune each network that `labels` has targets for; the other keeps its weights."""

    def train_on_pages(pages: list[LabelledPage], initial_weights: Weights, _score: object) -> None:
        model, data = LayoutModel(), LayoutData(pages)
        load_weights(model, initial_weights)
        if any(page.pages for page in pages):
            layout.train_pages(
                model,
                plan,
                data,
                learning_rate_factor=LEARNING_RATE_FACTOR,
                real_fraction=REAL_FRACTION,
            )
        if any(page.ornaments is not None for page in pages):
            layout.train_ornaments(model, plan, data, learning_rate_factor=LEARNING_RATE_FACTOR)
        layout.save_model(model, plan)

    return fine_tune_model(
        LAYOUT,
        plan,
        initial_path,
        read_examples=lambda: read_labelled_images(images, labels, (".json",), "", read_layout),
        train=train_on_pages,
        measure=_measure_layout,
    )


def _measure_layout(
    pages: Mapping[LabelPair, LabelledPage], options: Options
) -> dict[str, Measurement]:
    detector = LayoutDetector(options)
    counts = defaultdict(list)
    for page in pages.values():
        predicted, polygons = detector.detect(page.rgb), {}
        if page.pages:
            polygons["page"] = [page.pages, predicted.pages]
        if page.ornaments is not None:
            polygons["ornament"] = [
                [ornament.polygon for ornament in page.ornaments],
                [ornament.polygon for ornament in predicted.ornaments],
            ]
        for name, polygon_sets in polygons.items():
            rasters = (compute_coverage(page.rgb.shape[:2], group, 1) > 0 for group in polygon_sets)
            counts[name].append(masks.count_pixel_matches(*rasters))
    return pool_f_measures(counts)
