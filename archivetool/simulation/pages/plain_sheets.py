"""Crops that have no ornament but could be taken for one: large handwriting and backlit paper."""

from dataclasses import replace

import cv2
import numpy as np

from archivetool.simulation.pages import degradation
from archivetool.simulation.pages.labelled_page import estimate_paper_colour, resize_image
from archivetool.simulation.paper.light_table import HIGH_CONTRAST_APPEARANCE, render_backlit_sheet
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.structure import View
from archivetool.simulation.paper.surface_marks import draw_handwriting
from archivetool.simulation.random_fields import (
    choose_item,
    generate_grain,
    sample_log_uniform,
    sample_sign,
)

BACKLIT_SIDE_PX = 384


def render_handwriting_crop(rng: np.random.Generator, rgb: np.ndarray, side_px: int) -> np.ndarray:
    """Return a square of the writing in `rgb`, from the size of a page to that of a signature."""
    scale, paper_colour = sample_log_uniform(rng, 0.3, 2.6), estimate_paper_colour(rgb)
    is_isolated = rng.random() < 0.35  # A few words on bare paper.
    size = rng.uniform((80, 50), (360, 220)) if is_isolated else np.full(2, side_px)
    width, height = np.minimum(size / scale + 1, rgb.shape[1::-1]).astype(int)
    top, left = rng.integers(np.subtract(rgb.shape[:2], (height, width)) + 1)
    rgb = resize_image(
        rgb[top : top + height, left : left + width], np.multiply((width, height), scale)
    )
    padding = np.maximum(side_px - np.array(rgb.shape[:2]), 0)
    before = (padding * rng.random(2)).astype(int)
    after = padding - before
    border = cv2.BORDER_CONSTANT if is_isolated else cv2.BORDER_WRAP
    rgb = cv2.copyMakeBorder(
        rgb, before[0], after[0], before[1], after[1], border, value=paper_colour.tolist()
    )
    return _orient_randomly(rng, rgb[:side_px, :side_px])


def render_backlit_crop(rng: np.random.Generator) -> np.ndarray:
    """Return paper in transmitted light, which is as dark and as textured as an engraving."""
    shape = (BACKLIT_SIDE_PX, BACKLIT_SIDE_PX)
    if rng.random() < 0.5:  # Laid lines resemble hatching.
        view = View(shape, sample_log_uniform(rng, 1.8, 5), rng.normal(0, 1))
        appearance = replace(HIGH_CONTRAST_APPEARANCE, laid=rng.uniform(0.5, 2.5))
        sheet = render_backlit_sheet(
            rng, Mould.random(rng), view, appearance, ink=rng.uniform(-0.3, 0.9)
        )
        rgb = cv2.convertScaleAbs(cv2.merge([sheet.pixels] * 3), alpha=rng.uniform(0.5, 1.3))
    else:
        rgb = _render_mottled_sheet(rng, shape)
    if rng.random() < 0.65:
        low, high = rng.uniform(-80, 100, (2, 2)).clip(0).astype(int)
        inside = rgb[low[0] : shape[0] - high[0], low[1] : shape[1] - high[1]]
        level = (choose_item(rng, [0, 255, 255]),) * 3
        rgb = cv2.copyMakeBorder(
            inside, low[0], high[0], low[1], high[1], cv2.BORDER_CONSTANT, value=level
        )
    return _orient_randomly(rng, rgb)


def _render_mottled_sheet(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return a cloudy sheet through which the writing of both sides shows."""
    density = generate_grain(rng, shape, rng.uniform(-0.6, 0.4)) * sample_log_uniform(
        rng, 0.03, 0.3
    )
    density += degradation.simulate_ruling(rng, shape) * rng.normal(0, 0.12) + rng.uniform(0.3, 1.3)
    for _ in range(rng.integers(3)):
        px_per_mm = sample_log_uniform(rng, 1.3, 4)
        rows_px = np.arange(rng.uniform(0, 90), shape[0], rng.uniform(6, 13) * px_per_mm)
        writing = draw_handwriting(rng, shape, px_per_mm, rows_px) * np.float32(1 / 255)
        density += degradation.blur_image(writing, rng.uniform(0.3, 0.9)) * rng.uniform(-0.7, 1.8)
    colour = degradation.sample_dye_colour(rng) ** rng.random()
    return cv2.convertScaleAbs(degradation.apply_dye(np.full(3, 255, np.float32), density, colour))


def _orient_randomly(rng: np.random.Generator, rgb: np.ndarray) -> np.ndarray:
    """Rotate `rgb` by quarter turns and mirror it, as writing is when seen through the paper."""
    return np.rot90(rgb, choose_item(rng, [0, 0, 0, 1, 2, 3]))[:, :: sample_sign(rng)].copy()
