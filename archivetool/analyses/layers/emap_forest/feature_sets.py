"""Compute the twelve feature sets of the published method as lazy cubes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from archivetool.analyses.layers.capture.band_mixing import interpolate_missing_bands
from archivetool.analyses.layers.cube import Cube, DerivedCube
from archivetool.analyses.layers.emap_forest.profiles import EmapCube
from archivetool.errors import UsageError
from archivetool.interfaces import Region

RGB_RANGES_NM = ((620, 750), (495, 570), (415, 495))
RETAINED_VARIANCE = 0.999
PCA_BLOCKS, PCA_PIXELS_PER_BLOCK = 16, 4000
MAX_EMAP_COMPONENTS = 16
"""Without this limit, 99.9% of a noisy cube's variance takes hundreds of components."""


class FeatureSet(NamedTuple):
    parts: str
    """Any of x (the spectrum), h (hyper-hue) and s (saturation and intensity)."""
    rgb: bool = False
    even_lighting: bool = True
    is_reduced: bool = False
    emap: bool = False


FEATURE_SETS = {
    "SimRGB": FeatureSet("x", rgb=True, even_lighting=False),
    "SimRGB-IC": FeatureSet("x", rgb=True),
    "SimRGB-IC-SI": FeatureSet("xs", rgb=True),
    "SimRGB-IC-EMAP": FeatureSet("x", rgb=True, emap=True),
    "HSI": FeatureSet("x", even_lighting=False),
    "HSI-IC": FeatureSet("x"),
    "HSI-DR": FeatureSet("x", is_reduced=True),
    "HSI-h": FeatureSet("h"),
    "HSIhSI": FeatureSet("xhs"),
    "HSIhSI-DR": FeatureSet("xhs", is_reduced=True),
    "HSI-EMAP": FeatureSet("x", is_reduced=True, emap=True),
    "HSIhSI-EMAP": FeatureSet("xhs", is_reduced=True, emap=True),
}
DEFAULT_FEATURE_SET = "HSIhSI-EMAP"


def get_feature_set(name: str | None) -> FeatureSet:
    by_name = {key.lower(): candidate for key, candidate in FEATURE_SETS.items()}
    if not (feature_set := by_name.get((name or DEFAULT_FEATURE_SET).lower())):
        raise UsageError(f"--features {name}: the sets are {', '.join(FEATURE_SETS)}")
    return feature_set


def make_feature_cube(
    cube: Cube, feature_set: FeatureSet, attributes: Sequence[str] = ("area",)
) -> Cube:
    features: Cube = PixelFeatures(cube, feature_set)
    if feature_set.is_reduced:
        features = PcaCube(features, MAX_EMAP_COMPONENTS if feature_set.emap else features.bands)
    if feature_set.emap:
        features = EmapCube(features, attributes)
    return features


def compute_hyper_hue(spectra: np.ndarray) -> np.ndarray:
    """Return the hyper-hue of `spectra` (equations 5 and 6), with bands on axis 0.

    Projection onto the chromatic hyperplane equals subtraction of the mean.
    """
    chroma = spectra - spectra.mean(axis=0)
    return chroma / np.maximum(np.linalg.norm(chroma, axis=0), 1e-12)


class PixelFeatures(DerivedCube):
    def __init__(self, cube: Cube, feature_set: FeatureSet) -> None:
        super().__init__(cube)
        self._parts, self._to_rgb = (
            feature_set.parts,
            _make_rgb_weights(cube) if feature_set.rgb else None,
        )
        bands = 3 if feature_set.rgb else cube.bands
        self.bands = sum(2 if part == "s" else bands for part in feature_set.parts)
        self.wavelengths_nm = None

    def read(self, region: Region) -> np.ndarray:
        spectra = self._source.read(region)
        if (gaps := ~np.isfinite(spectra.sum(axis=0))).any():
            spectra[:, gaps] = np.nan_to_num(interpolate_missing_bands(spectra[:, gaps].T).T)
        if self._to_rgb is not None:
            spectra = np.tensordot(self._to_rgb, spectra, 1)
        planes = [spectra] if "x" in self._parts else []
        if "h" in self._parts:
            planes.append(compute_hyper_hue(spectra))
        if "s" in self._parts:
            planes.append(np.array([np.ptp(spectra, axis=0), spectra.mean(axis=0)]))  # 7 and 8
        return np.concatenate(planes)


class PcaCube(DerivedCube):
    """The principal components of `cube`, fitted on a regular sample of its pixels."""

    def __init__(self, cube: Cube, max_components: int) -> None:
        super().__init__(cube)
        blocks = cube.list_blocks()
        samples = []
        for block in blocks[:: len(blocks) // PCA_BLOCKS + 1]:
            pixels = cube.read(block).reshape(cube.bands, -1)
            samples.append(pixels[:, :: pixels.shape[1] // PCA_PIXELS_PER_BLOCK + 1].copy())
        pca = PCA(RETAINED_VARIANCE, svd_solver="covariance_eigh").fit(
            np.hstack(samples).T.astype(float)
        )
        self._mean = pca.mean_.astype(np.float32)[:, None, None]
        self._axes = pca.components_[:max_components].astype(np.float32)
        self.bands = len(self._axes)

    def read(self, region: Region) -> np.ndarray:
        return np.tensordot(self._axes, self._source.read(region) - self._mean, 1)


def _make_rgb_weights(cube: Cube) -> np.ndarray:
    if cube.wavelengths_nm is None:
        raise UsageError(
            "simulated RGB needs wavelengths, and the cube states none; "
            "add them to its header, or choose other --features"
        )
    members = np.array(
        [(cube.wavelengths_nm >= low) & (cube.wavelengths_nm < high) for low, high in RGB_RANGES_NM]
    )
    if not members.any(axis=1).all():
        raise UsageError("simulated RGB needs bands from 415 to 750 nm; choose other --features")
    return (members / members.sum(axis=1, keepdims=True)).astype(np.float32)
