"""Simulate a drawing in steps: graphite, red chalk and its wash, a brown wash, and inks."""

from dataclasses import dataclass

import cv2
import numpy as np

from archivetool.imaging.drawing import draw_polyline
from archivetool.simulation.cubes import materials
from archivetool.simulation.random_fields import generate_smooth_field

PAPER, CHALK, DILUTED_CHALK, INK, GRAPHITE, WASH, CARBON_INK = range(1, 8)
CLASS_NAMES = {
    PAPER: "paper",
    CHALK: "red chalk",
    DILUTED_CHALK: "diluted red chalk",
    INK: "iron-gall ink",
    GRAPHITE: "graphite",
    WASH: "wash",
    CARBON_INK: "carbon ink",
}
DRAWING_ORDER = (GRAPHITE, DILUTED_CHALK, CHALK, WASH, INK, CARBON_INK)
VISIBILITY_ORDER = (WASH, DILUTED_CHALK, GRAPHITE, CHALK, INK, CARBON_INK)
"""Where layers overlap, the ground truth is the last of these: lines override washes."""
WAVELENGTHS_NM = np.linspace(370, 1010, 65, dtype=np.float32)
"""Spectra are smooth, so they are computed every 10 nm and interpolated."""
CELL_PX = 256
"""The stroke count scales with the number of cells; the stroke size is constant."""


@dataclass(frozen=True)
class Drawing:
    reflectance: np.ndarray
    """The reflectance as (WAVELENGTHS_NM, rows, columns)."""
    layers: dict[int, np.ndarray]
    """The mask of each material by class id, including occluded pixels."""
    steps: list[np.ndarray]
    """RGB scans of the blank sheet, and after each layer of DRAWING_ORDER."""

    @property
    def truth(self) -> np.ndarray:
        truth = np.full(self.reflectance.shape[1:], PAPER, np.uint8)
        for class_id in VISIBILITY_ORDER:
            truth[self.layers[class_id]] = class_id
        return truth

    @property
    def bare(self) -> np.ndarray:
        """The ground truth, with 0 where layers overlap."""
        return self.truth * (np.sum(list(self.layers.values()), axis=0) <= 1)


def simulate_drawing(seed: int, size_px: int = CELL_PX) -> Drawing:
    rng, shape = np.random.default_rng(seed), (size_px, size_px)
    coverage = _draw_coverage_maps(rng, size_px)

    def sample_field(low: float, high: float, cell_px: float) -> np.ndarray:
        return low + (high - low) * (
            0.5 + 0.5 * np.tanh(generate_smooth_field(rng, shape, cell_px))
        )

    texture = generate_smooth_field(rng, shape, 1.6)
    chalk, bistre = (
        materials.make_red_chalk(WAVELENGTHS_NM, rng),
        materials.make_bistre(WAVELENGTHS_NM, rng),
    )
    # Dry media catch on the paper's tooth and cover a part of each pixel; wet ones soak it all.
    media = {
        GRAPHITE: (
            materials.make_graphite(WAVELENGTHS_NM, rng),
            sample_field(0.5, 1, 40),
            sample_field(0.2, 0.45, 40) + 0.07 * texture,
        ),
        DILUTED_CHALK: (chalk, sample_field(0.006, 0.025, 30), 1),
        CHALK: (chalk, sample_field(0.15, 0.5, 40), sample_field(0.35, 0.85, 40) + 0.12 * texture),
        WASH: (bistre, sample_field(0.05, 0.2, 40), 1),
        INK: (materials.make_iron_gall_ink(WAVELENGTHS_NM, rng), sample_field(0.3, 1.0, 50), 1),
        CARBON_INK: (materials.make_carbon_ink(WAVELENGTHS_NM, rng), sample_field(0.7, 1.3, 40), 1),
    }
    fibres = 1 + 0.015 * texture + 0.01 * generate_smooth_field(rng, shape, 12)
    sheet = materials.make_paper_spectrum(WAVELENGTHS_NM, rng)[:, None] * fibres.ravel()
    sheet = bistre.composite_over(sheet, sample_field(0, 0.012, 70).ravel()).astype(
        np.float32
    )  # uneven ageing
    steps = [_simulate_scan(sheet, shape)]
    for class_id in DRAWING_ORDER:
        material, thickness, fraction = media[class_id]
        fraction = (coverage[class_id] * np.clip(fraction, 0, 1)).ravel()
        position = np.flatnonzero(fraction > 0.002)
        sheet[:, position] += fraction[position] * (
            material.composite_over(sheet[:, position], thickness.ravel()[position])
            - sheet[:, position]
        )
        steps.append(_simulate_scan(sheet, shape))
    layers = {class_id: plane > 0.5 for class_id, plane in coverage.items()}
    return Drawing(_add_surface_reflection(sheet).reshape(-1, *shape), layers, steps)


def _add_surface_reflection(sheet: np.ndarray) -> np.ndarray:
    return materials.SURFACE_REFLECTANCE + (1 - materials.SURFACE_REFLECTANCE) * sheet


def _simulate_scan(sheet: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    filters = np.exp(-(((WAVELENGTHS_NM - np.array([[625], [540], [460]])) / 40) ** 2))
    linear = _add_surface_reflection(
        (filters / filters.sum(1, keepdims=True)).astype(np.float32) @ sheet
    )
    return np.rint(255 * linear.T.clip(0, 1) ** (1 / 2.2)).astype(np.uint8).reshape(*shape, 3)


def _draw_coverage_maps(rng: np.random.Generator, size_px: int) -> dict[int, np.ndarray]:
    """Return each layer's fractional pixel coverage. Ink strokes mostly follow the chalk."""
    canvas = {class_id: np.zeros((size_px, size_px), np.uint8) for class_id in DRAWING_ORDER}

    def draw_stroke(class_id: int, points: np.ndarray, widths_px: tuple[float, float]) -> None:
        draw_polyline(canvas[class_id], points, 255, rng.uniform(*widths_px))

    def scale_count(count_per_cell: int) -> range:
        return range(max(round(count_per_cell * (size_px / CELL_PX) ** 2), 3))

    def sample_curve(steps: int) -> np.ndarray:
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(
            rng.normal(0, 0.04) + rng.normal(0, 0.06, steps)
        )
        points = np.cumsum(3 * np.column_stack([np.cos(heading), np.sin(heading)]), axis=0)
        return points - points.mean(0) + rng.uniform(0.08, 0.92, 2) * size_px

    for index in scale_count(16):
        contour = sample_curve(int(rng.integers(25, 50)))
        draw_stroke(CHALK, contour, (3, 7))
        if index % 2:
            draw_stroke(GRAPHITE, contour + rng.normal(0, 7, 2), (2, 3))
        if index % 4 < 3:
            drift = np.linspace(rng.normal(0, 4, 2), rng.normal(0, 4, 2), len(contour))
            draw_stroke(INK if index % 4 else CARBON_INK, contour + drift, (2, 6))
    for _ in scale_count(6):
        draw_stroke(INK, sample_curve(25), (2, 6))
    for _ in scale_count(4):
        draw_stroke(DILUTED_CHALK, sample_curve(18), (12, 24))
        draw_stroke(WASH, sample_curve(18), (14, 30))
    return {
        key: cv2.GaussianBlur(plane / np.float32(255), (0, 0), 0.5) for key, plane in canvas.items()
    }
