"""What surrounds the leaves in a capture: the bed, shadows, rulers, charts, labels and clips."""

import cv2
import numpy as np

from archivetool.simulation.pages.drawings import render_lettering
from archivetool.simulation.pages.labelled_page import (
    apply_shading,
    fill_polygon,
    overprint_patch,
    paste_patch,
)
from archivetool.simulation.random_fields import (
    Shape,
    choose_item,
    generate_grain,
    generate_smooth_field,
    sample_log_uniform,
)

MIN_ACCESSORY_MARGIN_PX = 10


def render_bed(rng: np.random.Generator, shape: Shape, paper_colour: np.ndarray) -> np.ndarray:
    """Return a black, grey, white or coloured bed, sometimes as bright as `paper_colour`."""
    level = choose_item(
        rng,
        [
            *[rng.uniform(0, 40)] * 3,
            *[rng.uniform(40, 210)] * 2,
            *[rng.uniform(215, 270)] * 2,
            *[paper_colour.mean() * rng.uniform(0.82, 1.1)] * 3,
        ],
    )
    colour = level * rng.lognormal(0, 0.35 if rng.random() < 0.16 else 0.02, 3)
    if np.abs(colour.clip(0, 255) - paper_colour).max() < 8:  # The edge must be visible.
        colour = colour * 0.88
    bed = np.full((*shape, 3), colour.clip(0, 255), np.uint8)
    if rng.random() < 0.85:
        gain = 1 + generate_smooth_field(rng, shape, 200) * sample_log_uniform(rng, 0.003, 0.12)
        gain += generate_grain(rng, shape, rng.uniform(-1, 0.5)) * sample_log_uniform(
            rng, 0.002, 0.07
        )
        apply_shading(bed, gain)
    if rng.random() < 0.15:  # The edge of the cradle, of the glass or of the film's frame.
        view = np.rot90(bed, rng.integers(4))
        view[: rng.integers(2, 25)] = choose_item(rng, [rng.integers(30), rng.integers(256)])
    return bed


def draw_shadow(rng: np.random.Generator, frame: np.ndarray, polygon: np.ndarray) -> None:
    """Darken `frame` under and just beside `polygon`."""
    gain = np.full(frame.shape[:2], 255, np.uint8)
    fill_polygon(gain, polygon + rng.normal(0, 1.2, 2), 255 * (1 - rng.uniform(0, 0.8) ** 1.5))
    gain = cv2.blur(gain, (choose_item(rng, [3, 3, 5, 9]),) * 2)
    cv2.multiply(frame, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB), frame, 1 / 255)


def draw_accessories(rng: np.random.Generator, frame: np.ndarray, points: np.ndarray) -> None:
    """Draw rulers, charts and labels in the margins around `points`, or clips where none fits."""
    side_px = len(frame)
    low, high = points.min(axis=0), points.max(axis=0)
    margins = np.array([low[1], side_px - high[1], low[0], side_px - high[0]])
    for _ in range(rng.choice(4, p=[0.42, 0.28, 0.2, 0.1])):
        side = int(np.argmax(margins * rng.uniform(0.4, 1, 4)))
        margin = int(margins[side])
        view = (frame if side < 2 else frame.transpose(1, 0, 2))[:: -1 if side % 2 else 1]
        if margin < MIN_ACCESSORY_MARGIN_PX:
            left = rng.integers(20, side_px - 40)
            clip = view[: max(margin, 0) + rng.integers(3, 14), left : left + rng.integers(4, 18)]
            clip[:] = rng.integers(256)
            continue
        depth = min(max(int(rng.uniform(0.2, 0.98) * margin), 5), 80)
        length = side_px if rng.random() < 0.4 else int(rng.uniform(0.15, 0.9) * side_px)
        top = margin - depth if rng.random() < 0.25 else rng.integers(margin - depth + 1)
        corner = np.array([rng.integers(side_px - length + 1), top])
        paste_patch(view, _render_card(rng, length, depth)[:: choose_item(rng, [1, -1])], corner)


def _render_card(rng: np.random.Generator, length: int, depth: int) -> np.ndarray:
    """Return a ruler, a colour chart, a grey scale or a label of `length` x `depth` pixels."""
    level = choose_item(rng, [250, 235, 215, 190, 25])
    card = np.full((depth, length, 3), (level * rng.uniform(0.95, 1, 3)), np.uint8)
    if rng.random() < 0.7:
        line_count = int(rng.integers(1, 2 + depth // 20))
        for line in range(line_count):
            size = np.array([length * rng.uniform(0.6, 0.95), depth * 0.5 / line_count])
            corner = np.array([length * 0.03, depth * (line + 0.3) / line_count])
            overprint_patch(card, render_lettering(rng, size), corner)
    if rng.random() < 0.45:
        colours = rng.integers(256, size=(rng.integers(1, 4), rng.integers(4, 20), 3), dtype="u1")
        if rng.random() < 0.5:
            colours[0] = np.linspace(250, 15, colours.shape[1])[:, None]
        patches = card[
            rng.integers(depth // 3 + 1) :, rng.integers(length // 2) * rng.integers(2) :
        ]
        patches[:] = cv2.resize(colours, patches.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    if rng.random() < 0.55:
        period = rng.integers(2, 6)
        for ticks in (
            card[: depth // 5 + 1, ::period],
            card[depth // 5 : depth // 3, :: 5 * period],
        ):
            ticks[:] = (255 - level) * 0.7 + 30
    return card
