"""Select the marks of a large index that are worth aligning, by their window descriptors.

The indexed windows are clustered. Each cluster is compared with only those of the query's windows
that are nearest to its centroid, so every indexed window gets a similarity at a small cost.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from archivetool.moldmates.marks.alignment import MAX_SCALE_ERROR, MarkQuery
from archivetool.moldmates.marks.windows import (
    DESCRIPTOR_SIZE,
    WINDOW_COUNT,
    get_orientation_permutations,
)

MAX_CLUSTERS, WINDOWS_PER_CLUSTER = 512, 64
TRAINING_WINDOWS, TRAINING_ITERATIONS = 20_000, 4
PROBE_COUNT = 256
SCORED_WINDOWS = 3
"""A mark scores the mean of this many best windows, as a fragment matches no more."""
CHUNK_SIZE = 8192
SCALE_BONUS = 0.7
"""In standard deviations, for a pair of windows whose sides agree with the marks' known sizes."""


@dataclass(frozen=True)
class MarkShortlist:
    centroids: np.ndarray
    starts: np.ndarray
    """The first index of each cluster in the other arrays."""
    descriptors: np.ndarray
    windows: np.ndarray
    """The index of each descriptor's mark times `WINDOW_COUNT`, plus that of its window."""
    sides_mm: np.ndarray

    @classmethod
    def build(cls, marks: np.ndarray) -> "MarkShortlist":
        descriptors = marks["descriptors"].reshape(-1, DESCRIPTOR_SIZE)
        centroids = _fit_centroids(descriptors)
        labels = _assign_clusters(descriptors, centroids)
        order = np.argsort(labels, kind="stable")
        sides_mm = marks["windows"][..., 2] * marks["size_mm"][:, None]
        starts = np.searchsorted(labels[order], np.arange(len(centroids) + 1))
        return cls(centroids, starts, descriptors[order], order, sides_mm.ravel()[order])

    def select(self, query: MarkQuery, allowed: np.ndarray, count: int) -> np.ndarray:
        """Return the indices of the `count` most promising marks among those `allowed`."""
        if len(indices := np.flatnonzero(allowed)) <= count:
            return indices
        z_scores = np.sort(self.compute_z_scores(query)[indices], axis=1)
        scores = z_scores[:, -SCORED_WINDOWS:].mean(axis=1)
        return np.sort(indices[np.argpartition(-scores, count)[:count]])

    def compute_z_scores(self, query: MarkQuery) -> np.ndarray:
        """Return how unusually similar each window of each mark is to some window of `query`."""
        inverses = np.argsort(get_orientation_permutations(), axis=1)
        probes = query.windows.descriptors[:, inverses].reshape(-1, DESCRIPTOR_SIZE)
        probe_sides_mm = np.repeat(query.windows.sides * query.mark["size_mm"], len(inverses))
        count = min(PROBE_COUNT, len(probes))
        nearest = np.argpartition(-(self.centroids @ probes.T), count - 1, axis=1)[:, :count]
        similarities, matched = np.empty(len(self.windows)), np.empty(len(self.windows), np.intp)
        for indices, (start, end) in zip(nearest, pairwise(self.starts.tolist()), strict=True):
            products = self.descriptors[start:end].astype(np.float32) @ probes[indices].T
            best = products.argmax(axis=1)
            similarities[start:end] = products[np.arange(end - start), best]
            matched[start:end] = indices[best]
        # Clusters of plain shapes, such as one straight wire, are similar to every query.
        sizes = np.diff(self.starts)
        labels = np.repeat(np.arange(len(sizes)), sizes)
        means = (np.bincount(labels, similarities, len(sizes)) + 5 * similarities.mean()) / (
            sizes + 5
        )
        similarities -= means[labels]
        agrees = np.abs(np.log(self.sides_mm / probe_sides_mm[matched])) < MAX_SCALE_ERROR
        z_scores = np.empty_like(similarities)
        z_scores[self.windows] = similarities / (similarities.std() + 1e-9) + SCALE_BONUS * agrees
        return z_scores.reshape(-1, WINDOW_COUNT)


def _fit_centroids(descriptors: np.ndarray) -> np.ndarray:
    """Return unit vectors by spherical k-means on a sample of `descriptors`."""
    sample = descriptors[:: len(descriptors) // TRAINING_WINDOWS + 1].astype(np.float32)
    count = min(len(descriptors) // WINDOWS_PER_CLUSTER + 1, MAX_CLUSTERS)
    if not len(sample):
        return np.zeros((1, DESCRIPTOR_SIZE), np.float32)
    centroids = np.random.default_rng(0).permutation(sample)[:count]
    for _ in range(TRAINING_ITERATIONS):
        centroids /= np.linalg.norm(centroids, axis=1, keepdims=True) + np.float32(1e-9)
        np.add.at(centroids, _assign_clusters(sample, centroids), sample)
    return centroids / (np.linalg.norm(centroids, axis=1, keepdims=True) + np.float32(1e-9))


def _assign_clusters(descriptors: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    labels = np.empty(len(descriptors), np.intp)
    for start in range(0, len(descriptors), CHUNK_SIZE):
        chunk = slice(start, start + CHUNK_SIZE)
        labels[chunk] = (descriptors[chunk].astype(np.float32) @ centroids.T).argmax(axis=1)
    return labels
