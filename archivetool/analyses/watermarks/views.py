"""Choose the resampled views of an image in which the network searches for a watermark."""

import math
from typing import Literal, NamedTuple

import cv2
import numpy as np

from archivetool.analyses.chain_lines.geometry import Polyline, compute_mean_direction
from archivetool.analyses.chain_lines.views import View, read_base_view, read_view_at_step
from archivetool.analyses.watermarks.features import WORKING_SPACING_PX
from archivetool.analyses.watermarks.network import STRIDE_PX
from archivetool.interfaces import Image
from archivetool.records.chain_lines import ChainLines

Polarity = Literal["bright", "dark"]

MAX_VIEW_PIXELS = 4_000_000
MARGIN_INTERVALS = 2
"""The sheet, and any mark on it, may extend this far beyond the detected chain lines."""
STEP_TOLERANCE = 0.15
MAX_UNCORRECTED_SKEW = math.radians(3)
"""Within these two tolerances a view keeps the image's pixel grid, as interpolation blurs wires."""
SEARCH_SIDES_PX = (190, 280, 420, 860)
"""Without chain lines the scale is unknown; these cover frames from about 35 to 350 mm."""
MAX_ENLARGEMENT = 1.25
FORMATION_SIDE_PX = 384
MIN_FORMATION_CONTRAST = 0.009
"""Backlit sheets measure over 0.01, and nine in ten pages in reflected light less than this."""
DARK_INK_SKEWNESS = -0.5
"""An image whose detail is more skewed has dark ink, so it is a positive, with bright wires."""


class WireView(NamedTuple):
    view: View
    polarity: Polarity
    is_backlit_laid: bool = False
    """Whether the image shows both chain lines and the formation of transmitted light."""

    def get_network_input(self) -> np.ndarray:
        """Return 8-bit pixels with bright wires, padded by reflection to the network's stride."""
        pixels = cv2.convertScaleAbs(np.maximum(self.view.pixels, 0))
        bottom, right = (-side % STRIDE_PX for side in pixels.shape)
        padded = cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        return padded if self.polarity == "bright" else ~padded


def list_views(image: Image, chain_lines: ChainLines | None) -> list[WireView]:
    """Return the candidate views: one if `chain_lines` fix the scale and the polarity, several
    if the paper only shows its formation, and none if it shows no structure."""
    if min(image.width, image.height) < 4 * STRIDE_PX:
        return []
    base = read_base_view(image)
    longest_side_px = max(base.pixels.shape)
    contrast, skewness = _measure_formation(base.resize(FORMATION_SIDE_PX / longest_side_px).pixels)
    is_cloudy = contrast >= MIN_FORMATION_CONTRAST
    polarities: list[Polarity] = ["bright"] if skewness < DARK_INK_SKEWNESS else ["bright", "dark"]
    views, interval_count = [], len(chain_lines.intervals_px) if chain_lines else 0
    if chain_lines and interval_count:
        views.append(_read_upright_view(image, chain_lines))
        polarities = [chain_lines.wires] if chain_lines.wires else polarities
    if is_cloudy and interval_count < 2:  # a single interval may span a line that was missed
        factors = [side_px / longest_side_px for side_px in SEARCH_SIDES_PX]
        views += [base.resize(factor) for factor in factors if factor <= MAX_ENLARGEMENT]
    is_backlit_laid = is_cloudy and interval_count > 0
    return [WireView(view, polarity, is_backlit_laid) for view in views for polarity in polarities]


def get_chain_direction(chain_lines: ChainLines) -> np.ndarray:
    """Return the unit direction of the lines of `chain_lines`."""
    segments = [Polyline(np.array([line.start, line.end]), 1) for line in chain_lines.lines]
    return compute_mean_direction(segments)


def _read_upright_view(image: Image, chain_lines: ChainLines) -> View:
    """Return the sheet at the working size, with vertical chain lines."""
    spacing_px = float(np.median(chain_lines.intervals_px))
    ends = np.array([[line.start, line.end] for leaf in chain_lines.leaves for line in leaf.lines])
    margins = MARGIN_INTERVALS * spacing_px * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    bounds = (
        (ends.reshape(-1, 1, 2) + margins)
        .reshape(-1, 2)
        .clip(0, (image.width - 1, image.height - 1))
    )
    min_step_px = math.sqrt(np.ptp(bounds, axis=0).prod() / MAX_VIEW_PIXELS)
    step_px = max(spacing_px / WORKING_SPACING_PX, min_step_px)
    base = read_view_at_step(image, step_px * (1 + STEP_TOLERANCE))
    direction = get_chain_direction(chain_lines)
    if np.abs(direction).min() > math.sin(MAX_UNCORRECTED_SKEW):
        return base.rotate_upright(direction, step_px, bounds)
    view = crop_view(base, base.map_from_image(bounds))
    if abs(math.log(view.step_px / step_px)) > STEP_TOLERANCE:
        view = view.resize(view.step_px / step_px)
    return view if abs(direction[1]) > abs(direction[0]) else view.transpose()


def crop_view(view: View, points: np.ndarray) -> View:
    """Return the part of `view` within the bounding box of `points`, which are in its pixels."""
    last = np.array(view.pixels.shape[::-1]) - 1
    left, top = np.floor(points.min(axis=0)).clip(0, last).astype(int)
    right, bottom = np.ceil(points.max(axis=0)).clip(0, last).astype(int) + 1
    translation = np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])
    return View(view.pixels[top:bottom, left:right], view.to_image @ translation)


def _measure_formation(pixels: np.ndarray) -> tuple[float, float]:
    """Return the paper's relative contrast between ink strokes, and the detail's skewness."""
    centre = pixels[tuple(slice(side // 6, side - side // 6) for side in pixels.shape)]
    paper = cv2.morphologyEx(centre, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    level = cv2.blur(paper, (15, 15))
    contrast = cv2.blur(np.abs(paper - level) / (level + 8), (12, 12))[::4, ::4]
    detail = centre - cv2.blur(centre, (15, 15))
    skewness = (detail * detail * detail).mean() / (detail.var() + 1e-6) ** 1.5
    return float(np.quantile(contrast, 0.2)), float(skewness)
