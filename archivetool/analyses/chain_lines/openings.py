"""Find the seam between two leaves in one frame, and test whether they are one folded sheet."""

from typing import NamedTuple

import cv2
import numpy as np

from archivetool.analyses.chain_lines.geometry import get_normal
from archivetool.analyses.chain_lines.intervals import compute_typical_interval, is_typical
from archivetool.analyses.chain_lines.prediction import get_cell_centres
from archivetool.analyses.chain_lines.search import LineCandidates
from archivetool.analyses.chain_lines.views import intersect_polygons
from archivetool.records.chain_lines import Leaf

SAMPLES_PER_INTERVAL, SCANLINE_COUNT = 32, 48
SLOPES = np.linspace(-0.04, 0.04, 9)
MIN_LEAF_FRACTION, MIN_LEAF_INTERVALS = 0.22, 2
"""Each leaf spans at least this fraction of the paper, and this many intervals."""
MIN_SEAM_CONTRAST, MIN_SEAM_PROMINENCE = 0.03, 2.5
CLEAR_SEAM_PROMINENCE = 5
MIN_GUTTER_CONTRAST = 0.3
"""The log ratio of grey levels at which a seam over most of its length is a gap or a gutter."""
SEAM_MARGIN_INTERVALS = 0.08
MAX_PERIOD_DIFFERENCE, MAX_SPACING_DIFFERENCE = 0.035, 0.08
MAX_LINE_OFFSET_INTERVALS, MIN_CONTINUOUS_FRACTION = 0.055, 0.7


class Seam(NamedTuple):
    ends: np.ndarray
    """Two points in image pixels."""
    is_gutter: bool
    """Whether it separates two leaves even if their paper is alike."""
    margin_px: float

    def split_polygon(self, polygon: np.ndarray) -> list[np.ndarray]:
        """Return the parts of the convex `polygon` on each side, clear of the seam."""
        along = (self.ends[1] - self.ends[0]) / np.hypot(*(self.ends[1] - self.ends[0]))
        extent = 2 * np.ptp(polygon, axis=0).sum()
        offsets = np.array([[-1, 0], [1, 0], [1, 1], [-1, 1]]) * extent + [0, self.margin_px]
        half_planes = (
            self.ends[0] + offsets @ [along, side * get_normal(along)] for side in (-1, 1)
        )
        return [intersect_polygons(polygon, half_plane) for half_plane in half_planes]


def find_seam(candidates: LineCandidates) -> Seam | None:
    """Return the clearest straight seam near the middle of the paper of `candidates`, if any."""
    view, spacing_px = candidates.view, candidates.spacing_px
    rows, columns = np.nonzero(candidates.paper > 0.5)
    if not len(rows):
        return None
    box = np.quantile(get_cell_centres(columns[::7], rows[::7]), [0.005, 0.995], axis=0)
    factor = min(SAMPLES_PER_INTERVAL * view.step_px / spacing_px, 1)
    reduced = view.resize(factor)
    low, high = (box * factor).round().astype(int).clip(0)
    levels = np.log(reduced.pixels[low[1] : high[1], low[0] : high[0]].clip(0) + 12)
    line_positions = np.array([trace.position for trace in candidates.traces]) * factor - low[0]
    seams = [(*seam, 1) for seam in _find_vertical_seam(levels, line_positions)]
    seams += [(*seam, -1) for seam in _find_vertical_seam(levels.T, np.zeros(0))]
    if candidates.is_complete:  # clear, even lines continue across any crease that they cross
        seams = [
            seam for seam in seams if seam[1] or (seam[3] == 1 and seam[0] > CLEAR_SEAM_PROMINENCE)
        ]
    seams = seams or [(*seam, 1) for seam in _find_irregular_interval(levels.shape, line_positions)]
    if not seams:
        return None
    _, is_gutter, ends, axis_order = max(seams, key=lambda seam: (seam[1], seam[0]))
    ends = reduced.map_to_image(ends[:, ::axis_order] + low)
    return Seam(ends, is_gutter, SEAM_MARGIN_INTERVALS * spacing_px)


def _find_vertical_seam(
    levels: np.ndarray, line_positions: np.ndarray
) -> list[tuple[float, bool, np.ndarray]]:
    """Return the significance, gutter flag and ends of the best seam in `levels`, or nothing.

    A ridge at one of `line_positions` is a chain line, unless it is as deep as a gutter.
    """
    height, width = levels.shape
    margin = round(max(MIN_LEAF_FRACTION * width, MIN_LEAF_INTERVALS * SAMPLES_PER_INTERVAL))
    if width <= 2 * margin or height < SAMPLES_PER_INTERVAL:
        return []
    scanlines = cv2.resize(levels, (width, SCANLINE_COUNT), interpolation=cv2.INTER_AREA)
    rows = np.arange(SCANLINE_COUNT)[:, None]
    shifts = np.rint(
        SLOPES[:, None, None] * (rows + 0.5 - SCANLINE_COUNT / 2) * height / SCANLINE_COUNT
    )
    columns = (np.arange(margin, width - margin) + shifts.astype(int)).clip(0, width - 1)
    left, right = (_average_beside(scanlines, offset, 5)[rows, columns] for offset in (-4, 4))
    centre = scanlines[rows, columns]
    steps = _measure_persistence(left - right)
    ridges = _measure_persistence(centre - (left + right) / 2)
    distances = np.abs(np.arange(margin, width - margin)[:, None] - line_positions)
    ridges[:, distances.min(axis=1, initial=np.inf) < 6] = 0
    # A gutter or a gap is darker or brighter than the paper on both sides, over most of its length.
    sides = np.array(
        [_average_beside(scanlines, offset, 16)[rows, columns] for offset in (-40, 40)]
    )
    band = _average_beside(scanlines, 0, 3)[rows, columns]
    gutters = np.quantile(
        np.maximum(sides.min(axis=0) - band, band - sides.max(axis=0)), 0.2, axis=1
    )
    is_gutter = bool(gutters.max() > MIN_GUTTER_CONTRAST)
    responses = gutters if is_gutter else np.maximum(steps, ridges)
    slope_index, index = np.unravel_index(responses.argmax(), responses.shape)
    significance = responses.max() / (np.quantile(responses[slope_index], 0.85).clip(0) + 1e-3)
    if not is_gutter and (
        responses.max() < MIN_SEAM_CONTRAST or significance < MIN_SEAM_PROMINENCE
    ):
        return []
    x = margin + index + SLOPES[slope_index] * height / 2 * np.array([-1, 1])
    return [(significance, is_gutter, np.column_stack([x, [0, height]]))]


def _find_irregular_interval(
    shape: tuple[int, ...], line_positions: np.ndarray
) -> list[tuple[float, bool, np.ndarray]]:
    """Return a seam in the most irregular inner interval of `line_positions`, if it is atypical."""
    intervals = np.diff(line_positions)
    ratios = (intervals / compute_typical_interval(intervals))[
        MIN_LEAF_INTERVALS:-MIN_LEAF_INTERVALS
    ]
    if is_typical(ratios).all():
        return []
    index = np.abs(np.log(ratios)).argmax() + MIN_LEAF_INTERVALS
    x = line_positions[index : index + 2].mean()
    return [(0, False, np.array([[x, 0], [x, shape[0]]]))]


def _measure_persistence(differences: np.ndarray) -> np.ndarray:
    """Return the magnitude that `differences` reach, in one sign, on three scanlines in four."""
    low, high = np.quantile(differences, [0.25, 0.75], axis=1)
    return np.maximum(low, -high).clip(0)


def _average_beside(scanlines: np.ndarray, offset: int, width: int) -> np.ndarray:
    """Return the mean of `width` columns that are centred `offset` columns from each column."""
    columns = (np.arange(scanlines.shape[1]) + offset).clip(0, scanlines.shape[1] - 1)
    return cv2.blur(scanlines, (width, 1))[:, columns]


def is_one_sheet(first: Leaf, second: Leaf, seam: Seam) -> bool:
    """Return whether the paper of `first` continues in `second`, across a fold at `seam`."""
    if first.laid_lines and second.laid_lines:
        period_ratio = first.laid_lines.period_px / second.laid_lines.period_px
        if abs(np.log(period_ratio)) > MAX_PERIOD_DIFFERENCE:
            return False
    along = (seam.ends[1] - seam.ends[0]) / np.hypot(*(seam.ends[1] - seam.ends[0]))
    # In this frame, x runs along the seam and y away from it.
    ends = [
        (np.array([[line.start, line.end] for line in leaf.lines]) - seam.ends[0])
        @ np.array([along, get_normal(along)]).T
        for leaf in (first, second)
    ]
    spans = [np.diff(leaf_ends, axis=1)[:, 0] for leaf_ends in ends]
    crosses_seam = {bool(np.abs(span).sum(axis=0).argmax()) for span in spans}
    spacings = [compute_typical_interval(leaf.intervals_px) for leaf in (first, second)]
    if len(crosses_seam) > 1:
        return False
    if not crosses_seam.pop():
        interval_count = min(len(first.intervals_px), len(second.intervals_px))
        return interval_count < 3 or abs(np.log(spacings[0] / spacings[1])) < MAX_SPACING_DIFFERENCE
    first_x, second_x = (
        leaf_ends[:, 0, 0] - leaf_ends[:, 0, 1] * span[:, 0] / span[:, 1]
        for leaf_ends, span in zip(ends, spans, strict=True)
    )
    is_match = np.abs(first_x[:, None] - second_x) < MAX_LINE_OFFSET_INTERVALS * spacings[0]
    return is_match.sum() >= MIN_CONTINUOUS_FRACTION * min(is_match.shape)
