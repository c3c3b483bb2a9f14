"""Sample patches of an image's writing, and measure its strokes with a threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from archivetool.analyses.segmentation.ink.features import (
    compute_darkness,
    estimate_ink_contrast,
    estimate_stroke_width_px,
)
from archivetool.imaging.resample import choose_reduction
from archivetool.interfaces import Image, Region

PATCH_PX = 160
PATCH_COUNT_RANGE = (4, 14)
PATCH_AREA_FRACTION = 0.06
"""The fraction of the image that the patches cover, within `PATCH_COUNT_RANGE`."""
GRID_CELLS = 32
OUTSIDE_PAGE_WEIGHT = 0.2
MAX_STROKE_PX = 6.0
MIN_WORKING_SIDE_PX = 300


class StrokeStatistics(NamedTuple):
    reduction: int
    """The power of two by which the image is downsampled to its working scale."""
    contrast: float
    stroke_px: float
    patches: np.ndarray
    """The RGB patches at the working scale on which the strokes were measured."""


def estimate_stroke_statistics(image: Image, overview: np.ndarray) -> StrokeStatistics:
    """Halve `image` until Otsu's threshold gives strokes of at most `MAX_STROKE_PX`."""
    centres, reduction = select_patch_centres(image, overview), 1
    while True:
        patches = read_patches(image, centres, reduction)
        contrast, stroke_px = measure_thresholded_strokes(patches)
        if stroke_px <= MAX_STROKE_PX or reduction >= choose_reduction(image, MIN_WORKING_SIDE_PX):
            return StrokeStatistics(reduction, contrast, stroke_px, patches)
        reduction *= 2


def measure_thresholded_strokes(patches: np.ndarray) -> tuple[float, float]:
    """Return the contrast and the stroke width in px of the dark marks in RGB `patches`."""
    darkness = np.stack([compute_darkness(patch) for patch in patches])
    marks = darkness > compute_otsu_threshold(darkness)
    return estimate_ink_contrast(darkness[marks]), estimate_stroke_width_px(marks) or 0


def compute_otsu_threshold(darkness: np.ndarray) -> float:
    levels = (darkness.clip(0, 1) * 255).astype(np.uint8).reshape(1, -1)
    return (cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[0] + 1) / 255


def select_patch_centres(
    image: Image, overview: np.ndarray, page_polygons: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """Return full-size (x, y) points, spread over the most textured fifth of `image`.

    Points inside `page_polygons`, which are in pixels of `overview`, are preferred. An inverted
    image gives the same points.
    """
    grey = cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY)
    size = np.array(grey.shape[::-1])
    grid = np.maximum(size * GRID_CELLS // size.max(), 1)
    # An edge has a gradient along one axis, and writing along both.
    gradients = (cv2.convertScaleAbs(axis, alpha=0.25) for axis in cv2.spatialGradient(grey))
    texture = np.minimum(*(_average_cells(gradient, grid) for gradient in gradients))
    page_mask = np.zeros(texture.shape, np.uint8)
    for polygon in page_polygons:
        cv2.fillPoly(page_mask, [(polygon * grid / size).astype(np.int32)], 1)
    texture[cv2.erode(page_mask, np.ones((3, 3), np.uint8)) == 0] *= OUTSIDE_PAGE_WEIGHT
    ranked = np.argsort(-texture, axis=None, kind="stable")[: max(texture.size // 5, 1)]
    ranked = ranked[texture.flat[ranked] >= 0.3 * texture.flat[ranked[min(2, len(ranked) - 1)]]]
    count = image.width * image.height * PATCH_AREA_FRACTION // PATCH_PX**2
    ranks = np.linspace(0, len(ranked), int(np.clip(count, *PATCH_COUNT_RANGE)), endpoint=False)
    cells = np.column_stack(np.unravel_index(ranked[np.unique(ranks.astype(int))], texture.shape))
    return (cells[:, ::-1] + 0.5) / grid * (image.width, image.height)


def read_patches(image: Image, centres: np.ndarray, reduction: int) -> np.ndarray:
    """Return a stack of RGB patches of at most `PATCH_PX` a side around `centres`."""
    size = np.array([image.width, image.height])
    extent = np.minimum(size, PATCH_PX * reduction)
    corners = (centres - extent / 2).clip(0, size - extent).astype(int) // reduction * reduction
    return np.stack(
        [image.read(Region(*corner, *extent.tolist()), reduction) for corner in corners.tolist()]
    )


def _average_cells(plane: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Return the mean of the 8-bit `plane` in each cell of a (columns, rows) `grid`."""
    columns, rows = (
        np.linspace(0, side, count + 1).astype(int)
        for side, count in zip(plane.shape[::-1], grid, strict=True)
    )
    sums = np.diff(np.diff(cv2.integral(plane)[np.ix_(rows, columns)], axis=0), axis=1)
    return sums / np.outer(np.diff(rows), np.diff(columns)).clip(1)
