"""Wide Gaussian means, computed at a reduced size for speed."""

import cv2
import numpy as np

REDUCTION = 8


def compute_reduced_mean(plane: np.ndarray, sigma_px: float) -> np.ndarray:
    size = [max(side // REDUCTION, 1) for side in plane.shape[1::-1]]
    # Whole blocks take OpenCV's fast path; the few pixels left over change a wide mean little.
    blocks = plane[: size[1] * REDUCTION, : size[0] * REDUCTION]
    small = cv2.resize(blocks, size, interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(small, (0, 0), sigma_px / REDUCTION)


def resize_like(small: np.ndarray, like: np.ndarray) -> np.ndarray:
    return cv2.resize(small, like.shape[1::-1], interpolation=cv2.INTER_LINEAR)


def compute_local_mean(plane: np.ndarray, sigma_px: float) -> np.ndarray:
    return resize_like(compute_reduced_mean(plane, sigma_px), plane)
