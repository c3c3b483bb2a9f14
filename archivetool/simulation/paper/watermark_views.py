"""Simulate the wires that a detector or a cataloguer records of a watermark, without pixels."""

from typing import NamedTuple

import numpy as np

from archivetool.imaging.polylines import compute_length
from archivetool.simulation.paper.watermark_designs import deform_wires
from archivetool.simulation.paper.watermark_motifs import Wires
from archivetool.simulation.random_fields import sample_log_uniform

PX_PER_MM = 4.0
STROKE_VERTICES = 7
"""Wires are cut into strokes of about 8 mm, each of which is detected or missed as a whole."""


class WireView(NamedTuple):
    """All coordinates are pixels."""

    wires: Wires
    confidences: np.ndarray
    corners: np.ndarray | None
    """The corners of the visible paper; None for a tracing."""
    px_per_mm: float


def bend_twin(rng: np.random.Generator, wires: Wires) -> Wires:
    """Return the same design as a mould maker would bend it a second time."""
    stretch = rng.normal(1, 0.02) * rng.normal(1, 0.015, 2)
    return [wire * stretch for wire in deform_wires(rng, wires, sample_log_uniform(rng, 0.7, 2))]


def simulate_detection(
    rng: np.random.Generator,
    wires: Wires,
    *,
    is_fragment: bool = False,
    matrix: np.ndarray | None = None,
) -> WireView:
    """Return `wires` (in mm) with missed and spurious strokes.

    `matrix` maps them to pixels. By default it has any of the eight orientations.
    """
    box = _choose_box(rng, wires, is_fragment)
    strokes = _cut_strokes(deform_wires(rng, wires, sample_log_uniform(rng, 0.05, 0.25)), box)
    centres = np.array([stroke.mean(axis=0) for stroke in strokes])
    # Faint patches and ink hide neighbouring strokes together.
    visibility = rng.normal(size=len(strokes)) + np.sin(
        centres @ rng.normal(0, 0.08, 2) + rng.uniform(0, 7)
    )
    recall = rng.uniform(0.5, 1)
    kept = np.argsort(-visibility)[: max(round(recall * len(strokes)), 3)]
    jitter_mm = sample_log_uniform(rng, 0.08, 0.3)
    strokes = [
        strokes[i] + rng.normal(0, jitter_mm, 2) + rng.normal(0, 0.05, strokes[i].shape)
        for i in kept
    ]
    confidences = rng.uniform(0.45, 0.95, len(strokes))
    length_mm = sum(map(compute_length, strokes))
    spurious = [
        _draw_stroke(rng, rng.uniform(centres.min(axis=0) - 5, centres.max(axis=0) + 5).clip(*box))
        for _ in range(round(length_mm * rng.uniform(0, 0.5) / 6))
    ]
    confidences = np.r_[confidences, rng.uniform(0.25, 0.7, len(spurious))]
    matrix, px_per_mm = _choose_matrix(rng) if matrix is None else (matrix, abs(matrix[0, 0]))
    corners = np.array([[x, y] for x in box[:, 0] for y in box[:, 1]]) @ matrix
    return WireView(
        [stroke @ matrix for stroke in strokes + spurious], confidences, corners, px_per_mm
    )


def simulate_tracing(
    rng: np.random.Generator, wires: Wires, *, is_fragment: bool = False
) -> WireView:
    """Return `wires` (in mm) as drawn by hand: slightly displaced, and with details left out."""
    box = _choose_box(rng, wires, is_fragment)
    strokes = _cut_strokes(deform_wires(rng, wires, sample_log_uniform(rng, 0.1, 0.6)), box)
    kept = rng.permutation(len(strokes))[: max(round(rng.uniform(0.75, 1) * len(strokes)), 3)]
    matrix, px_per_mm = _choose_matrix(rng)
    return WireView([strokes[i] @ matrix for i in kept], np.ones(len(kept)), None, px_per_mm)


def _choose_box(rng: np.random.Generator, wires: Wires, is_fragment: bool) -> np.ndarray:
    """Return the visible area. A fragment is cut by one edge of the leaf, or by two."""
    points = np.concatenate(wires)
    box = np.array([points.min(axis=0) - 30, points.max(axis=0) + 30])
    for axis in rng.permutation(2)[: is_fragment * rng.choice([1, 1, 1, 2])]:
        side, fraction = rng.integers(2), rng.uniform(0.25, 0.55)
        box[side, axis] = np.quantile(points[:, axis], 1 - fraction if side else fraction)
        points = points[((points >= box[0]) & (points <= box[1])).all(axis=1)]
    return box


def _cut_strokes(wires: Wires, box: np.ndarray) -> Wires:
    strokes = [
        wire[start : start + STROKE_VERTICES + 1]
        for wire in wires
        for start in range(0, len(wire) - 1, STROKE_VERTICES)
    ]
    middles = np.array([stroke[len(stroke) // 2] for stroke in strokes])
    inside = ((middles >= box[0]) & (middles <= box[1])).all(axis=1)
    return [strokes[index] for index in np.flatnonzero(inside)] or strokes


def _draw_stroke(rng: np.random.Generator, start: np.ndarray) -> np.ndarray:
    angles = rng.uniform(0, 7) + rng.normal(rng.normal(0, 0.25), 0.2, rng.integers(3, 8)).cumsum()
    return start + 1.5 * np.column_stack([np.cos(angles), np.sin(angles)]).cumsum(axis=0)


def _choose_matrix(rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return a matrix from millimetres to pixels, and the scale that the image would state."""
    angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.025)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    px_per_mm = PX_PER_MM * rng.uniform(1, 2)
    stretch = np.diag(rng.normal(1, 0.006, 2) * (rng.choice([-1, 1]), 1))
    return stretch @ rotation * px_per_mm, px_per_mm * rng.normal(1, 0.005)
