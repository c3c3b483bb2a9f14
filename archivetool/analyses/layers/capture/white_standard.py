"""Compute the band gains that give a white standard its certified reflectance."""

import numpy as np

from archivetool.analyses.layers.cube import Capture, Cube, Spectra
from archivetool.analyses.layers.points import make_grid, read_points
from archivetool.errors import UsageError
from archivetool.interfaces import Region

SAMPLED_POINTS = 64
"""Points per side of the white region."""
MAX_EXTRAPOLATION_NM = 30
"""A standard's curve is nearly flat, so its end values are used this far beyond its range."""


def check_white_region(region: Region, capture: Capture) -> None:
    right, bottom = region.x + region.width, region.y + region.height
    if right > capture.width or bottom > capture.height:
        raise UsageError(
            f"--white-region {region.x},{region.y},{right},{bottom} is outside {capture.name}, "
            f"which is {capture.width} x {capture.height} px"
        )


def measure_white_region(cube: Cube, region: Region) -> np.ndarray:
    """Return the median of `region` in each band; NaN where it is saturated or has no signal."""
    spectra = read_points(cube, make_grid(region, SAMPLED_POINTS, SAMPLED_POINTS))
    level = np.median(np.nan_to_num(spectra, nan=np.inf), axis=0)
    is_valid = np.isfinite(level) & (level > 0)
    if 2 * is_valid.sum() <= cube.bands:
        raise UsageError(
            f"--white-region is saturated or has no signal in {(~is_valid).sum()} of "
            f"{cube.bands} bands; select another region, or capture with a shorter exposure"
        )
    return np.where(is_valid, level, np.nan)


def resample_standard(reflectance: float | Spectra, capture: Capture) -> np.ndarray:
    """Return the standard's `reflectance`, a constant or a curve, in each band of `capture`."""
    if not isinstance(reflectance, Spectra):
        return np.full(capture.bands, reflectance)
    if capture.wavelengths_nm is None:
        raise UsageError(
            f"a --white-reflectance curve needs wavelengths, and {capture.name} states none; "
            "pass --wavelengths"
        )
    is_valid = np.isfinite(reflectance.values[0])
    curve_nm, band_nm = (
        reflectance.wavelengths_nm[is_valid],
        capture.wavelengths_nm[capture.good_bands],
    )
    if max(curve_nm[0] - band_nm.min(), band_nm.max() - curve_nm[-1]) > MAX_EXTRAPOLATION_NM:
        raise UsageError(
            f"--white-reflectance covers {curve_nm[0]:.0f} to {curve_nm[-1]:.0f} nm, but "
            f"{capture.name} has bands from {band_nm.min():.0f} to {band_nm.max():.0f} nm"
        )
    return np.interp(capture.wavelengths_nm, curve_nm, reflectance.values[0][is_valid])
