"""Register one grey image to another: affinely by features, then non-rigidly."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from archivetool.errors import ArchiveToolError
from archivetool.imaging.resample import rescale_points
from archivetool.interfaces import Region

Refinement = Literal["flow", "residual-complexity", "rigid"]
WORKING_PX = 1600
"""Longer images are registered at this size; paper bends over far more than a pixel."""
MATCHING_PX = 900
MIN_SIDE_PX = 32
CONTRAST_SIGMA_PX = 8
MATCH_RATIO = 0.8
MIN_INLIERS = 12
FLOW_SIGMA_PX = 8
"""Flow is averaged this far, weighted by detail, so that blank paper follows its neighbours."""
MIN_AGREEMENT = 0.4
"""Unrelated drawings reach about 0.3 after optical flow."""
RC_ALPHA = 0.05
"""Myronenko and Song's trade-off in residual complexity."""
RC_KNOT_PX = 32
RC_STIFFNESS = 0.3


class RegistrationError(ArchiveToolError):
    code = "registration"


@dataclass(frozen=True)
class Registration:
    """The mapping from each pixel of the fixed image to the moving image."""

    shape: tuple[int, int]
    """The fixed image's height and width."""
    matrix: np.ndarray
    """The 2 by 3 affine part, applied after `flow`."""
    flow: np.ndarray
    """Shifts in fixed pixels, on a grid that spans the fixed image."""
    agreement: float
    """The correlation of the two images' local contrast once registered."""
    residual_complexity: float
    """The cost per pixel; lower is better."""

    def compute_positions(self, region: Region | None = None) -> np.ndarray:
        """Return x and y in the moving image for each pixel of `region` of the fixed image."""
        region = region or Region(0, 0, *self.shape[::-1])
        grid = _build_grid(region.height, region.width) + np.array(region[:2], np.float32)
        factor = np.divide(self.flow.shape[1::-1], self.shape[::-1]).astype(np.float32)
        shifts = _sample_image(self.flow, rescale_points(grid, factor))
        return cv2.transform(grid + shifts, self.matrix)

    def warp(self, moving: np.ndarray, *, fill: float = 0) -> np.ndarray:
        """Return `moving`, or any image of its size, resampled to the fixed frame."""
        shrink = np.sqrt(abs(np.linalg.det(self.matrix[:, :2])))
        if shrink > 1.5:
            moving = cv2.GaussianBlur(moving, (0, 0), 0.4 * shrink)
        return cv2.remap(
            moving, self.compute_positions(), None, cv2.INTER_LINEAR, borderValue=(fill,) * 4
        )

    def rescale(self, fixed: tuple[int, int], moving_factor: float | np.ndarray) -> "Registration":
        """Return this mapping for a fixed image of shape `fixed` and a moving image enlarged by
        `moving_factor`.
        """
        factor = np.divide(fixed[::-1], self.shape[::-1])
        matrix = (
            _build_scaling_matrix(moving_factor)
            @ _to_homogeneous(self.matrix)
            @ _build_scaling_matrix(1 / factor)
        )
        flow = (self.flow * factor).astype(np.float32)
        return Registration(fixed, matrix[:2], flow, self.agreement, self.residual_complexity)


def register_images(
    fixed: np.ndarray,
    moving: np.ndarray,
    refinement: Refinement = "flow",
    *,
    min_agreement: float = MIN_AGREEMENT,
) -> Registration:
    """Register `moving` to `fixed`. They may differ in size, rotation, aspect and lighting, and one
    may be mirrored.

    Both must have the same polarity. Raises `RegistrationError` if they do not match.
    """
    if min(*fixed.shape, *moving.shape) < MIN_SIDE_PX:
        raise RegistrationError(f"images under {MIN_SIDE_PX} px a side cannot be registered")
    small, source = _limit_size(fixed, WORKING_PX), _limit_size(moving, 2 * WORKING_PX)
    target = compute_local_contrast(small)
    matrix = _estimate_affine(small, source, target)
    aligned, inside = _warp_contrast(source, matrix, small.shape)
    flow = np.zeros((*small.shape, 2), np.float32)
    if refinement != "rigid":
        flow = _estimate_dense_flow(target * inside, aligned)
    if refinement == "residual-complexity":
        flow = _minimize_residual_complexity(target * inside, aligned, flow)
    aligned = _sample_image(aligned, _build_grid(*small.shape) + flow)
    agreement = _compute_correlation(target * inside, aligned)
    if agreement < min_agreement:
        raise RegistrationError(
            f"the pictures do not match (agreement {agreement:.2f}); are they of the same sheet?"
        )
    complexity = _compute_residual_complexity(target * inside - aligned)[0] / small.size
    registration = Registration(small.shape, matrix, flow, agreement, complexity)
    return registration.rescale(fixed.shape, np.divide(moving.shape, source.shape)[::-1])


def compute_local_contrast(grey: np.ndarray) -> np.ndarray:
    """Return the detail of `grey` with unit local variance, so that flow ignores lighting."""
    detail = cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.GaussianBlur(grey, (0, 0), CONTRAST_SIGMA_PX)
    energy = cv2.GaussianBlur(detail**2, (0, 0), CONTRAST_SIGMA_PX)
    return detail / np.sqrt(energy + 0.2 * energy.mean() + 1e-12)  # blank paper stays quiet


def _limit_size(image: np.ndarray, longest_px: float) -> np.ndarray:
    if (factor := longest_px / max(image.shape)) < 1:
        size = [max(round(side * factor), 1) for side in image.shape[::-1]]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return np.nan_to_num(image.astype(np.float32))


def _estimate_affine(fixed: np.ndarray, moving: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the best of several hypotheses, as a matrix from fixed to moving pixels."""
    framed = _build_scaling_matrix(np.divide(moving.shape, fixed.shape)[::-1])
    shift, _ = cv2.phaseCorrelate(target.copy(), _warp_contrast(moving, framed[:2], fixed.shape)[0])
    hypotheses = [(framed @ np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1]]))[:2]]
    side = min(MATCHING_PX, max(fixed.shape))
    fixed_features = _detect_features(fixed, side)
    mirror = np.array([[-1, 0, moving.shape[1] - 1], [0, 1, 0], [0, 0, 1]])
    for image, inverse_flip in ((moving, np.eye(3)), (moving[:, ::-1], mirror)):
        matrix, inliers = _match_features(
            fixed_features, _detect_features(np.ascontiguousarray(image), 1.3 * side)
        )
        if inliers >= MIN_INLIERS:
            hypotheses.append((inverse_flip @ _to_homogeneous(matrix))[:2])
        if inliers >= 4 * MIN_INLIERS:
            break
    blurred = cv2.GaussianBlur(target, (0, 0), 2)  # a rigid fit leaves a few pixels of bending
    return max(
        hypotheses,
        key=lambda first: _compute_correlation(
            blurred, _warp_contrast(moving, first, fixed.shape)[0]
        ),
    )


def _detect_features(image: np.ndarray, longest_px: float) -> tuple[np.ndarray, np.ndarray | None]:
    small = _limit_size(image, longest_px)
    points, descriptors = cv2.SIFT_create(3000).detectAndCompute(
        _quantize_contrast(compute_local_contrast(small)), None
    )
    positions = np.array([point.pt for point in points]).reshape(-1, 2)
    return rescale_points(positions, np.divide(image.shape, small.shape)[::-1]), descriptors


def _match_features(fixed_features: tuple, moving_features: tuple) -> tuple[np.ndarray, int]:
    if min(len(fixed_features[0]), len(moving_features[0])) < MIN_INLIERS:
        return np.eye(3)[:2], 0
    nearest = cv2.BFMatcher().knnMatch(fixed_features[1], moving_features[1], 2)
    # One match for each target, or a blot that resembles everything collapses the fit.
    pairs = {
        best.trainIdx: best.queryIdx
        for best, second_best in nearest
        if best.distance < MATCH_RATIO * second_best.distance
    }
    if len(pairs) < MIN_INLIERS:
        return np.eye(3)[:2], 0
    source, target = fixed_features[0][list(pairs.values())], moving_features[0][list(pairs)]
    tolerance = max(3, 0.008 * np.ptp(moving_features[0], axis=0).max())
    matrix, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=tolerance)
    return (np.eye(3)[:2], 0) if matrix is None else (matrix, int(inliers.sum()))


def _warp_contrast(
    moving: np.ndarray, matrix: np.ndarray, shape: tuple
) -> tuple[np.ndarray, np.ndarray]:
    """Return the local contrast of `moving` in the fixed frame, and its validity mask."""
    if (shrink := np.sqrt(abs(np.linalg.det(matrix[:, :2])))) > 1.2:
        moving = cv2.GaussianBlur(moving, (0, 0), 0.4 * shrink)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(
        moving, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    inside = cv2.warpAffine(np.ones(moving.shape, np.uint8), matrix, shape[::-1], flags=flags)
    return compute_local_contrast(warped) * inside, inside


def _estimate_dense_flow(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    search = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(0 if fixed.size < 500_000 else 1)
    flow = search.calc(_quantize_contrast(fixed), _quantize_contrast(moving), None)
    shared = fixed * _sample_image(moving, _build_grid(*fixed.shape) + flow)
    weight = np.maximum(cv2.GaussianBlur(shared, (0, 0), 2), 0) ** 2 + 1e-6
    weighted = np.dstack([flow * weight[..., None], weight])
    near = cv2.GaussianBlur(weighted, (0, 0), FLOW_SIGMA_PX)
    far = cv2.blur(near, (12 * FLOW_SIGMA_PX + 1,) * 2)
    total = near + 0.05 * far
    return total[..., :2] / total[..., 2:]


def _compute_residual_complexity(residual: np.ndarray) -> tuple[float, np.ndarray]:
    """Myronenko and Song (2010): the sum of log(1 + c^2 / alpha) over the residual's DCT."""
    from scipy.fft import dctn, idctn

    terms = dctn(residual, norm="ortho")
    slope = idctn(2 * terms / (RC_ALPHA + terms**2), norm="ortho")
    return float(np.log1p(terms**2 / RC_ALPHA).sum(dtype=float)), slope


def _minimize_residual_complexity(
    fixed: np.ndarray, moving: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Return the spline flow near `start` that minimises residual complexity."""
    from scipy.optimize import minimize

    y_basis, x_basis = (_build_spline_basis(side, side // RC_KNOT_PX + 4) for side in fixed.shape)
    # Each knot starts at the mean of the shifts that it governs.
    knots = (y_basis / y_basis.sum(0)).T @ np.moveaxis(start, 2, 0) @ (x_basis / x_basis.sum(0))
    grid = _build_grid(*fixed.shape)

    def flow_of(flat: np.ndarray) -> np.ndarray:
        return np.dstack(y_basis @ flat.reshape(knots.shape).astype(np.float32) @ x_basis.T)

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        shifts, warped = flat.reshape(knots.shape), _sample_image(moving, grid + flow_of(flat))
        value, slope = _compute_residual_complexity(warped - fixed)
        force = np.stack(np.gradient(warped)[::-1]) * slope
        gradient = (y_basis.T @ force @ x_basis).astype(float)
        for axis in (1, 2):
            strain = np.diff(shifts, axis=axis)
            value += RC_STIFFNESS * (strain**2).sum()
            gradient -= 2 * RC_STIFFNESS * np.diff(strain, axis=axis, prepend=0, append=0)
        return value, gradient.ravel()

    return flow_of(
        minimize(
            cost, knots.ravel().astype(float), method="L-BFGS-B", jac=True, options={"maxfun": 40}
        ).x
    )


def _build_spline_basis(pixels: int, knots: int) -> np.ndarray:
    gap = np.abs((np.arange(pixels)[:, None] + 0.5) / pixels * (knots - 3) + 1 - np.arange(knots))
    return ((np.maximum(2 - gap, 0) ** 3 - 4 * np.maximum(1 - gap, 0) ** 3) / 6).astype(np.float32)


def _build_grid(height: int, width: int) -> np.ndarray:
    return np.dstack(np.meshgrid(*(np.arange(n, dtype=np.float32) for n in (width, height))))


def _sample_image(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return cv2.remap(image, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _quantize_contrast(contrast: np.ndarray) -> np.ndarray:
    return np.clip(128 + 40 * contrast, 0, 255).astype(np.uint8)


def _compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))


def _to_homogeneous(matrix: np.ndarray) -> np.ndarray:
    return np.vstack([matrix, [0, 0, 1]])


def _build_scaling_matrix(factor: float | np.ndarray) -> np.ndarray:
    x, y = np.broadcast_to(factor, 2)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
