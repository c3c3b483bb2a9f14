"""The mask metrics of the document binarization contests, and overlap metrics."""

import cv2
import numpy as np

DRD_BLOCK_PX = 8


def count_pixel_matches(ground_truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the counts of true positive, false positive and false negative pixels."""
    return np.array(
        [
            np.count_nonzero(mask)
            for mask in (
                ground_truth & predicted,
                predicted > ground_truth,
                ground_truth > predicted,
            )
        ]
    )


def compute_iou(counts: np.ndarray) -> float:
    """Return the intersection over union for the `counts` of `count_pixel_matches`."""
    return float(counts[0] / counts.sum()) if counts.any() else 1.0


def compute_psnr(ground_truth: np.ndarray, predicted: np.ndarray) -> float:
    """Return the peak signal-to-noise ratio of `predicted` in decibels."""
    return float(-10 * np.log10(max((ground_truth != predicted).mean(), 1e-9)))


def compute_pseudo_f_measure(ground_truth: np.ndarray, predicted: np.ndarray) -> float:
    """Return the H-DIBCO 2010 pseudo-FM, whose recall is on the skeleton of `ground_truth`."""
    from skimage.morphology import skeletonize

    if not (ground_truth & predicted).any():
        return 0.0
    precision, recall = ground_truth[predicted].mean(), predicted[skeletonize(ground_truth)].mean()
    return float(200 * precision * recall / (precision + recall))


def compute_drd(ground_truth: np.ndarray, predicted: np.ndarray) -> float:
    """Return Lu, Kot and Shi's distance-reciprocal distortion (2004) per non-uniform block."""
    distances = np.hypot(*np.mgrid[-2:3, -2:3])
    weights = np.divide(1, distances, out=np.zeros((5, 5)), where=distances > 0)
    nearby_ink = cv2.filter2D(
        ground_truth.astype(np.float32),
        -1,
        weights / weights.sum(),
        borderType=cv2.BORDER_REPLICATE,
    )
    distortion = (1 - nearby_ink[predicted > ground_truth]).sum() + nearby_ink[
        ground_truth > predicted
    ].sum()
    rows, columns = (side // DRD_BLOCK_PX for side in ground_truth.shape)
    blocks = ground_truth[: rows * DRD_BLOCK_PX, : columns * DRD_BLOCK_PX].reshape(
        rows, DRD_BLOCK_PX, columns, DRD_BLOCK_PX
    )
    mixed = blocks.any(axis=(1, 3)) & ~blocks.all(axis=(1, 3))
    return float(distortion / max(mixed.sum(), 1))


def compute_box_iou(first_polygon: np.ndarray, second_polygon: np.ndarray) -> float:
    """Return the IoU of the axis-aligned bounding boxes of two polygons."""
    intersection_size = np.minimum(
        first_polygon.max(axis=0), second_polygon.max(axis=0)
    ) - np.maximum(first_polygon.min(axis=0), second_polygon.min(axis=0))
    overlap = intersection_size.clip(0).prod()
    areas = np.ptp(first_polygon, axis=0).prod() + np.ptp(second_polygon, axis=0).prod()
    return float(overlap / max(areas - overlap, 1))
