"""Render the line mask and the annotated preview."""

import io
import math

import cv2
import numpy as np
from PIL import Image

from archivetool.analyses.chain_lines.presenter import format_values
from archivetool.imaging.drawing import AMBER, BLUE, RED, append_caption, draw_label, draw_polyline
from archivetool.imaging.resample import rescale_points
from archivetool.interfaces import MAX_IN_MEMORY_PIXELS
from archivetool.records.chain_lines import ChainLines, Leaf
from archivetool.records.ruler import MM_PER_INCH
from archivetool.records.sidecar import Source

MASK, PAPER, PREVIEW = "chain-lines.png", "paper.jpg", "chain-lines.jpg"
WIRE_WIDTH_FRACTION = 1 / 30
"""The mask line width as a fraction of the chain spacing: slightly under a millimetre."""
MIN_PREVIEW_PX = 900
PAPER_QUALITY = 88


def render_line_mask(record: ChainLines, width: int, height: int) -> np.ndarray:
    """Return the mask at `width` by `height`, reduced by an integer factor if too large."""
    factor = math.ceil(math.sqrt(width * height / MAX_IN_MEMORY_PIXELS))
    mask = np.zeros((-(-height // factor), -(-width // factor)), np.uint8)
    spacing_px = np.median(record.intervals_px or [max(width, height) / 10])
    for line in (line for leaf in record.leaves for line in leaf.lines):
        points = rescale_points(np.array(line.points), 1 / factor)
        draw_polyline(mask, points, 1, spacing_px * WIRE_WIDTH_FRACTION / factor, smooth=False)
    return mask.view(bool)


def render_scaled_images(
    paper: np.ndarray | bytes, record: ChainLines, source: Source
) -> dict[str, np.ndarray | bytes]:
    """Return the preview, and `paper` encoded with its true resolution tag."""
    image = Image.open(io.BytesIO(paper)) if isinstance(paper, bytes) else Image.fromarray(paper)
    dpi = (source.px_per_mm or 0) * MM_PER_INCH * image.width / source.width
    tagged = io.BytesIO()
    image.save(tagged, "JPEG", quality=PAPER_QUALITY, dpi=(dpi, dpi) if dpi < 2**16 else (0, 0))
    return {PAPER: tagged.getvalue(), PREVIEW: _render_preview(np.asarray(image), record, source)}


def _render_preview(paper: np.ndarray, record: ChainLines, source: Source) -> np.ndarray:
    if (zoom := MIN_PREVIEW_PX / max(paper.shape)) > 1:
        paper = cv2.resize(paper, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    canvas = cv2.cvtColor(paper, cv2.COLOR_GRAY2RGB)
    factor, unit = (
        np.divide(paper.shape[::-1], (source.width, source.height)),
        max(paper.shape) / 1000,
    )
    for leaf in record.leaves:
        _draw_leaf(canvas, leaf, factor, unit)
    if ruler := source.ruler:
        ticks = rescale_points(np.array([ruler.start, ruler.end]), factor)
        draw_polyline(canvas, ticks, BLUE, 3 * unit)
        draw_label(
            canvas, f"ruler: {ruler.px_per_mm:.2f} px/mm", ticks.mean(axis=0), 15 * unit, BLUE
        )
    return append_caption(
        canvas,
        [
            _format_summary(record),
            *(note.message for leaf in record.leaves for note in leaf.needs_review),
        ],
        16 * unit,
    )


def _draw_leaf(canvas: np.ndarray, leaf: Leaf, factor: np.ndarray, unit: float) -> None:
    """Draw the numbered lines and the intervals of `leaf`, scaled by `factor`."""
    ends = [rescale_points(np.array([line.start, line.end]), factor) for line in leaf.lines]
    size = min(17 * unit, np.median(leaf.intervals_px or [np.inf]) * factor[0] / 3.6)
    for number, line in enumerate(leaf.lines, 1):
        points = rescale_points(np.array(line.points), factor)
        _draw_dashes(canvas, points, RED if line.confidence >= 0.5 else AMBER, unit)
        draw_label(canvas, str(number), points[0] + (points[-1] - points[0]) * 0.04, size, RED)
    for index, text in enumerate(
        format_values(leaf.intervals_mm, 1) or format_values(leaf.intervals_px, 0)
    ):
        draw_label(canvas, text, np.mean(ends[index : index + 2], axis=(0, 1)), size)


def _draw_dashes(
    canvas: np.ndarray, points: np.ndarray, colour: tuple[int, int, int], unit: float
) -> None:
    """Draw `points` as a dashed line, so that the wire remains visible in the gaps."""
    arc_lengths = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])
    stops = np.linspace(0, arc_lengths[-1], 2 * max(round(arc_lengths[-1] / (70 * unit)), 1))
    resampled = np.column_stack([np.interp(stops, arc_lengths, values) for values in points.T])
    for dash in resampled.reshape(-1, 2, 2):
        draw_polyline(canvas, dash, colour, 1.6 * unit)


def _format_summary(record: ChainLines) -> str:
    if not record.lines:
        return "No chain lines"
    counts = " + ".join(str(len(leaf.lines)) for leaf in record.leaves)
    parts = [f"{counts} chain lines" + " (corrected)" * record.corrected]
    parts.append(
        "intervals in mm" if record.intervals_mm is not None else "intervals in px (no millimetres)"
    )
    if record.laid_lines and record.laid_lines.per_20mm:
        parts.append(f"{record.laid_lines.per_20mm:.1f} laid lines per 20 mm")
    return ", ".join(parts)
