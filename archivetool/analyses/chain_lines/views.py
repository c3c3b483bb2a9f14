"""Resampled grey views of an image, each with its transform to image pixels."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from archivetool.imaging.resample import choose_reduction, resize_by
from archivetool.interfaces import Image, Region

OVERVIEW_SIDE_PX = 1500
"""At this size, 30 chain lines are still far enough apart for the network."""
OVERVIEW_PIXELS = 2_000_000
FINEST_SIDE_PX = 3000


@dataclass(frozen=True)
class View:
    pixels: np.ndarray
    """Float32 values from 0 to 255."""
    to_image: np.ndarray
    """The 3 by 3 affine matrix from view pixels to full-size image pixels."""

    @property
    def step_px(self) -> float:
        """The number of image pixels that one view pixel spans."""
        return math.sqrt(abs(np.linalg.det(self.to_image)))

    def map_to_image(self, points: np.ndarray) -> np.ndarray:
        return points @ self.to_image[:2, :2].T + self.to_image[:2, 2]

    def map_from_image(self, points: np.ndarray) -> np.ndarray:
        return (points - self.to_image[:2, 2]) @ np.linalg.inv(self.to_image[:2, :2]).T

    def transpose(self) -> "View":
        return View(self.pixels.T, self.to_image[:, [1, 0, 2]])

    def resize(self, factor: float) -> "View":
        pixels = resize_by(self.pixels, factor)
        factor_y, factor_x = np.divide(self.pixels.shape, pixels.shape)
        return View(pixels, self.to_image @ build_scaling_matrix(factor_x, factor_y))

    def rotate_upright(
        self, direction: np.ndarray, step_px: float, bounding_points: np.ndarray
    ) -> "View":
        """Return a view in which `direction` points down, cropped to `bounding_points`."""
        view = self.resize(self.step_px / step_px) if step_px > 1.25 * self.step_px else self
        axes = np.array([[direction[1], direction[0]], [-direction[0], direction[1]]]) * step_px
        coordinates = bounding_points @ np.linalg.inv(axes).T
        low, high = np.floor(coordinates.min(axis=0)), np.ceil(coordinates.max(axis=0))
        to_image = np.vstack([np.column_stack([axes, axes @ low]), [0, 0, 1]])
        width, height = (high - low + 1).astype(int).tolist()
        return view.warp(to_image, (height, width))

    def warp(self, to_image: np.ndarray, shape: tuple[int, int]) -> "View":
        """Return the view of `shape` with the matrix `to_image`, padded by reflection."""
        pixels = cv2.warpAffine(
            self.pixels,
            (np.linalg.inv(self.to_image) @ to_image)[:2],
            shape[::-1],
            flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT,
        )
        return View(pixels, to_image)


def get_frame(image: Image) -> np.ndarray:
    """Return the corners of `image` as a polygon."""
    return np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * [image.width - 1, image.height - 1]


def intersect_polygons(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection of two convex polygons that overlap."""
    _, points = cv2.intersectConvexConvex(first.astype(np.float32), second.astype(np.float32))
    return points.reshape(-1, 2).astype(float)


def read_base_view(image: Image) -> View:
    return read_view(image, choose_reduction(image, OVERVIEW_SIDE_PX))


def read_view_at_step(image: Image, step_px: float) -> View:
    """Return the base view, or a finer one if its pixels span more than `step_px`."""
    return read_view(image, select_reduction(image, step_px))


def select_reduction(image: Image, step_px: float) -> int:
    requested = 1 << max(int(step_px).bit_length() - 1, 0)
    finest = choose_reduction(image, FINEST_SIDE_PX)
    return min(max(requested, finest), choose_reduction(image, OVERVIEW_SIDE_PX))


def read_view(image: Image, reduction: int, region: Region | None = None) -> View:
    grey = image.read(region, reduction, grey=True)
    pixels = grey.astype(np.float32)
    if grey.dtype == np.uint16:  # many 16-bit files use 12 bits or fewer
        pixels *= 255 / max(int(grey.max()), 255)
    to_image = build_scaling_matrix(reduction, reduction)
    to_image[:2, 2] += region[:2] if region else 0
    return View(pixels, to_image)


def make_overview(base: View) -> View:
    factor = math.sqrt(OVERVIEW_PIXELS / base.pixels.size)
    return base.resize(factor) if factor < 0.9 else base


def build_scaling_matrix(factor_x: float, factor_y: float) -> np.ndarray:
    return np.array(
        [[factor_x, 0, (factor_x - 1) / 2], [0, factor_y, (factor_y - 1) / 2], [0, 0, 1]]
    )
