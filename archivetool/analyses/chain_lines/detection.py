"""The default detector: search, classify and measure, for each leaf in the frame."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from archivetool.analyses.chain_lines.classification import (
    LINE_MODEL,
    MIN_LINE_PROBABILITY,
    MIN_SET_PROBABILITY,
    SET_MODEL,
    Classifier,
    compute_line_features,
    compute_set_features,
)
from archivetool.analyses.chain_lines.geometry import Polyline, apply_homography, map_polylines
from archivetool.analyses.chain_lines.ink_removal import InkFreeImage
from archivetool.analyses.chain_lines.measurement import LeafGeometry, build_leaf, measure_geometry
from archivetool.analyses.chain_lines.openings import find_seam, is_one_sheet
from archivetool.analyses.chain_lines.prediction import Forward
from archivetool.analyses.chain_lines.rectification import RectifiedImage
from archivetool.analyses.chain_lines.search import (
    LineCandidates,
    find_candidates,
    refine_candidates,
)
from archivetool.analyses.chain_lines.views import get_frame
from archivetool.interfaces import Image
from archivetool.records.chain_lines import ChainLines, Leaf
from archivetool.records.ruler import Ruler

MIN_REDETECTION_TILT_DEGREES = 2.5
MIN_LAID_COUNT = 17
"""Fewer laid lines per interval than this suggest that the true spacing is twice as wide."""


@dataclass(frozen=True)
class CompactDetector:
    predictor: Forward
    classifier: Classifier

    def __call__(self, image: Image, ruler: Ruler | None) -> ChainLines:
        if not (candidates := find_candidates(image, self.predictor)):
            return ChainLines(lines=[])
        leaves = self._detect_opening(image, ruler, candidates)
        if leaves is None:
            leaf = self._measure_leaf(image, ruler, candidates, get_frame(image))
            leaves = [leaf] if leaf else []
        if not leaves:
            return ChainLines(lines=[])
        return ChainLines(**dict(leaves[0]), other_leaves=leaves[1:])

    def _detect_opening(
        self, image: Image, ruler: Ruler | None, candidates: LineCandidates
    ) -> list[Leaf] | None:
        """Return the leaves that have lines, largest first, or None if the frame has one sheet."""
        if not (seam := find_seam(candidates)):
            return None
        leaves: list[tuple[float, Leaf]] = []
        for region in seam.split_polygon(get_frame(image)):
            half = find_candidates(image, self.predictor, region)
            if half and (leaf := self._measure_leaf(image, ruler, half, region)):
                leaf.outline = [(round(x, 1), round(y, 1)) for x, y in region.tolist()]
                leaves.append((float(half.paper.sum()) * half.view.step_px**2, leaf))
            elif not seam.is_gutter:
                return None
        if not seam.is_gutter and is_one_sheet(leaves[0][1], leaves[1][1], seam):
            return None
        return [leaf for _, leaf in sorted(leaves, key=lambda entry: -entry[0])]

    def _measure_leaf(
        self, image: Image, ruler: Ruler | None, candidates: LineCandidates, region: np.ndarray
    ) -> Leaf | None:
        """Return the record of the `candidates` that the classifier accepts, if there are two."""
        candidates, polylines, geometry = resolve_candidates(
            image, ruler, self.predictor, candidates, region
        )
        set_features = compute_set_features(
            candidates, geometry.intervals_px, geometry.field, isinstance(image, InkFreeImage)
        )
        if self.classifier.predict_probability(SET_MODEL, set_features) < MIN_SET_PROBABILITY:
            return None
        probabilities = self.classifier.predict_probability(
            LINE_MODEL, compute_line_features(candidates)
        )
        accepted_lines = list(compress(polylines, probabilities >= MIN_LINE_PROBABILITY))
        if len(accepted_lines) < 2:
            return None
        leaf = build_leaf(accepted_lines, geometry)
        leaf.wires = "bright" if candidates.wires_bright else "dark"
        return leaf


def resolve_candidates(
    image: Image,
    ruler: Ruler | None,
    predictor: Forward,
    candidates: LineCandidates,
    region: np.ndarray,
) -> tuple[LineCandidates, list[Polyline], LeafGeometry]:
    """Measure the geometry of `candidates`, and detect again if that can improve them.

    Returns the final candidates, their polylines in the pixels of `image`, and their geometry.
    """
    polylines = candidates.get_polylines()
    geometry = measure_geometry(image, polylines, ruler)
    period_px, improved, to_image = geometry.field.period_px, None, np.eye(3)
    if geometry.plane.tilt_degrees > MIN_REDETECTION_TILT_DEGREES:
        # Faint lines are traced more accurately where they are parallel.
        rectified = RectifiedImage(image, geometry.plane.homography, candidates.get_outline())
        improved = find_candidates(
            rectified, predictor, apply_homography(rectified.from_image, region)
        )
        to_image = np.linalg.inv(rectified.from_image)
    elif period_px and len(polylines) > 5 and candidates.spacing_px < MIN_LAID_COUNT * period_px:
        # Rows of writing halfway between the chain lines halve the spacing.
        alternate = replace(candidates, traces=candidates.traces[::2])
        doubled = refine_candidates(image, alternate, predictor, region)
        improved = doubled if doubled and doubled.spacing_px > 1.7 * candidates.spacing_px else None
    if not improved:
        return candidates, polylines, geometry
    polylines = map_polylines(to_image, improved.get_polylines())
    return improved, polylines, measure_geometry(image, polylines, ruler)
