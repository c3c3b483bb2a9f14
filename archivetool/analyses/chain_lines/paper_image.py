"""The paper image: a sheet's structure, without its ink and its uneven illumination."""

import cv2
import numpy as np

from archivetool.analyses.chain_lines.geometry import get_normal
from archivetool.analyses.chain_lines.paper_detail import extract_paper_detail
from archivetool.analyses.chain_lines.views import View, make_overview, read_base_view
from archivetool.interfaces import Image
from archivetool.records.chain_lines import Leaf

ILLUMINATION_WINDOW_FRACTION = 1 / 50
"""Variation over more than this fraction of the longer side is illumination or staining."""
INK_THRESHOLD_DEVIATIONS = 7.2
"""A pixel that is this many of the paper's deviations darker is ink, or a dark wire."""
INK_CORE_DEVIATIONS = 19
"""Ink strokes have a core this dark, which the wires of a watermark do not reach."""
MIN_WIRE_DARKNESS = 0.035
"""If chain lines are lighter than this, no watermark is as dark as faint ink, which is removed."""
GAIN = 30
"""The grey levels for one mean deviation of the paper."""


def render_paper_image(image: Image, leaf: Leaf | None = None) -> np.ndarray:
    """Return the paper image. The chain lines of `leaf` show how dark a watermark can be."""
    view = make_overview(read_base_view(image))
    window_px = max(max(view.pixels.shape) * ILLUMINATION_WINDOW_FRACTION, 8)
    darkness = _measure_wire_darkness(view, leaf) if leaf and leaf.intervals_px else 1
    return enhance_paper(view.pixels, window_px, darkness > MIN_WIRE_DARKNESS)


def _measure_wire_darkness(view: View, leaf: Leaf) -> float:
    """Return the fraction by which the chain lines of `leaf` are darker than the nearby paper."""
    points = np.concatenate([line.points for line in leaf.lines])
    direction = np.subtract(leaf.lines[0].end, leaf.lines[0].start)
    offset = get_normal(direction / np.hypot(*direction)) * np.median(leaf.intervals_px) / 16
    samples = view.map_from_image(points + np.reshape([0, -1, 1], (3, 1, 1)) * offset)
    wire, *sides = cv2.remap(view.pixels, samples.astype(np.float32), None, cv2.INTER_LINEAR)
    return float(np.median(1 - wire / (np.mean(sides, axis=0) + 1)))


def enhance_paper(pixels: np.ndarray, window_px: float, has_dark_wires: bool = True) -> np.ndarray:
    """Return 8-bit `pixels` without dark ink, and with even light and contrast over `window_px`."""
    core_deviations = INK_CORE_DEVIATIONS if has_dark_wires else None
    detail, paper_mask = extract_paper_detail(
        pixels, window_px, INK_THRESHOLD_DEVIATIONS, core_deviations
    )
    detail *= GAIN
    filled = cv2.blur(detail, (7, 7)) / (cv2.blur(paper_mask, (7, 7)) + 0.2)
    np.copyto(detail, filled, where=paper_mask == 0)
    return cv2.convertScaleAbs(np.maximum(cv2.GaussianBlur(detail, (3, 3), 0.6), -128), beta=128)
