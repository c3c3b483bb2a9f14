"""Find the whole white tile from a region inside it, so that it is not analysed as a background."""

import cv2
import numpy as np

from archivetool.analyses.layers.sheet.mount import EDGE_KERNEL, MIN_GRADIENT, measure_gradient
from archivetool.analyses.layers.sheet.paper import average_broad_bins
from archivetool.imaging.sheet import find_sheet_regions

MAX_AREA_FRACTION = 0.4
MIN_CONVEXITY = 0.9
"""A tile fills its convex hull. Blank paper between strokes does not."""
MAX_MARKED_FRACTION = 0.02
"""A uniform area with more holes than this is paper with marks on it."""


def find_white_tile(log_reflectance: np.ndarray, seed_mask: np.ndarray) -> np.ndarray:
    """Return the mask of the tile that contains `seed_mask`; it is empty if that is blank paper.

    `log_reflectance` is (bins, rows, columns), on the same grid as the masks.
    """
    no_tile = np.zeros_like(seed_mask)
    if not seed_mask.any():
        return no_tile
    gradient = measure_gradient(average_broad_bins(log_reflectance))
    is_flat = gradient < max(2.5 * np.median(gradient[seed_mask]), MIN_GRADIENT)
    components = cv2.connectedComponents(is_flat.view(np.uint8), connectivity=4)[1]
    uniform = components == np.bincount(components[seed_mask & is_flat]).argmax()
    outline = find_sheet_regions(uniform, 0)[0]
    area, hull = outline.draw_mask().sum(), outline.draw_mask(convex=True)
    is_tile = (
        MIN_CONVEXITY * hull.sum() <= area <= MAX_AREA_FRACTION * uniform.size
        and uniform.sum() >= (1 - MAX_MARKED_FRACTION) * area
    )
    return cv2.dilate(hull, EDGE_KERNEL, iterations=2) > 0 if is_tile else no_tile
