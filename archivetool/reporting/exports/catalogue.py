"""The table that a paper catalogue records, in the terms of the IPH standard."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from archivetool.analyses.chain_lines.presenter import get_laid_per_20mm
from archivetool.moldmates.leaves import LeafView, list_leaves
from archivetool.records.chain_lines import Leaf
from archivetool.records.moldmates import Grouping
from archivetool.records.sidecar import Sidecar
from archivetool.records.watermarks import Watermark
from archivetool.reporting.match_wording import get_shelfmark
from archivetool.reporting.summary_fields import list_review_notes
from archivetool.storage.result_store import ResultStore
from archivetool.tables import format_csv

COLUMNS = (
    *("id", "leaf", "shelfmark", "paper_type", "sheet_height_mm", "sheet_width_mm"),
    *("chain_line_orientation", "chain_compartments_mm", "compartment_uncertainties_mm"),
    *("laid_lines_per_20mm", "watermark", "watermark_height_mm", "watermark_width_mm"),
    *("distance_to_chain_line_before_mm", "distance_to_chain_line_after_mm"),
    *("watermark_image", "watermark_tracing", "moldmate_group", "scale_from", "needs_review"),
)
MAX_EDGE_RATIO = 0.75
"""An outer interval below this fraction of the others' median is the mould's edge interval."""
MIN_BORDER_DISTANCE = 0.005
"""A page outline closer to the frame than this fraction of the frame's side may be cropped."""


def format_catalogue(sidecars: Iterable[Sidecar], store: ResultStore, grouping: Grouping) -> str:
    """Return a CSV table with a row for each watermark, and one for each leaf that has none."""
    group_numbers = {
        key: number
        for number, group in enumerate(grouping.groups, 1)
        for member in group.members
        for key in [(member.id, member.leaf), *((other, None) for other in member.same_sheet)]
    }
    rows = []
    for sidecar in sidecars:
        if sidecar.source.moved_to or not (sidecar.chain_lines or sidecar.watermarks):
            continue
        for view in list_leaves(sidecar):
            cells = _describe_leaf(view)
            cells["moldmate_group"] = group_numbers.get((sidecar.id, view.number or None))
            marks = [
                {"watermark": number} | _describe_mark(mark, sidecar.id, store)
                for number, mark in enumerate(view.marks, 1)
            ]
            rows += [list(map((cells | mark).get, COLUMNS)) for mark in marks or [{}]]
    return format_csv(COLUMNS, rows)


def _describe_leaf(view: LeafView) -> dict[str, object]:
    sidecar, leaf = view.sidecar, view.record
    height_mm, width_mm = _get_sheet_size_mm(view) or (None, None)
    uncertainties = leaf.interval_uncertainty_mm or ()
    return {
        "id": sidecar.id,
        "leaf": view.number or None,
        "shelfmark": get_shelfmark(sidecar.metadata),
        "paper_type": leaf.paper_type,
        "sheet_height_mm": _format_length(height_mm, 0),
        "sheet_width_mm": _format_length(width_mm, 0),
        "chain_line_orientation": leaf.orientation,
        "chain_compartments_mm": format_compartments(leaf.intervals_mm or ()),
        "compartment_uncertainties_mm": " | ".join(
            _format_length(value, 2) or "?" for value in uncertainties
        ),
        "laid_lines_per_20mm": _format_laid_density(leaf),
        "scale_from": sidecar.source.scale_from,
        "needs_review": " ".join(dict.fromkeys(note.code for note in list_review_notes(sidecar))),
    }


def _describe_mark(mark: Watermark, object_id: str, store: ResultStore) -> dict[str, object]:
    def get_relative_path(name: str | None) -> str | None:
        return name and store.get_image_path(object_id, name).relative_to(store.root).as_posix()

    before_mm, after_mm = mark.chain_line_distances_mm or (None, None)
    return {
        "watermark_height_mm": _format_length(mark.height_mm, 0),
        "watermark_width_mm": _format_length(mark.width_mm, 0),
        "distance_to_chain_line_before_mm": _format_length(before_mm, 1),
        "distance_to_chain_line_after_mm": _format_length(after_mm, 1),
        "watermark_image": get_relative_path(mark.image),
        "watermark_tracing": get_relative_path(mark.tracing),
    }


def format_compartments(intervals_mm: Sequence[float | None]) -> str:
    """Join `intervals_mm` with bars. Edge intervals are in brackets, and null ones are `?`."""
    texts = [_format_length(interval, 1) or "?" for interval in intervals_mm]
    for index in {0, len(texts) - 1} if texts else ():
        others = [value for i, value in enumerate(intervals_mm) if value and i != index]
        interval = intervals_mm[index]
        if interval and len(others) > 1 and interval < MAX_EDGE_RATIO * np.median(others):
            texts[index] = f"[{texts[index]}]"
    return " | ".join(texts)


def _format_laid_density(leaf: Leaf) -> str | None:
    """Only a fingerprint, which counts single wires, justifies a decimal."""
    return _format_length(get_laid_per_20mm(leaf), 1 if leaf.fingerprint else 0)


def _format_length(value: float | None, decimals: int) -> str | None:
    return None if value is None else f"{value:.{decimals}f}"


def _get_sheet_size_mm(view: LeafView) -> tuple[float, float] | None:
    """Return the size that the user gave, or that of a single page which is wholly in the frame."""
    source, segmentation = view.sidecar.source, view.sidecar.segmentation
    if view.number:
        return None
    for scale in (source.given_scale, source.option_scale):
        if scale and scale.sheet_mm:
            return scale.sheet_mm
    if (
        not (source.px_per_mm and segmentation and len(segmentation.pages) == 1)
        or view.record.plane
    ):
        return None
    polygon = np.array(segmentation.pages[0].polygon, np.float32)
    if np.abs(polygon / (source.width, source.height) - 0.5).max() > 0.5 - MIN_BORDER_DISTANCE:
        return None
    _, (width_px, height_px), angle_degrees = cv2.minAreaRect(polygon)
    if round(angle_degrees / 90) % 2:
        width_px, height_px = height_px, width_px
    return height_px / source.px_per_mm, width_px / source.px_per_mm
