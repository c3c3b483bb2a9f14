"""Render the structure of a sheet: formation, laid lines, chain lines, watermark."""

from dataclasses import dataclass

import cv2
import numpy as np

from archivetool.simulation.paper.mould import KNOT_SPACING_MM, SIDE_MM, Mould
from archivetool.simulation.random_fields import (
    Shape,
    generate_grain,
    generate_smooth_field,
    sample_log_uniform,
)

GRID_PX = 8
"""Geometry is smooth, so it is computed on a grid of this step and interpolated."""
PROFILE_STEP_MM = 0.025
PROFILE_MM = np.arange(0, SIDE_MM, PROFILE_STEP_MM, dtype=np.float32)
GRAIN_PX_PER_MM = 5.0
"""The formation is generated at no more than this resolution, and upsampled beyond it."""


@dataclass(frozen=True)
class View:
    """The region of a mould that an image shows. Chain lines are vertical at zero skew."""

    shape: Shape
    px_per_mm: float
    skew_degrees: float = 0
    offset_mm: tuple[float, float] = (0, 0)
    keystone: tuple[float, float] = (0, 0)
    """The relative change of scale per millimetre, along x and y."""
    bow_per_mm: float = 0
    """The curvature that drying gave the sheet."""

    def map_to_mould(self, x_px: np.ndarray, y_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = (x_px - (self.shape[1] - 1) / 2) / self.px_per_mm
        y = (y_px - (self.shape[0] - 1) / 2) / self.px_per_mm
        depth = 1 + self.keystone[0] * x + self.keystone[1] * y
        cos, sin = np.cos(np.radians(self.skew_degrees)), np.sin(np.radians(self.skew_degrees))
        chain_coordinate, laid_coordinate = (x * cos - y * sin) / depth, (x * sin + y * cos) / depth
        chain_coordinate = chain_coordinate + self.bow_per_mm * laid_coordinate**2 / 2
        return chain_coordinate + self.offset_mm[0] + SIDE_MM / 2, laid_coordinate + self.offset_mm[
            1
        ] + SIDE_MM / 2


@dataclass(frozen=True)
class WireAppearance:
    """The amplitude of each component, in units of the formation noise. Wires are positive."""

    wire: float
    wire_width_mm: float
    shadow: float
    """The amplitude of the rib shadows, where the pulp along a chain wire is thicker."""
    laid: float
    watermark: float
    missing_wire_fraction: float = 0
    """The fraction of the chain wires that are invisible."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> "WireAppearance":
        shadow = sample_log_uniform(rng, 0.15, 2) if rng.random() < 0.65 else 0
        wire = sample_log_uniform(
            rng, 0.3 if shadow > 0.4 else 0.45, 2.6 if rng.random() < 0.9 else 7
        )
        return cls(
            wire=wire,
            wire_width_mm=sample_log_uniform(rng, 0.55, 1.7),
            shadow=shadow,
            laid=wire * sample_log_uniform(rng, 0.15, 1.3) if rng.random() < 0.85 else 0,
            watermark=wire * rng.uniform(0.7, 2) if rng.random() < 0.45 else 0,
            missing_wire_fraction=0.2 if rng.random() < 0.15 else 0,
        )


def generate_formation(rng: np.random.Generator, shape: Shape, px_per_mm: float) -> np.ndarray:
    """Return the formation noise of paper, with specks, at about unit variance."""
    reduction_factor = min(GRAIN_PX_PER_MM / px_per_mm, 1)
    reduced_shape = (
        max(round(shape[0] * reduction_factor), 2),
        max(round(shape[1] * reduction_factor), 2),
    )
    noise = generate_grain(rng, reduced_shape, rng.uniform(-0.55, 0.15))
    if rng.random() < 0.3:  # pulp drawn out in one direction, or the streaks of a scanner
        cell = (rng.uniform(20, 200), rng.uniform(2, 14))
        noise += generate_smooth_field(
            rng, reduced_shape, cell if rng.random() < 0.5 else cell[::-1]
        ) * rng.uniform(0.05, 0.3)
    for _ in range(rng.poisson(reduced_shape[0] * reduced_shape[1] / 25_000)):
        centre = (int(rng.integers(reduced_shape[1])), int(rng.integers(reduced_shape[0])))
        cv2.circle(noise, centre, int(sample_log_uniform(rng, 1, 6)), rng.normal(0, 4), -1)
    return (
        noise
        if reduced_shape == shape
        else cv2.resize(noise, shape[::-1], None, 0, 0, cv2.INTER_CUBIC)
    )


def render_wires(
    rng: np.random.Generator, mould: Mould, view: View, appearance: WireAppearance
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the brightness that `mould` adds to the sheet, and each chain line's polyline."""
    rows, columns = (np.arange(-(-side // GRID_PX) + 2) - 0.5 for side in view.shape)
    y_px, x_px = rows * GRID_PX - 0.5, columns * GRID_PX - 0.5
    u, v = (plane.astype(np.float32) for plane in view.map_to_mould(*np.meshgrid(x_px, y_px)))
    chain_coordinate, laid_coordinate = (
        u - _interpolate_knots(mould.chain_bend_mm, u, v),
        v - _interpolate_knots(mould.laid_sag_mm, u, v),
    )
    chain_mm = mould.chain_mm[rng.random(len(mould.chain_mm)) >= appearance.missing_wire_fraction]
    blur_mm = 0.35 / view.px_per_mm

    def generate_modulation(
        deviation: float, cell_height_mm: float, cell_width_mm: float
    ) -> np.ndarray:
        cell = np.array([cell_height_mm, cell_width_mm]) * view.px_per_mm / GRID_PX
        return _upsample_grid(
            np.maximum(1 + deviation * generate_smooth_field(rng, u.shape, tuple(cell)), 0), view
        )

    chain_indices = _compute_profile_indices(chain_coordinate, view)
    strengths = appearance.wire * rng.lognormal(0, rng.uniform(0.1, 0.35), len(chain_mm))
    width_mm = np.hypot(appearance.wire_width_mm / 2.355, blur_mm)
    wires = _sum_gaussians(chain_mm, strengths, width_mm)
    if rng.random() < 0.25:  # light from one side makes the profile asymmetric
        wires += np.gradient(wires, PROFILE_STEP_MM) * width_mm * rng.uniform(-0.9, 0.9)
    structure = wires[chain_indices] * generate_modulation(
        rng.uniform(0.1, 0.55), rng.uniform(8, 50), 20
    )
    if appearance.shadow:
        ribs_mm = mould.chain_mm + rng.normal(rng.normal(0, 0.7), 0.7, len(mould.chain_mm))
        depths = appearance.shadow * rng.lognormal(0, 0.25, len(ribs_mm))
        structure -= _sum_gaussians(ribs_mm, depths, rng.uniform(2, 5.5))[
            chain_indices
        ] * generate_modulation(0.3, 50, 25)
    if appearance.laid:
        laid = _sum_gaussians(
            mould.laid_mm, mould.laid_strength, np.hypot(mould.laid_period_mm / 5, blur_mm)
        )
        laid = (laid - laid.mean()) * 2.4 * appearance.laid
        structure += laid[_compute_profile_indices(laid_coordinate, view)] * generate_modulation(
            0.3, 30, 20
        )
    if appearance.watermark:
        structure += _render_watermark(mould, view, width_mm) * appearance.watermark
    visible_chain_mm = chain_mm[
        (chain_mm > chain_coordinate.min()) & (chain_mm < chain_coordinate.max())
    ]
    line_x_px = np.array(
        [np.interp(visible_chain_mm, row, x_px, np.nan, np.nan) for row in chain_coordinate]
    )
    lines = [np.column_stack([x, y_px])[np.isfinite(x)] for x in line_x_px.T]
    return structure, [line for line in lines if len(line) > 1]


def _interpolate_knots(knots: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return cv2.remap(
        knots,
        u / KNOT_SPACING_MM[1],
        v / KNOT_SPACING_MM[0],
        cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REFLECT,
    )


def _upsample_grid(grid: np.ndarray, view: View) -> np.ndarray:
    full = cv2.resize(grid, None, fx=GRID_PX, fy=GRID_PX, interpolation=cv2.INTER_LINEAR)
    return full[GRID_PX : GRID_PX + view.shape[0], GRID_PX : GRID_PX + view.shape[1]]


def _compute_profile_indices(grid_mm: np.ndarray, view: View) -> np.ndarray:
    steps = np.clip(grid_mm / PROFILE_STEP_MM + 0.5, 0, len(PROFILE_MM) - 1)
    return _upsample_grid(steps, view).astype(np.intp)


def _sum_gaussians(centres_mm: np.ndarray, heights: np.ndarray, sigma_mm: float) -> np.ndarray:
    offsets = np.arange(
        -int(3.5 * sigma_mm / PROFILE_STEP_MM), int(3.5 * sigma_mm / PROFILE_STEP_MM)
    )
    index = np.rint(centres_mm / PROFILE_STEP_MM).astype(int)[:, None] + offsets
    values = heights[:, None] * np.exp(-0.5 * (offsets * PROFILE_STEP_MM / sigma_mm) ** 2)
    is_valid = (index >= 0) & (index < len(PROFILE_MM))
    return np.bincount(index[is_valid], values[is_valid], len(PROFILE_MM)).astype(np.float32)


def project_watermark(mould: Mould, view: View) -> list[np.ndarray]:
    """Return the wires of `mould`'s watermark in the pixels of `view`."""
    angle = np.radians(view.skew_degrees)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centre = np.array(view.shape[::-1]) / 2
    return [
        (wire - view.offset_mm) @ rotation * view.px_per_mm + centre for wire in mould.watermark
    ]


def _render_watermark(mould: Mould, view: View, sigma_mm: float) -> np.ndarray:
    wires = project_watermark(mould, view)
    canvas = np.zeros(view.shape, np.uint8)
    thickness = max(round(1.7 * sigma_mm * view.px_per_mm), 1)
    cv2.polylines(canvas, [wire.astype(np.int32) for wire in wires], False, 255, thickness)
    return cv2.GaussianBlur(canvas, (0, 0), 0.6 * sigma_mm * view.px_per_mm) / np.float32(200)
