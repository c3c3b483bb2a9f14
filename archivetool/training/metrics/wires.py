"""Compare a mask of watermark wires with the ground truth, allowing for a tracing's imprecision."""

import cv2
import numpy as np

from archivetool.training.metrics.masks import compute_box_iou

TOLERANCE_MM = 0.76
DEFAULT_TOLERANCE_PX = 3
MIN_BOX_IOU = 0.5


def compute_wire_f1(ground_truth: np.ndarray, predicted: np.ndarray, tolerance_px: float) -> float:
    """Return the F1 in percent, where pixels within `tolerance_px` of the other mask are hits."""
    if not ground_truth.any() or not predicted.any():
        return 100.0 * (ground_truth.any() == predicted.any())
    precision = (compute_distances(ground_truth)[predicted] <= tolerance_px).mean()
    recall = (compute_distances(predicted)[ground_truth] <= tolerance_px).mean()
    return float(200 * precision * recall / max(precision + recall, 1e-9))


def is_located(ground_truth: np.ndarray, predicted: np.ndarray) -> bool:
    """Return whether the bounding boxes of the two masks overlap by MIN_BOX_IOU."""
    if not ground_truth.any() or not predicted.any():
        return False
    return compute_box_iou(np.argwhere(ground_truth), np.argwhere(predicted)) >= MIN_BOX_IOU


def compute_distances(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest true pixel of `mask`."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
