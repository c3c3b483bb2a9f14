"""Review notes for the images on which the layout model is uncertain."""

from collections.abc import Sequence

import cv2
import numpy as np

from archivetool.analyses.segmentation.layout.shapes import DetectedOrnament
from archivetool.records.base import Note

UNCERTAIN_PAGE_OUTLINE, UNCERTAIN_ORNAMENT = "uncertain_page_outline", "uncertain_ornament"
MAX_UNCERTAIN_LOGIT = 1.5
MAX_UNCERTAIN_PAGE_FRACTION = 0.05
BORDERLINE_CONFIDENCES = (0.6, 0.8)
MIN_NOTED_ORNAMENT_FRACTION = 0.02
"""Smaller candidates, relative to the image, are too often borderline to be worth a note."""


def review_pages(logits: np.ndarray) -> list[Note]:
    """Return a note if the page network's `logits` are undecided away from a sharp edge."""
    is_uncertain = (np.abs(logits[0]) < MAX_UNCERTAIN_LOGIT).view(np.uint8)
    is_uncertain = cv2.morphologyEx(is_uncertain, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    fraction = np.count_nonzero(is_uncertain) / max(np.count_nonzero(logits[0] > 0), 1)
    if fraction <= MAX_UNCERTAIN_PAGE_FRACTION:
        return []
    message = f"an area equal to {min(fraction, 1):.0%} of the pages may or may not belong to them"
    return [Note(code=UNCERTAIN_PAGE_OUTLINE, message=message)]


def review_ornaments(candidates: Sequence[DetectedOrnament], size: np.ndarray) -> list[Note]:
    """Return a note if large `candidates` in an image of `size` have a borderline confidence."""
    low, high = BORDERLINE_CONFIDENCES
    count = sum(
        low <= confidence < high
        and np.ptp(polygon, axis=0).prod() >= MIN_NOTED_ORNAMENT_FRACTION * size.prod()
        for _, polygon, confidence in candidates
    )
    message = f"{count} large region(s) may or may not be an ornament (confidence {low} to {high})"
    return [Note(code=UNCERTAIN_ORNAMENT, message=message)] if count else []
