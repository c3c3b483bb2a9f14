"""Save and load a trained model, with its band specification, as safetensors."""

from dataclasses import fields
from typing import Any, Literal

import numpy as np
from safetensors.numpy import load_file, save

from archivetool.analyses.layers import MODEL
from archivetool.analyses.layers.capture.bands import BandSpecification
from archivetool.analyses.layers.learning.classifier import Classifier
from archivetool.analyses.layers.learning.features import RegionFeatures, SheetFeatures
from archivetool.analyses.layers.learning.model import LayerModel
from archivetool.analyses.layers.learning.network import Network
from archivetool.analyses.layers.learning.unmixing import Unmixer
from archivetool.errors import UsageError
from archivetool.inference.weights import Weights
from archivetool.records.base import Record
from archivetool.records.layers import LayerClass


class ModelMetadata(Record):
    format: Literal[1] = 1
    bands: BandSpecification
    is_sheet: bool
    classes: list[LayerClass]
    layers: list[tuple[int, ...]]
    grounds: tuple[int, int] | None = None
    paper_index: int | None = None


def serialize_model(model: LayerModel, bands: BandSpecification) -> bytes:
    assert model.classifier
    arrays = _collect_arrays("features", model.classifier.features) | _collect_arrays(
        "classes", model.classifier.network
    )
    if model.unmixer:
        arrays |= _collect_arrays("unmixer", model.unmixer) | _collect_arrays(
            "layers", model.unmixer.network
        )
    description = ModelMetadata(
        bands=bands,
        is_sheet=model.is_sheet,
        classes=model.classes,
        layers=model.layers,
        grounds=model.grounds,
        paper_index=model.classifier.paper_index,
    )
    return save(arrays, {"model": MODEL, "description": description.model_dump_json()})


def read_model(weights: Weights) -> tuple[LayerModel, BandSpecification]:
    arrays = load_file(weights.path)

    def select_arrays(prefix: str) -> dict[str, Any]:
        return {
            key.partition(".")[2]: array
            for key, array in arrays.items()
            if key.startswith(f"{prefix}.")
        }

    try:
        metadata = ModelMetadata.model_validate_json(weights.metadata["description"])
        features = (SheetFeatures if metadata.is_sheet else RegionFeatures)(
            **select_arrays("features")
        )
        classifier = Classifier(
            features,
            Network(**select_arrays("classes")),
            np.array([layer_class.id for layer_class in metadata.classes]),
            metadata.paper_index,
        )
        unmixer = (
            Unmixer(network=Network(**select_arrays("layers")), **select_arrays("unmixer"))
            if metadata.layers
            else None
        )
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"{weights.path}: incompatible classifier format; retrain it with this version"
        ) from error
    model = LayerModel(
        metadata.is_sheet, metadata.classes, metadata.layers, classifier, unmixer, metadata.grounds
    )
    return model, metadata.bands


def _collect_arrays(prefix: str, holder: Any) -> dict[str, np.ndarray]:
    names = (
        holder._fields if isinstance(holder, Network) else [field.name for field in fields(holder)]
    )
    values = {f"{prefix}.{name}": getattr(holder, name) for name in names}
    return {
        key: np.ascontiguousarray(value, np.float32)
        for key, value in values.items()
        if isinstance(value, np.ndarray)
    }
