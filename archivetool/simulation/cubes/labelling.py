"""Simulate user labels for a drawing."""

import cv2
import numpy as np

BRUSH_RADIUS_PX = 9


def sample_random_labels(
    truth: np.ndarray, rng: np.random.Generator, count: int = 100
) -> np.ndarray:
    """Return `count` uniformly sampled pixels of each class in `truth`, as in the paper."""
    labels = np.zeros_like(truth)
    for class_id in np.unique(truth[truth > 0]):
        pixels = np.flatnonzero(truth == class_id)
        labels.flat[rng.choice(pixels, min(count, len(pixels)), replace=False)] = class_id
    return labels


def sample_stroke_labels(
    truth: np.ndarray, rng: np.random.Generator, strokes: int = 3
) -> np.ndarray:
    """Return `strokes` short strokes inside each class of `truth`, near one corner."""
    labels, corner = np.zeros_like(truth), rng.integers(0, 2, 2) * np.array(truth.shape)
    for class_id in np.unique(truth[truth > 0]):
        region = (truth == class_id).astype(np.uint8)
        inner = cv2.erode(region, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        pixels = np.argwhere(inner if inner.any() else region)
        nearest = pixels[np.argsort(np.linalg.norm(pixels - corner, axis=1))]
        for centre in rng.choice(nearest[: len(pixels) // 3 + 1], strokes):
            offsets = pixels - centre
            near = np.linalg.norm(offsets, axis=1) <= BRUSH_RADIUS_PX
            normal = np.linalg.eigh(offsets[near].T @ offsets[near])[1][:, 0]
            labels[tuple(pixels[near & (np.abs(offsets @ normal) <= 1.5)].T)] = class_id
    return labels
