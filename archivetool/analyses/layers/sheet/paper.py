"""Estimate the blank paper at every point: its reflectance times the residual illumination."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from archivetool.analyses.layers.array_ops import Array, get_namespace
from archivetool.analyses.layers.cube import Cube, DerivedCube
from archivetool.imaging.resample import rescale_points
from archivetool.interfaces import Region

LOCAL_MEAN_FRACTION = 1 / 22
"""The Gaussian sigma of the local mean, as a fraction of the sheet's side."""
SURFACE_DEGREE = 4
BROAD_BIN_COUNT = 4
MIN_TOLERANCE, MAX_TOLERANCE = 0.025, 0.06
"""The range of the tolerance of blank paper around its local mean, in log reflectance."""
MIN_BLANK_FRACTION = 0.15
FIT_SCHEDULE = ((1, 0.05), (1, 0.05), (2, 0.05), (2, 0.04), (2, 0.03), (3, 0.03), (3, 0.025))
"""For each iteration, the polynomial degree and the maximum depth of an inlier below it."""
MAX_BRIGHT_FRACTION = 0.2
"""A white tile, label or heightening may cover this fraction without becoming the paper."""
MIN_MARK_ABSORBANCE = 0.1
MAX_OTHER_HUE_FRACTION = 0.15
"""Marks darken paper. If more of them brighten some bins, there is no common background."""


@dataclass(frozen=True)
class PaperModel:
    log_reflectance: np.ndarray
    """The paper as (bins, rows, columns), on a coarse grid that spans the cube."""
    shape: tuple[int, int]
    is_sheet: bool
    """Whether the scene is marks on a common background, rather than adjacent regions."""
    tolerance: float

    def interpolate(self, region: Region, planes: np.ndarray | None = None) -> np.ndarray:
        """Return `planes` (by default the paper) over `region`, continuous across tiles."""
        planes = self.log_reflectance if planes is None else planes
        y_weights = _make_interpolation_matrix(
            region.y, region.height, self.shape[0], planes.shape[1]
        )
        x_weights = _make_interpolation_matrix(
            region.x, region.width, self.shape[1], planes.shape[2]
        )
        rows, columns = y_weights.any(axis=0), x_weights.any(axis=0)
        return y_weights[:, rows] @ (planes[:, rows][:, :, columns] @ x_weights[:, columns].T)

    def interpolate_points(
        self, rows: np.ndarray, columns: np.ndarray, planes: np.ndarray | None = None
    ) -> np.ndarray:
        planes = self.log_reflectance if planes is None else planes
        positions = [
            rescale_points(indices, knot_count / side).clip(0, knot_count - 1).astype(np.float32)
            for indices, knot_count, side in zip(
                (rows, columns), planes.shape[1:], self.shape, strict=True
            )
        ]
        (top, left), (y, x) = np.array(positions, int), np.mod(positions, 1)[..., None]
        knots = np.pad(planes.transpose(1, 2, 0), ((0, 1), (0, 1), (0, 0)))
        upper, lower = (
            knots[row, left] * (1 - x) + knots[row, left + 1] * x for row in (top, top + 1)
        )
        return (upper + y * (lower - upper)).T

    @property
    def spectrum(self) -> np.ndarray:
        return np.median(self.log_reflectance, axis=(1, 2))


class IlluminationCorrectedCube(DerivedCube):
    """An uncalibrated `cube`, divided by the illumination estimated from `paper`.

    The paper's mean log reflectance becomes `paper_level`, or by default its median.
    """

    def __init__(self, cube: Cube, paper: PaperModel, paper_level: float | None = None) -> None:
        super().__init__(cube)
        self._paper = paper
        self._lighting = (paper.log_reflectance - paper.spectrum[:, None, None]).mean(
            axis=0, keepdims=True
        )
        if paper_level is not None:
            self._lighting += paper.spectrum.mean() - paper_level

    def read(self, region: Region) -> np.ndarray:
        return self._source.read(region) / np.exp(self._paper.interpolate(region, self._lighting))


def measure_deviation(absorbance: np.ndarray) -> np.ndarray:
    """Return the largest absolute mean of `absorbance` over a quarter of its bins (axis 0)."""
    return np.abs(average_broad_bins(absorbance)).max(axis=0)


def estimate_paper(
    log_reflectance: np.ndarray, valid_mask: np.ndarray, shape: tuple[int, int]
) -> PaperModel:
    """Fit the paper to `log_reflectance` (bins, rows, columns), sampled on a grid."""
    broad = average_broad_bins(log_reflectance)
    surface, tolerance = _fit_brightest_surface(broad, valid_mask)
    blank = valid_mask & (np.abs(broad - surface).max(axis=0) < tolerance)
    for _ in range(3):  # grow into gradual shadows, but not across the edge of a wash
        local = surface + _compute_local_mean(broad - surface, blank)
        blank = valid_mask & (np.abs(broad - local).max(axis=0) < tolerance)
    paper = interpolate_background(log_reflectance, blank if blank.any() else valid_mask)
    absorbance = (paper - log_reflectance)[:, valid_mask]
    marks = absorbance[:, measure_deviation(absorbance) > MIN_MARK_ABSORBANCE]
    parts = average_broad_bins(marks, 2 * BROAD_BIN_COUNT)
    # A white tile or heightening is brighter in every bin, and does not count as another hue.
    has_other_hue = (parts.min(axis=0) < -MIN_MARK_ABSORBANCE / 2) & (
        parts.max(axis=0) > MIN_MARK_ABSORBANCE / 2
    )
    is_sheet = (
        blank.sum() > MIN_BLANK_FRACTION * valid_mask.sum()
        and has_other_hue.sum() <= MAX_OTHER_HUE_FRACTION * marks.shape[1]
    )
    return PaperModel(downsample_planes(paper), shape, bool(is_sheet), tolerance)


def interpolate_background(log_reflectance: np.ndarray, blank: np.ndarray) -> np.ndarray:
    """Interpolate `log_reflectance` smoothly from the `blank` grid points to all others."""
    trend = _fit_polynomial(log_reflectance, blank)
    return trend + _compute_local_mean(log_reflectance - trend, blank)


def downsample_planes(planes: np.ndarray) -> np.ndarray:
    size = [max(side // 4, 1) for side in planes.shape[:0:-1]]
    return np.array([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes])


def average_broad_bins(values: Array, count: int = BROAD_BIN_COUNT) -> Array:
    """Average axis 0 of `values` into `count` contiguous groups."""
    groups = np.array_split(np.arange(len(values)), min(count, len(values)))
    means = [values[group[0] : group[-1] + 1].mean(axis=0) for group in groups]
    return get_namespace(values).stack(means)


def _fit_brightest_surface(broad: np.ndarray, valid_mask: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a polynomial fitted to the brightest background, and its inlier tolerance.

    The inlier threshold tightens as the degree rises, so that washes do not bias the fit.
    """
    selected_mask = valid_mask
    for degree, darkest in FIT_SCHEDULE:
        excess = (broad - _fit_polynomial(broad, selected_mask, degree)).mean(axis=0)
        brightest = (
            np.quantile(excess[selected_mask], 1 - MAX_BRIGHT_FRACTION) + MIN_MARK_ABSORBANCE
        )
        selected_mask = (
            near
            if (near := valid_mask & (excess > -darkest) & (excess < brightest)).any()
            else selected_mask
        )
    for _ in range(3):
        excess = broad - (surface := _fit_polynomial(broad, selected_mask))
        spread = np.median(np.abs(excess).max(axis=0)[selected_mask])
        tolerance = float(np.clip(3 * spread, MIN_TOLERANCE, MAX_TOLERANCE))
        near = (
            valid_mask & (excess.min(axis=0) > -0.7 * tolerance) & (excess.mean(axis=0) < brightest)
        )
        selected_mask = near if near.any() else selected_mask
    return surface, tolerance


@lru_cache(maxsize=SURFACE_DEGREE)
def _make_polynomial_basis(shape: tuple[int, ...], degree: int) -> np.ndarray:
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    terms = np.polynomial.legendre.legvander2d(y.ravel(), x.ravel(), (degree, degree))
    return np.ascontiguousarray(
        terms[:, np.add.outer(*[np.arange(degree + 1)] * 2).ravel() <= degree].T, np.float32
    )


def _fit_polynomial(
    planes: np.ndarray, selected_mask: np.ndarray, degree: int = SURFACE_DEGREE
) -> np.ndarray:
    terms = _make_polynomial_basis(selected_mask.shape, degree)
    selected_terms = terms * selected_mask.ravel()
    # The ridge term prevents oscillation where there are no selected points.
    ridge = np.diag([0, *[1e-4 * selected_mask.sum()] * (len(terms) - 1)])
    values = planes.reshape(len(planes), -1)
    level = values[:, selected_mask.ravel()].mean(axis=1, keepdims=True)
    weights = np.linalg.solve(selected_terms @ terms.T + ridge, selected_terms @ (values - level).T)
    return (weights.T.astype(np.float32) @ terms + level).reshape(planes.shape)


def _compute_local_mean(planes: np.ndarray, selected_mask: np.ndarray) -> np.ndarray:
    """Return the Gaussian mean over `selected_mask`, which decays to zero far from it."""
    y_weights, x_weights = (
        np.exp(
            -0.5
            * (
                np.subtract.outer(*[np.arange(side, dtype=np.float32)] * 2)
                / max(LOCAL_MEAN_FRACTION * side, 4)
            ).clip(-8, 8)
            ** 2
        )
        for side in selected_mask.shape
    )
    weight = y_weights @ selected_mask.astype(np.float32) @ x_weights
    return y_weights @ (planes * selected_mask) @ x_weights / (weight + 0.01 * weight.max() + 1e-9)


def _make_interpolation_matrix(start: int, length: int, side: int, knot_count: int) -> np.ndarray:
    positions = rescale_points(np.arange(start, start + length), knot_count / side).clip(
        0, knot_count - 1
    )
    return np.maximum(1 - np.abs(positions[:, None] - np.arange(knot_count)), 0).astype(np.float32)
