"""Simulates reflected-light scans of a printed book whose paper stock changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from archivetool.simulation.random_fields import generate_grain, generate_smooth_field

DPI = 200
PX_PER_MM = DPI / 25.4
PAGE_SHAPE = (1280, 840)
LEAVES_PER_SHEET = 4
TWIN_DIFFERENCE, SHEET_SCATTER, LEAF_SCATTER = 0.015, 0.005, 0.012
"""Relative differences in laid period: between twin moulds, sheets, and parts of one sheet."""
MIN_RUN_LEAVES = 6


@dataclass(frozen=True)
class Book:
    periods_mm: np.ndarray
    """The laid period of each leaf."""
    is_vertical: bool
    change_indices: list[int]
    """The index of the first leaf of each run but the first."""
    cancel_index: int


def generate_book(
    rng: np.random.Generator, leaf_count: int = 100, run_count: int = 5, difference: float = 0.08
) -> Book:
    """Return a book whose successive stocks, and one cancel, differ in density by `difference`."""
    slack = rng.integers(leaf_count - run_count * MIN_RUN_LEAVES + 1, size=run_count - 1)
    changes = (np.sort(slack) + MIN_RUN_LEAVES * np.arange(1, run_count)).tolist()
    levels, level = np.zeros(leaf_count), 0
    for start, stop in pairwise([0, *changes, leaf_count]):
        levels[start:stop] = level
        level += rng.choice([step for step in (-1, 1) if abs(level + step) <= 2])
    inner = [i for i in range(2, leaf_count - 2) if np.ptp(levels[i - 2 : i + 3]) == 0]
    levels[cancel_index := int(rng.choice(inner))] += rng.choice((-1, 1))
    sheet_count = -(-leaf_count // LEAVES_PER_SHEET)
    sheets = rng.choice((-0.5, 0.5), sheet_count) * TWIN_DIFFERENCE
    sheets += rng.normal(0, SHEET_SCATTER, sheet_count)
    scatter = sheets.repeat(LEAVES_PER_SHEET)[:leaf_count] + rng.normal(0, LEAF_SCATTER, leaf_count)
    periods_mm = rng.uniform(0.85, 1.25) * (1 + difference) ** levels * np.exp(scatter)
    return Book(periods_mm, bool(rng.integers(2)), changes, cancel_index)


def render_book(rng: np.random.Generator, book: Book, contrast: float) -> Iterator[np.ndarray]:
    """Yield one side of each leaf. The laid lines' contrast varies about `contrast`."""
    for period_mm in book.periods_mm:
        yield render_page(rng, period_mm, book.is_vertical, contrast * rng.lognormal(0, 0.5))


def render_page(
    rng: np.random.Generator, period_mm: float, is_vertical: bool, contrast: float
) -> np.ndarray:
    """Return a grey page at `DPI`. `contrast` is the laid lines' amplitude relative to the tone."""
    height, width = PAGE_SHAPE
    y, x = np.ogrid[:height, :width]
    position, along = (x, y) if is_vertical else (y, x)
    position = np.float32(position) + np.float32(along * np.radians(rng.normal(0, 0.8)))
    phase = position * np.float32(2 * np.pi / (period_mm * PX_PER_MM))
    phase += 0.8 * generate_smooth_field(rng, PAGE_SHAPE, (500, 90) if is_vertical else (90, 500))
    tone = 1 + np.float32(contrast) * np.sin(phase) + 0.012 * generate_grain(rng, PAGE_SHAPE, -0.1)
    row_pitch_px = int(rng.integers(26, 40))
    tone *= 1 - 0.06 * cv2.GaussianBlur(_render_text(rng, row_pitch_px)[:, ::-1], (0, 0), 1.5)
    tone *= 1 - 0.8 * _render_text(rng, row_pitch_px)
    page = cv2.convertScaleAbs(tone, alpha=rng.uniform(185, 225))
    return cv2.copyMakeBorder(page, 12, 12, 0, 20, cv2.BORDER_CONSTANT, value=(35,))


def _render_text(rng: np.random.Generator, row_pitch_px: int) -> np.ndarray:
    """Return the ink coverage, from 0 to 1, of a block of random words."""
    ink, left = np.zeros(PAGE_SHAPE, np.uint8), int(rng.integers(60, 90))
    for baseline in range(int(rng.integers(110, 130)), PAGE_SHAPE[0] - 130, row_pitch_px):
        text = "".join(rng.choice(list("aeioumnrstlhdpq   "), 80))
        scale = row_pitch_px / 38
        cv2.putText(
            ink, text, (left, baseline), cv2.FONT_HERSHEY_COMPLEX, scale, (255,), 1, cv2.LINE_AA
        )
    ink[:, -120:] = 0
    return ink / np.float32(255)
