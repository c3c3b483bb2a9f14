"""Render pages of random text, headlines and hatching, whose ink coverage is exact."""

from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from archivetool.analyses.segmentation.ink.features import estimate_stroke_width_px
from archivetool.simulation.ink.atlas import InkPage

PAGE_SIDE_PX = 1280
LATIN_FONTS = (
    *("STIXGeneral", "STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic", "STIXGeneralBolIta"),
    *("cmr10", "cmr10", "cmb10", "cmti10", "cmtt10", "cmss10"),
    *("DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSerif-Italic", "DejaVuSans", "DejaVuSans-Bold"),
)
"""Fonts that matplotlib installs."""
LATIN_LETTERS = (
    "eeeeeeeeeeeetttttttttaaaaaaaaooooooooiiiiiiinnnnnnnssssssrrrrrrhhhhhddddlllluuu"
    + ("cccmmmffwwyyggppbbvkqxjz")
)
OTHER_SCRIPTS = (
    ("STIXGeneral", 0x3B1, 0x3CA),  # Greek
    ("STIXGeneralItalic", 0x3B1, 0x3CA),
    ("STIXGeneral", 0x430, 0x450),  # Cyrillic
    ("DejaVuSans", 0x5D0, 0x5EB),  # Hebrew
    ("DejaVuSans", 0xFE8F, 0xFEF5),  # Arabic
    ("DejaVuSerif", 0x10D0, 0x10F1),  # Georgian, whose round letters resemble palm-leaf scripts
)
"""A font, and the half-open range of code points to draw with it."""


def render_page(rng: np.random.Generator) -> InkPage:
    """Return a black-on-white page of body text, with headlines and hatching on some pages."""
    canvas = Image.new("L", (PAGE_SIDE_PX,) * 2)
    font_name, letters = str(rng.choice(LATIN_FONTS)), LATIN_LETTERS
    if rng.random() < 0.2:
        font_name, start, stop = OTHER_SCRIPTS[rng.integers(len(OTHER_SCRIPTS))]
        letters = "".join(map(chr, range(start, stop)))
    body_px, leading = int(rng.integers(22, 52)), rng.uniform(0.95, 1.5)
    headline_probability, top = rng.choice([0, 0.04, 0.25]), 0
    while top < PAGE_SIDE_PX:
        size_px, text = body_px, _generate_text(rng, letters, 2.8 * PAGE_SIDE_PX / body_px)
        font = _load_font(font_name, size_px)
        if rng.random() < headline_probability:
            size_px = int(body_px * np.exp(rng.uniform(0.4, 2.2)))
            text = _generate_text(rng, LATIN_LETTERS, 2.8 * PAGE_SIDE_PX / size_px)
            text = text.upper() if rng.random() < 0.7 else text.title()
            font = _load_font(str(rng.choice(LATIN_FONTS)), size_px)
        if rng.random() > 0.06:
            ImageDraw.Draw(canvas).text((-rng.integers(size_px), top), text, 255, font)
        top += round(size_px * leading)
    coverage = np.array(canvas)
    if rng.random() < 0.25:
        _draw_hatching(rng, coverage)
    # Letterpress ink spreads, which rounds corners and thickens or thins the strokes.
    spread = cv2.GaussianBlur(coverage, (0, 0), rng.uniform(0.4, 0.025 * body_px))
    coverage = cv2.addWeighted(spread, 2, spread, 0, -rng.uniform(20, 130))
    rotation = cv2.getRotationMatrix2D((PAGE_SIDE_PX / 2,) * 2, rng.normal(0, 1.2), 1)
    coverage = cv2.warpAffine(coverage, rotation, coverage.shape)
    stroke_px = estimate_stroke_width_px(coverage > 127) or 1
    return InkPage(cv2.merge([255 - coverage] * 3), coverage, None, stroke_px, contrast=0.9)


@cache
def _load_font(name: str, size_px: int) -> ImageFont.FreeTypeFont:
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    return ImageFont.truetype(path, size_px, layout_engine=ImageFont.Layout.BASIC)


def _generate_text(rng: np.random.Generator, letters: str, length: float) -> str:
    """Return about `length` characters of random words, numbers and punctuation."""
    words = []
    for word_length in rng.integers(1, 10, int(length / 5) + 1):
        alphabet = "0123456789" if rng.random() < 0.03 else letters
        word = "".join(alphabet[index] for index in rng.integers(len(alphabet), size=word_length))
        word = word.capitalize() if letters is LATIN_LETTERS and rng.random() < 0.2 else word
        words.append(word + (str(rng.choice(list(",,..;:-"))) if rng.random() < 0.2 else ""))
    return " ".join(words)


def _draw_hatching(rng: np.random.Generator, coverage: np.ndarray) -> None:
    """Replace a block of `coverage` with patches of curved hatching and cross-hatching."""
    side = PAGE_SIDE_PX * 2 // 3
    top, left = rng.integers(PAGE_SIDE_PX - side, size=2)
    y, x = np.mgrid[:side, :side].astype(np.float32)
    block = np.zeros((side, side), np.float32)

    def draw_field(knot_count: int) -> np.ndarray:
        knots = rng.standard_normal((knot_count,) * 2, np.float32)
        return cv2.resize(knots, (side, side), interpolation=cv2.INTER_CUBIC)

    for angle in rng.uniform(0, np.pi, 4).tolist():
        period_px = rng.uniform(5, 14)
        distance = x * float(np.cos(angle)) + y * float(np.sin(angle)) + 14 * draw_field(8)
        wave = np.sin(distance * (2 * np.pi / period_px)) + 0.3 * draw_field(12) - 0.2
        lines = (0.5 + wave * (period_px / 6)).clip(0, 1)
        block = np.maximum(block, lines * (draw_field(9) > 0.4))
    coverage[top : top + side, left : left + side] = block * 255
