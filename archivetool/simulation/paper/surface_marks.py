"""Simulate marks on the paper's surface that are not wires: ink, ruling, tables and folds."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from archivetool.simulation.random_fields import (
    Shape,
    choose_item,
    generate_smooth_field,
    sample_log_uniform,
    sample_sign,
)

SUBPIXEL_BITS = 4


def extract_random_window(
    rng: np.random.Generator, image: np.ndarray, shape: Shape, zoom: float
) -> np.ndarray:
    """Return a randomly placed and rotated window of `image`, with reflected borders."""
    if zoom < 0.7:
        image, zoom = cv2.pyrDown(image), zoom * 2
    max_offset = np.maximum(np.array(image.shape[::-1]) - min(shape) / zoom * 0.8, 0) / 2
    centre = np.array(image.shape[::-1]) / 2 + rng.uniform(-1, 1, 2) * max_offset
    angle = 90 * rng.integers(4) + rng.normal(0, 1 if rng.random() < 0.8 else 8)
    matrix = cv2.getRotationMatrix2D(tuple(centre), angle, zoom)
    matrix[:, 2] += np.array(shape[::-1]) / 2 - centre
    return cv2.warpAffine(image, matrix, shape[::-1], borderMode=cv2.BORDER_REFLECT)


def generate_ink_coverage(
    rng: np.random.Generator, shape: Shape, px_per_mm: float, source_images: Sequence[np.ndarray]
) -> np.ndarray:
    """Return ink coverage from 0 to 1. `source_images` hold real coverage at about 5 px/mm."""
    if source_images and rng.random() < 0.75:
        zoom = px_per_mm / 5 * sample_log_uniform(rng, 0.4, 2)
        coverage = extract_random_window(rng, choose_item(rng, source_images), shape, zoom)
    else:
        draw = (draw_handwriting, draw_handwriting, draw_typescript, draw_hatching)[rng.integers(4)]
        coverage = _draw_in_random_orientation(rng, shape, px_per_mm, draw)
    return coverage / np.float32(255)


def generate_print_coverage(
    rng: np.random.Generator, shape: Shape, px_per_mm: float, source_images: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the ink coverage of a woodcut or an engraving, about half of the area."""
    if not source_images or rng.random() < 0.15:
        return draw_hatching(rng, shape, px_per_mm) / np.float32(255)
    image = choose_item(rng, source_images)[:, :: sample_sign(rng)]
    coverage = extract_random_window(
        rng, image, shape, px_per_mm / 4 * sample_log_uniform(rng, 0.6, 2.2)
    )
    return (coverage * np.float32(rng.uniform(1, 1.3) / 255)).clip(0, 1)


def _draw_in_random_orientation(
    rng: np.random.Generator, shape: Shape, px_per_mm: float, draw: Callable[..., np.ndarray]
) -> np.ndarray:
    if rng.random() < 0.5:
        return draw(rng, shape, px_per_mm)
    return cv2.transpose(draw(rng, shape[::-1], px_per_mm))


def draw_stroke(canvas: np.ndarray, points: np.ndarray, level: int, thickness: float) -> None:
    fixed_point = (points * 2**SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(canvas, [fixed_point], False, level, max(round(thickness), 1), 16, SUBPIXEL_BITS)


def draw_handwriting(
    rng: np.random.Generator, shape: Shape, px_per_mm: float, rows_px: np.ndarray | None = None
) -> np.ndarray:
    canvas = np.zeros(shape, np.uint8)
    if rows_px is None:
        pitch = sample_log_uniform(rng, 5, 24) * px_per_mm
        rows_px = np.arange(rng.uniform(0, shape[0] / 3), shape[0] * rng.uniform(0.6, 1.4), pitch)
    pitch = float(np.median(np.diff(rows_px))) if len(rows_px) > 1 else 8 * px_per_mm
    size, slant = pitch * rng.uniform(0.08, 0.16), rng.uniform(0, 0.8)
    left, thickness = rng.uniform(-0.3, 0.3) * shape[1], size * rng.uniform(0.12, 0.35)
    for row in rows_px:
        x = left + rng.uniform(0, size)
        while x < shape[1]:
            angle = np.arange(0, 2 * np.pi * rng.integers(2, 12), 0.8)
            letter_heights = np.repeat(rng.choice([1, 1, 1, 1, 2.8, -2], len(angle) // 8 + 1), 8)[
                : len(angle)
            ]
            y_offsets = size * letter_heights * (1 - np.cos(angle)) * 0.7
            x_offsets = (
                size * (angle / 4.5 + np.sin(angle) * rng.uniform(0.2, 0.7)) + y_offsets * slant
            )
            draw_stroke(canvas, np.column_stack([x + x_offsets, row - y_offsets]), 255, thickness)
            x += x_offsets[-1] + size * rng.uniform(1, 3)
    return canvas


def draw_typescript(
    rng: np.random.Generator, shape: Shape, px_per_mm: float, rows_px: np.ndarray | None = None
) -> np.ndarray:
    """Return an 8-bit mask of monospaced letters, which align in columns."""
    canvas = np.zeros(shape, np.uint8)
    if rows_px is None or len(rows_px) < 2:
        rows_px = np.arange(
            rng.uniform(0, 60), shape[0] * 2, sample_log_uniform(rng, 4, 24) * px_per_mm
        )
    pitch = max(float(np.median(np.diff(rows_px))) / rng.uniform(1.7, 4), 7)
    columns = np.arange(rng.uniform(0, pitch), shape[1], pitch)
    columns = columns[np.arange(len(columns)) % rng.integers(3, 30) > rng.integers(-1, 3)]
    weight = int(rng.integers(1, 3))
    for y in rows_px[rows_px < shape[0]]:
        for x in columns[rng.random(len(columns)) < 0.85]:
            letter = chr(rng.integers(97, 123))
            cv2.putText(canvas, letter, (int(x), int(y)), 0, pitch / 16, 255, weight, cv2.LINE_AA)
    return canvas


def draw_hatching(rng: np.random.Generator, shape: Shape, px_per_mm: float) -> np.ndarray:
    """Return an 8-bit mask of patches of curved parallel strokes."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    coverage = np.zeros(shape, np.float32)
    for _ in range(2):
        angle, pitch = rng.uniform(0, np.pi), sample_log_uniform(rng, 1, 3.5) * px_per_mm
        phase = np.float32(x * np.cos(angle)) + np.float32(y * np.sin(angle))
        phase += generate_smooth_field(rng, shape, 25 * px_per_mm) * 3 * px_per_mm
        tone = generate_smooth_field(rng, shape, 14 * px_per_mm) - 0.7
        coverage = np.maximum(coverage, (np.sin(phase * (2 * np.pi / pitch)) + tone) * 3)
    return (coverage.clip(0, 1) * 255).astype(np.uint8)


def draw_ruling(
    rng: np.random.Generator, shape: Shape, px_per_mm: float, skew_degrees: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coverage, from 0 to 1, of a random ruling and of the writing on it."""
    side = max(shape) + max(shape) // 4
    lines, writing = np.zeros((2, side, side), np.uint8)
    # Half are spaced like chain lines: any ruling is at one scale of the search.
    pitch = (
        sample_log_uniform(rng, 4, 45) if rng.random() < 0.5 else rng.uniform(18, 32)
    ) * px_per_mm
    rows = np.arange(rng.uniform(0, pitch), side, pitch)
    kind = rng.choice(["ruled", "squared", "table", "frame", "staves"], p=[0.4, 0.1, 0.2, 0.2, 0.1])
    columns = np.sort(rng.uniform(0, side, rng.integers(0, 3)))
    if kind == "squared":
        columns = rows + rng.uniform(0, pitch)
    elif kind == "table":
        columns = np.cumsum(rng.choice(rng.uniform(4, 45, 3), 40)) * px_per_mm
    elif kind == "frame":  # pricked and ruled by hand, with doubled bounding lines
        rows = rows + rng.normal(0, 0.025 * min(pitch, 50), len(rows))
        columns = (columns[:, None] + [0, rng.uniform(2, 8) * px_per_mm]).ravel()
    elif kind == "staves":
        rows = (rows[:, None] + np.arange(5) * pitch / 8).ravel()
    thickness = sample_log_uniform(rng, 0.15, 1.3) * px_per_mm
    x_range = rng.uniform([-0.4, 0.7], [0.3, 1.4]) * side
    for row in rows if kind != "table" else rows[rng.random(len(rows)) < rng.random()]:
        draw_stroke(lines, np.column_stack([x_range, [row, row]]), 255, thickness)
    for column in columns:
        draw_stroke(lines, np.array([[column, 0], [column, side]]), 255, thickness)
    if rng.random() < 0.75 and kind != "staves":
        written = rows[: int(len(rows) * rng.uniform(0.3, 1.6))]
        write = draw_handwriting if rng.random() < 0.6 else draw_typescript
        writing = write(rng, (side, side), px_per_mm, written - rng.uniform(0, 0.2) * pitch)
    matrix = cv2.getRotationMatrix2D(
        (side / 2, side / 2), skew_degrees + 90 * rng.choice([0, 1, 1, 3]), 1
    )
    matrix[:, 2] -= (side - np.array(shape[::-1])) / 2
    ruled, written = (cv2.warpAffine(plane, matrix, shape[::-1]) for plane in (lines, writing))
    return ruled / np.float32(255), written / np.float32(255)


def generate_fold(
    rng: np.random.Generator, shape: Shape, px_per_mm: float, skew_degrees: float
) -> np.ndarray:
    """Return a crease of amplitude about 1, often lit on one side and shaded on the other."""
    angle = np.radians(skew_degrees + 90 * rng.integers(2) + rng.normal(0, rng.choice([0.7, 8])))
    y, x = np.ogrid[: shape[0], : shape[1]]
    anchor = rng.uniform(0, shape)
    signed_distance = np.float32((x - anchor[1]) * np.cos(angle)) - np.float32(
        (y - anchor[0]) * np.sin(angle)
    )
    signed_distance /= sample_log_uniform(rng, 0.2, 1.2) * px_per_mm
    crease = np.exp(-0.5 * np.minimum(signed_distance**2, 50))
    if rng.random() < 0.5:
        crease += (
            sample_sign(rng)
            * rng.uniform(0.2, 1)
            * np.tanh(signed_distance)
            / (1 + np.abs(signed_distance) / 15)
        )
    return crease * (1 + 0.3 * generate_smooth_field(rng, shape, 20 * px_per_mm))
