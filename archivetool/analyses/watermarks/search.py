"""Find the view that shows a watermark best, and decide which of its candidates are marks."""

from typing import NamedTuple

import cv2
import numpy as np

from archivetool.analyses.chain_lines.views import View
from archivetool.analyses.watermarks.grouping import WireGroup, extract_wires, group_wires
from archivetool.analyses.watermarks.prediction import WirePredictor
from archivetool.analyses.watermarks.straight_lines import suppress_straight_lines
from archivetool.analyses.watermarks.views import WireView, list_views
from archivetool.interfaces import Image
from archivetool.records.chain_lines import ChainLines

MIN_EVIDENCE_ON_LAID_PAPER = 78
MIN_EVIDENCE_ELSEWHERE = 150
MIN_EVIDENCE_DENSITY_ELSEWHERE = 0.22
"""Unless the image is backlit laid paper, a picture or pale ink is likelier than a mark. The wires
must then be longer, and clear on average: the density is the evidence per pixel of wire."""
MIN_FURTHER_EVIDENCE = 60
"""The evidence that a countermark or a fragment needs on a sheet that has a mark."""


class Detection(NamedTuple):
    wire_view: WireView
    marks: list[WireGroup]
    faint_mark: WireGroup | None


def find_marks(
    image: Image, chain_lines: ChainLines | None, predictor: WirePredictor
) -> Detection | None:
    """Return the marks in `image`, or None if it has no candidate at all."""
    traced = []
    for wire_view in list_views(image, chain_lines):
        planes = predictor.predict_planes(wire_view) * _draw_frame_mask(image, wire_view.view)
        if groups := group_view_wires(planes, wire_view, chain_lines):
            traced.append((wire_view, groups))
    if not traced:
        return None
    wire_view, groups = max(traced, key=lambda item: item[1][0].evidence * item[0].view.step_px)
    if not _is_mark(groups[0], wire_view):
        return Detection(wire_view, [], groups[0])
    marks = [group for group in groups if group.evidence >= MIN_FURTHER_EVIDENCE]
    return Detection(wire_view, marks, None)


def _draw_frame_mask(image: Image, view: View) -> np.ndarray:
    """Return 1 for the pixels of `view` inside `image`. A rotated view has reflected corners."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (image.width - 1, image.height - 1)
    polygon = np.rint(view.map_from_image(corners)).astype(np.int32)
    return cv2.fillConvexPoly(np.zeros(view.pixels.shape, np.uint8), polygon, 1)


def _is_mark(group: WireGroup, wire_view: WireView) -> bool:
    if wire_view.is_backlit_laid:
        return group.evidence >= MIN_EVIDENCE_ON_LAID_PAPER
    density = group.evidence / group.lengths_px.sum()
    return group.evidence >= MIN_EVIDENCE_ELSEWHERE and density >= MIN_EVIDENCE_DENSITY_ELSEWHERE


def group_view_wires(
    planes: np.ndarray, wire_view: WireView, chain_lines: ChainLines | None
) -> list[WireGroup]:
    """Return the candidate marks in the network's `planes` of `wire_view`, the best first."""
    lines = [
        wire_view.view.map_from_image(np.array(line.points))
        for leaf in (chain_lines.leaves if chain_lines else ())
        for line in leaf.lines
    ]
    wires = extract_wires(suppress_straight_lines(planes, lines))
    return group_wires(wires, wire_view.view.pixels.shape) if wires.polylines else []
