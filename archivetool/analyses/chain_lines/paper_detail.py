"""Extract the paper texture between ink strokes."""

import cv2
import numpy as np

from archivetool.imaging.local_mean import compute_reduced_mean, resize_like

MIN_INK_DARKNESS = 0.12
"""Ink is darker than the paper by at least this fraction of the paper level."""


def extract_paper_detail(
    pixels: np.ndarray,
    window_px: float,
    ink_deviations: float,
    core_deviations: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the texture of `pixels` in mean deviations (zero under ink), and the paper mask.

    A pixel is ink if it lies `ink_deviations` mean deviations below the brighter half of the paper
    within `window_px`. With `core_deviations`, it must also be near a pixel that is that dark.
    """
    paper_mask = (
        pixels >= resize_like(compute_reduced_mean(pixels, window_px / 2), pixels)
    ).astype(np.float32)
    level, deviation_scale = _estimate_paper_level(pixels, paper_mask, window_px / 2)

    def find_darker_pixels(deviations: float) -> np.ndarray:
        darkness = np.maximum(level * MIN_INK_DARKNESS, deviation_scale * deviations)
        return (pixels < resize_like(level - darkness, pixels)).view(np.uint8)

    ink_mask = find_darker_pixels(ink_deviations)
    if core_deviations:
        ink_mask &= cv2.dilate(find_darker_pixels(core_deviations), np.ones((9, 9), np.uint8))
    paper_mask = 1 - cv2.dilate(ink_mask, np.ones((3, 3), np.uint8))
    paper_mask = paper_mask.astype(np.float32)
    level, deviation_scale = _estimate_paper_level(pixels, paper_mask, window_px)
    detail = pixels - resize_like(level, pixels)
    detail *= resize_like(1 / (deviation_scale + 0.5), pixels)
    detail *= paper_mask
    return detail, paper_mask


def _estimate_paper_level(
    pixels: np.ndarray, paper_mask: np.ndarray, window_px: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the local mean and mean deviation of `pixels` in `paper_mask`, at reduced size."""
    paper_fraction = compute_reduced_mean(paper_mask, window_px) + 1e-6
    level = compute_reduced_mean(pixels * paper_mask, window_px) / paper_fraction
    deviation = cv2.absdiff(pixels, resize_like(level, pixels))
    return level, compute_reduced_mean(deviation * paper_mask, window_px) / paper_fraction
