"""Recover the plane of a sheet from direction cues and a ruler, with its uncertainty.

The model is a pinhole camera. The cues determine the vanishing line, and the focal length
determines the foreshortening. Right angles constrain the focal length only if the sheet is tilted
about both of its axes, so it has a prior. All parameters are scaled to standard normal priors.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archivetool.analyses.chain_lines.geometry import apply_homography
from archivetool.analyses.chain_lines.intervals import NOMINAL_INTERVAL_MM
from archivetool.analyses.chain_lines.plane_cues import CHAIN, EDGE, LAID, DirectionCue
from archivetool.records.chain_lines import SheetPlane
from archivetool.records.ruler import Ruler

TILT_PRIOR_PROBABILITY = 0.2
GRADIENT_SIGMA_PER_MM = 3e-4
"""The prior for the relative change of depth on a tilted sheet: 6 degrees at 350 mm."""
FOCAL_LENGTH_DIAGONALS, CAMERA_DISTANCE_MM = 0.62, 350
"""Two priors for a hand-held camera: its field of view, and its distance, which survives a crop."""
FOCAL_LOG_SIGMA, EXIF_FOCAL_LOG_SIGMA = 0.2, 0.06
FILM_DIAGONAL_MM = 43.3
PRINCIPAL_POINT_SIGMA_DIAGONALS = 0.012
FAMILY_ANGLE_SIGMAS = {CHAIN: 0.1, LAID: 0.014, EDGE: 0.03}
"""In radians: the rotation of the chain lines, and of the other families relative to them."""
FAN_SIGMAS_PER_MM = {CHAIN: 4e-5, LAID: 5e-5, EDGE: 0}
"""The convergence that the mould and drying give to a family of lines on a flat sheet."""
RULER_SIGMA_PER_MM, TICK_SIGMA_PX = 1.5e-5, 0.04
"""The depth gradient that lens distortion mimics along a ruler, and the error of its fit."""
PARAMETER_COUNT = 11
GRADIENT, FOCAL, PRINCIPAL_POINT, ANGLES, FANS = slice(2), 2, slice(3, 5), slice(5, 8), slice(8, 11)
STUDENT_DEGREES = 4
MAX_ITERATIONS, DIFFERENCE_STEP = 20, 1e-5


class Camera(NamedTuple):
    """What is known about the camera before the fit, in image pixels."""

    centre: np.ndarray
    diagonal_px: float
    px_per_mm: float
    focal_length_px: float
    focal_log_sigma: float

    @classmethod
    def estimate(
        cls, width: int, height: int, spacing_px: float, focal_length_35mm: float | None
    ) -> "Camera":
        diagonal_px, px_per_mm = math.hypot(width, height), spacing_px / NOMINAL_INTERVAL_MM
        focal_px = math.sqrt(FOCAL_LENGTH_DIAGONALS * diagonal_px * CAMERA_DISTANCE_MM * px_per_mm)
        sigma = FOCAL_LOG_SIGMA
        if focal_length_35mm:
            focal_px, sigma = (
                focal_length_35mm / FILM_DIAGONAL_MM * diagonal_px,
                EXIF_FOCAL_LOG_SIGMA,
            )
        return cls(np.array([width - 1, height - 1]) / 2, diagonal_px, px_per_mm, focal_px, sigma)

    def compute_tilt_vectors(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the depth gradient per pixel, and the tangent of the tilt, for `parameters`."""
        gradients = parameters[:, GRADIENT] * GRADIENT_SIGMA_PER_MM / self.px_per_mm
        focal_px = self.focal_length_px * np.exp(parameters[:, [FOCAL]] * self.focal_log_sigma)
        return gradients, gradients * focal_px

    def build_homographies(self, parameters: np.ndarray) -> np.ndarray:
        """Return the matrix from image to plane for each row of `parameters`."""
        gradients, tangents = self.compute_tilt_vectors(parameters)
        shifts = parameters[:, PRINCIPAL_POINT] * PRINCIPAL_POINT_SIGMA_DIAGONALS * self.diagonal_px
        secants = np.sqrt(1 + np.square(tangents).sum(axis=1))[:, None, None]
        centring, rectifying = np.tile(np.eye(3), (2, len(parameters), 1, 1))
        centring[:, :2, 2] = -(self.centre + shifts)
        rectifying[:, :2, :2] += tangents[:, :, None] * tangents[:, None] / (1 + secants)
        rectifying[:, 2, :2] = gradients
        return (2 * np.eye(3) - centring) @ rectifying @ centring


@dataclass(frozen=True)
class PlaneFit:
    homography: np.ndarray
    """From image to plane. It is the identity unless a tilt is more probable than none."""
    tilt_degrees: float
    deviations: np.ndarray
    """Homographies whose squared differences from `homography` sum to the variance."""

    def create_record(self) -> SheetPlane | None:
        if not self.tilt_degrees:
            return None
        matrix = [[float(f"{value:.8g}") for value in row] for row in self.homography]
        return SheetPlane(homography=matrix, tilt_degrees=round(self.tilt_degrees, 1))

    def compute_relative_sigmas(self, segments: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Return the relative uncertainty of the length of `segments` in units of `reference`."""
        ends = np.concatenate([segments, reference[None]])
        mapped = apply_homography(
            np.array([self.homography, *self.deviations]), ends.reshape(-1, 2)
        )
        log_lengths = np.log(np.linalg.norm(mapped[:, 1::2] - mapped[:, ::2], axis=2))
        log_ratios = log_lengths[:, :-1] - log_lengths[:, -1:]
        return np.linalg.norm(log_ratios[1:] - log_ratios[0], axis=0)


def fit_plane(cues: Sequence[DirectionCue], ruler: Ruler | None, camera: Camera) -> PlaneFit:
    """Return the posterior plane given `cues`, the first of which must be a chain line."""
    model = _ResidualModel(cues, ruler, camera)
    parameters, covariance, tilted_evidence = _compute_posterior(model, np.ones(PARAMETER_COUNT))
    frontal_evidence = _compute_posterior(model, np.arange(PARAMETER_COUNT) >= GRADIENT.stop)[2]
    prior_odds = TILT_PRIOR_PROBABILITY / (1 - TILT_PRIOR_PROBABILITY)
    odds = prior_odds * math.exp(min(tilted_evidence - frontal_evidence, 30))
    probability = odds / (1 + odds)
    spread = np.linalg.cholesky(covariance).T[: PRINCIPAL_POINT.stop]
    if probability < 0.5:
        deviations = np.vstack([parameters, spread]) * math.sqrt(probability)
        return PlaneFit(np.eye(3), 0, camera.build_homographies(deviations))
    frontal_deviation = parameters * (1 - math.sqrt(1 - probability))
    homographies = camera.build_homographies(
        np.vstack([parameters, frontal_deviation, parameters + spread])
    )
    tangent = np.linalg.norm(camera.compute_tilt_vectors(parameters[None])[1])
    return PlaneFit(homographies[0], math.degrees(math.atan(tangent)), homographies[1:])


class _ResidualModel:
    """The standardised residuals of the cues and of the ruler, for batches of parameters."""

    def __init__(self, cues: Sequence[DirectionCue], ruler: Ruler | None, camera: Camera) -> None:
        ends, self.families, self.sigmas = map(np.array, zip(*cues, strict=True))
        self.camera, self.points = camera, ends.reshape(-1, 2)
        spans = ends[:, 1] - ends[:, 0]
        self.axis_angle = np.arctan2(*spans[self.families == CHAIN].sum(axis=0)[::-1])
        centres = (
            ends.mean(axis=1) - ends[self.families == CHAIN].mean(axis=(0, 1))
        ) / camera.px_per_mm
        axis = np.array([np.cos(self.axis_angle), np.sin(self.axis_angle)])
        offsets_mm = np.where(self.families == CHAIN, centres @ [axis[1], -axis[0]], centres @ axis)
        self.fan_scales = offsets_mm * np.array([FAN_SIGMAS_PER_MM[cue.family] for cue in cues])
        self.ticks = (
            np.array([ruler.start, ruler.middle, ruler.end]) if ruler and ruler.middle else None
        )

    def compute_residuals(self, parameters: np.ndarray) -> np.ndarray:
        homographies = self.camera.build_homographies(parameters)
        points = apply_homography(homographies, self.points)
        spans = points[:, 1::2] - points[:, ::2]
        family_angles = parameters[:, ANGLES] * list(FAMILY_ANGLE_SIGMAS.values())
        family_angles[:, 1:] += family_angles[:, [CHAIN]]
        expected = (
            family_angles[:, self.families]
            + parameters[:, FANS][:, self.families] * self.fan_scales
        )
        angles = np.arctan2(spans[..., 1], spans[..., 0]) - self.axis_angle - expected
        residuals = ((angles + np.pi / 4) % (np.pi / 2) - np.pi / 4) / self.sigmas
        if self.ticks is None:
            return residuals
        halves_px = np.linalg.norm(
            np.diff(apply_homography(homographies, self.ticks), axis=1), axis=2
        )
        half_px = np.hypot(*(self.ticks[2] - self.ticks[0])) / 2
        sigma_px = np.hypot(TICK_SIGMA_PX, RULER_SIGMA_PER_MM * half_px**2 / self.camera.px_per_mm)
        return np.hstack([residuals, np.diff(halves_px, axis=1) / 2 / sigma_px])


def _compute_posterior(
    model: _ResidualModel, is_free: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the mode, covariance and log evidence of `model`, by Laplace's approximation.

    Parameters outside `is_free` stay zero. The mode is found by Gauss-Newton steps that are
    reweighted for Student-t errors, whose scale starts large to avoid a local minimum.
    """
    parameters = np.zeros(PARAMETER_COUNT)
    steps = np.eye(PARAMETER_COUNT + 1, PARAMETER_COUNT, -1) * is_free * DIFFERENCE_STEP
    for iteration in range(MAX_ITERATIONS):
        residuals, *perturbed = model.compute_residuals(parameters + steps)
        jacobian = (perturbed - residuals) / DIFFERENCE_STEP
        scale = max(64 / 4**iteration, 1)
        weights = (STUDENT_DEGREES + 1) / (STUDENT_DEGREES + np.square(residuals / scale))
        covariance = np.linalg.inv(jacobian * weights @ jacobian.T + np.eye(PARAMETER_COUNT))
        update = covariance @ (jacobian @ (weights * residuals) + parameters)
        parameters = (parameters - update).clip(-6, 6)
        if scale == 1 and np.abs(update).max() < 0.005:
            break
    deviance = (STUDENT_DEGREES + 1) * np.log1p(np.square(residuals) / STUDENT_DEGREES).sum()
    log_evidence = (np.linalg.slogdet(covariance)[1] - deviance - parameters @ parameters) / 2
    return parameters, covariance, float(log_evidence)
