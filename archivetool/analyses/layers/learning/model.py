"""Fit the model of a cube, with or without labels."""

from dataclasses import dataclass, replace

import numpy as np

from archivetool.analyses.layers.array_ops import Array, dilate_planes, get_namespace
from archivetool.analyses.layers.cube import LayerInputs
from archivetool.analyses.layers.labels.training_set import (
    MAX_SAMPLES_PER_CLASS,
    TrainingSet,
    build_training_set,
)
from archivetool.analyses.layers.learning.classifier import (
    Classifier,
    cross_validate,
    train_classifier,
)
from archivetool.analyses.layers.learning.features import STROKE_PX
from archivetool.analyses.layers.learning.materials import (
    Material,
    cluster_samples,
    derive_materials,
    discover_materials,
)
from archivetool.analyses.layers.learning.palette import (
    PAPER_COLOUR,
    assign_class_colours,
    format_hex_colour,
)
from archivetool.analyses.layers.learning.unmixing import Unmixer, UnmixingResult, train_unmixer
from archivetool.analyses.layers.sheet.sampling import CubeSample
from archivetool.records.layers import LayerClass

PAPER_ID = 1
"""The class id of the paper in unsupervised models."""
MAX_LAYERED_CLASSES = 13
REGION_CLUSTER_COUNT = 6


@dataclass(frozen=True)
class LayerModel:
    is_sheet: bool
    classes: list[LayerClass]
    layers: list[tuple[int, ...]]
    """The class ids of each unmixed material; the first is the material on bare paper."""
    classifier: Classifier | None = None
    unmixer: Unmixer | None = None
    grounds: tuple[int, int] | None = None
    """The class ids of the paper and of a labelled mount, which are separated by position."""

    @property
    def ids(self) -> np.ndarray:
        return np.array([layer_class.id for layer_class in self.classes], np.uint8)

    @property
    def margin_px(self) -> int:
        return self.classifier.features.MARGIN_PX if self.classifier else Unmixer.MARGIN_PX

    def predict_probabilities(self, spectra: Array, unmixed: UnmixingResult | None) -> Array:
        """Return (classes, rows, columns). With no classifier, the darkest layer is the class."""
        xp = get_namespace(spectra)
        if self.classifier:
            return self.classifier.predict_probabilities(spectra)
        if not unmixed:
            return xp.ones_like(spectra[:1])
        # The sums detect a mark between two materials, which has a low presence in each.
        amounts, presence = (
            xp.concatenate([planes, planes.sum(axis=0)[None]]) for planes in unmixed[:2]
        )
        # The edge of a stroke is at half its local peak, independent of its density.
        peaks = dilate_planes(amounts, STROKE_PX)
        presence = xp.minimum(presence, 1.1 * amounts / (peaks + 1e-3)).clip(0, 1)
        scores = (amounts * (presence > 0.5) + 1e-6 * presence)[:-1]
        marked = xp.amax(presence, axis=0)[None]
        return xp.concatenate([1 - marked, marked * (scores >= xp.amax(scores, axis=0))])


def select_background_model(
    sample: CubeSample, labels: np.ndarray, inputs: LayerInputs
) -> CubeSample:
    """Return `sample`, or its sheet variant if that cross-validates better on `labels`."""
    if sample.is_sheet:
        return sample
    training_set = build_training_set(labels, inputs.names, sample)
    sheet = CubeSample(sample.binned, True, inputs.white_region)
    has_paper = build_training_set(labels, inputs.names, sheet).inferred_paper_id is None
    return (
        sheet
        if has_paper and cross_validate(training_set, sheet) > cross_validate(training_set, sample)
        else sample
    )


def fit_supervised_model(
    training_set: TrainingSet,
    sample: CubeSample,
    inputs: LayerInputs,
    classifier: Classifier | None,
) -> LayerModel:
    ids = np.unique(training_set.ids).tolist()
    colours = assign_class_colours(
        ids, dict.fromkeys(training_set.paper_ids[:1], PAPER_COLOUR) | dict(inputs.colours)
    )
    classes = [
        LayerClass(
            id=class_id,
            name=inputs.names.get(class_id)
            or ("paper" if class_id == training_set.inferred_paper_id else f"class {class_id}"),
            colour=format_hex_colour(colours[class_id]),
            labelled_pixels=training_set.counts.get(class_id, 0),
        )
        for class_id in ids
    ]
    materials = (
        derive_materials(training_set)
        if sample.is_sheet and len(ids) <= MAX_LAYERED_CLASSES
        else []
    )
    grounds = (training_set.paper_ids[0], training_set.mount_id) if training_set.mount_id else None
    return replace(_build_model(classes, materials, sample, classifier), grounds=grounds)


def fit_unsupervised_model(sample: CubeSample) -> LayerModel:
    if not sample.is_sheet:
        return _cluster_regions(sample)
    materials = discover_materials(sample)
    names = {PAPER_ID: "paper"} | {
        material.classes[0]: f"material {material.classes[0]}" for material in materials
    }
    colours = assign_class_colours(list(names), {PAPER_ID: PAPER_COLOUR})
    classes = [
        LayerClass(id=key, name=name, colour=format_hex_colour(colours[key]))
        for key, name in names.items()
    ]
    return _build_model(classes, materials, sample, None)


def _build_model(
    classes: list[LayerClass],
    materials: list[Material],
    sample: CubeSample,
    classifier: Classifier | None,
) -> LayerModel:
    unmixer = train_unmixer(materials, sample) if materials else None
    return LayerModel(
        sample.is_sheet, classes, [material.classes for material in materials], classifier, unmixer
    )


def _cluster_regions(sample: CubeSample) -> LayerModel:
    """Train a region classifier on k-means cluster ids instead of labels."""
    selected_indices = np.random.default_rng(0).permutation(len(sample.spectra))[
        : REGION_CLUSTER_COUNT * MAX_SAMPLES_PER_CLASS
    ]
    spectra = sample.spectra[selected_indices] - sample.spectra.mean(axis=0)
    members = cluster_samples(
        spectra @ sample.fit_projection(spectra, 12, 0.2).T, REGION_CLUSTER_COUNT
    )
    ids = (np.unique(members, return_inverse=True)[1] + 1).astype(np.uint8)
    colours = assign_class_colours(np.unique(ids).tolist(), {})
    classes = [
        LayerClass(id=key, name=f"material {key}", colour=format_hex_colour(colour))
        for key, colour in colours.items()
    ]
    training_set = TrainingSet(
        sample.points.select(selected_indices), ids, sample.spectra[selected_indices], {}
    )
    return LayerModel(
        False, classes, [], train_classifier(training_set, sample) if len(classes) > 1 else None
    )
