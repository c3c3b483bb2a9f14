"""Turn the network's probabilities into wires, and group the wires into marks."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from archivetool.imaging.centre_lines import trace_centre_lines
from archivetool.imaging.polylines import draw_polylines, sample_polylines

MIN_WIRE_PROBABILITY = 0.2
"""Weaker wires are dropped. Those up to CONFIDENT_PROBABILITY only help matching."""
CONFIDENT_PROBABILITY = 0.3
CONFIDENT_RATIO = 0.57
"""Beside clear wires, one with under this fraction of their probability is mostly noise."""
MIN_RIDGE_HEIGHT = 1.5
"""In 8-bit probability: how far a centre line must exceed its blurred neighbourhood."""
MAX_SUBPATH_PX = 24
PART_GAP_PX = 12
MIN_PART_EVIDENCE = 3
MIN_PEAK_RATIO = 0.38
"""Wires under this fraction of the view's highest probability would join noise to a mark."""
MIN_PART_RATIO = 0.04
FAINT_PART_RATIO = 0.3
MARK_GAP_PX = 100
"""Parts less than about one chain interval apart belong to one mark, as initials under a shield."""
GROUPING_CELL_PX = 4


@dataclass(frozen=True)
class WireGroup:
    """Polylines in the pixels of a working view, each with its mean probability and length."""

    polylines: list[np.ndarray]
    probabilities: np.ndarray
    lengths_px: np.ndarray

    @property
    def is_confident(self) -> np.ndarray:
        return select_confident(self.probabilities)

    @property
    def evidence(self) -> float:
        """The length of wire in pixels, weighted from 0 at a probability of 0.5 to 1 at 1."""
        return float(self.lengths_px @ np.square((2 * self.probabilities - 1).clip(0)))

    @property
    def excess(self) -> float:
        """The length weighted by the probability above the floor. It ranks faint candidates."""
        return float(self.lengths_px @ (self.probabilities - MIN_WIRE_PROBABILITY).clip(0))

    def select(self, mask: np.ndarray) -> "WireGroup":
        polylines = [self.polylines[index] for index in np.flatnonzero(mask)]
        return WireGroup(polylines, self.probabilities[mask], self.lengths_px[mask])


def select_confident(probabilities: np.ndarray) -> np.ndarray:
    """Return which of one mark's subpaths, given their `probabilities`, are drawn and measured."""
    threshold = max(CONFIDENT_PROBABILITY, CONFIDENT_RATIO * np.quantile(probabilities, 0.8))
    return probabilities >= min(threshold, probabilities.max())


def extract_wires(planes: np.ndarray) -> WireGroup:
    """Return the ridges of the network's 8-bit `planes`, cut into subpaths of local confidence."""
    is_near = planes[0] >= MIN_WIRE_PROBABILITY * 255
    x, y, width, height = cv2.boundingRect(is_near.view(np.uint8))
    if not width:
        return WireGroup([], np.empty(0), np.empty(0))
    window = np.s_[max(y - 4, 0) : y + height + 4, max(x - 4, 0) : x + width + 4]
    centre = planes[1][window].astype(np.float32)
    is_ridge = centre - cv2.GaussianBlur(centre, (0, 0), 1.6) >= MIN_RIDGE_HEIGHT
    origin = (window[1].start, window[0].start)
    polylines = [
        subpath + origin
        for polyline in trace_centre_lines(is_near[window] & is_ridge)
        for subpath in _split_polyline(polyline)
    ]
    points, _, indices = sample_polylines(polylines, 1)
    columns, rows = np.rint(points).astype(int).T
    lengths_px = np.bincount(indices, minlength=len(polylines)).astype(float)
    totals = np.bincount(indices, planes[0][rows, columns] / 255, len(polylines))
    probabilities = (totals / lengths_px.clip(1)).round(2)
    return WireGroup(polylines, probabilities, lengths_px).select(lengths_px > 0)


def _split_polyline(polyline: np.ndarray) -> list[np.ndarray]:
    """Return `polyline` as consecutive pieces of equal length, at most MAX_SUBPATH_PX each."""
    positions = np.append(0, np.cumsum(np.hypot(*np.diff(polyline, axis=0).T)))
    if positions[-1] <= MAX_SUBPATH_PX:
        return [polyline]
    cuts = np.linspace(0, positions[-1], int(positions[-1] // MAX_SUBPATH_PX) + 2)
    stops = np.union1d(positions, cuts)
    points = np.column_stack([np.interp(stops, positions, axis) for axis in polyline.T])
    indices = np.searchsorted(stops, cuts)
    return [points[start : end + 1] for start, end in pairwise(indices)]


def group_wires(wires: WireGroup, shape: tuple[int, int]) -> list[WireGroup]:
    """Return the candidate marks among `wires` in a view of `shape`, by decreasing evidence.

    Isolated wires with little evidence are formation noise. They are dropped before grouping, so
    that they neither enlarge a mark nor bridge two marks. If nothing else is there, the
    strongest of them remain, as a faint mark.
    """
    wires = wires.select(wires.probabilities >= MIN_PEAK_RATIO * wires.probabilities.max())
    labels = _label_clusters(wires, shape, PART_GAP_PX)
    parts = {label: wires.select(labels == label) for label in np.unique(labels)}
    min_evidence = max(
        MIN_PART_EVIDENCE, MIN_PART_RATIO * max(part.evidence for part in parts.values())
    )
    supported_labels = [label for label, part in parts.items() if part.evidence >= min_evidence]
    if not supported_labels:
        min_excess = max(part.excess for part in parts.values()) * FAINT_PART_RATIO
        supported_labels = [label for label, part in parts.items() if part.excess >= min_excess]
    wires = wires.select(np.isin(labels, supported_labels))
    labels = _label_clusters(wires, shape, MARK_GAP_PX)
    groups = [wires.select(labels == label) for label in np.unique(labels)]
    return sorted(groups, key=lambda group: (-round(group.evidence), -group.excess))


def _label_clusters(wires: WireGroup, shape: tuple[int, int], gap_px: float) -> np.ndarray:
    """Return a label for each polyline, equal for those connected by gaps under `gap_px`."""
    polylines = [polyline / GROUPING_CELL_PX for polyline in wires.polylines]
    cell_shape = (shape[0] // GROUPING_CELL_PX + 2, shape[1] // GROUPING_CELL_PX + 2)
    distances = cv2.distanceTransform(~draw_polylines(polylines, cell_shape), cv2.DIST_L2, 3)
    labels = cv2.connectedComponents((distances <= gap_px / GROUPING_CELL_PX / 2).view(np.uint8))[1]
    return np.array([labels[round(line[0, 1]), round(line[0, 0])] for line in polylines], int)
