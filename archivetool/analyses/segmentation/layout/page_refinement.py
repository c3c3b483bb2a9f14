"""Decides by colour where the page network cannot tell a pale bed from a wide margin."""

import cv2
import numpy as np

from archivetool.analyses.segmentation.layout.shapes import trace_outline

DECISIVE_LOGIT = 3.0
MIN_UNDECIDED_FRACTION = 0.15
"""A smaller undecided area, relative to the image, is only the blur of the page's edge."""
SAME_COLOUR_LEVELS = 10
PAPER_TOLERANCE_LEVELS, MIN_PAPER_FRACTION = 25, 0.7
"""A region is a sheet, and not a picture, if this much of it is this close to its median colour."""
MIN_RECTANGLE_FILL = 0.9
MAX_BED_FRACTION = 0.02
"""An image with less certain bed than this may be all paper."""


def resolve_undecided_cells(page_logits: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Return `page_logits` with a large undecided area assigned to the bed or to the page.

    The area is the bed if its colour outlines a rectangular sheet. It is the page's margin if the
    image shows no other bed. Otherwise the logits are returned unchanged.
    """
    is_certain, is_undecided = page_logits >= DECISIVE_LOGIT, np.abs(page_logits) < DECISIVE_LOGIT
    if is_undecided.mean() < MIN_UNDECIDED_FRACTION or not is_certain.any():
        return page_logits
    sheet = _find_sheet_by_colour(rgb, is_certain, is_undecided)
    if sheet is not None:
        decisions = np.where(sheet, DECISIVE_LOGIT, -DECISIVE_LOGIT).astype(np.float32)
        return np.where(is_undecided, decisions, page_logits)
    if (page_logits <= -DECISIVE_LOGIT).mean() < MAX_BED_FRACTION:
        return np.where(is_undecided, DECISIVE_LOGIT, page_logits)
    return page_logits


def _find_sheet_by_colour(
    rgb: np.ndarray, is_certain: np.ndarray, is_undecided: np.ndarray
) -> np.ndarray | None:
    """Return the certain cells and the undecided ones of their colour, if they form a sheet."""
    without_writing = cv2.morphologyEx(rgb, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    colours = cv2.resize(without_writing, is_certain.shape[::-1], interpolation=cv2.INTER_AREA)
    distances = np.abs(colours - np.median(colours[is_certain], axis=0)).max(axis=2)
    contrast = np.median(distances[is_undecided])
    paper_fraction = (distances[is_certain] < PAPER_TOLERANCE_LEVELS).mean()
    if contrast <= SAME_COLOUR_LEVELS or paper_fraction < MIN_PAPER_FRACTION:
        return None
    is_paper = cv2.medianBlur((distances < contrast / 2).view(np.uint8), 5) > 0
    sheet = is_certain | (is_undecided & is_paper)
    outline = trace_outline(sheet)
    rectangle_area = np.prod(cv2.minAreaRect(outline)[1])
    return sheet if cv2.contourArea(outline) >= MIN_RECTANGLE_FILL * rectangle_area else None
