"""Split a sidecar into its leaves, each with its own lines, watermarks and formation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from archivetool.imaging.polylines import decode_path
from archivetool.moldmates.marks.shapes import MAX_LINES
from archivetool.moldmates.same_leaf import FormationMap
from archivetool.records.chain_lines import Leaf
from archivetool.records.formation import Formation
from archivetool.records.sidecar import Sidecar
from archivetool.records.watermarks import Watermark

MASKED_WIRE_CONFIDENCE = 0.4


@dataclass
class LeafView:
    """One leaf as one image shows it. Coordinates are pixels of that image."""

    sidecar: Sidecar
    record: Leaf
    number: int
    """From 1 in an opening; 0 if the image shows only one leaf."""
    marks: list[Watermark]
    formation: Formation | None

    @cached_property
    def _line_range(self) -> slice:
        """The lines that bound measurable intervals: a curl compresses those at the ends."""
        intervals, uncertainties = self.record.intervals_px, self.record.interval_uncertainty_px
        if not intervals or min(intervals) <= 0:
            return slice(0, 0)
        flat = [index for index, value in enumerate(uncertainties) if value is not None]
        first, last = (flat[0], flat[-1]) if flat else (0, len(intervals) - 1)
        return slice(first, min(last + 2, first + MAX_LINES))

    @property
    def first_line(self) -> int:
        return self._line_range.start

    @cached_property
    def lines(self) -> list[np.ndarray]:
        return [np.array(line.points) for line in self.record.lines[self._line_range]]

    @cached_property
    def line_ends(self) -> np.ndarray:
        return np.array([(line.start, line.end) for line in self.record.lines[self._line_range]])

    @property
    def paper_points(self) -> np.ndarray:
        """Points that span the area in which the paper's structure is visible."""
        if self.lines:
            ends = self.line_ends
            margin = (ends[-1] - ends[0]) / (len(ends) - 1) / 2
            return np.vstack([*ends, ends[0] - margin, ends[-1] + margin])
        source = self.sidecar.source
        return np.array(self.record.outline or [(0, 0), (source.width, source.height)], float)

    @cached_property
    def formation_map(self) -> FormationMap | None:
        wires = [
            wire
            for mark in self.marks
            for wire, confidence in zip(decode_path(mark.wires), mark.wire_confidences, strict=True)
            if confidence >= MASKED_WIRE_CONFIDENCE
        ]
        return FormationMap(self.formation, wires) if self.formation else None

    def rectify(self, points: np.ndarray) -> np.ndarray:
        """Return `points` on the plane of the leaf, which differs under a tilted camera."""
        if not self.record.plane:
            return points
        homography = np.array(self.record.plane.homography)
        mapped = points @ homography[:, :2].T + homography[:, 2]
        return mapped[:, :2] / mapped[:, 2:]


def list_leaves(sidecar: Sidecar, with_faint_mark: bool = False) -> list[LeafView]:
    """Return at least one view. `with_faint_mark` adds the rejected mark of a markless image."""
    records = sidecar.chain_lines.leaves if sidecar.chain_lines else [Leaf(lines=[])]
    views = [
        LeafView(sidecar, record, number if len(records) > 1 else 0, [], record.formation)
        for number, record in enumerate(records, 1)
    ]
    if watermarks := sidecar.watermarks:
        faint_marks = [watermarks.faint_mark] if with_faint_mark and watermarks.faint_mark else []
        views[0].formation = views[0].formation or watermarks.formation
        for mark in watermarks.marks or faint_marks:
            centre = np.reshape(mark.box, (2, 2)).mean(axis=0)
            min(views, key=lambda view: _measure_distance(view, centre)).marks.append(mark)
    return views


def _measure_distance(view: LeafView, point: np.ndarray) -> float:
    """Return the distance of `point` from the box of `view`, negative inside it."""
    points = np.array(view.record.outline or view.paper_points)
    return float(np.maximum(points.min(axis=0) - point, point - points.max(axis=0)).max())
