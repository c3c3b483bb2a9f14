"""Add pseudo-labels for regions, by propagating each label up to the edges around it.

A few labelled pixels miss most of a region's variation. The pixels near a label that a first
classifier agrees on supply it, and the retrained classifier still applies to other cubes.
"""

import numpy as np

from archivetool.analyses.layers.labels.training_set import TrainingSet
from archivetool.analyses.layers.learning.features import RegionFeatures
from archivetool.analyses.layers.learning.network import Network, apply_softmax
from archivetool.analyses.layers.sheet.sampling import CubeSample
from archivetool.imaging.planes import pad_region
from archivetool.interfaces import Region

PROPAGATION_SCALE, VOTE_SCALE = (40, 12), (12, 4)
"""Pairs of smoothing radius in pixels and edge threshold."""
MIN_AFFINITY = 1e-6
"""The propagated weight of a class far from its labels, where only the classifier decides."""
MIN_CONFIDENCE = 0.6
SAMPLES_PER_CLASS = 80
MAX_TILES = 4
"""Only the tiles with the most labels are used, which bounds the time on a large cube."""


def sample_pseudo_labels(
    training_set: TrainingSet, sample: CubeSample, features: RegionFeatures, network: Network
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (pixels, features) matrix and the class ids of the pseudo-labelled pixels."""
    class_ids, class_indices = np.unique(training_set.ids, return_inverse=True)
    rng, points = np.random.default_rng(0), training_set.points

    def sample_tile(tile: Region) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bounds = points.select(points.is_within(tile)).get_bounds()
        region = pad_region(bounds, features.MARGIN_PX, sample.binned.height, sample.binned.width)[
            0
        ]
        spectra, valid_mask = sample.read(region)
        planes, smoother = features.compute_with_filter(spectra)
        seeds = np.zeros((len(class_ids), region.height, region.width), np.float32)
        rows, columns = points.select(is_inside := points.is_within(region))
        seeds[class_indices[is_inside], rows - region.y, columns - region.x] = 1
        affinity = np.sqrt(smoother.smooth(seeds, *PROPAGATION_SCALE) + MIN_AFFINITY)
        votes = smoother.smooth(apply_softmax(network(planes)) * affinity, *VOTE_SCALE)
        weights = affinity * (votes > MIN_CONFIDENCE * votes.sum(axis=0)) * valid_mask
        weights = weights.reshape(len(class_ids), -1).astype(float)
        totals = weights.sum(axis=1)
        present = np.flatnonzero(totals)
        pixels = [
            rng.choice(weights.shape[1], SAMPLES_PER_CLASS, p=weights[i] / totals[i])
            for i in present
        ]
        indices = np.repeat(present, SAMPLES_PER_CLASS)
        return (
            planes.reshape(len(planes), -1).T[np.array(pixels, int).ravel()],
            indices,
            totals[indices],
        )

    label_counts = {tile: points.is_within(tile).sum() for tile in sample.list_tiles()}
    tiles = sorted(filter(label_counts.get, label_counts), key=label_counts.__getitem__)[
        -MAX_TILES:
    ]
    samples, indices, weights = map(np.concatenate, zip(*map(sample_tile, tiles), strict=True))
    # Weighted sampling without replacement: the smallest exponential variates of each class.
    order = np.argsort(rng.exponential(size=len(weights)) / weights)
    selected = np.concatenate(
        [order[indices[order] == i][:SAMPLES_PER_CLASS] for i in range(len(class_ids))]
    )
    return samples[selected], class_ids[indices[selected]]
