"""Classify pixels with the published random forest of 10 trees."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from archivetool.analyses.layers.capture.preparation import prepare_cube
from archivetool.analyses.layers.cube import Capture, Cube, LayerInputs
from archivetool.analyses.layers.emap_forest.feature_sets import get_feature_set, make_feature_cube
from archivetool.analyses.layers.emap_forest.profiles import check_emap
from archivetool.analyses.layers.labels.training_set import TrainingSet
from archivetool.interfaces import Region

TREE_COUNT = 10


def create_forest(seed: int = 0) -> RandomForestClassifier:
    return RandomForestClassifier(TREE_COUNT, max_features="sqrt", random_state=seed)


def check_forest(capture: Capture, inputs: LayerInputs) -> None:
    """Raise if the requested features cannot be computed, without reading pixel data."""
    if get_feature_set(inputs.features).emap:
        check_emap(capture, inputs.attributes)


def predict_with_forest(
    capture: Capture, inputs: LayerInputs, corrected_cube: Cube, training_set: TrainingSet
) -> Iterator[tuple[Region, np.ndarray]]:
    """Yield each block with its probabilities, as (classes, rows, columns)."""
    feature_set = get_feature_set(inputs.features)
    cube = (
        corrected_cube
        if feature_set.even_lighting
        else prepare_cube(capture, inputs, correct_lighting=False).cube
    )
    features = make_feature_cube(cube, feature_set, inputs.attributes)
    labelled_blocks = [
        block for block in features.list_blocks() if training_set.points.is_within(block).any()
    ]
    samples = np.concatenate(
        [training_set.points.gather(features.read(block), block) for block in labelled_blocks]
    )
    ids = np.concatenate(
        [training_set.ids[training_set.points.is_within(block)] for block in labelled_blocks]
    )
    forest = create_forest().fit(samples, ids)
    for block in features.list_blocks():
        class_probabilities = forest.predict_proba(
            features.read(block).reshape(features.bands, -1).T
        )
        yield block, class_probabilities.T.reshape(-1, block.height, block.width)
