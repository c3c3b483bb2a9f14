"""Compute the classifier's per-pixel features, for sheets and for regions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from archivetool.analyses.layers.array_ops import (
    Array,
    blur_planes,
    compute_norm,
    dilate_planes,
    get_namespace,
)
from archivetool.analyses.layers.capture.binning import SMOOTHING_SIGMA_PX
from archivetool.analyses.layers.learning.domain_transform import DomainTransform
from archivetool.analyses.layers.sheet.sampling import CubeSample

ProbabilitySmoother = Callable[[Array], Array]
"""A spatial filter for probabilities of shape (classes, rows, columns)."""

STROKE_PX = 2
HUE_SHRINKAGE = 0.3
"""Below this strength the hue is mostly noise, and is shrunk towards zero."""
REGION_SCALES = ((8, 3), (24, 6), (48, 25))
"""Pairs of smoothing radius in pixels and edge threshold."""
REGION_COMPONENTS, GUIDE_COMPONENTS = 20, 4


@dataclass(frozen=True)
class SheetFeatures:
    """Features for marks on paper: hue, strength, and strength relative to the stroke's peak."""

    projection: Array
    MARGIN_PX = 16
    PENALTY = 1.0

    @classmethod
    def fit(cls, sample: CubeSample) -> "SheetFeatures":
        return cls(sample.fit_projection(sample.spectra, 8, 0.2))

    def __call__(self, spectra: Array) -> tuple[Array, ProbabilitySmoother]:
        xp = get_namespace(spectra)
        components = xp.tensordot(self.projection, spectra, 1)
        fine, wide = blur_planes(components, SMOOTHING_SIGMA_PX), blur_planes(components, STROKE_PX)
        peak = dilate_planes(compute_norm(fine)[None], STROKE_PX)
        planes = [
            fine,
            3 * (fine - wide),
            fine * (3 / (peak + HUE_SHRINKAGE)),
            wide * (2 / (compute_norm(wide) + HUE_SHRINKAGE)),
        ]
        return xp.concatenate(planes), _suppress_speckle


@dataclass(frozen=True)
class RegionFeatures:
    """Features for adjacent regions: spectra after edge-aware smoothing at several scales."""

    projection: Array
    centre: Array
    guide_scale: Array
    MARGIN_PX = 128
    PENALTY = 0.3

    @classmethod
    def fit(cls, sample: CubeSample) -> "RegionFeatures":
        centre = sample.spectra.mean(axis=0)
        projection = 12**0.5 * sample.fit_projection(
            sample.spectra - centre, REGION_COMPONENTS, 0.5
        )
        # After blurring, adjacent pixels differ by about half the noise.
        noise = np.sqrt(np.einsum("kb,bc,kc->k", projection, sample.noise, projection))
        return cls(projection, centre, (2 / noise[:GUIDE_COMPONENTS]).astype(np.float32))

    def __call__(self, spectra: Array) -> tuple[Array, ProbabilitySmoother]:
        planes, smoother = self.compute_with_filter(spectra)
        return planes, lambda probabilities: smoother.smooth(probabilities, 12, 6)

    def compute_with_filter(self, spectra: Array) -> tuple[Array, DomainTransform]:
        """Return the features of `spectra`, and the edge-aware filter that produced them."""
        xp = get_namespace(spectra)
        components = xp.tensordot(self.projection, spectra - self.centre[:, None, None], 1)
        guide = blur_planes(components[: len(self.guide_scale)], 0.7)
        smoother = DomainTransform(guide * self.guide_scale[:, None, None])
        planes = xp.concatenate([smoother.smooth(components, *scale) for scale in REGION_SCALES])
        return 1.5 * planes, smoother


Features = SheetFeatures | RegionFeatures


def _suppress_speckle(probabilities: Array) -> Array:
    support = blur_planes(probabilities, STROKE_PX) + 0.02
    smoothed = blur_planes(probabilities, 0.5) * get_namespace(support).sqrt(support)
    return smoothed / smoothed.sum(axis=0)
