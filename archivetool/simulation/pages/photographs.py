"""Simulated photographic prints and plates, and cards with such prints mounted on them."""

from collections.abc import Sequence

import cv2
import numpy as np

from archivetool.simulation.pages.drawings import render_lettering
from archivetool.simulation.pages.labelled_page import (
    UNIT_SQUARE,
    apply_shading,
    crop_randomly,
    fill_polygon,
    overprint_patch,
    resize_image,
    scale_channels,
)
from archivetool.simulation.random_fields import (
    choose_item,
    generate_grain,
    generate_smooth_field,
    sample_log_uniform,
    sample_sign,
)

SCENE_SIDE_PX = 192
SCENE_SHAPE = (SCENE_SIDE_PX, SCENE_SIDE_PX)
SEPIA_EXPONENTS = np.array([-0.25, 0, 0.4])
CARD_COLOURS = np.array(
    [
        [238, 232, 218],
        [245, 245, 242],
        [205, 185, 145],
        [150, 148, 140],
        [170, 168, 120],
        [45, 42, 40],
    ]
)


def render_photograph(
    rng: np.random.Generator, sources: Sequence[np.ndarray], size: np.ndarray
) -> np.ndarray:
    """Return a toned and faded picture of `size`: a crop of one of `sources`, or a drawn scene."""
    variant = rng.random()
    if variant < 0.13:
        return resize_image(_render_map(rng), size)
    if variant < 0.4 or not sources:
        picture = _render_landscape(rng, sources)
    else:
        picture = crop_randomly(rng, choose_item(rng, sources), 0.45)[:, :: sample_sign(rng)]
    if rng.random() < 0.12:
        picture = np.rot90(picture, sample_sign(rng))
    picture = resize_image(picture, size)
    saturation = 0 if rng.random() < 0.65 else rng.uniform(0.3, 1.1)
    picture = cv2.transform(picture, saturation * np.eye(3) + (1 - saturation) / 3)
    exponents = sample_log_uniform(rng, 0.55, 1.5) * np.exp(
        SEPIA_EXPONENTS * rng.uniform(-0.2, 1) + rng.normal(0, 0.04, 3)
    )
    black, white = rng.uniform(0, 0.65) ** 2 * 255, rng.uniform(170, 265)
    curves = black + (white - black) * np.linspace(0, 1, 256)[:, None] ** exponents
    return cv2.LUT(picture, curves.clip(0, 255).astype(np.uint8)[None])


def _render_landscape(rng: np.random.Generator, sources: Sequence[np.ndarray]) -> np.ndarray:
    """Return a blank or cloudy sky above a skyline of buildings and trees and a textured ground."""
    sky = 1 + generate_grain(rng, SCENE_SHAPE, 1.5) * sample_log_uniform(rng, 0.003, 0.08)
    sky += np.linspace(rng.uniform(-0.25, 0.05), 0, SCENE_SIDE_PX, dtype=np.float32)[:, None]
    scene = np.full((*SCENE_SHAPE, 3), rng.uniform(185, 250) * rng.uniform(0.92, 1, 3), np.uint8)
    apply_shading(scene, sky)
    horizon = int(rng.uniform(0.25, 0.75) * SCENE_SIDE_PX)
    if sources and rng.random() < 0.6:
        ground = resize_image(crop_randomly(rng, choose_item(rng, sources), 0.4), SCENE_SHAPE)
    else:
        ground = np.full_like(scene, rng.uniform(60, 200) * rng.uniform(0.8, 1, 3))
        apply_shading(ground, 1 + generate_grain(rng, SCENE_SHAPE, 0.4) * rng.uniform(0.05, 0.3))
    scene[horizon:] = ground[horizon:]
    for _ in range(rng.integers(8)):
        width, height = rng.integers(4, 70), int(rng.uniform(0.1, 0.8) * horizon)
        left = rng.integers(SCENE_SIDE_PX - width)
        building = np.s_[horizon - height : horizon + rng.integers(20), left : left + width]
        scene[building] = ground[building] // 2 + rng.integers(110)
        window_period = rng.integers(3, 9)
        scene[building][2::window_period, 2::window_period] //= 3
    if rng.random() < 0.6:
        distance = np.abs(np.arange(SCENE_SIDE_PX) - horizon)[:, None] / rng.uniform(15, 60)
        foliage = generate_smooth_field(rng, SCENE_SHAPE, 50) - distance
        foliage += 0.4 * generate_grain(rng, SCENE_SHAPE, 0)
        apply_shading(scene, 1 - foliage.clip(0, 0.4) * 2)
    return cv2.GaussianBlur(scene, (3, 3), 0.6)


def _render_map(rng: np.random.Generator) -> np.ndarray:
    """Return regions of flat colour with dark boundaries, as in a printed map."""
    field = generate_smooth_field(rng, SCENE_SHAPE, 90) + 0.2 * generate_grain(rng, SCENE_SHAPE, 1)
    regions = (field * rng.uniform(0.6, 2) + 8).clip(0, 15).astype(np.uint8)
    picture = rng.integers(rng.integers(60, 200), 256, (16, 3), np.uint8)[regions]
    picture[cv2.morphologyEx(regions, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0] //= 2
    return picture


def sample_card_colour(rng: np.random.Generator) -> np.ndarray:
    """Return the RGB colour of a mounting card or an album leaf."""
    return (choose_item(rng, CARD_COLOURS) * rng.lognormal(-0.05, 0.04, 3)).clip(0, 255)


def mount_photographs(
    rng: np.random.Generator, card: np.ndarray, sources: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Draw a grid of captioned prints on `card`, and return their outlines."""
    card_size = np.array(card.shape[1::-1])
    grid = np.array(choose_item(rng, [(1, 1)] * 4 + [(2, 1), (1, 2), (3, 1), (2, 2), (3, 2)]))
    margins = rng.uniform(0.02, 0.12, (2, 2)) * card_size
    cell_size = (card_size - margins.sum(axis=0)) / grid
    has_border, outlines = rng.random() < 0.45, []
    for position in np.ndindex(*grid):
        size = cell_size * rng.uniform(0.62, 0.97, 2)
        size = np.minimum(size, size[::-1] * 1.9)
        corner = margins[0] + cell_size * position + (cell_size - size) * rng.uniform(0.25, 0.75, 2)
        outlines.append(_draw_print(rng, card, sources, corner, size, has_border=has_border))
        if rng.random() < 0.6:
            caption_size = np.array(
                [size[0] * rng.uniform(0.2, 0.9), rng.uniform(0.012, 0.035) * len(card)]
            )
            offset = np.array([(size[0] - caption_size[0]) / 2, size[1] + caption_size[1] / 2])
            overprint_patch(card, render_lettering(rng, caption_size), corner + offset)
    return outlines


def _draw_print(
    rng: np.random.Generator,
    card: np.ndarray,
    sources: Sequence[np.ndarray],
    corner: np.ndarray,
    size: np.ndarray,
    *,
    has_border: bool,
) -> np.ndarray:
    """Draw one slightly rotated print on `card`, and return its outline with any white border."""
    border_px = int(size.min() * rng.uniform(0.015, 0.07)) if has_border else 0
    picture = render_photograph(rng, sources, size - 2 * border_px)
    white = np.maximum(picture[::8, ::8].max(axis=(0, 1)), rng.uniform(215, 250))
    picture = cv2.copyMakeBorder(
        picture, *[border_px] * 4, cv2.BORDER_CONSTANT, value=white.tolist()
    )
    if rng.random() < 0.3:  # A plate is printed on the leaf, and so is never lighter than it.
        picture = scale_channels(picture, np.maximum(card[0, 0], 120) / 255)
    outline = UNIT_SQUARE * picture.shape[1::-1]
    if rng.random() < 0.07:
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        outline = (np.column_stack([np.cos(angles), np.sin(angles)]) + 1) * size / 2
    angle = rng.normal(0, 0.6 if rng.random() < 0.9 else 6)
    matrix = cv2.getRotationMatrix2D((size / 2).tolist(), angle, 1)
    matrix[:, 2] += corner
    outline = outline @ matrix[:, :2].T + matrix[:, 2]
    if rng.random() < 0.6:
        shadow = card[0, 0] * rng.uniform(0.5, 0.95)
        fill_polygon(card, outline + rng.normal(0, 0.8, 2), shadow.tolist(), antialiased=True)
    mask = np.zeros(card.shape[:2], np.uint8)
    fill_polygon(mask, outline, 1)
    warped = cv2.warpAffine(picture, matrix, card.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    cv2.copyTo(warped, mask, card)
    return outline
