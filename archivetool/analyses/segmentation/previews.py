"""Renders the segmentation preview, and crops the ornaments."""

from collections.abc import Sequence

import cv2
import numpy as np

from archivetool.analyses.segmentation.layout.shapes import Layout
from archivetool.imaging.drawing import (
    AMBER,
    BLUE,
    GREEN,
    RED,
    append_caption,
    draw_label,
    draw_polyline,
)
from archivetool.interfaces import Image, Region
from archivetool.records.base import Point

ORNAMENT_COLOURS = {"initial": RED, "graphic": AMBER}
LEGEND = "Green: page. Blue: ink. Red: initial. Amber: graphic."
MAX_CROP_PIXELS = 40_000_000
"""A larger ornament is halved until it fits."""


def render_preview(overview: np.ndarray, layout: Layout, ink: np.ndarray) -> np.ndarray:
    """Draw `layout` and `ink` on a faded `overview`, where writing that `ink` misses is grey."""
    faded, ink_opacity = (
        cv2.convertScaleAbs(overview, alpha=0.7, beta=76),
        ink * np.float32(1 / 255),
    )
    blue = cv2.merge([np.full_like(ink, value) for value in BLUE])
    canvas = cv2.blendLinear(blue, faded, ink_opacity, 1 - ink_opacity)
    unit_px = max(canvas.shape) / 400
    for page in layout.pages:
        draw_polyline(canvas, page, GREEN, 1.5 * unit_px, closed=True)
    for ornament_type, polygon, confidence in layout.ornaments:
        draw_polyline(canvas, polygon, ORNAMENT_COLOURS[ornament_type], unit_px, closed=True)
        label_centre = np.array([polygon[:, 0].mean(), polygon[:, 1].min() - 5 * unit_px])
        draw_label(canvas, f"{ornament_type} {confidence:.2f}", label_centre, 6 * unit_px)
    return append_caption(canvas, [LEGEND], 6 * unit_px)


def read_crop(image: Image, polygon: Sequence[Point]) -> np.ndarray:
    """Return the bounding box of `polygon` in `image`, with at most `MAX_CROP_PIXELS` pixels."""
    x, y, width, height = cv2.boundingRect(np.rint(polygon).astype(np.int32))
    reduction = 1
    while width * height > MAX_CROP_PIXELS * reduction**2:
        reduction *= 2
    # A copy, or the crop would keep the whole image in memory.
    return image.read(Region(x, y, width, height), reduction).copy()
