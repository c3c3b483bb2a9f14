"""Detect a mount, board or cloth around the sheet, and model it as a second background."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from archivetool.analyses.layers.sheet.paper import (
    MIN_MARK_ABSORBANCE,
    PaperModel,
    average_broad_bins,
    downsample_planes,
    estimate_paper,
    interpolate_background,
    measure_deviation,
)
from archivetool.imaging.sheet import find_sheet_regions

MIN_GRADIENT = 0.02
"""The log-reflectance difference between grid points below which it is mount texture."""
MIN_BORDER_FRACTION = 0.2
"""The mount must cover this fraction of the frame's border, about one side."""
MIN_COMPONENT_POINTS = 200
MIN_SHEET_FRACTION = 0.1
MIN_STRAIGHT_FRACTION, STRAIGHT_TOLERANCE = 0.6, 1 / 64
"""The fraction of a sheet's edge that lies within the tolerance (a fraction of the frame's side)
of its minimum-area rectangle. The edge of a wash is less straight."""
MIN_MARKED_FRACTION = 0.005
"""A rectangle with fewer marked pixels is a colour swatch, not a sheet."""
MAX_PAPER_ABSORBANCE = 1.6
"""The paper's absorbance relative to its mount; 1.6 is a fifth of the reflectance."""
MAX_NOTCH_FRACTION = 0.05
"""The widest stroke that can cross the sheet's edge, as a fraction of the frame's side."""
PLATEAU_TOLERANCE = 0.025
"""The edge's blur ends where the median level is this close to its plateau on the paper."""
NEIGHBOUR_KERNEL = np.ones((3, 3), np.uint8)
EDGE_KERNEL = np.ones((7, 7), np.uint8)
"""The uncertainty of the sheet's edge on the grid."""


class Mount(NamedTuple):
    log_reflectance: np.ndarray
    """The mount's log reflectance, on the same grid as the paper's."""
    coverage: np.ndarray
    """One grid plane: 1 on the mount, 0 on the sheet, and 0.5 near the sheet's edge."""


def estimate_backgrounds(
    log_reflectance: np.ndarray, valid_mask: np.ndarray, shape: tuple[int, int]
) -> tuple[PaperModel, Mount | None]:
    """Return the paper and the mount, from `log_reflectance` (bins, rows, columns) on a grid."""
    broad = average_broad_bins(log_reflectance)
    for background in _find_border_backgrounds(broad, valid_mask):
        if (sheet := _find_sheet_mask(background)) is None:
            continue
        inner, outer = cv2.erode(sheet, EDGE_KERNEL), cv2.dilate(sheet, EDGE_KERNEL)
        if not (on_sheet := valid_mask & (inner > 0)).any():
            continue
        paper, background = (
            estimate_paper(log_reflectance, on_sheet, shape),
            background & (sheet == 0),
        )
        paper_grid = np.array(
            [cv2.resize(plane, valid_mask.shape[::-1]) for plane in paper.log_reflectance]
        )
        # Reject paper that marks enclose: it has no contrast against the sheet.
        edge_contrast = (paper_grid - log_reflectance)[:, background & (outer > 0)]
        if (
            paper.is_sheet
            and np.quantile(measure_deviation(edge_contrast), 0.2) > paper.tolerance
            and -np.median(edge_contrast) < MAX_PAPER_ABSORBANCE
            and (
                measure_deviation((paper_grid - log_reflectance)[:, on_sheet]) > MIN_MARK_ABSORBANCE
            ).mean()
            > MIN_MARKED_FRACTION
        ):
            coverage = 1 - (inner + outer)[None] / np.float32(2)
            return paper, Mount(
                downsample_planes(interpolate_background(log_reflectance, background)), coverage
            )
    return estimate_paper(log_reflectance, valid_mask, shape), None


def subtract_mount(
    absorbance: np.ndarray, contrast: np.ndarray, coverage: np.ndarray
) -> np.ndarray:
    """Return `absorbance` relative to the local background, with bins on axis 0.

    `contrast` is the mount's absorbance relative to the paper. Near the sheet's edge, any level
    between the two backgrounds is blank.
    """
    light, step = np.expm1(-absorbance), np.expm1(-contrast)
    lower, upper = step * (2 * coverage - 1).clip(0), step * (2 * coverage).clip(max=1)
    step = light.clip(np.minimum(lower, upper), np.maximum(lower, upper))
    # Do not divide by a dark background, which would amplify its noise.
    return -np.log1p(((light - step) / np.maximum(1 + step, 1)).clip(-0.996))


def refine_coverage(coverage: np.ndarray, paper_fraction: np.ndarray) -> np.ndarray:
    """Return `coverage` on a finer grid, with its uncertain zone narrowed to the edge's blur.

    On a dark mount, marks are between the two backgrounds, so they are lost within that zone.
    `paper_fraction` is (rows, columns, broad bins): 0 for the mount's level and 1 for the paper's.
    """
    coverage = cv2.resize(
        coverage, paper_fraction.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
    )
    is_sheet = ((paper_fraction.mean(axis=2) > 0.5) & (coverage < 1)) | (coverage == 0)
    # Closing fills the notches that dark strokes cut into the sheet.
    side = int(MAX_NOTCH_FRACTION * max(coverage.shape)) | 1
    padded = np.pad(is_sheet.view(np.uint8), side, mode="edge")
    padded = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    distance = cv2.distanceTransform(padded, cv2.DIST_L2, 3)[side:-side, side:-side]
    is_uncertain = (coverage > 0) & (distance > 0)
    depths, levels = np.ceil(distance[is_uncertain]), paper_fraction[is_uncertain].min(axis=1)
    if not depths.size:
        return coverage
    steps = np.unique(depths)
    profile = np.asarray(ndimage.median(levels, depths, steps))
    blur_px = steps[np.argmax(profile >= min(profile.max(), 1) - PLATEAU_TOLERANCE)] - 1
    return np.where(distance > blur_px, np.float32(0), coverage)


def measure_gradient(planes: np.ndarray) -> np.ndarray:
    """Return the largest range of any of `planes` within each 3 x 3 neighbourhood."""
    return np.max(
        [cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, NEIGHBOUR_KERNEL) for plane in planes], axis=0
    )


def _find_sheet_mask(background: np.ndarray) -> np.ndarray | None:
    """Return the mask of a large rectangle that fills most of the non-`background` area."""
    foreground = cv2.morphologyEx((~background).view(np.uint8), cv2.MORPH_OPEN, EDGE_KERNEL)
    regions = find_sheet_regions(foreground, MIN_SHEET_FRACTION)
    if not regions or (sheet := regions[0].draw_mask()).sum() < foreground.sum() / 2:
        return None
    rim = (cv2.dilate(sheet, NEIGHBOUR_KERNEL) > sheet) & background
    sides = regions[0].draw_rectangle(2 * math.ceil(STRAIGHT_TOLERANCE * max(sheet.shape)))
    if sides[rim].sum() < MIN_STRAIGHT_FRACTION * max(rim.sum(), min(sheet.shape)):
        return None
    return cv2.erode(sheet, NEIGHBOUR_KERNEL)  # the gradient extends one point into the mount


def _find_border_backgrounds(broad: np.ndarray, valid_mask: np.ndarray) -> Iterator[np.ndarray]:
    """Yield masks of uniform areas along the border. The longest may be the sheet itself."""
    steps = measure_gradient(broad)
    border = np.ones_like(valid_mask)
    border[1:-1, 1:-1] = False
    threshold = max(2.5 * np.quantile(steps[border], 0.3), MIN_GRADIENT)
    components = cv2.connectedComponents(
        (valid_mask & (steps < threshold)).view(np.uint8), connectivity=4
    )[1]
    sizes = np.bincount(components.ravel())
    lengths = np.bincount(components[border], minlength=len(sizes))
    component_ids = 1 + np.flatnonzero((sizes[1:] > MIN_COMPONENT_POINTS) | (lengths[1:] > 0))
    mean_levels = np.transpose([ndimage.mean(plane, components, component_ids) for plane in broad])
    for longest in np.argsort(-lengths[component_ids])[:3]:
        # The sheet or a ruled border may split the mount into several components.
        matching = component_ids[
            np.abs(mean_levels - mean_levels[longest]).max(axis=1) < 2 * threshold
        ]
        if lengths[matching].sum() > MIN_BORDER_FRACTION * border.sum():
            yield np.isin(components, matching)
