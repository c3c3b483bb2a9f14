"""Ageing and camera effects on single images, which are float32 RGB from 0 to 1."""

import cv2
import numpy as np

from archivetool.simulation.random_fields import (
    Shape,
    generate_grain,
    generate_smooth_field,
    sample_log_uniform,
)

BROWN = np.array([0.75, 1.0, 1.35])
"""The relative absorption of red, green and blue by rust, damp and bleed-through."""
INK_COLOURS = np.array([[0.25, 1.3, 1.4], [0.7, 1, 1.3], [1.25, 1, 0.5], [0.9, 1.2, 0.6]])
"""The absorption of red, brown, blue and violet inks."""


def apply_dye(image: np.ndarray, density: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Return `image` under a dye of optical `density` and RGB absorption `colour`."""
    return image * cv2.exp(cv2.merge([density * -float(fraction) for fraction in colour]))


def sample_dye_colour(rng: np.random.Generator) -> np.ndarray:
    """Return a random RGB absorption between grey and strong brown."""
    return BROWN ** rng.uniform(-0.2, 1.5) * rng.lognormal(0, 0.05, 3)


def blur_image(image: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma_px)


def simulate_stain(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Return the optical density of a damp stain with its tide line."""
    field = generate_smooth_field(rng, shape, sample_log_uniform(rng, 30, 160)) + rng.uniform(
        -1, 0.3
    )
    field += generate_grain(rng, shape, 1) * rng.uniform(0.02, 0.3)
    field /= sample_log_uniform(rng, 0.03, 1)
    tide = np.exp(-np.minimum(np.square(field - 0.7), 30)) * rng.uniform(0, 0.6) ** 2
    return (field.clip(0, 1) + tide) * sample_log_uniform(rng, 0.1, 0.9)


def simulate_ruling(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Return straight lines of unit density: ruled or squared paper, a fold or a crease."""
    y, x = (axis.astype(np.float32) for axis in np.ogrid[: shape[0], : shape[1]])
    period, half_width = sample_log_uniform(rng, 16, 260), sample_log_uniform(rng, 0.5, 1.6)
    slope, lines = rng.normal(0, 0.02), np.zeros(shape, np.float32)
    for position in ([y + slope * x], [x - slope * y], [y + slope * x, x - slope * y])[
        rng.integers(3)
    ]:
        distance = np.abs((position + rng.uniform(0, period)) % period - period / 2)
        lines = np.maximum(lines, (1.3 - distance / (half_width + 0.4)).clip(0, 1))
    return lines * (1 + rng.uniform(0, 0.3) * generate_grain(rng, shape, 0.5)).clip(0)
