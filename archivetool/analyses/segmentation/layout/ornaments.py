"""Converts the ornament network's maps to initials and graphics."""

import cv2
import numpy as np

from archivetool.analyses.segmentation.layout.shapes import (
    DetectedOrnament,
    OrnamentType,
    compute_probabilities,
    expand_to_pixel_edges,
    simplify_outline,
    split_instances,
    trace_outline,
)
from archivetool.imaging.resample import rescale_points

UPSAMPLING = 2
MIN_GRAPHIC_PROBABILITY = 0.6
MIN_JOINING_CORE, MIN_JOINING_GRAPHIC = 0.25, 0.8
"""A core this faint still joins the figures of one plate, while initials must stay apart."""
MIN_CORE_CELLS = 12
MAX_CORE_EXTENSION = 0.4
"""How far a shape may extend past each side of its core, relative to the core's size."""
MIN_LINE_FILL = {"initial": 0.45, "graphic": 0.3}
"""A row or column is in the box if it is this full relative to the fullest; a flourish is not."""
MIN_BOX_FILL = 0.75
"""A graphic that fills less of its box, such as a border, is reported by its outline."""
MIN_HOLE_FRACTION = 0.2
"""A smaller hole, relative to a graphic's area, is a pale part of the picture."""


def extract_ornaments(logits: np.ndarray, size: np.ndarray) -> list[DetectedOrnament]:
    """Return every candidate in an image of `size`, from top to bottom, whatever its confidence."""
    if not ((logits[0] > 0) & (logits[2] > 0)).any():
        return []
    grid_size = UPSAMPLING * np.array(logits.shape[:0:-1])
    ornament, graphic, core = compute_probabilities(logits, grid_size)
    inside, firm_cores = ornament > 0.5, core > 0.5
    cores = firm_cores | (inside & (core > MIN_JOINING_CORE) & (graphic > MIN_JOINING_GRAPHIC))
    candidates = []
    for mask in split_instances(inside, cores, MIN_CORE_CELLS):
        if len(core_probabilities := core[mask & firm_cores]) < MIN_CORE_CELLS:
            continue
        confidence, core_mask = float(np.quantile(core_probabilities, 0.75)), mask & cores
        is_graphic = graphic[core_mask].mean() > MIN_GRAPHIC_PROBABILITY
        ornament_type: OrnamentType = "graphic" if is_graphic else "initial"
        for part in _split_around_hole(mask & _compute_extent_mask(core_mask)):
            if part.any():
                polygon = rescale_points(_fit_polygon(part, ornament_type), size / grid_size)
                candidates.append(DetectedOrnament(ornament_type, polygon, confidence))
    return sorted(candidates, key=lambda candidate: candidate.polygon[:, 1].min())


def _compute_extent_mask(core_mask: np.ndarray) -> np.ndarray:
    """Return the box that the ornament of `core_mask` may fill, without flourishes or stamps."""
    x, y, width, height = cv2.boundingRect(core_mask.view(np.uint8))
    x_margin, y_margin = (round(side * MAX_CORE_EXTENSION) + 2 for side in (width, height))
    box = np.zeros_like(core_mask)
    box[
        max(y - y_margin, 0) : y + height + y_margin, max(x - x_margin, 0) : x + width + x_margin
    ] = True
    return box


def _fit_polygon(mask: np.ndarray, ornament_type: OrnamentType) -> np.ndarray:
    """Return the box of the dense part of `mask`, or the outline of an irregular graphic."""
    (left, right), (top, bottom) = (
        np.flatnonzero(sums > MIN_LINE_FILL[ornament_type] * sums.max())[[0, -1]]
        for sums in (mask.sum(axis=0), mask.sum(axis=1))
    )
    boxed = mask[top : bottom + 1, left : right + 1]
    if ornament_type == "graphic" and boxed.sum() < MIN_BOX_FILL * max(boxed.size, mask.sum()):
        return simplify_outline(trace_outline(mask))
    return expand_to_pixel_edges(
        np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    )


def _split_around_hole(mask: np.ndarray) -> list[np.ndarray]:
    """Split a border that surrounds the text into its four sides, since a polygon has no hole."""
    contours, tree = cv2.findContours(mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    holes = [contour for contour, links in zip(contours, tree[0], strict=True) if links[3] >= 0]
    hole = max(holes, key=cv2.contourArea, default=None)
    if hole is None or cv2.contourArea(hole) < MIN_HOLE_FRACTION * np.count_nonzero(mask):
        return [mask]
    left, top, width, height = cv2.boundingRect(hole)
    rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
    is_left, is_right = columns < left + 1, columns >= left + width - 1
    is_between, is_above = ~(is_left | is_right), rows < top + height // 2
    return [
        mask & side for side in (is_left, is_right, is_between & is_above, is_between & ~is_above)
    ]
