"""Synthetic pages with ground truth, drawn without the training simulators."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

WORDS = ("the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog", "while", "monks")
PAPER = (226, 212, 180)


class SyntheticPage(NamedTuple):
    rgb: np.ndarray
    ink: np.ndarray


def draw_text(seed, shape, size=1.0):
    """Return the fraction of each pixel that lines of text cover."""
    rng, canvas = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    margin = round(45 * size)
    block = canvas[margin:-margin, margin:-margin].copy()
    for y in range(round(30 * size), len(block) - 5, round(40 * size)):
        words = " ".join(rng.choice(WORDS, 60))
        cv2.putText(block, words, (0, y), 255, cv2.FontFace("italic"), round(27 * size), 500)
    canvas[margin:-margin, margin:-margin] = block
    return canvas / np.float32(255)


def draw_leaf(seed=0, shape=(560, 420), size=1.0, *, blank=False, worn=False):
    rng = np.random.default_rng(seed)
    coverage = np.zeros(shape, np.float32) if blank else draw_text(seed, shape, size)
    light = 1 - 0.78 * cv2.GaussianBlur(coverage, (0, 0), 0.5 * size)
    if worn:
        reverse = np.roll(draw_text(seed + 1, shape, size)[:, ::-1], round(17 * size), axis=0)
        light *= 1 - 0.25 * cv2.GaussianBlur(reverse, (0, 0), 1.6 * size)
        stain = cv2.circle(np.zeros(shape, np.float32), (shape[1] // 3,) * 2, shape[1] // 5, 1, -1)
        light *= 1 - 0.3 * cv2.GaussianBlur(stain, (0, 0), 6 * size)
    rgb = (light + rng.normal(0, 0.01, shape))[..., None] * PAPER
    return SyntheticPage(rgb.clip(0, 255).astype(np.uint8), coverage > 0.5)


def add_scanner_bed(page, margins=((40, 90), (50, 60)), bed=18):
    """Return `page` on a bed of grey level `bed`, and the page's mask."""
    page_mask = np.pad(np.ones_like(page.ink), margins)
    rgb = np.pad(page.rgb, (*margins, (0, 0)), constant_values=bed)
    return SyntheticPage(rgb, np.pad(page.ink, margins)), page_mask


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1)
    return path


def compute_f_measure(actual, expected):
    return 200 * (actual & expected).sum() / (actual.sum() + expected.sum())


def compute_iou(actual, expected):
    return (actual & expected).sum() / (actual | expected).sum()
