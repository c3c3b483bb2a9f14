"""Extract the formation of a leaf: its band-passed brightness without ink and wire marks."""

import base64
import math
import zlib

import cv2
import numpy as np

from archivetool.imaging.resample import choose_reduction
from archivetool.interfaces import Image
from archivetool.records.formation import Formation

CELLS_PER_INTERVAL = 20
"""A cell is then about 1.3 mm wide, the scale at which the two sides of a leaf agree best."""
CELLS_PER_SIDE = 170
"""The mean side of the grid for an image without chain lines."""
MIN_SIDE_CELLS, MAX_SIDE_CELLS = 24, 320
SAMPLES_PER_CELL = 3
MIN_READ_SIDE_PX = 1500
HIGH_PASS_SIGMA_CELLS = 1.5
LINE_FILTER_CELLS = 19
"""Structures that are straight for this long, along either axis, are wire marks or folds."""
OUTLIER_SIGMAS, MIN_OUTLIER_CONTRAST = 3.5, 0.03
MIN_INK_CONTRAST = 0.15
DENSE_INK_CONTRAST, DENSE_INK_FRACTION = 0.4, 0.35
"""Where more of the paper is this dark, the quantiles describe ink, and every cell is near ink."""
MIN_PAPER_BRIGHTNESS = 0.45
"""Relative to the median. Darker cells are background."""


def extract_formation(
    image: Image, interval_px: float | None = None, lines: list[np.ndarray] | None = None
) -> Formation | None:
    """Return the formation of the paper in `image`, or None if too little of it is visible.

    `lines` holds the (n, 2) points of each chain line of one leaf, and `interval_px` is their usual
    interval. Without them, the grid covers the whole image.
    """
    if interval_px and lines:
        cell_px, margin_cells = interval_px / CELLS_PER_INTERVAL, CELLS_PER_INTERVAL / 2
        direction, points = sum(line[-1] - line[0] for line in lines), np.vstack(lines)
    else:
        cell_px, margin_cells = math.sqrt(image.width * image.height) / CELLS_PER_SIDE, 0
        direction, points = np.array([0, 1]), np.array([[0, 0], [image.width, image.height]])
    row_step = np.round(direction * max(cell_px, 1) / (np.linalg.norm(direction) or 1), 4)
    if not row_step.any():
        return None
    axes = np.array([[row_step[1], row_step[0]], [-row_step[0], row_step[1]]])
    positions = points @ np.linalg.inv(axes).T
    size = np.add(np.ptp(positions, axis=0), (2 * margin_cells, 0))
    size = size.clip(max=MAX_SIDE_CELLS).astype(int)
    if size.min() < MIN_SIDE_CELLS:
        return None
    origin = (axes @ ((positions.min(axis=0) + positions.max(axis=0) - size + 1) / 2)).round(2)
    planes = _compute_bit_planes(_sample_grid(image, axes, origin, size))
    if planes[0].sum() < MIN_SIDE_CELLS**2:
        return None
    return Formation(
        rows=size[1],
        columns=size[0],
        origin=origin.tolist(),
        row_step=row_step.tolist(),
        cells=base64.b64encode(zlib.compress(np.packbits(planes).tobytes())).decode(),
    )


def _sample_grid(
    image: Image, axes: np.ndarray, origin: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """Return `SAMPLES_PER_CELL` grey samples per cell and axis; zero outside `image`."""
    axes = axes / SAMPLES_PER_CELL
    step_px = math.hypot(*axes[0])
    reduction = max(1 << max(int(step_px).bit_length() - 1, 0), 1)
    reduction = max(reduction, choose_reduction(image, MIN_READ_SIDE_PX))
    first = origin - axes.sum(axis=1) * (SAMPLES_PER_CELL - 1) / 2
    matrix = np.column_stack([axes / reduction, (first + 0.5) / reduction - 0.5])
    return cv2.warpAffine(
        image.read(reduction=reduction, grey=True),
        matrix,
        (size * SAMPLES_PER_CELL).tolist(),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
    ).astype(np.float32)


def _compute_bit_planes(samples: np.ndarray) -> np.ndarray:
    """Return the planes of `Formation.cells` for the output of `_sample_grid`."""

    def reduce_to_cells(plane: np.ndarray) -> np.ndarray:
        factor = 1 / SAMPLES_PER_CELL
        return cv2.resize(plane, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)

    def blur(plane: np.ndarray, sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(plane, (0, 0), sigma)

    kernel, means = np.ones((3, 3), np.uint8), reduce_to_cells(samples)
    level = blur(cv2.morphologyEx(means, cv2.MORPH_CLOSE, kernel, iterations=2), 1.5) + 1
    is_paper = (level > MIN_PAPER_BRIGHTNESS * np.median(level)) & (means > 0)
    is_paper &= cv2.morphologyEx(means, cv2.MORPH_GRADIENT, kernel) > 0  # not clipped or painted
    is_paper = cv2.erode(is_paper.view(np.uint8), kernel, iterations=2).view(bool)
    if not is_paper.any():
        return np.zeros((3, *means.shape), bool)

    relative = samples / cv2.resize(level, samples.shape[::-1])
    # Ink only darkens, so the upper quantiles give the spread of the paper itself.
    paper_samples = relative[1::SAMPLES_PER_CELL, 1::SAMPLES_PER_CELL][is_paper][::3]
    middle, upper = np.quantile(paper_samples, (0.6, 0.9)).tolist()
    tolerance = max(OUTLIER_SIGMAS * (upper - middle), MIN_OUTLIER_CONTRAST)
    inliers = cv2.erode(cv2.inRange(relative, middle - tolerance, middle + tolerance), kernel)
    weights = inliers * np.float32(1 / 255)
    weight = reduce_to_cells(weights) * is_paper
    total = reduce_to_cells(cv2.GaussianBlur(samples * weights, (3, 3), 0)) * is_paper
    smooth_weight = reduce_to_cells(cv2.GaussianBlur(weights, (3, 3), 0)) * is_paper
    local_mean = blur(total, HIGH_PASS_SIGMA_CELLS) / (
        blur(smooth_weight, HIGH_PASS_SIGMA_CELLS) + 1e-6
    )
    detail = (total - local_mean * smooth_weight) / level
    for window in ((LINE_FILTER_CELLS, 1), (1, LINE_FILTER_CELLS)):
        detail -= cv2.blur(detail, window) / (cv2.blur(weight, window) + 1e-3) * weight
    valid = weight > 0.3
    is_ink = relative < middle - max(1.5 * tolerance, MIN_INK_CONTRAST)
    near_ink = cv2.dilate(reduce_to_cells(is_ink.astype(np.float32)) * is_paper, kernel) > 0
    near_ink |= np.mean(paper_samples < upper - DENSE_INK_CONTRAST) > DENSE_INK_FRACTION
    return np.array([valid, valid & near_ink, valid & (blur(detail, 0.45) > 0)])
