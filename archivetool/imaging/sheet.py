"""Find sheets in a foreground mask, and measure how rectangular they are.

Each analysis separates foreground from background by its own signal (grey level, colour or
spectrum). Everything from that mask to the sheet's region and corners is here.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np


class SheetRegion(NamedTuple):
    """A connected foreground region with its holes filled."""

    contour: np.ndarray
    """The x and y of its outermost pixels, in order."""
    area_px: float
    shape: tuple[int, ...]
    """The shape of the mask that it was found in."""

    def draw_mask(self, *, convex: bool = False) -> np.ndarray:
        """Return an 8-bit mask that is 1 on the region or, with `convex`, on its convex hull."""
        mask = np.zeros(self.shape, np.uint8)
        if convex:
            return cv2.fillConvexPoly(mask, cv2.convexHull(self.contour), 1)
        return cv2.drawContours(mask, [self.contour], 0, 1, cv2.FILLED)

    def measure_fill(self) -> float:
        """Return the fraction of its smallest enclosing rectangle that the region covers."""
        return self.area_px / max(math.prod(cv2.minAreaRect(self.contour)[1]), 1)

    def draw_rectangle(self, thickness_px: int) -> np.ndarray:
        """Return an 8-bit mask that is 1 along the sides of the smallest enclosing rectangle."""
        corners = cv2.boxPoints(cv2.minAreaRect(self.contour)).round().astype(np.int32)
        return cv2.polylines(np.zeros(self.shape, np.uint8), [corners], True, 1, thickness_px)

    def fit_corners(self) -> np.ndarray:
        """Return the intersections of the four sides, fitted robustly to tears and worn corners."""
        edge, box = self.contour.astype(float), cv2.boxPoints(cv2.minAreaRect(self.contour))
        sides = []
        for start, end in zip(box, np.roll(box, -1, axis=0), strict=True):
            tangent = (end - start) / (length := np.hypot(*(end - start)))
            fractions = (edge - start) @ tangent / length
            distances = np.abs((edge - start) @ [tangent[1], -tangent[0]])
            on_side = (fractions > 0.12) & (fractions < 0.88) & (distances < distances.max() / 4)
            dx, dy, x, y = cv2.fitLine(edge[on_side], cv2.DIST_L1, 0, 0.01, 0.01).ravel()
            normal = np.array([dy, -dx]) * np.sign(np.dot([dy, -dx], [x, y] - box.mean(axis=0)))
            # The contour runs through the centres of the outermost pixels.
            sides.append([*normal, normal @ [x, y] + 0.5])
        pairs = np.stack([np.roll(sides, 1, axis=0), sides], axis=1)
        return np.linalg.solve(pairs[..., :2], pairs[..., 2:])[..., 0]


def find_sheet_regions(foreground: np.ndarray, min_area_fraction: float) -> list[SheetRegion]:
    """Return the regions of `foreground` that cover `min_area_fraction` of it, largest first."""
    contours = cv2.findContours(foreground.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    regions = (
        SheetRegion(contour[:, 0], area_px, foreground.shape)
        for contour in contours[0]
        if (area_px := cv2.contourArea(contour)) >= min_area_fraction * foreground.size
    )
    return sorted(regions, key=lambda region: -region.area_px)
