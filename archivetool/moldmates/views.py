"""Decide from their pixels whether two indexed or queried images show the same leaf."""

from typing import NamedTuple

import numpy as np

from archivetool.moldmates.leaves import LeafView
from archivetool.moldmates.mark_evidence import MarkPair
from archivetool.moldmates.placements import Placement, match_lines
from archivetool.moldmates.same_leaf import FormationMap, apply_affine, register_formations
from archivetool.moldmates.sheets import Sheet

MAX_CELL_RATIO_ERROR = 0.15
"""Cells follow the chain interval, so a scale or a laid period that disagrees more is wrong."""
MAX_LINE_DISTANCE = 0.12
"""In intervals. Ink or dust that two leaves share registers them without regard to their lines."""
CONCLUSIVE_CORRELATION = 0.45


class SameLeaf(NamedTuple):
    correlation: float
    placement: Placement | None
    """None unless both views have chain lines."""


class LeafSide(NamedTuple):
    sheet: Sheet
    view: LeafView


def compare_views(
    query: LeafSide, candidate: LeafSide, mark_pair: MarkPair | None = None
) -> SameLeaf | None:
    """Return how two views of one leaf align, or None if they show two leaves.

    Views with chain lines are tried in their four flips. Others are tried as `mark_pair`, the best
    alignment of their watermarks, implies.
    """
    query_map, candidate_map = query.view.formation_map, candidate.view.formation_map
    if not query_map or not candidate_map:
        return None
    if have_lines := bool(query.view.lines and candidate.view.lines):
        scale = _estimate_cell_ratio(query, query_map, candidate, candidate_map)
        linear_maps = [np.diag([x, y]) * scale for x in (1, -1) for y in (1, -1)]
    elif mark_pair:
        to_candidate = (
            np.linalg.inv(mark_pair.compute_matrix() @ candidate_map.to_image) @ query_map.to_image
        )
        linear_maps = [to_candidate[:2, :2]]
    else:
        return None
    registration = register_formations(query_map, candidate_map, linear_maps)
    if not registration or not registration.is_same_leaf:
        return None
    if not have_lines:
        return SameLeaf(registration.correlation, None)
    to_cells = np.linalg.inv(query_map.to_image)
    query_ends = apply_affine(to_cells, query.view.line_ends)
    ends = apply_affine(to_cells @ np.linalg.inv(registration.matrix), candidate.view.line_ends)
    middle = np.median([query_ends[..., 1].mean(), ends[..., 1].mean()])
    placement, distance = match_lines(
        *(query.sheet, _intersect_row(query_ends, middle)),
        *(candidate.sheet, _intersect_row(ends, middle)),
        direction=int(np.diff(ends[..., 1]).sum() * np.diff(query_ends[..., 1]).sum() < 0),
        centre=ends[..., 0].clip(query_ends[..., 0].min(), query_ends[..., 0].max()).mean(),
    )
    if distance > MAX_LINE_DISTANCE and registration.correlation < CONCLUSIVE_CORRELATION:
        return None
    return SameLeaf(registration.correlation, placement)


def _estimate_cell_ratio(
    query: LeafSide, query_map: FormationMap, candidate: LeafSide, candidate_map: FormationMap
) -> float:
    """Return the candidate's cells per cell of the query, by their scales or laid periods."""
    sources = query.view.sidecar.source, candidate.view.sidecar.source
    laid_lines = query.view.record.laid_lines, candidate.view.record.laid_lines
    for first, second in (
        [source.px_per_mm for source in sources],
        [record.period_px if record else None for record in laid_lines],
    ):
        if first and second:
            ratio = (second / candidate_map.cell_px) / (first / query_map.cell_px)
            if abs(np.log(ratio)) < MAX_CELL_RATIO_ERROR:
                return ratio
    return 1.0


def _intersect_row(ends: np.ndarray, y: float) -> np.ndarray:
    (x0, y0), (x1, y1) = ends.transpose(1, 2, 0)
    return x0 + (x1 - x0) * (y - y0) / (y1 - y0)
