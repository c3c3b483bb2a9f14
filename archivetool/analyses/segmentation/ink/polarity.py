"""Tell a negative, whose writing is brighter than its background, from a positive."""

import cv2
import numpy as np

MIN_NEGATIVE_SCORE = 1.3
"""Positives are far more common, and dense hatching on a dark sheet scores above 0."""
STROKE_WINDOW_PX, BACKGROUND_WINDOW_PX = 21, 41
MIN_ROUGHNESS = 0.3
"""In grey levels. It keeps the ratio of two flat backgrounds near 1."""


def score_negative(patches: np.ndarray) -> float:
    """Return a score that is positive if RGB `patches` are of a negative. Inversion negates it.

    It adds two cues. Strokes cover the minority of a page, so they skew its grey levels. Removing
    the strokes leaves a smooth background, while removing the gaps between them does not.
    """
    scores = []
    window = np.ones((STROKE_WINDOW_PX,) * 2, np.uint8)
    for patch in patches:
        grey = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY)
        detail = _subtract_local_mean(grey)
        skewness = (detail * detail * detail).mean() / (detail.std() ** 3 + 1e-3)
        smoothed = cv2.blur(grey, (2, 2))
        without_dark, without_bright = (
            np.abs(_subtract_local_mean(cv2.morphologyEx(smoothed, operation, window))).mean()
            + MIN_ROUGHNESS
            for operation in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN)
        )
        scores.append(np.tanh(skewness) + np.log(without_dark / without_bright))
    return float(np.mean(scores))


def _subtract_local_mean(grey: np.ndarray) -> np.ndarray:
    return grey - cv2.boxFilter(grey, cv2.CV_32F, (BACKGROUND_WINDOW_PX,) * 2)
