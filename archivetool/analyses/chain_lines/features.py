"""The input features of the network, and the scales that it is trained for."""

import cv2
import numpy as np

from archivetool.imaging.local_mean import compute_local_mean, compute_reduced_mean, resize_like

CELL_PX = (16, 2)
"""The height and width of an output cell. Lines vary slowly along their length."""
SPACING_RANGE_PX = (46, 150)
"""The range of chain spacings in the training data."""
WORKING_SPACING_PX = 96
"""The spacing for refinement, about 100 dpi: wires are 3 px wide and laid lines are resolved."""
CHANNEL_COUNT = 4
WINDOW_PX = 18
"""The sigma of the local mean, which preserves rib shadows and removes stains."""
WIRE_WINDOW = (15, 15)
NOISE_FLOOR = 0.25
"""The quantisation error of an 8-bit image, in grey levels."""
BRIGHT_INK_SKEWNESS = 2.0
"""A dense print in dark ink reaches a skewness of 1.7; bright writing is well above 2."""


def compute_local_contrast(pixels: np.ndarray) -> np.ndarray:
    """Return `pixels` minus their local mean, in units of the local mean deviation."""
    detail = pixels - compute_local_mean(pixels, WINDOW_PX)
    detail *= resize_like(
        1 / (compute_reduced_mean(np.abs(detail), WINDOW_PX) + NOISE_FLOOR), pixels
    )
    return detail


def is_ink_bright(contrast: np.ndarray) -> bool:
    sample = contrast[::3, ::3].clip(-6, 6)
    return bool((sample * sample * sample).mean() > BRIGHT_INK_SKEWNESS)


def compute_features(pixels: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """Return exposure-invariant channels for float `pixels` with dark ink.

    The channels are `contrast`, the fine and the broad contrast of the paper with ink masked, and
    the paper weight. Under a dense print, masking the ink doubles the signal of a wire.
    """
    channels = np.empty((CHANNEL_COUNT, *pixels.shape), np.float32)
    np.tanh(contrast * 0.35, out=channels[0])
    channels[0] *= 2
    paper_weight = (contrast * 2).clip(0, 1)
    paper_weight *= cv2.blur(paper_weight, (3, 3))  # stroke edges are partly ink
    paper_weight += 1e-3
    paper, paper_fraction = pixels * paper_weight, compute_reduced_mean(paper_weight, WINDOW_PX)
    fine = pixels - cv2.blur(paper, WIRE_WINDOW) / cv2.blur(paper_weight, WIRE_WINDOW)
    broad = pixels - resize_like(compute_reduced_mean(paper, WINDOW_PX) / paper_fraction, pixels)
    deviation = (
        compute_reduced_mean(np.abs(fine) * paper_weight, WINDOW_PX) / paper_fraction + NOISE_FLOOR
    )
    gain = resize_like(1 / deviation, pixels)
    for channel, residual, limit in ((channels[1], fine, 2.5), (channels[2], broad, 3.5)):
        residual *= gain
        np.multiply(residual.clip(-limit, limit, out=residual), paper_weight, out=channel)
    np.subtract(paper_weight * 2, 0.6, out=channels[3])
    return channels
