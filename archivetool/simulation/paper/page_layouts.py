"""Page layouts whose periodic structure resembles chain lines: columns, tables and staves.

Each function returns an 8-bit ink coverage of `shape`, with horizontal text rows.
"""

import cv2
import numpy as np

from archivetool.simulation.paper.surface_marks import draw_handwriting, draw_typescript
from archivetool.simulation.random_fields import Shape, sample_log_uniform

CHAIN_LIKE_PITCH_MM = (17, 36)


def _sample_positions(rng: np.random.Generator, length_px: int, px_per_mm: float) -> np.ndarray:
    """Return rule positions that are evenly spaced, irregular, or a repeating group."""
    kind = rng.random()
    if kind < 0.35:
        widths_mm = rng.uniform(*CHAIN_LIKE_PITCH_MM) * rng.normal(1, rng.uniform(0, 0.015), 80)
    elif kind < 0.75:
        widths_mm = rng.choice(rng.uniform(6, 60, 4), 80)
    else:
        widths_mm = np.tile(rng.uniform(7, 60, rng.integers(2, 5)), 40)
    positions = (np.cumsum(widths_mm) - rng.uniform(0, widths_mm[0])) * px_per_mm
    return positions[positions < length_px]


def _draw_rule(canvas: np.ndarray, start: tuple, end: tuple, level: float, width: float) -> None:
    ends = (np.array([start, end]) * 16).astype(int)
    cv2.line(canvas, *ends, level * min(width, 1), max(round(width), 1), cv2.LINE_AA, 4)


def _draw_body_text(rng: np.random.Generator, shape: Shape, row_pitch_px: float) -> np.ndarray:
    """Return justified type that is too small to resolve into letters."""
    size = (int(shape[1] * 4 / row_pitch_px) + 1, int(shape[0] * 3 / row_pitch_px) + 1)
    glyphs = (rng.random(size[::-1], np.float32) < rng.uniform(0.4, 0.7)).astype(np.float32)
    glyphs[::3] *= 0.12
    word_gaps = rng.random((-(-size[1] // 3), -(-size[0] // 2))) < 0.15
    glyphs[word_gaps.repeat(3, axis=0).repeat(2, axis=1)[: size[1], : size[0]]] = 0
    return cv2.convertScaleAbs(cv2.resize(glyphs, shape[::-1]), alpha=255)


def draw_columns(rng: np.random.Generator, shape: Shape, px_per_mm: float) -> np.ndarray:
    """Return a newspaper page: text columns with gutters or rules, headlines and pictures."""
    height, width = shape
    pitch_px = rng.uniform(*CHAIN_LIKE_PITCH_MM) * px_per_mm
    row_pitch_px = max(pitch_px / rng.uniform(9, 32), 2.4)
    text, canvas = _draw_body_text(rng, shape, row_pitch_px), np.zeros(shape, np.uint8)
    gutter_px, has_rules = pitch_px * rng.uniform(0.012, 0.07), rng.random() < 0.7
    edges = np.arange(-rng.uniform(0, pitch_px), width + pitch_px, pitch_px)
    for edge in edges:
        columns = slice(max(round(edge + gutter_px), 0), max(round(edge + pitch_px - gutter_px), 0))
        canvas[:, columns] = np.roll(text[:, columns], rng.integers(height), axis=0)
        for row in rng.integers(height, size=rng.integers(6)):
            canvas[row : row + round(row_pitch_px * rng.uniform(1, 4)), columns] = 0
        if has_rules:
            _draw_rule(canvas, (edge, 0), (edge, height), 255, gutter_px * 0.4)
    for _ in range(rng.integers(5)):
        left, top = max(int(rng.choice(edges)), 0), int(rng.integers(height))
        box = canvas[top : top + int(pitch_px * rng.uniform(0.4, 2)), left:]
        box = box[:, : int(pitch_px * rng.integers(1, 4))]
        if box.size:
            is_headline = rng.random() < 0.6
            box[:] = _draw_body_text(rng, box.shape, pitch_px / 3) if is_headline else 150
    return canvas


def draw_table(rng: np.random.Generator, shape: Shape, px_per_mm: float) -> np.ndarray:
    """Return a register: ruled columns, with optional ruled rows and entries."""
    height, width = shape
    canvas = np.zeros(shape, np.uint8)
    rows = np.arange(rng.uniform(0, 40), height, sample_log_uniform(rng, 5, 16) * px_per_mm)
    if rng.random() < 0.5:
        draw_entries = draw_handwriting if rng.random() < 0.7 else draw_typescript
        canvas = draw_entries(rng, shape, px_per_mm, rows[: rng.integers(2, len(rows) + 3)] - 2)
    rule_px, level = sample_log_uniform(rng, 0.15, 0.8) * px_per_mm, rng.uniform(90, 255)
    top, bottom = rng.uniform([-0.4, 0.8], [0.2, 1.4]) * height
    slant_px, double_probability = rng.choice([0, 1.5]), rng.choice([0, 0.4])
    for x in _sample_positions(rng, width, px_per_mm):
        for offset in (0, rng.uniform(1, 3) * px_per_mm)[: 1 + (rng.random() < double_probability)]:
            end = (x + offset + rng.normal(0, slant_px), bottom)
            _draw_rule(canvas, (x + offset, top), end, level * rng.uniform(0.7, 1), rule_px)
    for y in rows if rng.random() < 0.5 else rng.choice(rows, rng.integers(3)):
        _draw_rule(canvas, (0, y), (width, y), level * 0.7, rule_px * 0.7)
    return canvas


def draw_staves(rng: np.random.Generator, shape: Shape, px_per_mm: float) -> np.ndarray:
    """Return music paper: five-line staves, with notes and aligned bar lines on some."""
    height, width = shape
    canvas = np.zeros(shape, np.uint8)
    pitch_px = rng.uniform(*CHAIN_LIKE_PITCH_MM) * px_per_mm
    gap_px, rule_px = pitch_px / rng.uniform(7, 12), rng.uniform(0.15, 0.4) * px_per_mm
    bars, written_height = _sample_positions(rng, width, px_per_mm), rng.uniform(-0.3, 2) * height
    bar_length_px = rng.choice([4 * gap_px, pitch_px])
    for top in np.arange(-rng.uniform(0, pitch_px), height, pitch_px):
        for y in top + np.arange(5) * gap_px:
            _draw_rule(canvas, (0, y), (width, y), 230, rule_px)
        if top > written_height:
            continue
        for x in bars:
            _draw_rule(canvas, (x, top), (x, top + bar_length_px), 255, rule_px * 1.5)
        for x in rng.uniform(0, width, int(width / gap_px / 3)):
            y = top + rng.integers(9) * gap_px / 2
            cv2.circle(canvas, (int(x), int(y)), max(int(gap_px / 2), 1), 255, -1)
            _draw_rule(canvas, (x + gap_px / 2, y), (x + gap_px / 2, y - 3 * gap_px), 255, rule_px)
    return canvas


def draw_letter(rng: np.random.Generator, shape: Shape, px_per_mm: float) -> np.ndarray:
    """Return a block of handwritten rows or a few isolated rows, with underlines and flourishes."""
    height, width = shape
    pitch_px = sample_log_uniform(rng, 6, 17) * px_per_mm
    rows = np.arange(rng.uniform(0, height / 2), height * rng.uniform(0.7, 1.6), pitch_px)
    rows = rows[: 2 + rng.integers(2) if rng.random() < 0.3 else None]
    canvas = draw_handwriting(rng, shape, px_per_mm, rows + rng.normal(0, pitch_px / 20, len(rows)))
    canvas[:, int(width * rng.uniform(0.5, 1.6)) :] = 0
    for y in rng.choice(rows, rng.integers(8)):
        x, length_px = rng.uniform(-0.1, 0.9) * width, sample_log_uniform(rng, 8, 90) * px_per_mm
        end = (x + length_px, y + rng.normal(0, length_px / 60))
        _draw_rule(canvas, (x, y), end, 255, rng.uniform(0.15, 0.5) * px_per_mm)
    return canvas
