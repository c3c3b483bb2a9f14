"""Convert a leaf's measurements to millimetres. No image is needed, so no model is rerun."""

import math
from collections.abc import Sequence

from archivetool.records.base import Note, Point
from archivetool.records.chain_lines import UNCERTAIN_PLANE, Leaf

MAX_RELATIVE_UNCERTAINTY = 0.016
"""On a tilted leaf, an interval whose uncertainty exceeds this fraction of the spacing is null."""


def get_typical_interval_px(leaf: Leaf | None) -> float | None:
    if not leaf or not leaf.intervals_px:
        return None
    from archivetool.analyses.chain_lines.intervals import compute_typical_interval

    return compute_typical_interval(leaf.intervals_px)


def map_to_plane(leaf: Leaf | None, points: Sequence[Point]) -> list[Point]:
    """Return the image's `points` on the plane of `leaf`."""
    if not leaf or not leaf.plane:
        return list(points)
    import numpy as np

    from archivetool.analyses.chain_lines.geometry import apply_homography

    mapped = apply_homography(np.array(leaf.plane.homography), np.array(points))
    return [(x, y) for x, y in mapped.tolist()]


def compute_depth_gradient(leaf: Leaf | None) -> float:
    """Return the relative change per pixel of the distance between the camera and `leaf`."""
    return math.hypot(*leaf.plane.homography[2][:2]) if leaf and leaf.plane else 0


def apply_scale[LeafT: Leaf](leaf: LeafT, px_per_mm: float | None, relative_sigma: float) -> LeafT:
    """Return a copy of `leaf` at `px_per_mm`, a scale whose uncertainty is `relative_sigma`."""
    notes = [note for note in leaf.needs_review if note.code != UNCERTAIN_PLANE]
    leaf = leaf.model_copy(
        update={"intervals_mm": None, "interval_uncertainty_mm": None, "needs_review": notes}
    )
    if px_per_mm and len(leaf.interval_uncertainty_px) == len(leaf.intervals_px):
        _convert_intervals(leaf, px_per_mm, relative_sigma)
    elif px_per_mm:  # results of release 0.2.0 and earlier have no uncertainties
        leaf.intervals_mm = [round(interval / px_per_mm, 2) for interval in leaf.intervals_px]
    if laid_lines := leaf.laid_lines:
        has_scale = px_per_mm and leaf.intervals_mm is not None
        density = (
            round(20 * px_per_mm / laid_lines.period_px, 2) if px_per_mm and has_scale else None
        )
        leaf.laid_lines = laid_lines.model_copy(update={"per_20mm": density})
    return leaf


def _convert_intervals(leaf: Leaf, px_per_mm: float, relative_sigma: float) -> None:
    """Set the intervals of `leaf` in millimetres, with null for each that is not reliable."""
    limit_px = (
        MAX_RELATIVE_UNCERTAINTY * (get_typical_interval_px(leaf) or 0) if leaf.plane else math.inf
    )
    sigmas_px = [
        None if sigma is None else math.hypot(sigma, interval * relative_sigma)
        for interval, sigma in zip(leaf.intervals_px, leaf.interval_uncertainty_px, strict=True)
    ]
    if leaf.plane and any(sigma and sigma > limit_px for sigma in sigmas_px):
        message = (
            f"The camera was tilted by about {leaf.plane.tilt_degrees:.0f} degrees, and the scale "
            "is too uncertain for some intervals. Photograph the leaf from straight above, or "
            "whole with a ruler beside it."
        )
        leaf.needs_review.append(Note(code=UNCERTAIN_PLANE, message=message))
    sigmas_mm = [
        round(sigma / px_per_mm, 3) if sigma and sigma <= limit_px else None for sigma in sigmas_px
    ]
    if any(sigmas_mm) or not sigmas_mm:
        leaf.interval_uncertainty_mm = sigmas_mm
        leaf.intervals_mm = [
            round(interval / px_per_mm, 2) if sigma else None
            for interval, sigma in zip(leaf.intervals_px, sigmas_mm, strict=True)
        ]
