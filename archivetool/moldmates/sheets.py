"""A leaf as matching sees it, and its construction from a sidecar."""

from typing import NamedTuple

import numpy as np

from archivetool.analyses.chain_lines.geometry import get_normal
from archivetool.imaging.polylines import decode_path
from archivetool.moldmates.leaves import LeafView, list_leaves
from archivetool.moldmates.marks.shapes import MAX_LINES, NO_MARKS, build_mark
from archivetool.moldmates.wire_profiles import build_wire_profiles
from archivetool.records.chain_lines import CURLED_LEAF, UNUSUAL_SPACING
from archivetool.records.sidecar import Sidecar
from archivetool.records.watermarks import Watermark
from archivetool.tables.object_names import PAGE_SUFFIX
from archivetool.tables.rows import NULL_VALUES

LAID_SPAN_MM = 20
IMAGE_NOISE = 0.006
"""The error of a detected line's position, as a fraction of an interval: about 0.15 mm."""
MAX_MARKS = 3
MAX_MARK_GAP = 0.7
"""Marks that are closer than this multiple of the larger one's size are parts of one design."""
NO_VALUES = np.empty(0, np.float32)
NO_WIRES = np.empty(0, np.int8)


class Sheet(NamedTuple):
    """One leaf of an image, one row of a table of measurements, or one tracing."""

    id: str
    collection: str
    intervals: np.ndarray = NO_VALUES
    """In millimetres if `has_scale`, and otherwise in any unit."""
    has_scale: bool = False
    laid_period: float | None = None
    """In the unit of `intervals`."""
    noise: float = IMAGE_NOISE
    tilts: np.ndarray = NO_VALUES
    """Each line's slope relative to the others; empty for a sheet measured with a ruler."""
    wires: np.ndarray = NO_WIRES
    """The output of `build_wire_profiles`; empty without a fingerprint."""
    marks: np.ndarray = NO_MARKS
    needs_review: bool = False
    name: str | None = None
    """The `sheet` value of its metadata, which other views of the same sheet share."""
    content: str | None = None
    """The key that identical files share."""
    missing: bool = False
    """Whether its master is missing."""
    leaf: int = 0
    """The number of the leaf in an opening, from 1; 0 if the image shows only one."""
    first_line: int = 0
    """The number of leading lines that are left out because the leaf curls there."""
    is_tracing: bool = False
    metadata: str = ""
    """The free columns of a measured sheet or a tracing, as a JSON object."""

    def drop_scale(self) -> "Sheet":
        marks = self.marks.copy()
        marks["size_mm"] = np.nan
        return self._replace(has_scale=False, marks=marks)


def get_content_key(object_id: str, sha256: str | None, leaf: int = 0) -> str | None:
    """Return `sha256` with the page and the leaf, as those of one file are different sheets."""
    page = PAGE_SUFFIX.search(object_id)
    suffix = (page[0] if page else "") + (f"#{leaf}" if leaf > 1 else "")
    return sha256 + suffix if sha256 else None


def build_sheets(sidecar: Sidecar, *, with_faint_mark: bool = False) -> list[Sheet]:
    """Return a sheet for each leaf of `sidecar`, and one without measurements if it has none."""
    return [_build_sheet(sidecar, view) for view in list_leaves(sidecar, with_faint_mark)]


def _build_sheet(sidecar: Sidecar, view: LeafView) -> Sheet:
    name, leaf = sidecar.metadata.get("sheet", ""), view.record
    is_doubtful = any(note.code == UNUSUAL_SPACING for note in leaf.needs_review)
    if leaf.intervals_px and not any(leaf.intervals_mm or ()):
        is_doubtful = True
    px_per_mm = None if is_doubtful else sidecar.source.px_per_mm
    sheet = Sheet(
        sidecar.id,
        collection=sidecar.id.rpartition("/")[0].partition("/")[0],
        has_scale=px_per_mm is not None and bool(view.lines or view.marks),
        marks=_build_marks(view, px_per_mm),
        # The name of an opening does not say which of its leaves another view shows.
        name=None if name.casefold() in NULL_VALUES or view.number else name,
        content=get_content_key(sidecar.id, sidecar.source.sha256, view.number),
        missing=sidecar.source.missing,
        leaf=view.number,
        first_line=view.first_line,
    )
    if not view.lines:
        return sheet
    intervals_px = leaf.intervals_px[view.first_line :][: len(view.lines) - 1]
    directions = np.array([np.diff(view.rectify(ends), axis=0)[0] for ends in view.line_ends])
    along = directions.sum(axis=0)
    return sheet._replace(
        intervals=np.array(intervals_px, np.float32) / (px_per_mm or 1),
        laid_period=leaf.laid_lines.period_px / (px_per_mm or 1) if leaf.laid_lines else None,
        tilts=np.arctan2(directions @ get_normal(along), directions @ along).astype(np.float32),
        wires=build_wire_profiles(leaf.fingerprint) if leaf.fingerprint else NO_WIRES,
        needs_review=any(
            # Curled intervals that were left out cast no doubt on the others.
            note.code != CURLED_LEAF or len(intervals_px) == len(leaf.intervals_px)
            for note in leaf.needs_review
        ),
    )


def _build_marks(view: LeafView, px_per_mm: float | None) -> np.ndarray:
    lines = [view.rectify(line) for line in view.lines[:MAX_LINES]]
    marks = [
        build_mark(
            [view.rectify(wire) for part in parts for wire in decode_path(part.wires)],
            [confidence for part in parts for confidence in part.wire_confidences],
            px_per_mm=px_per_mm,
            view=view.rectify(view.paper_points),
            chain_lines=lines,
        )
        for parts in _group_marks(view.marks)[:MAX_MARKS]
    ]
    return np.concatenate([NO_MARKS, *marks])


def _group_marks(marks: list[Watermark]) -> list[list[Watermark]]:
    """Join each of `marks`, which come largest first, to the first design that it is near."""

    def is_near(first: Watermark, second: Watermark) -> bool:
        boxes = np.reshape([first.box, second.box], (2, 2, 2))
        gap = (boxes[:, 0].max(axis=0) - boxes[:, 1].min(axis=0)).max()
        return gap < MAX_MARK_GAP * np.ptp(boxes, axis=1).max()

    groups: list[list[Watermark]] = []
    for mark in marks:
        if group := next((g for g in groups if any(is_near(mark, other) for other in g)), None):
            group.append(mark)
        else:
            groups.append([mark])
    return groups
