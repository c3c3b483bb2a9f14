"""Fine-tune the ink model on a user's labels."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import numpy as np

from archivetool.analyses import segmentation
from archivetool.analyses.segmentation import INK
from archivetool.inference.weights import Weights
from archivetool.options import Options
from archivetool.simulation.ink.atlas import InkPage
from archivetool.sources.images import open_image
from archivetool.training.fine_tuning import Measurement, ValidationChange, fine_tune_model
from archivetool.training.labels import (
    IMAGE_SUFFIXES,
    LabelPair,
    read_labelled_images,
)
from archivetool.training.loop import TrainingPlan
from archivetool.training.metrics import masks
from archivetool.training.metrics.lines import compute_f_measure
from archivetool.training.segmentation.ink import fine_tune_ink_model
from archivetool.training.segmentation.ink_labels import read_ink_pair


def fine_tune_ink(
    plan: TrainingPlan, images: Path, labels: Path, initial_path: Path | None
) -> list[ValidationChange]:
    def read_page(pair: LabelPair) -> InkPage:
        return InkPage.from_arrays(*read_ink_pair(pair))

    def train_on_pages(pages: list[InkPage], initial_weights: Weights, _score: object) -> None:
        fine_tune_ink_model(plan, pages, initial_weights)

    return fine_tune_model(
        INK,
        plan,
        initial_path,
        read_examples=lambda: read_labelled_images(
            images, labels, IMAGE_SUFFIXES, ".ink", read_page
        ),
        train=train_on_pages,
        measure=_measure_ink,
    )


def _measure_ink(pages: Mapping[LabelPair, InkPage], options: Options) -> dict[str, Measurement]:
    analyse, counts = segmentation.load(options), []
    for pair in pages:
        with closing(open_image(pair.image)) as image:
            predicted = np.asarray(analyse(image).images["ink.png"])
        counts.append(masks.count_pixel_matches(read_ink_pair(pair)[1], predicted))
    return pool_f_measures({"ink": counts})


def pool_f_measures(counts: Mapping[str, list[np.ndarray]]) -> dict[str, Measurement]:
    """`counts` holds, for each mask and image, its true, false and missed pixel counts."""
    return {
        f"{name}: F-measure": Measurement(compute_f_measure(*np.sum(rows, axis=0)), len(rows))
        for name, rows in counts.items()
    }
