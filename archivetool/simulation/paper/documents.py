"""Documents as a library scans them: faint wires, if any, under ink, show-through and folds."""

from collections.abc import Sequence

import cv2
import numpy as np

from archivetool.simulation.paper import background, page_layouts, surface_marks
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.photograph import SheetImage, SourceImages, apply_camera_model
from archivetool.simulation.paper.structure import (
    View,
    WireAppearance,
    generate_formation,
    render_wires,
)
from archivetool.simulation.random_fields import (
    Shape,
    choose_item,
    generate_smooth_field,
    sample_log_uniform,
    sample_sign,
)

LAYOUT_FUNCTIONS = (
    page_layouts.draw_letter,
    page_layouts.draw_table,
    page_layouts.draw_columns,
    page_layouts.draw_staves,
)
LAYOUT_PROBABILITIES = {True: (0.36, 0.05, 0.02, 0.03, 0.54), False: (0.17, 0.3, 0.2, 0.13, 0.2)}
"""The probabilities of `LAYOUT_FUNCTIONS` and of real ink, with and without chain lines."""


def simulate_document(
    rng: np.random.Generator, mould: Mould | None, view: View, source_images: SourceImages
) -> SheetImage:
    """Return a written or printed page. If `mould` is None, it shows no chain lines."""
    shape, px_per_mm = view.shape, view.px_per_mm
    polarity = -1 if rng.random() < 0.85 else 1
    wires, lines = _render_faint_wires(rng, mould, view)
    structure = generate_formation(rng, shape, px_per_mm) + polarity * wires
    if rng.random() < 0.6:  # fibres under directional light
        structure += rng.standard_normal(shape, np.float32) * rng.uniform(0.2, 0.9)
    for _ in range(rng.choice([0, 1, 2, 3, 5], p=[0.3, 0.25, 0.2, 0.15, 0.1])):
        fold = surface_marks.generate_fold(rng, shape, px_per_mm, view.skew_degrees)
        structure += fold * sample_log_uniform(rng, 1, 9) * sample_sign(rng)
    if rng.random() < 0.5:  # cockling
        cell_px = tuple(rng.permutation([rng.uniform(5, 15), rng.uniform(12, 60)]) * px_per_mm)
        structure += generate_smooth_field(rng, shape, cell_px) * sample_log_uniform(rng, 0.1, 1)
    if rng.random() < 0.6:
        verso = _draw_layout(rng, view, bool(mould), source_images.inks)
        verso = cv2.GaussianBlur(verso, (0, 0), sample_log_uniform(rng, 0.12, 0.6) * px_per_mm)
        patches = generate_smooth_field(rng, shape, sample_log_uniform(rng, 2, 25) * px_per_mm)
        structure -= (
            verso * np.exp(patches * rng.uniform(0, 0.6)) * sample_log_uniform(rng, 1.5, 14)
        )
    contrast = sample_log_uniform(rng, 0.008, 0.04)
    light = generate_smooth_field(rng, shape, rng.uniform(25, 90) * px_per_mm) * rng.uniform(0, 2)
    pixels = np.exp((structure + light).clip(-25, 10) * contrast) * rng.uniform(0.6, 0.9)
    if rng.random() < 0.7:
        ink = _draw_layout(rng, view, bool(mould), source_images.inks)
        pixels *= 1 - cv2.GaussianBlur(ink, (0, 0), 0.5) * sample_log_uniform(rng, 0.2, 0.92)
        if rng.random() < 0.5:  # iron-gall ink discolours the paper around it
            halo = cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.4, 1.2) * px_per_mm)
            pixels *= 1 - halo * rng.uniform(0.02, 0.2)
    paper = np.ones(shape, bool)
    if rng.random() < 0.55:
        margins = np.repeat(shape[::-1], 2) * rng.uniform(0.01, 0.16, 4)
        margins[rng.random(4) < 0.3] = -max(shape)
        skew, deckle_px = view.skew_degrees + rng.normal(0, 0.7), rng.uniform(0, 0.7) * px_per_mm
        distance = background.compute_edge_distance(rng, shape, margins, skew, deckle_px)
        pixels, paper = background.add_background(rng, pixels, distance, px_per_mm), distance > 0
    return SheetImage(apply_camera_model(rng, pixels, contrast), lines, polarity > 0, paper)


def _render_faint_wires(
    rng: np.random.Generator, mould: Mould | None, view: View
) -> tuple[np.ndarray | float, list[np.ndarray]]:
    """Return the wire marks and the chain lines. Some pages without `mould` have laid lines."""
    laid = sample_log_uniform(rng, 0.15, 1)
    if mould:
        wire, width_mm = sample_log_uniform(rng, 0.55, 2.6), sample_log_uniform(rng, 0.45, 1.2)
        shadow = sample_log_uniform(rng, 0.1, 0.9) if rng.random() < 0.4 else 0
        watermark = wire * rng.uniform(0.5, 1.3) * (rng.random() < 0.4)
        return render_wires(
            rng, mould, view, WireAppearance(wire, width_mm, shadow, laid, watermark)
        )
    if rng.random() < 0.15:
        return render_wires(rng, Mould.random(rng), view, WireAppearance(0, 1, 0, laid, 0))[0], []
    return 0, []


def _draw_layout(
    rng: np.random.Generator, view: View, has_chain_lines: bool, inks: Sequence[np.ndarray]
) -> np.ndarray:
    """Return an ink coverage from 0 to 1 whose rows follow or cross the chain direction."""
    index = rng.choice(len(LAYOUT_FUNCTIONS) + 1, p=LAYOUT_PROBABILITIES[has_chain_lines])
    if index == len(LAYOUT_FUNCTIONS):
        coverage = surface_marks.generate_ink_coverage(rng, view.shape, view.px_per_mm * 0.7, inks)
        if rng.random() < 0.4:  # a margin, or a single row of writing
            start, width = rng.uniform(0, view.shape[1]), sample_log_uniform(rng, 8, 150)
            coverage[:, np.abs(np.arange(view.shape[1]) - start) > width * view.px_per_mm / 2] = 0
        return coverage
    draw = LAYOUT_FUNCTIONS[index]
    has_columns = draw in (page_layouts.draw_table, page_layouts.draw_columns)
    is_transposed = rng.random() < (0.2 if has_columns else 0.75)
    canvas = draw(rng, view.shape[::-1] if is_transposed else view.shape, view.px_per_mm)
    centre = (view.shape[1] / 2, view.shape[0] / 2)
    rotation = cv2.getRotationMatrix2D(centre, view.skew_degrees + rng.normal(0, 0.8), 1)
    canvas = cv2.transpose(canvas) if is_transposed else canvas
    return cv2.warpAffine(canvas, rotation, view.shape[::-1]) / np.float32(255)


def augment_negative_page(
    rng: np.random.Generator, pages: Sequence[np.ndarray], shape: Shape, skew_degrees: float
) -> SheetImage:
    """Return a window of one of `pages`, which are real and have no chain lines.

    It is rescaled and rotated, and may be thresholded, inverted or reduced to show-through.
    """
    page = choose_item(rng, pages)
    zoom = sample_log_uniform(rng, 0.6, 2) * max(max(shape) / max(page.shape), 0.75)
    centre = rng.uniform(0.3, 0.7, 2) * page.shape[::-1]
    angle = skew_degrees + 90 * rng.choice([0, 0, 2, 2, 1])
    matrix = cv2.getRotationMatrix2D(tuple(centre), angle, zoom)
    matrix[:, 2] += np.array(shape[::-1]) / 2 - centre
    border = {"borderMode": rng.choice([cv2.BORDER_CONSTANT, cv2.BORDER_REFLECT])}
    window = cv2.warpAffine(page, matrix, shape[::-1], flags=cv2.INTER_CUBIC, **border)
    pixels, kind = window / np.float32(255), rng.random()
    if kind < 0.2:
        threshold = cv2.blur(pixels, (61, 61)) * rng.uniform(0.8, 1)
        pixels = (pixels > threshold).astype(np.float32)
    elif kind < 0.35:
        blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.8, 2.5))
        pixels = 0.8 + (blurred - 1) * sample_log_uniform(rng, 0.05, 0.4)
        pixels *= 1 + generate_formation(rng, shape, 4) * sample_log_uniform(rng, 0.004, 0.02)
    if rng.random() < 0.15:
        pixels = 1 - pixels
    return SheetImage(apply_camera_model(rng, pixels, 0.02), [], True, None)
