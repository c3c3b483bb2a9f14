"""Find ink without labels, as the clusters that are darker than the nearby stroke edges."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch

from archivetool.analyses.segmentation.ink.features import compute_darkness
from archivetool.analyses.segmentation.ink.stroke_estimation import (
    compute_otsu_threshold,
    estimate_stroke_statistics,
)
from archivetool.analyses.segmentation.ink.tiled_inference import (
    generate_ink_bands,
    suppress_components_without_core,
)
from archivetool.analyses.segmentation.unsupervised.clustering import Clustering
from archivetool.interfaces import Image

SUPERPIXEL_PX = 3
"""The superpixel side, which is below the stroke width at the working scale."""
FITTED_PATCH_COUNT = 4
EDGE_WINDOW_PX = 15
EDGE_DARKNESS_FRACTION = 0.72
"""A stroke ends at this fraction of the darkness at the steepest nearby edges."""
MIN_CONTRAST_FRACTION = 0.15
"""Darkness below this fraction of the ink contrast is paper texture."""
NOISE_DEVIATIONS = 4.5
"""Darkness within this many median deviations of the background is paper texture."""
SOLID_CONTRAST_FRACTION = 0.6
MIN_STEEPNESS = 0.22
"""A pixel paler than solid ink needs a nearby gradient of this fraction of the ink's gradient."""
CORE_STEEPNESS = 0.52
"""A component whose relative gradient is nowhere this large is bleed-through."""
MIN_GRADIENT = 0.4
"""The lower limit of the ink gradient estimate, which keeps the mask of a blank page empty."""
MIN_REMAINING_FRACTION = 0.2
"""A component is dropped if less than this fraction remains without its straight runs."""
MAX_STROKE_LENGTH_PX = 200
"""A longer straight run is a page edge, a gutter or ruling."""


def find_ink(image: Image, overview: np.ndarray, device: torch.device) -> Iterator[np.ndarray]:
    """Return the full-size ink mask of `image` in bands, fitting the clustering on `device`."""
    statistics = estimate_stroke_statistics(image, overview)
    patches = np.concatenate([compute_darkness(patch) for patch in statistics.patches])
    ink_mask = patches > compute_otsu_threshold(patches)
    paper = float(np.median(patches[~ink_mask]))
    contrast = statistics.contrast - paper
    noise_level = NOISE_DEVIATIONS * np.median(np.abs(patches[~ink_mask] - paper))
    min_darkness = max(MIN_CONTRAST_FRACTION * contrast, float(noise_level))
    ink_gradient = (
        np.quantile(_compute_gradient_magnitude(patches)[ink_mask], 0.9) if ink_mask.any() else 0
    )

    def compute_local_features(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the darkness of `rgb`, scaled to 0.5 at stroke edges, and its relative
        gradient."""
        darkness = compute_darkness(rgb) - paper
        steepness = _compute_gradient_magnitude(darkness) / max(float(ink_gradient), MIN_GRADIENT)
        weight, window = steepness**2 + 1e-6, (EDGE_WINDOW_PX,) * 2
        outline = (
            EDGE_DARKNESS_FRACTION * cv2.blur(weight * darkness, window) / cv2.blur(weight, window)
        )
        has_edge = cv2.dilate(steepness, np.ones((5, 5), np.uint8)) > MIN_STEEPNESS
        lower_bound = np.where(
            has_edge, min_darkness, max(SOLID_CONTRAST_FRACTION * contrast, min_darkness)
        )
        threshold = np.maximum(outline, lower_bound, dtype=np.float32)
        return (0.5 * darkness / threshold).clip(0, 1), steepness

    selected = statistics.patches[:: -(-len(statistics.patches) // FITTED_PATCH_COUNT)]
    fitted = np.stack([compute_local_features(patch)[0] for patch in selected])
    clustering = Clustering(fitted[..., None], SUPERPIXEL_PX, device)
    tones = clustering.compute_cluster_means(fitted)

    def compute_ink_scores(rgb: np.ndarray) -> np.ndarray:
        darkness, steepness = compute_local_features(rgb)
        # Averaging the pixel's darkness with its cluster's mean preserves hairlines.
        plane = tones[clustering(darkness[..., None])] + darkness - 1
        return suppress_components_without_core(
            plane, _remove_straight_lines(plane > 0), steepness > CORE_STEEPNESS
        )

    return generate_ink_bands(
        image,
        statistics.reduction,
        lambda tiles: np.stack([compute_ink_scores(tile) for tile in tiles]),
    )


def _compute_gradient_magnitude(plane: np.ndarray) -> np.ndarray:
    return cv2.magnitude(cv2.Sobel(plane, -1, 1, 0), cv2.Sobel(plane, -1, 0, 1))


def _remove_straight_lines(marks: np.ndarray) -> np.ndarray:
    """Return the mask `marks` without long horizontal and vertical runs and isolated pixels."""
    remaining = marks.view(np.uint8).copy()
    for line_shape in ((1, MAX_STROKE_LENGTH_PX), (MAX_STROKE_LENGTH_PX, 1)):
        normal_kernel = np.ones(np.where(np.equal(line_shape, 1), 3, 1), np.uint8)
        straight = cv2.morphologyEx(
            cv2.dilate(marks.view(np.uint8), normal_kernel),
            cv2.MORPH_OPEN,
            np.ones(line_shape, np.uint8),
            borderValue=0,
        )
        remaining[cv2.dilate(straight, normal_kernel) > 0] = 0
    _, labels = cv2.connectedComponents(marks.view(np.uint8))
    areas = np.bincount(labels.ravel()).clip(1)
    remaining_fraction = np.bincount(labels.ravel(), remaining.ravel()) / areas
    remaining[(remaining_fraction < MIN_REMAINING_FRACTION)[labels]] = 0
    has_neighbour = cv2.boxFilter(remaining, -1, (3, 3), normalize=False) > 1
    return remaining * has_neighbour
