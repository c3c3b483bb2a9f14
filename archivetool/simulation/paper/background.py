"""Simulate what surrounds a sheet: edges, a mount, other leaves, a ruler, a chart, a caption."""

import cv2
import numpy as np

from archivetool.simulation.random_fields import (
    Shape,
    generate_smooth_field,
    sample_log_uniform,
    sample_sign,
)


def compute_edge_distance(
    rng: np.random.Generator,
    shape: Shape,
    margins_px: np.ndarray,
    skew_degrees: float,
    deckle_px: float,
) -> np.ndarray:
    """Return each pixel's distance inside the sheet; `margins_px` is left, right, top, bottom."""
    y, x = (np.arange(side, dtype=np.float32) - side / 2 for side in shape)
    cos, sin = (
        np.float32(np.cos(np.radians(skew_degrees))),
        np.float32(np.sin(np.radians(skew_degrees))),
    )
    rotated_x, rotated_y = x * cos - y[:, None] * sin, x * sin + y[:, None] * cos
    left, right, top, bottom = (np.repeat(shape[::-1], 2) / 2 - margins_px).tolist()
    horizontal_distance = np.minimum(rotated_x + left, right - rotated_x)
    distance = np.minimum(horizontal_distance, np.minimum(rotated_y + top, bottom - rotated_y))
    if deckle_px:
        distance += generate_smooth_field(rng, shape, sample_log_uniform(rng, 8, 90)) * deckle_px
    return distance


def add_background(
    rng: np.random.Generator, image: np.ndarray, distance: np.ndarray, px_per_mm: float
) -> np.ndarray:
    """Return `image` where `distance` is positive, and a random background elsewhere."""
    shape = image.shape
    level = rng.choice([0, 1, rng.uniform(0, 0.15), rng.random()], p=[0.25, 0.35, 0.2, 0.2])
    background = np.full(shape, level, np.float32)
    if 0 < level < 1:
        background += rng.standard_normal(shape, np.float32) * sample_log_uniform(rng, 0.002, 0.03)
    for _ in range(rng.integers(0, 4)):
        _draw_reference_object(rng, background, px_per_mm, ink_level=float(level < 0.5))
    outside_distance, band_start_px = -distance, 0.0
    for _ in range(rng.choice([0, 1, 2, 6], p=[0.35, 0.35, 0.2, 0.1])):  # a sleeve, or more leaves
        width = sample_log_uniform(rng, 0.6, 6) * px_per_mm
        band = (outside_distance >= band_start_px - 1) & (outside_distance < band_start_px + width)
        background[band] = image[band] * rng.uniform(0.1, 1) + rng.uniform(-0.1, 0.2)
        band_start_px += width + 1
    if rng.random() < 0.5:  # worn edges are brighter, and soiled ones darker
        fade = np.exp(-np.maximum(distance, 0) / (sample_log_uniform(rng, 0.4, 6) * px_per_mm))
        image = image * (1 + fade * rng.uniform(-0.4, 0.4))
    sheet_coverage = (distance / sample_log_uniform(rng, 1, 4) + 0.5).clip(0, 1)
    return background + (image - background) * sheet_coverage


def _draw_reference_object(
    rng: np.random.Generator, canvas: np.ndarray, px_per_mm: float, ink_level: float
) -> None:
    mask: np.ndarray = np.zeros(canvas.shape[:: sample_sign(rng)], np.uint8)
    x, y = (int(rng.choice([0.02, 0.85, rng.random()]) * side) for side in mask.shape[::-1])
    scale, kind = px_per_mm * sample_log_uniform(rng, 0.7, 2.5), rng.integers(4)
    if kind == 0:
        cv2.putText(mask, "Ms 25/W 1361", (x // 2, y), 0, scale / 4, 255, max(int(scale / 2), 1))
    elif kind == 1:
        for index in range(12):
            corner = np.array([x, index * 14 * scale], int)
            cv2.rectangle(mask, corner, corner + int(13 * scale), int(rng.integers(256)), -1)
    elif kind == 2:
        cv2.line(mask, (x, y), (x, y + sample_sign(rng) * int(70 * scale)), 255, max(int(scale), 1))
    else:
        for tick in range(200):
            length = 6 if tick % 10 == 0 else 4 if tick % 5 == 0 else 2.5
            cv2.line(
                mask, (x, round(tick * scale)), (x + int(length * scale), round(tick * scale)), 255
            )
        cv2.line(mask, (x, 0), (x, int(200 * scale)), int(rng.choice([0, 255])))
    coverage = (mask if mask.shape == canvas.shape else mask.T) / np.float32(255)
    canvas += (ink_level - canvas) * coverage
