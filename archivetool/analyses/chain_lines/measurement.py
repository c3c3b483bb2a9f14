"""Measure the chain lines of one leaf on its plane, and build the leaf's record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from archivetool.analyses.chain_lines.curl import find_curled_intervals
from archivetool.analyses.chain_lines.fingerprint import extract_fingerprint
from archivetool.analyses.chain_lines.geometry import (
    Polyline,
    apply_homography,
    compute_bend,
    compute_mean_direction,
    fit_segment,
    map_polylines,
    sort_polylines,
)
from archivetool.analyses.chain_lines.intervals import (
    NOMINAL_INTERVAL_MM,
    build_review_notes,
    compute_typical_interval,
)
from archivetool.analyses.chain_lines.laid_lines import LaidField, measure_laid_field
from archivetool.analyses.chain_lines.plane import Camera, PlaneFit, fit_plane
from archivetool.analyses.chain_lines.plane_cues import (
    find_edge_cues,
    get_chain_cues,
    measure_laid_cues,
)
from archivetool.analyses.chain_lines.rectification import RectifiedImage
from archivetool.analyses.chain_lines.views import read_base_view
from archivetool.imaging.formation import extract_formation
from archivetool.interfaces import Image
from archivetool.records.base import Note
from archivetool.records.chain_lines import CURLED_LEAF, ChainLine, LaidLines, Leaf
from archivetool.records.ruler import Ruler

MAX_POINTS = 24
MIN_POSITION_SIGMA_MM, FAINT_POSITION_SIGMA_MM, BEND_SIGMA_FRACTION = 0.04, 0.2, 0.12
"""The error model of a line's position: a floor, a term for low confidence, and one for bends."""
USER_POSITION_SIGMA_MM = 0.15


@dataclass(frozen=True)
class LeafGeometry:
    """The plane and the laid lines of a leaf."""

    image: Image
    ruler: Ruler | None
    plane: PlaneFit
    to_field: np.ndarray
    """The homography from `image` to the frontal image in which `field` was measured."""
    field: LaidField
    intervals_px: np.ndarray
    """The intervals on the plane of the lines that the geometry was measured from."""


def measure_geometry(
    image: Image, polylines: Sequence[Polyline], ruler: Ruler | None
) -> LeafGeometry:
    """Fit the plane of the leaf that has `polylines`, and measure its laid lines on that plane."""
    polylines, intervals = sort_polylines(polylines)
    spacing_px = compute_typical_interval(intervals)
    field = measure_laid_field(image, polylines, spacing_px)
    cues = [
        *get_chain_cues(polylines, spacing_px),
        *measure_laid_cues(field, spacing_px),
        *find_edge_cues(read_base_view(image), polylines, spacing_px),
    ]
    camera = Camera.estimate(
        image.width, image.height, spacing_px, image.resolution_metadata.focal_length_35mm
    )
    plane, to_field = fit_plane(cues, ruler, camera), np.eye(3)
    if plane.tilt_degrees:
        points = np.concatenate([line.points for line in polylines])
        rectified = RectifiedImage(image, plane.homography, points)
        to_field = rectified.from_image
        polylines, intervals = sort_polylines(map_polylines(to_field, polylines))
        field = measure_laid_field(rectified, polylines, compute_typical_interval(intervals))
    return LeafGeometry(image, ruler, plane, to_field, field, intervals)


def build_leaf(polylines: Sequence[Polyline], geometry: LeafGeometry | None) -> Leaf:
    """Return the record of `polylines`, in image pixels. A single line has no `geometry`."""
    polylines, image_intervals = sort_polylines(polylines)
    direction = compute_mean_direction(polylines)
    is_vertical = abs(direction[1]) >= abs(direction[0])
    leaf = Leaf(
        lines=[_build_line_record(polyline) for polyline in polylines],
        orientation="vertical" if is_vertical else "horizontal",
        paper_type="laid",
    )
    if not geometry:
        return leaf
    frontal_lines = map_polylines(geometry.to_field, polylines)
    crossings = _compute_middle_crossings(frontal_lines)
    intervals = np.linalg.norm(np.diff(crossings, axis=0), axis=1)
    field = _select_field_lines(geometry.field, frontal_lines)
    is_curled = find_curled_intervals(intervals, field)
    from_field = np.linalg.inv(geometry.to_field)
    sigmas = _compute_sigmas(
        frontal_lines, intervals, apply_homography(from_field, crossings), geometry
    )
    leaf.intervals_px = intervals.round(2).tolist()
    leaf.interval_uncertainty_px = np.where(is_curled, None, sigmas.round(3)).tolist()
    leaf.plane = geometry.plane.create_record()
    leaf.needs_review = build_review_notes(polylines, intervals) + _build_curl_notes(is_curled)
    if field.period_px:
        orientation = "horizontal" if is_vertical else "vertical"
        leaf.laid_lines = LaidLines(period_px=round(field.period_px, 3), orientation=orientation)
    if fingerprint := extract_fingerprint(field):
        knots = apply_homography(from_field, np.array(fingerprint.knots))
        fingerprint.knots = [(x, y) for x, y in knots.round(1).tolist()]
        leaf.fingerprint = fingerprint
    leaf.formation = extract_formation(
        geometry.image,
        compute_typical_interval(image_intervals),
        [line.points for line in polylines],
    )
    return leaf


def _compute_middle_crossings(polylines: Sequence[Polyline]) -> np.ndarray:
    """Return where the straight fit of each of `polylines` crosses the middle of the leaf."""
    direction = compute_mean_direction(polylines)
    ends = np.array([fit_segment(line.points) for line in polylines])
    offsets = ends @ direction
    fractions = (np.median(offsets, axis=0).mean() - offsets[:, :1]) / np.diff(offsets)
    return ends[:, 0] + fractions * (ends[:, 1] - ends[:, 0])


def _select_field_lines(field: LaidField, polylines: Sequence[Polyline]) -> LaidField:
    """Return `field` with those of `polylines` that it contains, in the direction of its view."""
    width = field.texture.shape[1]
    selected = []
    for line in polylines:
        x, y = field.view.map_from_image(line.points).T
        if x.min() >= -1 and x.max() <= width:
            selected.append(line._replace(points=line.points[np.argsort(y)]))
    return replace(field, polylines=selected)


def _compute_sigmas(
    polylines: Sequence[Polyline],
    intervals: np.ndarray,
    crossings: np.ndarray,
    geometry: LeafGeometry,
) -> np.ndarray:
    """Return the uncertainty in pixels of `intervals`, which join the image's `crossings`.

    The plane's part is relative to the ruler or, without one, to the scale at the image centre.
    """
    px_per_mm = compute_typical_interval(intervals) / NOMINAL_INTERVAL_MM
    variances = np.array([_compute_position_variance(line, px_per_mm) for line in polylines])
    centre = np.array([geometry.image.width, geometry.image.height]) / 2
    reference = centre + np.outer([-1, 1], compute_mean_direction(polylines))
    if ruler := geometry.ruler:
        reference = np.array([ruler.start, ruler.end])
    segments = np.stack([crossings[:-1], crossings[1:]], axis=1)
    plane_sigmas = intervals * geometry.plane.compute_relative_sigmas(segments, reference)
    return np.sqrt(variances[:-1] + variances[1:] + plane_sigmas**2)


def _compute_position_variance(line: Polyline, px_per_mm: float) -> float:
    if len(line.points) == 2:  # drawn by a user, or fitted by ChainLineNet
        return (USER_POSITION_SIGMA_MM * px_per_mm) ** 2
    sigma_mm = np.hypot(MIN_POSITION_SIGMA_MM, FAINT_POSITION_SIGMA_MM * (1 - line.confidence))
    return (sigma_mm * px_per_mm) ** 2 + (BEND_SIGMA_FRACTION * compute_bend(line.points)) ** 2


def _build_curl_notes(is_curled: np.ndarray) -> list[Note]:
    if not (numbers := ", ".join(map(str, np.flatnonzero(is_curled) + 1))):
        return []
    message = (
        f"The leaf curls at interval {numbers}, which is foreshortened and has no millimetres. "
        "Photograph the leaf flat to measure it."
    )
    return [Note(code=CURLED_LEAF, message=message)]


def _build_line_record(polyline: Polyline) -> ChainLine:
    start, end = fit_segment(polyline.points).round(2).tolist()
    indices = np.unique(np.linspace(0, len(polyline.points) - 1, MAX_POINTS).round().astype(int))
    points = polyline.points[indices].round(1).tolist()
    return ChainLine(start=start, end=end, points=points, confidence=round(polyline.confidence, 3))
