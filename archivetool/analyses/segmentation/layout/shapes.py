"""The results of layout analysis, and the conversion of masks to polygons."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from archivetool.records.base import Note

OUTLINE_TOLERANCE = 0.003
"""How far a polygon may deviate from an outline, as a fraction of the outline's length."""

OrnamentType = Literal["initial", "graphic"]


class DetectedOrnament(NamedTuple):
    type: OrnamentType
    polygon: np.ndarray
    confidence: float


class Layout(NamedTuple):
    pages: list[np.ndarray]
    ornaments: list[DetectedOrnament]
    review_notes: Sequence[Note] = ()


def iterate_components(mask: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a boolean mask for each 4-connected component of `mask`."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    return (labels == label for label in range(1, count))


def split_instances(
    mask: np.ndarray, cores: np.ndarray, min_core_area: float
) -> Iterator[np.ndarray]:
    """Yield a mask for each core of `min_core_area`, dividing a component among its cores."""
    for component in iterate_components(mask):
        _, labels, statistics, _ = cv2.connectedComponentsWithStats(
            (cores & component).view(np.uint8)
        )
        core_labels = 1 + np.flatnonzero(statistics[1:, cv2.CC_STAT_AREA] >= min_core_area)
        if len(core_labels) == 1:
            yield component
        elif len(core_labels) > 1:
            # A core is a fixed fraction of its shape, so a large one extends further.
            distances = [
                cv2.distanceTransform((labels != label).view(np.uint8), cv2.DIST_C, 3)
                / np.sqrt(statistics[label, 2:4].min())
                for label in core_labels
            ]
            nearest = np.argmin(distances, axis=0)
            yield from (component & (nearest == index) for index in range(len(core_labels)))


def compute_probabilities(logits: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Resize each plane of `logits` to `size` (width, height), and apply the logistic function."""
    return 0.5 + 0.5 * np.tanh(np.stack([cv2.resize(plane, size) for plane in logits]) / 2)


def trace_outline(mask: np.ndarray) -> np.ndarray:
    """Return the boundary pixels of the largest component of `mask`, as x and y."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return max(contours, key=cv2.contourArea)[:, 0].astype(np.float32)


def simplify_outline(outline: np.ndarray) -> np.ndarray:
    """Return a polygon with few vertices that is within `OUTLINE_TOLERANCE` of `outline`."""
    tolerance = max(OUTLINE_TOLERANCE * cv2.arcLength(outline, True), 1)
    polygon = cv2.approxPolyDP(outline, tolerance, True)[:, 0]
    return expand_to_pixel_edges(
        polygon if len(polygon) > 2 else cv2.boxPoints(cv2.minAreaRect(outline))
    )


def expand_to_pixel_edges(polygon: np.ndarray) -> np.ndarray:
    """Move `polygon` from the centres of a mask's outermost pixels to their outer edges."""
    return polygon + 0.5 * np.sign(polygon - polygon.mean(axis=0))
