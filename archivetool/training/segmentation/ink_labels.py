"""Read and validate ink masks."""

from pathlib import Path

import numpy as np

from archivetool.analyses.segmentation.ink.features import compute_darkness
from archivetool.analyses.segmentation.ink.polarity import MIN_NEGATIVE_SCORE, score_negative
from archivetool.errors import UsageError
from archivetool.training.labels import LabelPair, read_rgb

MAX_GREY_FRACTION = 0.1
"""The largest fraction of grey pixels in a mask, which allows for soft brushes and JPEG."""
MIN_DARKNESS_DIFFERENCE = 0.02
"""The least difference in mean darkness between the labelled pixels and the others."""


def read_ink_mask(path: Path) -> np.ndarray:
    """Return where the mask at `path` has its rarer colour, black or white."""
    mask = read_rgb(path).max(axis=2)
    low, high = int(mask.min()), int(mask.max())
    quarter = (high - low) / 4
    if ((mask > low + quarter) & (mask < high - quarter)).mean() > MAX_GREY_FRACTION:
        raise UsageError("the mask is not black and white; were images and masks swapped?")
    ink = mask > (low + high) / 2
    return ~ink if ink.mean() > 0.5 else ink


def read_ink_pair(pair: LabelPair) -> tuple[np.ndarray, np.ndarray]:
    """Return the RGB image of `pair`, inverted if it is a negative, and its validated mask."""
    rgb, ink = read_rgb(pair.image), read_ink_mask(pair.label)
    if ink.shape != rgb.shape[:2]:
        raise UsageError(
            f"the mask is {ink.shape[1]} x {ink.shape[0]} px and the image "
            f"{rgb.shape[1]} x {rgb.shape[0]}; save the mask at the image's size"
        )
    if score_negative(rgb[None]) > MIN_NEGATIVE_SCORE:
        rgb = ~rgb
    darkness = compute_darkness(rgb)
    if ink.any() and darkness[ink].mean() < darkness[~ink].mean() + MIN_DARKNESS_DIFFERENCE:
        raise UsageError("the mask does not lie on the writing; is it turned, or another page's?")
    return rgb, ink
