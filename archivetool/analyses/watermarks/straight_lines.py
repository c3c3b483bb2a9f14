"""Remove the network's responses to chain lines, folds and sheet edges.

The network sees about 40 mm, in which these look like a straight wire. Their full length, and the
chain-line record, tell them apart.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from archivetool.imaging.polylines import draw_polylines

MIN_STRAIGHT_PX = 151
"""About 38 mm. Few marks have a horizontal or vertical wire this long."""
MIN_CHAIN_RUN_PX = 35
"""A shorter wire on a chain line is kept, as the stem of a letter may lie there."""
CHAIN_BAND_PX = 7
MIN_RUN_PROBABILITY = 0.25


def suppress_straight_lines(planes: np.ndarray, chain_lines: Sequence[np.ndarray]) -> np.ndarray:
    """Return `planes` without long straight runs, and without shorter runs on `chain_lines`."""
    mask = (planes[0] >= MIN_RUN_PROBABILITY * 255).view(np.uint8)
    band = draw_polylines(chain_lines, mask.shape, CHAIN_BAND_PX)
    runs = _find_runs(mask & band, (MIN_CHAIN_RUN_PX, 1))
    for run_shape in ((1, MIN_STRAIGHT_PX), (MIN_STRAIGHT_PX, 1)):
        runs |= _find_runs(mask, run_shape)
    return np.stack([planes[0] * (1 - runs), planes[1]])


def _find_runs(mask: np.ndarray, run_shape: tuple[int, int]) -> np.ndarray:
    """Return the pixels of `mask` in runs of `run_shape`, which may stray by a pixel."""
    widened, run = cv2.dilate(mask, np.ones((3, 3), np.uint8)), np.ones(run_shape, np.uint8)
    return cv2.dilate(cv2.erode(widened, run, borderValue=0), run)
