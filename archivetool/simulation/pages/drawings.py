"""Procedural marks, each returned as an 8-bit transmittance image (see `PAPER_LEVEL`)."""

import string

import cv2
import numpy as np

from archivetool.simulation.pages import degradation
from archivetool.simulation.pages.labelled_page import PAPER_LEVEL, resize_image
from archivetool.simulation.random_fields import (
    choose_item,
    generate_grain,
    generate_smooth_field,
    sample_log_uniform,
)

SIDE_PX = 192
FONT = cv2.FONT_HERSHEY_COMPLEX
LETTERING_FONTS = (FONT, cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_SCRIPT_COMPLEX)
BLACK_INK = np.ones(3)


def render_blot(rng: np.random.Generator) -> np.ndarray:
    """Return a stain with a soft, irregular edge."""
    side = SIDE_PX // 2
    window = np.outer(*[np.hanning(side).astype(np.float32)] * 2)
    field = window * 2 + 0.4 * generate_smooth_field(rng, (side, side), 25) * np.sqrt(window) - 0.8
    density = (field * rng.uniform(1, 6)).clip(0, 1) * sample_log_uniform(rng, 0.1, 0.9)
    return _compute_transmittance(density, degradation.sample_dye_colour(rng))


def render_lettering(rng: np.random.Generator, size: np.ndarray) -> np.ndarray:
    """Return one line of random words that fills `size` (width, height)."""
    letter_count = int(np.clip(size[0] / max(size[1], 1) * rng.uniform(1.2, 2.2), 3, 60))
    alphabet = choose_item(rng, [string.ascii_uppercase, string.ascii_lowercase, string.digits])
    text = "".join(rng.choice(list(alphabet + "    "), letter_count)).strip() or alphabet[:3]
    font, thickness = choose_item(rng, LETTERING_FONTS), int(rng.integers(1, 4))
    (width, height), _ = cv2.getTextSize(text, font, 1, thickness)
    strokes = np.zeros((height + 8, width + 2), np.uint8)
    cv2.putText(strokes, text, (0, height + 1), font, 1, 255, thickness, cv2.LINE_AA)
    density = resize_image(strokes, size) * np.float32(rng.uniform(0.8, 3) / 255)
    return _compute_transmittance(density, BLACK_INK)


def render_diagram(rng: np.random.Generator, size: np.ndarray) -> np.ndarray:
    """Return a plate of `size` with spheres, geometrical figures or machine parts."""
    width, height = extent = (size * 2).astype(int)
    strokes = np.zeros((height, width), np.uint8)
    grid = np.maximum(extent // rng.integers(130, 700), 1)
    cell_size = extent / grid
    for position in np.ndindex(*grid):
        centre, thickness = (np.array(position) + 0.5) * cell_size, int(rng.integers(1, 4))
        radii = cell_size / 2 * rng.uniform(0.8, 0.95)
        if is_round := rng.random() < 0.5:
            for fraction in (1, *rng.uniform(0.15, 1, rng.integers(1, 7))):
                offset = rng.uniform(-1, 1, 2) * radii * (1 - fraction) * (rng.random() < 0.25)
                ellipse = (centre + offset, 2 * radii * fraction, 0)
                cv2.ellipse(strokes, ellipse, 255, thickness, cv2.LINE_AA)
        angles = rng.uniform(0, 2 * np.pi, rng.integers(4, 9))
        points = np.column_stack([np.cos(angles), np.sin(angles)]) * (1 if is_round else 1.4)
        points = (centre + radii * points.clip(-1, 1)).astype(np.int32)
        is_machine = not is_round and rng.random() < 0.5
        for _ in range(rng.integers(0, 4) if is_round else rng.integers(7, 18)):
            start, end = (
                rng.choice(points, 2) if not is_machine else _sample_part(rng, centre, radii)
            )
            draw = cv2.rectangle if is_machine and rng.random() < 0.8 else cv2.line
            draw(strokes, start, end, 255, thickness, cv2.LINE_AA)
        for point in points[: rng.integers(len(points))]:
            letter = choose_item(rng, string.ascii_lowercase)
            cv2.putText(strokes, letter, point, FONT, 0.6, 255, 1, cv2.LINE_AA)
    strokes = resize_image(strokes, size)
    pressure = np.exp(0.25 * generate_grain(rng, strokes.shape, 0.5))
    density = strokes * pressure * (sample_log_uniform(rng, 0.3, 2.5) / 255)
    return _compute_transmittance(
        density, choose_item(rng, [*degradation.INK_COLOURS[:2], BLACK_INK])
    )


def _sample_part(rng: np.random.Generator, centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return two opposite corners of a beam or a plate within `radii` of `centre`."""
    half_size = radii * rng.permutation([rng.uniform(0.3, 1), sample_log_uniform(rng, 0.02, 0.5)])
    middle = centre + (radii - half_size) * rng.uniform(-1, 1, 2)
    return np.array([middle - half_size, middle + half_size]).astype(np.int32)


def render_stamp(rng: np.random.Generator, emblem: np.ndarray | None) -> np.ndarray:
    """Return a library stamp: a ring of capitals around the transmittance image `emblem`."""
    shape, centre = (SIDE_PX, SIDE_PX), (SIDE_PX / 2, SIDE_PX / 2)
    legend = np.zeros((SIDE_PX // 2, 500), np.uint8)
    letters = "".join(rng.choice(list("ABCEHILMNOQRTU  ."), 32))
    thickness = int(rng.integers(1, 4))
    cv2.putText(legend, letters, (0, 30), FONT, rng.uniform(0.7, 0.95), 255, thickness, cv2.LINE_AA)
    for depth in (3, 8, 36)[: rng.integers(1, 4)]:
        legend[depth : depth + thickness] = 255
    flags = cv2.WARP_INVERSE_MAP | cv2.WARP_FILL_OUTLIERS | cv2.INTER_LINEAR
    ink = cv2.warpPolar(legend[::-1].T.copy(), shape, centre, SIDE_PX / 2, flags) / np.float32(255)
    if emblem is not None:
        device = (1 - cv2.resize(emblem[..., 1], (96, 96)) / np.float32(PAPER_LEVEL)).clip(0)
        device *= cv2.circle(np.zeros_like(device), (48, 48), 46, 1, -1) / (device.max() + 0.01)
        ink += np.pad(device, 48)
    ink = cv2.warpAffine(ink, cv2.getRotationMatrix2D(centre, rng.uniform(0, 360), 1), shape)
    pressure = 1 + 0.4 * generate_smooth_field(rng, shape, 70) + 0.3 * generate_grain(rng, shape, 0)
    colour = choose_item(rng, [*degradation.INK_COLOURS, *[BLACK_INK] * 3])
    return _compute_transmittance(ink * pressure.clip(0) * sample_log_uniform(rng, 0.7, 4), colour)


def render_dirt(rng: np.random.Generator) -> np.ndarray:
    """Return a seal's cords, a smear, or the specks of a bitonal scan."""
    shape = (SIDE_PX, SIDE_PX)
    if rng.random() < 0.6:
        coverage = np.zeros(shape, np.float32)
        for _ in range(rng.integers(1, 5)):
            heading = rng.uniform(0, 7) + rng.normal(0, 0.3, 14).cumsum()
            path = np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(axis=0) * 7
            path += rng.uniform(0.35, 0.65, 2) * SIDE_PX - path.mean(axis=0)
            thickness = int(sample_log_uniform(rng, 3, 24))
            cv2.polylines(coverage, [path.astype(np.int32)], False, 1, thickness)
        coverage = degradation.blur_image(coverage, sample_log_uniform(rng, 0.6, 4))
        coverage *= np.exp(rng.uniform(0.1, 0.6) * generate_grain(rng, shape, 0))
    else:
        window = np.outer(*[np.hanning(SIDE_PX).astype(np.float32)] * 2)
        specks = generate_grain(rng, shape, -0.6) + window * rng.uniform(1, 3.5) - 2.8
        coverage = specks.clip(0, 0.3) * 4
    colour = degradation.sample_dye_colour(rng) ** rng.random()
    return _compute_transmittance(coverage * sample_log_uniform(rng, 0.7, 3), colour)


def render_flourish(rng: np.random.Generator) -> np.ndarray:
    """Return the looping pen stroke of a signature or a paraph."""
    time = np.linspace(0, rng.uniform(8, 40), 240)[:, None]
    path = sum(
        rng.uniform(0.2, 1, 2) / frequency * np.sin(frequency * time + rng.uniform(0, 7, 2))
        for frequency in rng.uniform((0.15, 0.8, 1.6), (0.4, 1.2, 3))
    ) + time * rng.normal(0, (0.4, 0.05))
    path = 6 + (path - path.min(axis=0)) / np.ptp(path, axis=0) * (SIDE_PX - 12)
    strokes = np.zeros((SIDE_PX, SIDE_PX), np.uint8)
    cv2.polylines(
        strokes, [(path * 16).astype(np.int32)], False, 255, int(rng.integers(1, 4)), cv2.LINE_AA, 4
    )
    strokes = cv2.dilate(strokes, np.eye(rng.integers(1, 4), dtype=np.uint8))
    density = strokes * np.float32(sample_log_uniform(rng, 0.5, 2.5) / 255)
    return _compute_transmittance(density, degradation.sample_dye_colour(rng))


def _compute_transmittance(density: np.ndarray, absorption: np.ndarray) -> np.ndarray:
    """Convert a dye's optical `density` and its RGB `absorption` to 8-bit transmittance."""
    curves = PAPER_LEVEL * np.exp(-np.arange(256)[:, None] / 64 * absorption)
    levels = cv2.cvtColor(cv2.convertScaleAbs(density, alpha=64), cv2.COLOR_GRAY2RGB)
    return cv2.LUT(levels, curves.astype(np.uint8)[None])
