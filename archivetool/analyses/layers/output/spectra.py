"""Measure the spectrum of each class and layer at every band, and match it to references."""

import warnings
from collections.abc import Sequence

import numpy as np

from archivetool.analyses.layers.cube import Capture, Cube, Spectra
from archivetool.analyses.layers.points import Points, read_points
from archivetool.errors import UsageError
from archivetool.records.layers import MeasuredMaterial, ReferenceMatch

MAX_ROWS, MAX_PIXELS = 32, 1000
"""The sample of each material. Few rows keep the second read of a large cube short."""
MATCH_COUNT = 5
MIN_COMMON_BANDS = 3
MIN_COVERAGE = 0.8
"""A reference is skipped below this fraction of the best-covered reference's bands, because an
angle over fewer bands is smaller."""


def sample_spectra(cube: Cube, points: Points, masks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return, for each of `masks` over `points`, a sample of its spectra as (pixels, bands)."""
    selections = []
    for mask in masks:
        rows = _subsample_evenly(np.unique(points.rows[mask]), MAX_ROWS)
        indices = np.flatnonzero(mask & np.isin(points.rows, rows))
        selections.append(_subsample_evenly(indices, MAX_PIXELS))
    spectra = read_points(cube, points.select(np.concatenate(selections)))
    return np.split(
        spectra, np.cumsum([len(selection) for selection in selections[:-1]], dtype=int)
    )


def compute_median(spectra: np.ndarray) -> np.ndarray:
    """Return the median of (pixels, bands) `spectra` without their NaNs, which sort last."""
    ordered, counts = np.sort(spectra.T), (~np.isnan(spectra)).sum(axis=0)
    bands = np.arange(len(ordered))
    return (ordered[bands, (counts - 1) // 2] + ordered[bands, counts // 2]) / 2


def set_spectrum(material: MeasuredMaterial, spectra: np.ndarray) -> None:
    """Store the median and the standard deviation of (pixels, bands) `spectra` in `material`."""
    material.spectrum_pixels = len(spectra)
    if not len(spectra):
        material.spectrum, material.spectrum_sd = [], []
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a band with no valid sample gives NaN
        statistics = compute_median(spectra), np.nanstd(spectra, axis=0, ddof=1)
    material.spectrum, material.spectrum_sd = (
        [float(f"{value:.4g}") if np.isfinite(value) else None for value in values]
        for values in statistics
    )


def check_references(references: Spectra, capture: Capture) -> None:
    if capture.wavelengths_nm is None:
        raise UsageError(
            f"--reference-spectra needs wavelengths, and {capture.name} states none; "
            "pass --wavelengths"
        )
    band_nm, (low, high) = (
        capture.wavelengths_nm[capture.good_bands],
        references.wavelengths_nm[[0, -1]],
    )
    if ((band_nm >= low) & (band_nm <= high)).sum() < MIN_COMMON_BANDS:
        raise UsageError(
            f"--reference-spectra covers {low:.0f} to {high:.0f} nm, but fewer than "
            f"{MIN_COMMON_BANDS} bands of {capture.name} ({band_nm.min():.0f} to "
            f"{band_nm.max():.0f} nm) are in that range"
        )


def resample_references(references: Spectra, wavelengths_nm: np.ndarray) -> Spectra:
    """Return `references` at `wavelengths_nm`, with NaN outside the range of each."""
    values = [
        np.interp(wavelengths_nm, references.wavelengths_nm[valid], row[valid], np.nan, np.nan)
        for row, valid in zip(references.values, np.isfinite(references.values), strict=True)
    ]
    return Spectra(wavelengths_nm, references.names, np.array(values))


def match_references(spectrum: Sequence[float | None], references: Spectra) -> list[ReferenceMatch]:
    """Return the `references` with the smallest spectral angles to `spectrum`, nearest first."""
    from spectral import spectral_angles

    if not spectrum:
        return []
    values = np.array(spectrum, float)
    is_common = np.isfinite(references.values) & np.isfinite(values)
    band_counts = is_common.sum(axis=1)
    matches = []
    for index in np.flatnonzero(
        band_counts >= max(MIN_COVERAGE * band_counts.max(), MIN_COMMON_BANDS)
    ):
        measured, reference = values[is_common[index]], references.values[index, is_common[index]]
        if measured.any() and reference.any():
            angle = spectral_angles(measured[None, None], reference[None]).item()
            matches.append((np.degrees(angle), references.names[index], band_counts[index]))
    return [
        ReferenceMatch(name=name, angle_deg=round(angle, 2), band_count=band_count)
        for angle, name, band_count in sorted(matches)[:MATCH_COUNT]
    ]


def _subsample_evenly(values: np.ndarray, max_count: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(len(values), max_count)).round().astype(int)]
