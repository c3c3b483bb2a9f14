"""Estimate the amount of each material in each pixel, including overlaps.

Absorbances are additive only for thin, transparent layers. A small network therefore learns the
inverse from synthetic mixtures of the materials' pixels at random density, coverage and glare.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archivetool.analyses.layers.array_ops import (
    Array,
    blur_planes,
    compute_norm,
    convert_type,
    dilate_planes,
    get_namespace,
)
from archivetool.analyses.layers.capture.binning import SMOOTHING_SIGMA_PX
from archivetool.analyses.layers.learning.materials import Material
from archivetool.analyses.layers.learning.network import Network, train_regression_network
from archivetool.analyses.layers.sheet.paper import average_broad_bins
from archivetool.analyses.layers.sheet.sampling import CubeSample

MIXTURE_COUNT = 8000
COMPONENT_COUNT = 10
PRESENCE_SIGMA_PX = 0.6
DENSITY_RANGE = (0.45, 1.8)
"""The range of a layer's density relative to its samples."""
MAX_GLARE = 0.13
"""The maximum light reflected by a layer's surface, as a fraction of the paper's."""
MIN_VISIBLE_REFLECTANCE = 0.14
"""A material is undetectable where its absorbing bands are darker than this, relative to paper."""
SHARPENING_SIGMA_PX = 1.5
"""The unsharp mask that restores the darkness of a 2 px line after lens blur."""
OPAQUE_MEAN_REFLECTANCE, OPAQUE_MAX_REFLECTANCE = 0.1, 0.25
"""A line is opaque below these reflectances: the mean, and the maximum over spectral quarters.
The second is higher to tolerate a defocused quarter."""
EDGE_REFLECTANCE = 0.55
EDGE_RADIUS_PX = 2
"""An opaque line extends within this radius to where reflectance reaches EDGE_REFLECTANCE."""
ABSENT, UNKNOWN, PRESENT = 0, 128, 255


class UnmixingResult(NamedTuple):
    """Arrays of shape (materials, rows, columns)."""

    amounts: Array
    """The absorbance of the layer alone, in the bands where the material absorbs most."""
    presence: Array
    """The probability that the material is present."""
    too_dark: Array
    """Where the pixel is too dark to detect the material."""
    occluded: Array
    """Where opaque ink covers the pixel, so that no amount can be estimated."""

    def render_images(self) -> Array:
        transmittance = get_namespace(self.amounts).exp(-self.amounts * ~self.occluded)
        return convert_type(255.49 * transmittance, "uint8")

    def render_masks(self) -> Array:
        masks = convert_type(self.presence > 0.5, "uint8") * PRESENT
        masks[self.too_dark | self.occluded] = UNKNOWN
        return masks


@dataclass(frozen=True)
class Unmixer:
    projection: Array
    network: Network
    emphasis: Array
    """Weights of shape (materials, bins), proportional to squared absorbance; rows sum to 1."""
    darkest: Array
    """The maximum absorbance of each material alone."""
    MARGIN_PX = 12

    def __call__(self, spectra: Array) -> UnmixingResult:
        xp, count = get_namespace(spectra), len(self.emphasis)
        planes = xp.tensordot(xp.vstack([self.projection, self.emphasis]), spectra, 1)
        planes = blur_planes(planes, SMOOTHING_SIGMA_PX)
        outputs, darkness = self.network(_make_network_inputs(planes[:-count])), planes[-count:]
        presence = blur_planes(outputs[count:].clip(0, 1), PRESENCE_SIGMA_PX)
        opaque, can_be_opaque = _detect_opaque_lines(spectra), self._can_be_opaque()[:, None, None]
        opaque_amounts = xp.where(can_be_opaque, outputs[:count], -math.inf)
        is_opaque_material = (
            opaque & can_be_opaque & (opaque_amounts == xp.amax(opaque_amounts, axis=0))
        )
        presence[is_opaque_material] = 1
        # Limit each amount to the pixel's absorbance, and zero it where presence is low.
        amounts = xp.minimum(outputs[:count], darkness).clip(0) * (4 * presence).clip(0, 1)
        on_top = (amounts >= xp.amax(amounts, axis=0)) & (darkness < self.darkest[:, None, None])
        covered = (darkness > -math.log(MIN_VISIBLE_REFLECTANCE)) & ~on_top
        # Dilate the mask: lens blur brightens a dark stroke's edge, which still occludes.
        too_dark = blur_planes(convert_type(covered, "float32"), 1) > 0.1
        return UnmixingResult(
            amounts, presence, too_dark & ~is_opaque_material, opaque & ~is_opaque_material
        )

    def _can_be_opaque(self) -> Array:
        """Return which materials can be opaque in all bands. Iron-gall ink is not, in infrared."""
        xp, spectra = get_namespace(self.emphasis), self.emphasis**0.5
        clearest = xp.amin(average_broad_bins(spectra.T), axis=0) / (spectra * self.emphasis).sum(
            axis=1
        )
        return self.darkest * clearest > -math.log(MIN_VISIBLE_REFLECTANCE)


def _detect_opaque_lines(spectra: Array) -> Array:
    xp = get_namespace(spectra)
    light = xp.exp(-average_broad_bins(spectra))
    sharpened = 2 * blur_planes(light, SMOOTHING_SIGMA_PX) - blur_planes(light, SHARPENING_SIGMA_PX)
    is_centre = sharpened.mean(axis=0) < OPAQUE_MEAN_REFLECTANCE
    is_centre &= xp.amax(sharpened, axis=0) < OPAQUE_MAX_REFLECTANCE
    is_near = dilate_planes(convert_type(is_centre[None], "float32"), EDGE_RADIUS_PX)[0] > 0
    return is_near & (xp.amax(light, axis=0) < EDGE_REFLECTANCE)


def train_unmixer(materials: list[Material], sample: CubeSample) -> Unmixer:
    rng = np.random.default_rng(0)
    emphasis = np.array(
        [np.maximum(material.spectrum, 1e-6) ** 2 for material in materials], np.float32
    )
    emphasis /= emphasis.sum(axis=1, keepdims=True)
    glare = rng.uniform(0, MAX_GLARE, (MIXTURE_COUNT, 1)).astype(np.float32)
    transmittance, amounts, presence = (
        np.ones((MIXTURE_COUNT, sample.binned.count), np.float32),
        [],
        [],
    )
    for material, weights in zip(materials, emphasis, strict=True):
        alone, coverage = _simulate_layer(material, glare, min(0.5, 1.4 / len(materials)), rng)
        transmittance *= alone
        amounts.append(-np.log(glare + (1 - glare) * alone) @ weights)
        presence.append(coverage > 0.5)
    reflectance = glare + (1 - glare) * transmittance
    blank = sample.spectra[
        sample.strength <= max(2 * sample.paper.tolerance, sample.strength.min())
    ]
    spectra = rng.choice(blank, MIXTURE_COUNT) / np.sqrt(reflectance) - np.log(reflectance)
    projection = 3 * sample.fit_projection(spectra, COMPONENT_COUNT, 0.35)
    network = train_regression_network(
        _make_network_inputs(projection @ spectra.T).T, np.column_stack([*amounts, *presence])
    )
    return Unmixer(projection, network, emphasis, 1.2 * np.max(amounts, axis=1))


def _make_network_inputs(components: Array) -> Array:
    """Append the unit direction to `components`, which makes faint marks separable."""
    direction = components * (2 / (compute_norm(components) + 0.3))
    return get_namespace(components).concatenate([components, direction])


def _simulate_layer(
    material: Material, glare: np.ndarray, probability: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a random layer's transmittance, as (mixtures, bins), and its coverage."""
    coverage = rng.uniform(0, 3, MIXTURE_COUNT).clip(0, 1) * (
        rng.random(MIXTURE_COUNT) < probability
    )
    present = np.flatnonzero(coverage)
    reflectance = np.exp(-rng.choice(material.samples, len(present)))
    sample_glare = np.minimum(glare[present], 0.9 * reflectance.min(axis=1, keepdims=True))
    density = np.exp(rng.uniform(*np.log(DENSITY_RANGE), (len(present), 1))).astype(np.float32)
    layer = np.exp(density * np.log((reflectance - sample_glare) / (1 - sample_glare)))
    transmittance = np.ones((MIXTURE_COUNT, reflectance.shape[1]), np.float32)
    transmittance[present] += coverage[present, None].astype(np.float32) * (layer - 1)
    return transmittance, coverage
