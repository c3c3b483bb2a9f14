"""Sample the training pixels from a label image, adding blank paper if it is unlabelled."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from archivetool.analyses.layers.points import Points
from archivetool.analyses.layers.sheet.paper import measure_deviation
from archivetool.analyses.layers.sheet.sampling import CubeSample
from archivetool.errors import UsageError

MAX_SAMPLES_PER_CLASS = 500
MAX_CLASSES = 64
PAPER_NAMES = ("paper", "blank paper", "blank", "background", "parchment", "support")
BLANK_MAJORITY = 0.5
BLANK_TOLERANCE_FACTOR = 1.5
"""A multiple of the paper's tolerance that accepts paper and rejects a faint wash."""


class TrainingSet(NamedTuple):
    points: Points
    ids: np.ndarray
    spectra: np.ndarray
    counts: Mapping[int, int]
    """The number of pixels that the user labelled, by class id."""
    paper_ids: tuple[int, ...] = ()
    """The ids of the classes that are mostly blank, with the paper first."""
    inferred_paper_id: int | None = None
    """The member of `paper_ids` that was added automatically, if any."""
    from_strokes: bool = False
    mount_id: int | None = None
    """The member of `paper_ids` that is labelled only on the mount, if any."""


def check_class_count(labels: np.ndarray) -> None:
    count = np.count_nonzero(cv2.calcHist([labels], [0], None, [255], [1, 256]))
    if count > MAX_CLASSES:
        raise UsageError(
            f"the labels contain {count} classes, above the limit of {MAX_CLASSES}; "
            "paint them with a hard brush"
        )


def build_training_set(
    labels: np.ndarray, names: Mapping[int, str], sample: CubeSample
) -> TrainingSet:
    """Sample up to MAX_SAMPLES_PER_CLASS valid pixels of each class in `labels`."""
    rng, labelled_indices = np.random.default_rng(0), np.flatnonzero(labels)
    ids = labels.ravel()[labelled_indices]
    class_ids, counts = np.unique(ids, return_counts=True)
    selected_indices = np.concatenate(
        [_subsample(labelled_indices[ids == class_id], rng) for class_id in class_ids]
        or [labelled_indices]
    )
    points = Points(*np.unravel_index(selected_indices, labels.shape))
    spectra, valid_mask = sample.read_spectra(points)
    points, spectra = points.select(valid_mask), spectra[valid_mask]
    ids = labels[points]
    if unusable_ids := sorted(set(class_ids.tolist()) - set(ids.tolist())):
        raise UsageError(
            f"class {unusable_ids[0]} is labelled only on saturated or missing pixels; "
            "label it elsewhere"
        )
    if not len(ids):
        raise UsageError(
            "the labels mark no pixel of the cube; paint a few strokes on each material"
        )
    training_set = TrainingSet(
        points, ids, spectra, dict(zip(class_ids.tolist(), counts.tolist(), strict=True))
    )
    if sample.is_sheet:
        blank = measure_deviation(spectra.T) < BLANK_TOLERANCE_FACTOR * sample.paper.tolerance
        named_paper_ids = {key for key, name in names.items() if name.casefold() in PAPER_NAMES}
        paper_ids = tuple(
            int(class_id)
            for class_id in class_ids
            if class_id in named_paper_ids or blank[ids == class_id].mean() > BLANK_MAJORITY
        )
        on_mount = sample.get_mount_coverage(points) > 0.25
        mount_id = next(
            (class_id for class_id in paper_ids if on_mount[ids == class_id].mean() > 0.9), None
        )
        if mount_id in named_paper_ids and len(paper_ids) == 1:  # one label covers paper and mount
            mount_id = None
        training_set = training_set._replace(
            paper_ids=tuple(sorted(paper_ids, key=lambda class_id: class_id == mount_id)),
            mount_id=mount_id,
        )
        if set(paper_ids) <= {mount_id} and sample.blank.any():
            unused_ids = [
                key
                for key in (
                    *sorted(named_paper_ids),
                    *range(int(class_ids[-1]) + 1, 256),
                    *range(1, 256),
                )
                if key not in class_ids and (key in named_paper_ids or key not in names)
            ]
            training_set = _add_paper_class(training_set, unused_ids[0], sample, rng)
    if len(np.unique(training_set.ids)) < 2:
        raise UsageError("the labels contain only one class, and at least two are required")
    return training_set


def _add_paper_class(
    training_set: TrainingSet, paper_id: int, sample: CubeSample, rng: np.random.Generator
) -> TrainingSet:
    count = max(np.bincount(training_set.ids).max(), MAX_SAMPLES_PER_CLASS // 5)
    blank = _subsample(np.flatnonzero(sample.blank), rng)[:count]
    return training_set._replace(
        points=Points(*np.hstack([training_set.points, sample.points.select(blank)])),
        ids=np.append(training_set.ids, np.full(len(blank), paper_id, np.uint8)),
        spectra=np.vstack([training_set.spectra, sample.spectra[blank]]),
        paper_ids=(paper_id, *training_set.paper_ids),
        inferred_paper_id=paper_id,
    )


def _subsample(items: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(items, min(len(items), MAX_SAMPLES_PER_CLASS), replace=False)
