"""Warp the paper images of matching sheets onto each other, with their chain lines upright."""

from collections.abc import Sequence
from itertools import product, zip_longest
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from archivetool.analyses.chain_lines.geometry import get_normal
from archivetool.moldmates.leaves import LeafView, list_leaves
from archivetool.records.chain_lines import Leaf
from archivetool.records.fingerprint import WIRES_PER_KNOT
from archivetool.records.moldmates import Alignment
from archivetool.storage.result_store import ResultStore

SIDE_PX = 1200
MARGIN = 0.8
"""The margin beyond the outer lines, in intervals."""


class PaperView(NamedTuple):
    leaf: LeafView
    paper: np.ndarray


def load_paper_view(
    store: ResultStore, object_id: str, leaf: int | None = None
) -> PaperView | None:
    """Return None for a measured sheet, and for an object scanned without previews."""
    sidecar = store.read(object_id)
    record = sidecar.chain_lines if sidecar else None
    if not sidecar or not record or not record.paper:
        return None
    views = list_leaves(sidecar)
    if not (view := views[min(leaf or 1, len(views)) - 1]).lines:
        return None
    if not (path := store.get_image_path(object_id, record.paper)).exists():
        return None
    with Image.open(path) as image:
        return PaperView(view, np.asarray(image.convert("L")))


def load_aligned_papers(
    store: ResultStore,
    reference_id: str,
    others: Sequence[tuple[str, Alignment]],
    leaves: Sequence[int | None] = (),
) -> list[np.ndarray | None]:
    """Return paper images of one size with vertical lines, the reference's first.

    `leaves` gives the leaf of each of those images that is an opening, in the same order.
    """
    ids = [reference_id, *(object_id for object_id, _ in others)]
    first, *views = (load_paper_view(store, *key) for key in zip_longest(ids, leaves))
    return align_papers(first, [(view, item[1]) for view, item in zip(views, others, strict=True)])


class _LineFrame:
    """Where a sheet's lines and wires are, in pixels across its lines and along them."""

    def __init__(self, record: Leaf) -> None:
        ends = np.array([[line.start, line.end] for line in record.lines])
        along = np.diff(ends, axis=1).sum(axis=(0, 1))
        along /= np.linalg.norm(along)
        self.axes = np.array([get_normal(along), along])
        self.ends, self.record = ends @ self.axes.T, record
        self.spacing = float(np.median(record.intervals_px))
        self.middle = float(np.median(self.ends[..., 1].mean(axis=1)))

    def get_line_point(self, number: int, along: float) -> np.ndarray:
        start, end = self.ends[number - 1]
        return start + (end - start) * (along - start[1]) / (end[1] - start[1])

    def get_wire_position(self, number: int) -> float:
        wires = self.record.fingerprint
        assert wires is not None
        numbers = np.unique([*range(0, wires.wires, WIRES_PER_KNOT), wires.wires - 1])
        return float(np.interp(number, numbers, np.array(wires.knots) @ self.axes[1]))

    def get_corners(self) -> np.ndarray:
        ends, margin = self.ends.reshape(-1, 2), (MARGIN * self.spacing, 0.1 * self.spacing)
        return np.array(
            list(product(*zip(ends.min(0) - margin, ends.max(0) + margin, strict=True)))
        )


def _fit_transform(frame: _LineFrame, reference: _LineFrame, alignment: Alignment) -> np.ndarray:
    """Return the affine matrix from `frame` to `reference`. Without wires, centres are level."""
    scale_factor, direction = (
        frame.spacing / reference.spacing,
        -1 if alignment.flip in ("along", "both") else 1,
    )
    levels = [
        (reference.get_wire_position(item), frame.get_wire_position(other))
        for item, other in alignment.wire_pairs
    ]
    if len(alignment.line_pairs) < 2:
        return _fit_disjoint_transform(frame, reference, levels)
    if len(levels) < 2:
        widths = [
            np.ptp([side.get_line_point(number, side.middle)[0] for number in numbers])
            for side, numbers in zip(
                (reference, frame), np.transpose(alignment.line_pairs), strict=True
            )
        ]
        steps = (-reference.spacing, reference.spacing)
        scale_factor = widths[1] / widths[0]
        levels = [
            (reference.middle + step, frame.middle + direction * scale_factor * step)
            for step in steps
        ]
    points = [
        (reference.get_line_point(line, level), frame.get_line_point(other_line, other_level))
        for (line, other_line), (level, other_level) in product(alignment.line_pairs, levels)
    ]
    targets, sources = np.transpose(points, (1, 0, 2))
    fit = np.linalg.lstsq(np.column_stack([sources, np.ones(len(sources))]), targets)[0]
    return np.vstack([fit.T, [0, 0, 1]])


def _fit_disjoint_transform(
    frame: _LineFrame, reference: _LineFrame, levels: list[tuple[float, float]]
) -> np.ndarray:
    """Return the matrix that puts the first lines together, for sheets with no shared line."""
    scale_factor = reference.spacing / frame.spacing
    along = (scale_factor, reference.middle - scale_factor * frame.middle)
    if len(levels) > 1:
        targets, sources = np.transpose(levels)
        along = tuple(np.polyfit(sources, targets, 1))
    x_offset = reference.ends[0, 0, 0] - scale_factor * frame.ends[0, 0, 0]
    return np.array([[scale_factor, 0, x_offset], [0, *along], [0, 0, 1]])


class Canvas(NamedTuple):
    """A common frame in which the chain lines of aligned leaves are vertical."""

    size: tuple[int, int]
    matrices: list[np.ndarray]
    """For each leaf, the 2 by 3 matrix from the pixels of its full-size image."""


def fit_canvas(reference: LeafView, others: Sequence[tuple[LeafView, Alignment]]) -> Canvas:
    """Return the canvas that holds `reference`, and each of `others` aligned to it."""
    first = _LineFrame(reference.record)
    transforms = [(first, np.eye(3))]
    for view, alignment in others:
        frame = _LineFrame(view.record)
        transform = _fit_transform(frame, first, alignment)
        mark, is_frontal = alignment.watermark, not (frame.record.plane or first.record.plane)
        if mark and mark.relation == "same_wires" and is_frontal:
            transform[:2] = first.axes @ mark.matrix
            transform[:2, :2] = transform[:2, :2] @ np.linalg.inv(frame.axes)
        transforms.append((frame, transform))
    corners = np.vstack(
        [frame.get_corners() @ matrix[:2, :2].T + matrix[:2, 2] for frame, matrix in transforms]
    )
    scale_factor = SIDE_PX / np.ptp(corners, axis=0).max()
    left, top = corners.min(axis=0) * scale_factor
    to_canvas = np.array([[scale_factor, 0, -left], [0, scale_factor, -top]])
    width, height = np.ceil(np.ptp(corners, axis=0) * scale_factor).astype(int).tolist()
    matrices = [to_canvas @ transform for _, transform in transforms]
    for matrix, (frame, _) in zip(matrices, transforms, strict=True):
        matrix[:, :2] = matrix[:, :2] @ frame.axes
    return Canvas((width, height), matrices)


def align_papers(
    reference: PaperView | None, others: Sequence[tuple[PaperView | None, Alignment]]
) -> list[np.ndarray | None]:
    """Warp `others` onto `reference`, or only rotate them upright if that has no image."""
    if reference is None:
        return [None, *(item and align_papers(item, [])[0] for item, _ in others)]
    canvas = fit_canvas(reference.leaf, [(view.leaf, item) for view, item in others if view])
    matrices = iter(canvas.matrices)
    views = [reference, *(view for view, _ in others)]
    return [view and warp_paper(view, next(matrices), canvas.size) for view in views]


def warp_paper(view: PaperView, matrix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the paper image on a canvas of `size`; `matrix` applies to full-size pixels."""
    source = view.leaf.sidecar.source
    steps = np.divide((source.width, source.height), view.paper.shape[::-1])
    to_full_size = np.vstack([np.column_stack([np.diag(steps), (steps - 1) / 2]), [0, 0, 1]])
    return cv2.warpAffine(
        view.paper, matrix @ to_full_size, size, flags=cv2.INTER_CUBIC, borderValue=255
    )
