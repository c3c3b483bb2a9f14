"""Draw the layers of a training sample on the CPU. `compositing` combines them on the device."""

import cv2
import numpy as np

from archivetool.imaging.polylines import draw_polylines
from archivetool.simulation.paper import surface_marks
from archivetool.simulation.paper.photograph import SourceImages
from archivetool.simulation.paper.watermark_designs import generate_watermark
from archivetool.simulation.paper.watermark_motifs import generate_text
from archivetool.simulation.random_fields import choose_item, sample_log_uniform, sample_sign

DESIGN_SIDE_PX, DESIGN_PX_PER_MM = 512, 5
DISTANCE_RANGE_MM = 4
"""The design layer is 255 on a wire, and falls linearly to 0 at this distance from it."""
LAYER_SHAPE, LAYER_PX_PER_MM = (320, 320), 4
DEBRIS_LEVELS = 16
"""The debris layer is 128 plus this many grey levels for one standard deviation of formation."""


def draw_layers(rng: np.random.Generator, sources: SourceImages) -> tuple[np.ndarray, ...]:
    """Return 8-bit layers: a design, writing, a dense print, debris, and a page without a mark."""
    print_coverage = surface_marks.generate_print_coverage(
        rng, LAYER_SHAPE, LAYER_PX_PER_MM * rng.uniform(0.6, 1.2), sources.prints
    )
    writing = _draw_writing(rng, sources)
    if sources.pages:
        zoom = sample_log_uniform(rng, 0.36, 1.8)
        page = surface_marks.extract_random_window(
            rng, choose_item(rng, sources.pages), LAYER_SHAPE, zoom
        )
    else:
        page = cv2.convertScaleAbs(writing, alpha=-0.7, beta=220)
    return (
        _draw_design(rng),
        writing,
        cv2.convertScaleAbs(print_coverage, alpha=255),
        _draw_debris(rng),
        page,
    )


def _draw_design(rng: np.random.Generator) -> np.ndarray:
    """Return the proximity to the wires of a random mark, whose axis is the middle column."""
    wires = generate_watermark(rng)
    anchor = choose_item(rng, np.concatenate(wires))
    offset_mm = np.array([anchor[0] if abs(anchor[0]) > 35 else 0, anchor[1] * rng.random()])
    centre = (DESIGN_SIDE_PX - 1) / 2
    canvas = draw_polylines(
        [(wire - offset_mm) * DESIGN_PX_PER_MM + centre for wire in wires], (DESIGN_SIDE_PX,) * 2
    )
    distance_px = cv2.distanceTransform(~canvas, cv2.DIST_L2, 5)
    return ~cv2.convertScaleAbs(distance_px, alpha=255 / (DISTANCE_RANGE_MM * DESIGN_PX_PER_MM))


def _draw_writing(rng: np.random.Generator, sources: SourceImages) -> np.ndarray:
    """Return the ink coverage of writing, ruling or large solid capitals."""
    kind = rng.random()
    if kind < 0.08:
        canvas = np.zeros(LAYER_SHAPE, np.uint8)
        for _ in range(rng.integers(1, 4)):
            height_px, origin = sample_log_uniform(rng, 12, 90), rng.uniform((-40, 30), 300)
            contours = [
                (wire * height_px + origin).astype(np.int32) for wire in generate_text(rng, 6)
            ]
            cv2.fillPoly(canvas, contours, 255, cv2.LINE_AA)
        return canvas
    if kind < 0.16:
        coverage = np.maximum(*surface_marks.draw_ruling(rng, LAYER_SHAPE, LAYER_PX_PER_MM, 0))
    else:
        coverage = surface_marks.generate_ink_coverage(
            rng, LAYER_SHAPE, LAYER_PX_PER_MM, sources.inks
        )
    return cv2.convertScaleAbs(coverage, alpha=255)


def _draw_debris(rng: np.random.Generator) -> np.ndarray:
    """Return the irregularities of pulp and handling: fibres, specks, drips, wrinkles and folds."""
    side = LAYER_SHAPE[0]
    debris = np.zeros(LAYER_SHAPE, np.float32)

    def draw_curves(count: int, length_px: float, curvature: float, thickness: int) -> np.ndarray:
        angles = rng.uniform(0, 7, (count, 1)) + np.cumsum(rng.normal(0, curvature, (count, 6)), 1)
        steps = np.stack([np.cos(angles), np.sin(angles)], 2) * rng.lognormal(0, 0.5, (count, 1, 1))
        curves = rng.uniform(0, side, (count, 1, 2)) + np.cumsum(steps * length_px / 5, 1)
        return draw_polylines(list(curves), LAYER_SHAPE, thickness) / np.float32(255)

    for amplitude, max_count in ((-1.2, 1200), (-2.5, 120), (-6, 10), (1.0, 700), (2.2, 25)):
        count = rng.poisson(max_count * rng.random() ** 2)
        debris += amplitude * draw_curves(count, sample_log_uniform(rng, 3, 9), 0.35, 1)
    if rng.random() < 0.3:  # wrinkles, with a lit and a shaded side
        wrinkles = draw_curves(int(rng.integers(1, 7)), sample_log_uniform(rng, 20, 120), 0.15, 1)
        lit_side = np.roll(wrinkles, rng.choice([-2, -1, 1, 2], 2), (0, 1)) * rng.uniform(0, 0.9)
        debris += (lit_side - wrinkles) * sample_log_uniform(rng, 1, 5)
    spots = np.zeros_like(debris)
    for _ in range(rng.poisson(sample_log_uniform(rng, 2, 50))):
        axes = [round(sample_log_uniform(rng, 0.5, 3) * rng.uniform(0.6, 1.5)) for _ in range(2)]
        amplitude = sample_log_uniform(rng, 1, 7) * (-1 if rng.random() < 0.75 else 0.7)
        cv2.ellipse(
            spots, rng.integers(0, side, 2), axes, rng.uniform(0, 180), 0, 360, amplitude, -1
        )
    for _ in range(rng.poisson(0.25)):  # a water drop thins the pulp and leaves a thick rim
        centre, radius = rng.integers(0, side, 2), int(rng.integers(4, 12))
        cv2.circle(spots, centre, radius, rng.uniform(0.5, 3), -1)
        cv2.circle(spots, centre, radius + 1, -rng.uniform(0.5, 2), 2)
    debris = cv2.GaussianBlur(debris + spots, (5, 5), rng.uniform(0.55, 0.9))
    for _ in range(rng.choice([0, 1, 2], p=[0.5, 0.38, 0.12])):
        height = sample_log_uniform(rng, 0.8, 5) * (-1 if rng.random() < 0.6 else sample_sign(rng))
        debris += surface_marks.generate_fold(rng, LAYER_SHAPE, 2.5, 0) * height
    return (debris * DEBRIS_LEVELS + 128.5).clip(0, 255).astype(np.uint8)
