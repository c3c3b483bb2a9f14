"""Classify pixels with a small network, whose class priors are estimated by EM."""

from dataclasses import dataclass, replace

import numpy as np

from archivetool.analyses.layers.array_ops import Array
from archivetool.analyses.layers.labels.training_set import TrainingSet
from archivetool.analyses.layers.learning.edge_prior import apply_edge_prior
from archivetool.analyses.layers.learning.features import Features, RegionFeatures, SheetFeatures
from archivetool.analyses.layers.learning.network import (
    Network,
    apply_softmax,
    train_classification_network,
)
from archivetool.analyses.layers.learning.self_training import sample_pseudo_labels
from archivetool.analyses.layers.points import Points
from archivetool.analyses.layers.sheet.sampling import CubeSample
from archivetool.imaging.planes import map_tiles, pad_region
from archivetool.interfaces import Region

EM_TILE_COUNT = 6
TYPICAL_LABEL_COUNT = 100
"""Larger per-class counts come from brush strokes, whose pixels are redundant."""
AUGMENTATION_STRENGTHS = (0.6, 1.0, 1.5)
"""Absorbance multipliers, because a stroke samples a material at one density."""
STROKE_PENALTY = 0.3
"""Augmented stroke samples need less regularization."""
FOLD_COUNT = 3
EM_ITERATIONS, MAX_EM_POINTS = 30, 30_000
MIN_PRIOR = 0.002
"""A class that is absent from the sampled tiles may occur elsewhere."""


@dataclass(frozen=True)
class Classifier:
    features: Features
    network: Network
    ids: np.ndarray
    paper_index: int | None = None
    """On a sheet, the index in `ids` of the paper."""
    priors: Array | None = None
    """The class frequencies in the current cube; the network is trained on balanced classes."""

    def predict_probabilities(self, spectra: Array) -> Array:
        planes, smooth_probabilities = self.features(spectra)
        probabilities = apply_softmax(self.network(planes), self.priors)
        if self.paper_index is not None:
            apply_edge_prior(probabilities, self.paper_index, spectra)
        return smooth_probabilities(probabilities)

    def estimate_priors(self, sample: CubeSample) -> "Classifier":
        """Return a copy with `priors` fitted to `sample` by EM (Saerens et al., 2002).

        Without priors, rare classes extend beyond their true edges.
        """
        if isinstance(self.features, RegionFeatures):
            return self  # unlabelled materials in the scene would bias the estimate
        all_tiles = sample.list_tiles()
        sampled_tiles = [
            all_tiles[int(i)]
            for i in np.unique(np.arange(EM_TILE_COUNT) * 0.618 % 1 * len(all_tiles) // 1)
        ]
        points = sample.points.select(
            np.arange(0, len(sample.points.rows), 1 + len(sample.points.rows) // MAX_EM_POINTS)
        )
        points = points.select(np.any([points.is_within(tile) for tile in sampled_tiles], axis=0))
        if not len(points.rows):
            return self
        likelihoods = apply_softmax(self.network(extract_features(points, self.features, sample).T))
        priors = np.full(len(self.ids), 1 / len(self.ids), np.float32)
        for _ in range(EM_ITERATIONS):
            priors = np.maximum(
                priors * (likelihoods / (priors @ likelihoods)).mean(axis=1), MIN_PRIOR
            )
        return replace(self, priors=priors)


def train_classifier(training_set: TrainingSet, sample: CubeSample) -> Classifier:
    features, points = _fit_features(sample), training_set.points
    strengths = AUGMENTATION_STRENGTHS if training_set.from_strokes else (1.0,)
    sample_strengths = np.random.default_rng(0).choice(strengths, len(training_set.ids))
    order = np.argsort(sample_strengths, kind="stable")
    samples = np.vstack(
        [
            extract_features(points.select(sample_strengths == value), features, sample, value)
            for value in np.unique(sample_strengths)
        ]
    )
    penalty = STROKE_PENALTY if training_set.from_strokes else features.PENALTY
    ids, class_ids = training_set.ids[order], np.unique(training_set.ids)
    network = _train_balanced_network(samples, ids, penalty)
    if isinstance(features, RegionFeatures) and training_set.counts:
        pseudo_samples, pseudo_ids = sample_pseudo_labels(training_set, sample, features, network)
        samples, ids = (
            np.vstack([samples, samples, pseudo_samples]),
            np.hstack([ids, ids, pseudo_ids]),
        )
        network = _train_balanced_network(samples, ids, penalty)
    paper_ids = training_set.paper_ids
    paper_index = class_ids.tolist().index(paper_ids[0]) if paper_ids else None
    return Classifier(features, network, class_ids, paper_index)


def cross_validate(training_set: TrainingSet, sample: CubeSample) -> float:
    """Return the cross-validated accuracy on `training_set`, from 0 to 1."""
    features, order = _fit_features(sample), np.argsort(training_set.ids, kind="stable")
    samples, ids = (
        extract_features(training_set.points, features, sample)[order],
        training_set.ids[order],
    )
    correct_count = 0
    for fold in range(FOLD_COUNT):
        is_held_out = np.arange(len(ids)) % FOLD_COUNT == fold
        if len(classes := np.unique(ids[~is_held_out])) > 1 and is_held_out.any():
            logits = _train_balanced_network(
                samples[~is_held_out], ids[~is_held_out], features.PENALTY
            )(samples[is_held_out].T)
            correct_count += int((classes[logits.argmax(axis=0)] == ids[is_held_out]).sum())
    return correct_count / len(ids)


def _fit_features(sample: CubeSample) -> Features:
    return SheetFeatures.fit(sample) if sample.is_sheet else RegionFeatures.fit(sample)


def _train_balanced_network(samples: np.ndarray, ids: np.ndarray, penalty: float) -> Network:
    classes, counts = np.unique(ids, return_counts=True)
    balanced_indices = np.concatenate(
        [np.resize(np.flatnonzero(ids == value), counts.max()) for value in classes]
    )
    return train_classification_network(
        samples[balanced_indices],
        ids[balanced_indices],
        penalty * max(counts.max() / TYPICAL_LABEL_COUNT, 1),
    )


def extract_features(
    points: Points, features: Features, sample: CubeSample, strength: float = 1
) -> np.ndarray:
    """Return the (points, features) matrix, with absorbance multiplied by `strength`."""

    def extract_tile(tile: Region) -> np.ndarray:
        inside = points.select(points.is_within(tile))
        box = inside.get_bounds()
        wide, _ = pad_region(box, features.MARGIN_PX, sample.binned.height, sample.binned.width)
        return inside.gather(features(sample.read(wide)[0] * np.float32(strength))[0], wide)

    occupied_tiles = [tile for tile in sample.list_tiles() if points.is_within(tile).any()]
    order = np.concatenate([np.flatnonzero(points.is_within(tile)) for tile in occupied_tiles])
    return np.concatenate(list(map_tiles(extract_tile, occupied_tiles)))[np.argsort(order)]
