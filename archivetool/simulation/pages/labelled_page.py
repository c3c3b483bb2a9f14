"""A page image with its polygons, and the polygon operations that the simulators share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from archivetool.imaging.drawing import SUBPIXEL_BITS
from archivetool.simulation.random_fields import Shape

UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
PAPER_LEVEL = 230
"""The value of bare paper in an 8-bit transmittance image, which leaves room for lighter specks."""


class OrnamentLabel(NamedTuple):
    type: str
    polygon: np.ndarray


@dataclass(frozen=True)
class LabelledPage:
    """An image and its labels. `None` means not labelled; an empty list means none present."""

    rgb: np.ndarray
    pages: list[np.ndarray] | None = None
    ornaments: list[OrnamentLabel] | None = None
    text_regions: list[np.ndarray] = field(default_factory=list)
    stamps: list[np.ndarray] = field(default_factory=list)
    ignored_regions: list[np.ndarray] = field(default_factory=list)
    """Regions that may contain unlabelled ornaments, and are excluded from the loss."""

    @cached_property
    def paper_colour(self) -> np.ndarray:
        """The RGB colour of the paper between the strokes."""
        return estimate_paper_colour(self.rgb)


def estimate_paper_colour(rgb: np.ndarray) -> np.ndarray:
    """Return the upper quartile of each channel in the central part of `rgb`, at least 1."""
    height, width = rgb.shape[:2]
    step = max(min(height, width) // 40, 1)
    centre = rgb[height // 8 : height - height // 8 : step, width // 8 : width - width // 8 : step]
    return np.quantile(centre, 0.75, (0, 1)).astype(np.float32) + 1


def fill_polygon(
    canvas: np.ndarray, polygon: np.ndarray, colour: object, *, antialiased: bool = False
) -> None:
    """Fill `polygon` on `canvas` with subpixel accuracy."""
    fixed_point = np.rint(polygon * 2**SUBPIXEL_BITS).astype(np.int32)
    line_type = cv2.LINE_AA if antialiased else cv2.LINE_8
    cv2.fillPoly(canvas, [fixed_point], colour, line_type, SUBPIXEL_BITS)


def compute_coverage(shape: Shape, polygons: Sequence[np.ndarray], cell_px: int = 1) -> np.ndarray:
    """Return how much of each cell of an image of `shape` lies in `polygons`, from 0 to 255."""
    canvas = np.zeros(shape, np.uint8)
    for polygon in polygons:
        fill_polygon(canvas, polygon, 255)
    return cv2.resize(canvas, None, None, 1 / cell_px, 1 / cell_px, cv2.INTER_AREA)


def shrink_polygon(polygon: np.ndarray, factor: float) -> np.ndarray:
    """Scale `polygon` by `factor` about the centre of its bounding box."""
    centre = (polygon.min(axis=0) + polygon.max(axis=0)) / 2
    return centre + (polygon - centre) * factor


def crop_polygon(rgb: np.ndarray, polygon: np.ndarray) -> np.ndarray:
    """Return the part of `rgb` in the bounding box of `polygon`."""
    x, y, width, height = cv2.boundingRect(polygon.clip(0).astype(np.int32))
    return rgb[y : y + height, x : x + width]


def crop_randomly(rng: np.random.Generator, image: np.ndarray, min_fraction: float) -> np.ndarray:
    """Return a window of `image` whose sides are at least `min_fraction` of the image's."""
    shape = np.array(image.shape[:2])
    height, width = np.ceil(shape * rng.uniform(min_fraction, 1, 2)).astype(int)
    top, left = rng.integers(shape - (height, width) + 1)
    return image[top : top + height, left : left + width]


def resize_image(image: np.ndarray, size: np.ndarray | tuple[int, int]) -> np.ndarray:
    """Resize `image` to `size` (width, height), halving it first to limit aliasing."""
    width, height = (max(round(float(side)), 1) for side in size)
    while image.shape[1] > 1.7 * width or image.shape[0] > 1.7 * height:
        half = max(image.shape[1] // 2, width), max(image.shape[0] // 2, height)
        image = cv2.resize(image, half)
    return cv2.resize(image, (width, height))


def scale_channels(rgb: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Multiply each channel of the 8-bit `rgb` by its value in `gains`."""
    return cv2.transform(rgb, np.diag(gains))


def apply_shading(rgb: np.ndarray, gain: np.ndarray) -> None:
    """Multiply the 8-bit `rgb` in place by the single-channel `gain`, which is at most 2."""
    gain_rgb = cv2.cvtColor(cv2.convertScaleAbs(gain, alpha=128), cv2.COLOR_GRAY2RGB)
    rgb[:] = cv2.multiply(rgb, gain_rgb, scale=1 / 128)


def place_patch(
    canvas: np.ndarray, patch: np.ndarray, corner: np.ndarray
) -> tuple[tuple[slice, slice], np.ndarray]:
    """Return the index into `canvas` and the visible part of `patch` whose top left is `corner`."""
    origin = np.rint(corner[::-1]).astype(int)
    start, stop = (
        origin.clip(0, canvas.shape[:2]),
        (origin + patch.shape[:2]).clip(0, canvas.shape[:2]),
    )
    (top, left), (height, width) = (start - origin).clip(0), stop - start
    region = np.s_[start[0] : stop[0], start[1] : stop[1]]
    return region, patch[top : top + height, left : left + width]


def paste_patch(canvas: np.ndarray, patch: np.ndarray, corner: np.ndarray) -> None:
    """Copy `patch` onto `canvas` with its top left at `corner` (x, y), clipped to the canvas."""
    region, visible = place_patch(canvas, patch, corner)
    canvas[region] = visible


def overprint_patch(canvas: np.ndarray, transmittance: np.ndarray, corner: np.ndarray) -> None:
    """Multiply `canvas` by the 8-bit `transmittance` whose top left is at `corner` (x, y)."""
    region, visible = place_patch(canvas, transmittance, corner)
    if visible.size:
        canvas[region] = cv2.multiply(canvas[region], visible, scale=1 / PAPER_LEVEL)
