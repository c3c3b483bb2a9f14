"""Straight features that follow the axes of a sheet, and so reveal its perspective."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from archivetool.analyses.chain_lines.geometry import Polyline, fit_segment
from archivetool.analyses.chain_lines.intervals import NOMINAL_INTERVAL_MM
from archivetool.analyses.chain_lines.laid_lines import (
    LAID_LINES_PER_INTERVAL,
    MIN_PERIOD_PX,
    LaidField,
)
from archivetool.analyses.chain_lines.views import View

CHAIN, LAID, EDGE = range(3)
CHAIN_SIGMA, LAID_SIGMA = 0.003, 0.008
"""The standard deviation, in radians, of a chain line or a patch of laid lines from its family."""
LINE_END_SIGMA_MM = 0.25
CUT_EDGE_SIGMA, DECKLE_EDGE_SIGMA = 0.0015, 0.012
MAX_CUT_ROUGHNESS_MM, EDGE_TOLERANCE_MM = 0.06, 1.2
SCANLINE_COUNT, MIN_EDGE_INLIERS = 64, 0.7
STEP_WIDTH_MM = 2.5
PATCH_PX, MAX_PATCHES_PER_SIDE = 128, 7
MIN_PATCH_PROMINENCE = 12
MIN_PATCH_COUNT = 7
MAX_LAID_SLOPE, MAX_MEDIAN_SLOPE_ERROR = 0.22, 0.015


class DirectionCue(NamedTuple):
    ends: np.ndarray
    """Two points of the feature, in image pixels."""
    family: int
    """`CHAIN`, `LAID` or `EDGE`."""
    sigma: float
    """The expected deviation from the sheet's axis, in radians."""


def get_chain_cues(polylines: Sequence[Polyline], spacing_px: float) -> list[DirectionCue]:
    """Return the direction of each of `polylines`, with a larger sigma for a short or faint one."""
    cues = []
    for polyline in polylines:
        ends = fit_segment(polyline.points)
        length_mm = np.hypot(*(ends[1] - ends[0])) / spacing_px * NOMINAL_INTERVAL_MM
        sigma = np.hypot(CHAIN_SIGMA, LINE_END_SIGMA_MM / length_mm / polyline.confidence**2)
        cues.append(DirectionCue(ends, CHAIN, sigma))
    return cues


def find_edge_cues(
    view: View, polylines: Sequence[Polyline], spacing_px: float
) -> list[DirectionCue]:
    """Return the straight edges in `view` that lie just outside the sorted `polylines`."""
    first, last = fit_segment(polylines[0].points), fit_segment(polylines[-1].points)
    centre, px_per_mm = np.mean([first, last], axis=(0, 1)), spacing_px / NOMINAL_INTERVAL_MM
    sides = [
        (first, 2),
        (last, 2),
        *((np.array(pair), -12) for pair in zip(first, last, strict=True)),
    ]
    cues = []
    for (start, end), inner_depth_mm in sides:
        normal = np.array([end[1] - start[1], start[0] - end[0]]) / np.hypot(*(end - start))
        normal *= np.sign(normal @ (start - centre))
        origins = np.linspace(start, end, SCANLINE_COUNT + 4)[2:-2]
        step_px = max(view.step_px, px_per_mm / 8)
        depths_px = np.arange(inner_depth_mm * px_per_mm, 45 * px_per_mm, step_px)
        points = view.map_from_image(origins[:, None] + depths_px[:, None] * normal)
        scanlines = cv2.remap(
            view.pixels,
            points.astype(np.float32),
            None,
            cv2.INTER_LINEAR,
            None,
            cv2.BORDER_REPLICATE,
        )
        indices = _locate_steps(scanlines, max(round(STEP_WIDTH_MM * px_per_mm / step_px), 2))
        if line := _fit_edge(depths_px[0] + indices * step_px, px_per_mm):
            ends = origins[[0, -1]] + np.outer(line[0], normal)
            is_cut = line[1] < max(MAX_CUT_ROUGHNESS_MM * px_per_mm, 0.25 * view.step_px)
            sigma = CUT_EDGE_SIGMA if is_cut else DECKLE_EDGE_SIGMA
            cues.append(
                DirectionCue(ends, EDGE, np.hypot(sigma, line[1] / np.hypot(*(end - start))))
            )
    return cues


def _locate_steps(scanlines: np.ndarray, radius: int) -> np.ndarray:
    """Return the sub-sample index of the largest step of the common sign in each scanline."""
    kernel = np.sign(np.arange(-radius, radius + 1, dtype=np.float32))[None] / radius
    steps = cv2.filter2D(scanlines, -1, kernel, borderType=cv2.BORDER_REPLICATE)
    sign = 1 if np.median(steps.max(axis=1)) > -np.median(steps.min(axis=1)) else -1
    gradients = np.gradient(cv2.GaussianBlur(scanlines, (5, 1), 0.8), axis=1) * sign
    rows, last = np.arange(len(scanlines))[:, None], scanlines.shape[1] - 1
    window = ((steps * sign).argmax(axis=1)[:, None] + np.arange(-radius, radius + 1)).clip(0, last)
    window = (
        window[rows, gradients[rows, window].argmax(axis=1)[:, None]] + np.arange(-2, 3)
    ).clip(0, last)
    weights = np.square(gradients[rows, window].clip(0)) + 1e-9
    indices = (window * weights).sum(axis=1) / weights.sum(axis=1)
    return np.where((steps * sign).max(axis=1) > 6, indices, np.nan)


def _fit_edge(depths_px: np.ndarray, px_per_mm: float) -> tuple[np.ndarray, float] | None:
    """Return the first and last depth of a robust line through `depths_px`, and its roughness."""
    positions, half = np.arange(len(depths_px)), len(depths_px) // 2
    if np.isfinite(depths_px).mean() < MIN_EDGE_INLIERS:
        return None
    residuals = depths_px - np.nanmedian(depths_px[half:] - depths_px[:half]) / half * positions
    is_inlier = np.abs(residuals - np.nanmedian(residuals)) < EDGE_TOLERANCE_MM * px_per_mm
    if is_inlier.mean() < MIN_EDGE_INLIERS:
        return None
    positions, depths_px, weights = positions[is_inlier], depths_px[is_inlier], None
    for _ in range(3):
        coefficients = np.polyfit(positions, depths_px, 1, w=weights)
        errors = np.abs(depths_px - np.polyval(coefficients, positions))
        roughness_px = 1.48 * float(np.median(errors)) + 1e-3
        weights = 1 / np.hypot(1, errors / roughness_px / 2)
    return np.polyval(coefficients, [0, len(is_inlier) - 1]), roughness_px


def measure_laid_cues(field: LaidField, spacing_px: float) -> list[DirectionCue]:
    """Return the direction of the laid lines in a grid of patches of `field`."""
    if min(field.texture.shape) < PATCH_PX:
        return []
    tops, lefts = (
        np.linspace(0, side - PATCH_PX, min(round(side / PATCH_PX), MAX_PATCHES_PER_SIDE)).astype(
            int
        )
        for side in field.texture.shape
    )
    corners = np.array([(left, top) for top in tops for left in lefts])
    taper = cv2.createHanningWindow((PATCH_PX, PATCH_PX), cv2.CV_32F) ** 0.7
    patches = np.array(
        [field.texture[y : y + PATCH_PX, x : x + PATCH_PX] * taper for x, y in corners]
    )
    low, high = np.array(LAID_LINES_PER_INTERVAL) * field.view.step_px / spacing_px
    frequencies_y = np.arange(low * 1.2, min(high, 1 / MIN_PERIOD_PX), 0.5 / PATCH_PX)
    if len(frequencies_y) < 8:
        return []
    bin_radius = int(MAX_LAID_SLOPE * frequencies_y[-1] * 2 * PATCH_PX) + 1
    frequencies_x = np.arange(-bin_radius, bin_radius + 1) * 0.5 / PATCH_PX
    basis_y, basis_x = (
        np.exp(-2j * np.pi * np.outer(frequencies, np.arange(PATCH_PX))).astype(np.complex64)
        for frequencies in (frequencies_y, frequencies_x)
    )
    power = np.square(np.abs(basis_y @ (patches @ basis_x.T))) + 1e-9
    power /= np.median(power, axis=(0, 2), keepdims=True)
    power /= np.median(power, axis=(1, 2), keepdims=True)
    rows, columns = np.unravel_index(
        power[..., 1:-1].reshape(len(power), -1).argmax(axis=1), power[0, :, 1:-1].shape
    )
    left, peak, right = np.log(
        [power[np.arange(len(power)), rows, columns + shift] for shift in range(3)]
    )
    is_clear = peak > np.log(MIN_PATCH_PROMINENCE)
    if is_clear.sum() < MIN_PATCH_COUNT:
        return []
    is_clear &= np.abs(np.log(frequencies_y[rows] / np.median(frequencies_y[rows[is_clear]]))) < 0.3
    refinements = ((left - right) / np.minimum(2 * (left - 2 * peak + right), -1e-9)).clip(-1, 1)
    slopes = -(frequencies_x[columns + 1] + refinements * 0.5 / PATCH_PX) / frequencies_y[rows]
    is_clear &= np.abs(slopes) < MAX_LAID_SLOPE
    design = np.column_stack([corners, np.ones(len(corners))])[is_clear]
    errors = design @ np.linalg.lstsq(design, slopes[is_clear])[0] - slopes[is_clear]
    if is_clear.sum() < MIN_PATCH_COUNT or np.median(np.abs(errors)) > MAX_MEDIAN_SLOPE_ERROR:
        return []  # hatching has clear peaks too, but no common vanishing point
    centres, spans = (
        corners + (PATCH_PX - 1) / 2,
        np.column_stack([np.ones(len(slopes)), slopes]) * 32,
    )
    return [
        DirectionCue(
            field.view.map_to_image(np.array([centre - span, centre + span])), LAID, LAID_SIGMA
        )
        for centre, span in zip(centres[is_clear], spans[is_clear], strict=True)
    ]
