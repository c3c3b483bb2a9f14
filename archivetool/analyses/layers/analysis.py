"""Orchestrate the steps from a capture to its class map and layers."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from archivetool.analyses.layers import FOREST, METHODS
from archivetool.analyses.layers.capture.bands import BandSpecification
from archivetool.analyses.layers.capture.binning import BinnedCube
from archivetool.analyses.layers.capture.preparation import PreparedCube, prepare_cube
from archivetool.analyses.layers.capture.white_standard import check_white_region
from archivetool.analyses.layers.cube import Capture, Cube, LayerInputs
from archivetool.analyses.layers.labels.label_expansion import expand_labels
from archivetool.analyses.layers.labels.scan_registration import (
    OVERLAY_SUFFIX,
    check_label_size,
    register_labels,
)
from archivetool.analyses.layers.labels.training_set import build_training_set, check_class_count
from archivetool.analyses.layers.learning.classifier import train_classifier
from archivetool.analyses.layers.learning.model import (
    LayerModel,
    fit_supervised_model,
    fit_unsupervised_model,
    select_background_model,
)
from archivetool.analyses.layers.learning.serialization import serialize_model
from archivetool.analyses.layers.output.mapping import OutputMaps
from archivetool.analyses.layers.output.results import add_previews, add_spectra, build_result
from archivetool.analyses.layers.output.spectra import check_references
from archivetool.analyses.layers.sheet.paper import IlluminationCorrectedCube
from archivetool.analyses.layers.sheet.sampling import CubeSample
from archivetool.errors import UsageError
from archivetool.interfaces import AnalysisResult
from archivetool.records.layers import Layers

WEIGHTS_SUFFIX = "layers.safetensors"
IS_SHEET_BY_METHOD = {"sheet": True, "regions": False}


class LayerOutput(NamedTuple):
    result: AnalysisResult[Layers]
    cube: Cube
    """The cube after calibration, focus stacking and illumination correction."""


@dataclass(frozen=True)
class LayerSeparator:
    method: str = METHODS[0]
    saved: tuple[LayerModel, BandSpecification] | None = None
    previews: bool = True
    device: Any = None
    """The torch device that predicts the tiles, or None for NumPy on the CPU."""

    def check(self, capture: Capture, inputs: LayerInputs) -> None:
        """Raise if `capture` and `inputs` are incompatible, without reading pixel data."""
        has_labels = inputs.labels is not None or bool(inputs.steps)
        if self.saved and has_labels:
            raise UsageError(
                "--weights (a trained classifier) cannot be combined with --labels or --steps"
            )
        if self.saved:
            self.saved[1].check(capture)
        if inputs.labels is not None:
            check_label_size(inputs.labels, inputs.scan, (capture.height, capture.width))
            check_class_count(inputs.labels)
        if inputs.white_region:
            for member in (capture, *inputs.other_captures):
                check_white_region(inputs.white_region, member)
        if inputs.reference_spectra:
            check_references(inputs.reference_spectra, capture)
        if self.method == FOREST:
            if not has_labels:
                raise UsageError(
                    f"--method {FOREST} requires labels; run `archivetool layers` with --labels"
                )
            from archivetool.analyses.layers.emap_forest.forest import check_forest

            check_forest(capture, inputs)

    def separate(self, capture: Capture, inputs: LayerInputs) -> LayerOutput:
        """Map `capture` and separate its layers. `inputs` must have passed `check`."""
        prepared = prepare_cube(capture, inputs, self.saved[1] if self.saved else None)
        is_sheet = self.saved[0].is_sheet if self.saved else IS_SHEET_BY_METHOD.get(self.method)
        sample = CubeSample(BinnedCube(prepared.cube), is_sheet, inputs.white_region)
        labels, registration, overlay = register_labels(inputs, sample)
        if labels is not None and is_sheet is None and self.method != FOREST:
            sample = select_background_model(sample, labels, inputs)
        cube, external_probabilities = prepared.cube, None
        if sample.is_sheet and not prepared.is_flat_fielded:
            region = inputs.white_region  # which calibrates the illumination at its own position
            paper_level = sample.extrapolate_paper_level(region) if region else None
            cube = IlluminationCorrectedCube(cube, sample.paper, paper_level)
        if self.saved:
            model = _adapt_saved_model(*self.saved, prepared)
        elif labels is None:
            model = fit_unsupervised_model(sample)
        elif self.method == FOREST:
            from archivetool.analyses.layers.emap_forest.forest import predict_with_forest

            training_set = build_training_set(labels, inputs.names, sample)
            model = fit_supervised_model(training_set, sample, inputs, classifier=None)
            external_probabilities = predict_with_forest(capture, inputs, cube, training_set)
        else:
            training_set = build_training_set(labels, inputs.names, sample)
            classifier = train_classifier(expand_labels(training_set, labels, sample), sample)
            model = fit_supervised_model(training_set, sample, inputs, classifier)
        if model.classifier:
            model = replace(model, classifier=model.classifier.estimate_priors(sample))
        maps = OutputMaps(model, sample, external_probabilities, self.device)
        result = build_result(model, maps, sample, prepared)
        record = result.record
        add_spectra(record, maps, sample, cube, inputs.reference_spectra)
        record.classes_from = "weights" if self.saved else "found" if labels is None else "labels"
        if model.classifier and record.classes_from != "found":
            record.weights = WEIGHTS_SUFFIX
            result.images[WEIGHTS_SUFFIX] = serialize_model(model, prepared.bands)
        if overlay is not None:
            record.registration, result.images[OVERLAY_SUFFIX] = registration, overlay
        if self.previews:
            add_previews(result, maps, sample, is_scan=capture.is_scan)
        return LayerOutput(result, cube)


def _adapt_saved_model(
    model: LayerModel, bands: BandSpecification, prepared: PreparedCube
) -> LayerModel:
    """Return `model` with label counts reset, if its calibration matches `prepared`.

    Sheet models are relative to the paper, so only region models depend on calibration.
    """
    if not model.is_sheet and bands.is_reflectance != prepared.bands.is_reflectance:
        raise UsageError(
            "calibration mismatch: only one of this cube and the classifier's training cube "
            "is reflectance; provide references for both"
        )
    reset = {"labelled_pixels": 0}
    return replace(
        model, classes=[layer_class.model_copy(update=reset) for layer_class in model.classes]
    )
