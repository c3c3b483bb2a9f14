"""Outlines of simulated leaves, and their projection into a frame."""

import cv2
import numpy as np

from archivetool.simulation.pages.labelled_page import (
    UNIT_SQUARE,
    fill_polygon,
)

POINTS_PER_SIDE = 12


def sample_outline(rng: np.random.Generator, roughness: float, bow: float = 0) -> np.ndarray:
    """Return a perturbed unit square whose top and bottom curve by `bow` towards the left side."""
    steps = np.linspace(0, 1, POINTS_PER_SIDE, endpoint=False)[None, :, None]
    points = UNIT_SQUARE[:, None] * (1 - steps) + np.roll(UNIT_SQUARE, -1, 0)[:, None] * steps
    points = points.reshape(-1, 2)
    noise = rng.normal(0, roughness, points.shape)
    points = points + (noise + np.roll(noise, 1, 0)) * ((points[:, :1] > 0) | (bow == 0))
    points[:, 1] += bow * np.exp(-points[:, 0] * 7) * (1 - 2 * points[:, 1])
    return points


def measure_sides(corners: np.ndarray) -> np.ndarray:
    """Return the width and height of the quadrilateral `corners`."""
    return np.linalg.norm(corners[[1, 3]] - corners[0], axis=1)


def project_points(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Map `points` from the unit square onto the quadrilateral `corners`."""
    homography = cv2.getPerspectiveTransform(UNIT_SQUARE, corners.astype(np.float32))
    return cv2.perspectiveTransform(points[None].astype(np.float32), homography)[0]


def draw_texture(
    frame: np.ndarray, texture: np.ndarray, corners: np.ndarray, outline: np.ndarray
) -> np.ndarray:
    """Warp `texture` onto `corners`, draw it inside `outline`, and return the drawn polygon."""
    polygon = project_points(outline, corners)
    (left, top), (right, bottom) = (
        bound.clip(0, frame.shape[1::-1]).astype(int)
        for bound in (polygon.min(0) - 1, polygon.max(0) + 3)
    )
    region = frame[top:bottom, left:right]
    if region.size:
        homography = cv2.getPerspectiveTransform(
            (UNIT_SQUARE * texture.shape[1::-1] - 0.5).astype(np.float32),
            (corners - (left, top)).astype(np.float32),
        )
        warped = cv2.warpPerspective(
            texture, homography, region.shape[1::-1], borderMode=cv2.BORDER_REPLICATE
        )
        mask = np.zeros(region.shape[:2], np.uint8)
        fill_polygon(mask, polygon - (left, top), 255)
        alpha = cv2.GaussianBlur(mask, (3, 3), 0.5) * np.float32(1 / 255)
        region[:] = cv2.blendLinear(warped, region, alpha, 1 - alpha)
    return polygon
