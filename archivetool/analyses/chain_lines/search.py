"""Find candidate chain lines of unknown spacing, direction and polarity."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from archivetool.analyses.chain_lines.features import (
    WORKING_SPACING_PX,
    compute_features,
    compute_local_contrast,
    is_ink_bright,
)
from archivetool.analyses.chain_lines.geometry import Polyline, compute_mean_direction
from archivetool.analyses.chain_lines.intervals import compute_typical_interval, is_typical
from archivetool.analyses.chain_lines.line_selection import select_lines
from archivetool.analyses.chain_lines.prediction import (
    Forward,
    ProbabilityMaps,
    get_cell_centres,
    predict_probabilities,
)
from archivetool.analyses.chain_lines.ridges import Ridges, centre_traces, measure_ridges
from archivetool.analyses.chain_lines.rotation import estimate_rotations
from archivetool.analyses.chain_lines.tracing import Trace, trace_lines
from archivetool.analyses.chain_lines.views import (
    View,
    get_frame,
    intersect_polygons,
    make_overview,
    read_base_view,
    read_view_at_step,
)
from archivetool.interfaces import Image

SMALLEST_SIDE_PX = 240
MIN_SEARCH_CONFIDENCE = 0.25
"""The mean confidence at which candidates of the pyramid search are refined."""
SEARCH_LOGIT_BIAS = 0.7
"""Added to the log odds of traces, so that the classifier gets to decide on faint lines."""
EARLY_STOP_CONFIDENCE, EARLY_STOP_LINE_COUNT = 0.8, 4
COMPLETE_CONFIDENCE = 0.85
MIN_PROBED_PIXELS, PROBE_HEIGHT_PX = 1_000_000, 384
MARGIN_INTERVALS = 0.4
MAX_REFINEMENT_PIXELS = 4_000_000


@dataclass(frozen=True)
class LineCandidates:
    """Near-vertical traces in `view`."""

    view: View
    traces: list[Trace]
    wires_bright: bool
    paper: np.ndarray
    """The paper probability of each cell of `view`."""
    ridges: Ridges | None = None
    """The pixel evidence for each trace. Only refined candidates have it."""

    @property
    def confidence(self) -> float:
        return float(np.mean([trace.confidence for trace in self.traces]))

    @property
    def score(self) -> float:
        """The total length of the traces in image pixels, weighted by squared confidence."""
        return sum(trace.length * trace.confidence**2 for trace in self.traces) * self.view.step_px

    @property
    def is_conclusive(self) -> bool:
        return (
            self.confidence >= EARLY_STOP_CONFIDENCE and len(self.traces) >= EARLY_STOP_LINE_COUNT
        )

    @property
    def is_complete(self) -> bool:
        """Whether all lines are clear and evenly spaced, which makes a second pass needless."""
        intervals = np.diff([trace.position for trace in self.traces])
        is_even = is_typical(intervals / compute_typical_interval(intervals)).all()
        is_clear = all(trace.confidence >= COMPLETE_CONFIDENCE for trace in self.traces)
        return bool(self.is_conclusive and is_even and is_clear)

    @property
    def spacing_px(self) -> float:
        intervals = np.diff([trace.position for trace in self.traces])
        return compute_typical_interval(intervals) * self.view.step_px

    def get_outline(self) -> np.ndarray:
        """Return points, in image pixels, whose convex hull holds the paper and the traces."""
        is_paper = cv2.blur(self.paper, (1, 3))[:, ::8] > 0.3
        paper_points = get_cell_centres(*np.nonzero(is_paper)[::-1]) * (8, 1)
        points = np.concatenate([paper_points, *(trace.points for trace in self.traces)])
        hull = cv2.convexHull(self.view.map_to_image(points).astype(np.float32))
        margins = (
            MARGIN_INTERVALS * self.spacing_px * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
        )
        return (hull + margins).reshape(-1, 2)

    def get_polylines(self) -> list[Polyline]:
        """Return the traces in image pixels."""
        return [
            Polyline(self.view.map_to_image(trace.points), trace.confidence)
            for trace in self.traces
        ]


def find_candidates(
    image: Image, predictor: Forward, region: np.ndarray | None = None
) -> LineCandidates | None:
    """Return the best line set inside `region`, a convex polygon that defaults to the frame."""
    polygon = get_frame(image) if region is None else intersect_polygons(get_frame(image), region)
    levels = [make_overview(read_base_view(image))]
    while max(levels[-1].pixels.shape) >= 2 * SMALLEST_SIDE_PX:
        levels.append(levels[-1].resize(0.5))
    best = _search_pyramid(levels, predictor, polygon, region is not None)
    if not best or best.confidence < MIN_SEARCH_CONFIDENCE:
        return None
    return refine_candidates(image, best, predictor, polygon)


def _search_pyramid(
    levels: list[View], predictor: Forward, polygon: np.ndarray, must_crop: bool
) -> LineCandidates | None:
    """Search each likely rotation from the coarsest of `levels` up, until it is conclusive."""
    best, best_axis = None, 0
    for angle in estimate_rotations(levels[max(len(levels) - 2, 0)]):
        direction, is_resampled = np.array([-math.sin(angle), math.cos(angle)]), angle or must_crop
        for level in levels[::-1]:
            view = (
                level.rotate_upright(direction, level.step_px, polygon) if is_resampled else level
            )
            if min(view.pixels.shape) < 32:
                continue
            level_features = _LevelFeatures(view)
            for axis in (best_axis, 1 - best_axis):
                if not _probe_band(view.transpose() if axis else view, predictor):
                    continue
                candidates = level_features.search(
                    axis, predictor, polygon if is_resampled else None
                )
                if candidates and (not best or candidates.score > best.score):
                    best, best_axis = candidates, axis
                if candidates and candidates.is_conclusive:
                    return best
    return best


def _probe_band(view: View, predictor: Forward) -> bool:
    """Return whether a band across the middle of a large `view` has vertical candidates."""
    height = len(view.pixels)
    if view.pixels.size < MIN_PROBED_PIXELS or height < 2 * PROBE_HEIGHT_PX:
        return True
    band = view.pixels[(height - PROBE_HEIGHT_PX) // 2 :][:PROBE_HEIGHT_PX]
    candidates = _LevelFeatures(View(np.ascontiguousarray(band), view.to_image)).search(
        0, predictor
    )
    return bool(candidates and candidates.confidence >= MIN_SEARCH_CONFIDENCE)


class _LevelFeatures:
    """One level of the pyramid. Its features are computed at most once for both axes."""

    def __init__(self, view: View) -> None:
        self._view = view

    @cached_property
    def _features(self) -> tuple[np.ndarray, bool]:
        pixels = self._view.pixels
        contrast = compute_local_contrast(pixels)
        if is_ink_bright(contrast):
            return compute_features(-pixels, -contrast), True
        return compute_features(pixels, contrast), False

    def search(
        self, axis: int, predictor: Forward, polygon: np.ndarray | None = None
    ) -> LineCandidates | None:
        """Return the candidates inside `polygon` that run down (`axis` 0) or across (1)."""
        features, is_inverted = self._features
        view = self._view.transpose() if axis else self._view
        (maps,) = predict_probabilities([features.swapaxes(1, 2) if axis else features], predictor)
        if polygon is not None:
            maps = ProbabilityMaps(*maps * _rasterise_polygon(polygon, view, maps.paper.shape))
        return _extract_candidates(view, maps.swap_polarity() if is_inverted else maps)


def _extract_candidates(
    view: View, maps: ProbabilityMaps, is_lenient: bool = False
) -> LineCandidates | None:
    wires_bright = bool(np.square(maps.bright).sum() > np.square(maps.dark).sum())
    traces = trace_lines(maps.bright if wires_bright else maps.dark, maps.paper)
    traces = (not is_lenient and select_lines(traces)) or select_lines(traces, SEARCH_LOGIT_BIAS)
    return LineCandidates(view, traces, wires_bright, maps.paper) if traces else None


def refine_candidates(
    image: Image, initial: LineCandidates, predictor: Forward, polygon: np.ndarray
) -> LineCandidates | None:
    """Detect again in a view that is upright, cropped to the paper and at the working spacing."""
    bounding_points = initial.get_outline().clip(polygon.min(axis=0), polygon.max(axis=0))
    area_px = cv2.contourArea(cv2.convexHull(bounding_points.astype(np.float32)))
    step_px = max(
        initial.spacing_px / WORKING_SPACING_PX, math.sqrt(area_px / MAX_REFINEMENT_PIXELS)
    )
    source = read_view_at_step(image, step_px * 1.5)
    view = source.rotate_upright(
        compute_mean_direction(initial.get_polylines()), step_px, bounding_points
    )
    contrast = compute_local_contrast(view.pixels)
    features = compute_features(view.pixels, contrast)
    (positive,) = predict_probabilities([features], predictor)
    mask = _rasterise_polygon(polygon, view, positive.paper.shape)
    refined = _extract_candidates(view, ProbabilityMaps(*positive * mask), is_lenient=True)
    feature_maps = [features[0], features[1]]
    if not (refined and refined.is_complete):
        # The polarity of the ink cannot be estimated under a dense print, so both are blended.
        features = compute_features(-view.pixels, -contrast)
        (negative,) = predict_probabilities([features], predictor)
        maps = np.array([positive, negative.swap_polarity()]) * mask
        weights = np.square(np.square(maps[:, :2]).sum(axis=(1, 2, 3))) + 1e-9
        blended = ProbabilityMaps(*np.tensordot(weights / weights.sum(), maps, 1))
        refined = _extract_candidates(view, blended, is_lenient=True)
        feature_maps.append(-features[1])
    if not refined:
        return None
    ridges = measure_ridges(refined.traces, view.pixels, feature_maps, refined.wires_bright)
    return replace(refined, traces=centre_traces(refined.traces, ridges), ridges=ridges)


def _rasterise_polygon(polygon: np.ndarray, view: View, shape: tuple[int, ...]) -> np.ndarray:
    """Return the mask, of `shape`, of the cells of `view` that lie inside `polygon`."""
    first, second = get_cell_centres(np.arange(2), np.arange(2))
    corners = (view.map_from_image(polygon) - first) / (second - first)
    mask = np.zeros(shape, np.uint8)
    return cv2.fillConvexPoly(mask, np.rint(corners * 16).astype(np.int32), 1, shift=4)
