"""Simulate an undegraded sheet on a light table, for samples, tests and benchmarks."""

import cv2
import numpy as np

from archivetool.simulation.paper import background, surface_marks
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.photograph import SheetImage
from archivetool.simulation.paper.structure import (
    View,
    WireAppearance,
    generate_formation,
    render_wires,
)
from archivetool.simulation.random_fields import generate_smooth_field

HIGH_CONTRAST_APPEARANCE = WireAppearance(
    wire=1.8, wire_width_mm=1.0, shadow=0.6, laid=0.9, watermark=2.2
)
CONTRAST = 0.06


def render_backlit_sheet(
    rng: np.random.Generator,
    mould: Mould | None,
    view: View,
    appearance: WireAppearance = HIGH_CONTRAST_APPEARANCE,
    *,
    margin_mm: float = 0,
    ink: float = 0.6,
) -> SheetImage:
    """Return a sheet with handwriting of opacity `ink`, inside a black margin of `margin_mm`.

    The paper is wove if `mould` is None.
    """
    shape, px_per_mm = view.shape, view.px_per_mm
    wires, lines = render_wires(rng, mould, view, appearance) if mould else (0, [])
    illumination = generate_smooth_field(rng, shape, 80 * px_per_mm)
    image = 0.62 * np.exp(
        (generate_formation(rng, shape, px_per_mm) + wires + illumination) * CONTRAST
    )
    if ink:
        rows_px = np.arange(0.15 * shape[0], 0.8 * shape[0], rng.uniform(9, 13) * px_per_mm)
        writing = surface_marks.draw_handwriting(rng, shape, px_per_mm, rows_px)
        image *= 1 - cv2.GaussianBlur(writing, (0, 0), 0.12 * px_per_mm) * np.float32(ink / 255)
    paper = np.ones(shape, bool)
    if margin_mm:
        margins = np.full(4, margin_mm * px_per_mm)
        distance = background.compute_edge_distance(
            rng, shape, margins, view.skew_degrees, 0.2 * px_per_mm
        )
        image, paper = 0.04 + (image - 0.04) * (distance + 0.5).clip(0, 1), distance > 0
    clipped_lines = [line[_is_on_paper(paper, line)] for line in lines]
    pixels = cv2.convertScaleAbs(image, alpha=255)
    return SheetImage(pixels, [line for line in clipped_lines if len(line) > 1], True, paper)


def _is_on_paper(paper: np.ndarray, points: np.ndarray) -> np.ndarray:
    pixel_indices = np.rint(points).astype(int)
    clipped_indices = pixel_indices.clip(0, np.array(paper.shape[::-1]) - 1)
    return (pixel_indices == clipped_indices).all(axis=1) & paper[
        clipped_indices[:, 1], clipped_indices[:, 0]
    ]
