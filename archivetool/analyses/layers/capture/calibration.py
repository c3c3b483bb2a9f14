"""Convert counts to reflectance: (capture - dark) / (white - dark), at equal exposure."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import median_filter

from archivetool.analyses.layers.capture.stripes import (
    MAX_WIDTH_PX,
    Stripes,
    detect_stripes,
    plan_repairs,
)
from archivetool.analyses.layers.capture.white_standard import (
    measure_white_region,
    resample_standard,
)
from archivetool.analyses.layers.cube import Capture, DerivedCube, Spectra
from archivetool.errors import UnreadableError, UsageError
from archivetool.imaging.planes import get_slices
from archivetool.interfaces import Region
from archivetool.records.base import Note
from archivetool.records.layers import Calibration

MAX_REFLECTANCE = 2
MIN_WHITE_COUNTS = 20
"""A capture below MAX_REFLECTANCE with a white above this is already calibrated."""
DEAD_SIGNAL_FRACTION = 1e-3
"""A detector element below this fraction of the brightest white has no signal."""
WEAK_SIGNAL_FRACTION = 0.4
"""An element below this fraction of its neighbours' white is interpolated, not amplified."""


class CalibratedCube(DerivedCube):
    """The good bands of `capture`, with its references applied and its stripes repaired."""

    def __init__(
        self,
        capture: Capture,
        white_region: Region | None = None,
        white_reflectance: float | Spectra | None = None,
        *,
        correct_lighting: bool = True,
    ) -> None:
        super().__init__(capture)
        self._corrects_lighting = correct_lighting
        self.notes: list[Note] = []
        self.is_reflectance = False
        references = self._select_references(capture)
        self.record = Calibration(
            capture=capture.name,
            white=references["white"].name if "white" in references else None,
            dark=references["dark"].name if "dark" in references else None,
        )
        self.is_reflectance = self.is_reflectance or "white" in references
        self._dark = (
            _make_reference_reader(references["dark"], capture) if "dark" in references else None
        )
        self._gain: Callable[[Region], np.ndarray] | None = None
        self._band_gains: np.ndarray | None = None
        self._stripes: Stripes | None = None
        self._is_weak = np.zeros((capture.bands, capture.width), bool)
        good = capture.good_bands.copy()
        if "white" in references:
            good &= self._apply_white(capture, references)
        self.is_flat_fielded = self.is_reflectance
        """Whether the illumination is uniform. A white region calibrates only one position."""
        self.select_bands(np.ones(capture.bands, bool))
        if not capture.is_scan:
            is_defective = (self._is_weak | detect_stripes(self)) & good[:, None]
            self._stripes = plan_repairs(is_defective) if is_defective.any() else None
            self.record.repaired_columns = np.flatnonzero(is_defective.any(axis=0)).tolist()
        if white_region:
            good &= self._apply_white_region(white_region, good)
        if white_reflectance is not None:
            self._apply_white_reflectance(resample_standard(white_reflectance, capture))
        self.select_bands(good)

    def select_bands(self, good_bands: np.ndarray) -> None:
        self.good_bands, self.bands = good_bands, int(good_bands.sum())
        if (wavelengths_nm := self._source.wavelengths_nm) is not None:
            self.wavelengths_nm = wavelengths_nm[good_bands]

    def read(self, region: Region) -> np.ndarray:
        padded = self._stripes.pad_region(region) if self._stripes else region
        values = self._source.read(padded)
        if self._dark:
            values -= self._dark(padded)
        if self._gain:
            values *= self._gain(padded)
        if self._stripes:
            self._stripes.repair(values, padded.x)
            values = values[..., region.x - padded.x :][..., : region.width]
        if self._band_gains is not None:
            values *= self._band_gains[:, None, None]
        return values if self.good_bands.all() else values[self.good_bands]

    def _apply_white_region(self, region: Region, good_bands: np.ndarray) -> np.ndarray:
        """Scale `region` to a reflectance of 1, and return the mask of bands with a signal."""
        self.select_bands(good_bands)
        self._band_gains, level = (
            np.ones(len(good_bands), np.float32),
            measure_white_region(self, region),
        )
        self._band_gains[good_bands] = 1 / level
        self.is_reflectance = True
        self.record.white_region = (*region[:2], region.x + region.width, region.y + region.height)
        return self._note_dropped_bands(good_bands, np.isfinite(self._band_gains))

    def _apply_white_reflectance(self, reflectance: np.ndarray) -> None:
        if not (self.record.white or self.record.white_region):
            raise UsageError(
                f"--white-reflectance needs a white standard, but none is applied to "
                f"{self.record.capture}; pass --white or --white-region"
            )
        gains = 1 if self._band_gains is None else self._band_gains
        self._band_gains = (gains * reflectance).astype(np.float32)
        self.record.white_reflectance = round(float(reflectance.mean()), 4)

    def _note_dropped_bands(self, good_bands: np.ndarray, has_signal: np.ndarray) -> np.ndarray:
        if dropped_count := int((good_bands & ~has_signal).sum()):
            self._add_note(
                "bands_without_white",
                f"{dropped_count} band(s) were excluded, as the white is saturated or dark there.",
            )
        return has_signal

    def _select_references(self, capture: Capture) -> dict[str, Capture]:
        references = dict(capture.references)
        for reference in references.values():
            if reference.bands != capture.bands:
                raise UnreadableError(
                    f"reference {reference.name} has {reference.bands} bands, but the capture "
                    f"has {capture.bands}; use references captured with the same settings"
                )
        peak = _estimate_peak(capture.sample_pixels())
        in_counts = any(
            _estimate_peak(reference.sample_pixels()) > MIN_WHITE_COUNTS
            for reference in references.values()
        )
        self.is_reflectance = capture.is_reflectance or (
            peak <= MAX_REFLECTANCE and (in_counts or not references)
        )
        if self.is_reflectance and references:
            self._add_note(
                "already_reflectance",
                f"{capture.name} is reflectance already, so its references were not applied.",
            )
            return {}
        dark = references.get("dark")
        if dark and abs(_get_exposure_ratio(dark, capture) - 1) > 0.05:
            self._add_note(
                "dark_exposure",
                f"{dark.name} has another exposure than the capture. It was subtracted as it is, "
                "which is right for the sensor's offset but not for its dark current.",
            )
        return references

    def _apply_white(self, capture: Capture, references: dict[str, Capture]) -> np.ndarray:
        """Set the gain from `references`, and return the mask of bands with a white signal."""
        white = _make_reference_reader(references["white"], capture, self._corrects_lighting)
        white_dark = references.get("white_dark", references.get("dark"))
        dark = (
            _make_reference_reader(white_dark, capture, self._corrects_lighting)
            if white_dark
            else lambda _: np.zeros((), np.float32)
        )
        ratio = self.record.exposure_ratio = _get_exposure_ratio(references["white"], capture)
        middle = Region(0, self.height // 2, self.width, 1)
        signal = np.nan_to_num(white(middle) - dark(middle))
        min_signal = DEAD_SIGNAL_FRACTION * signal.max()
        if min_signal <= 0:
            raise UnreadableError(
                f"white reference {references['white'].name} is saturated or no brighter than "
                "the dark reference; check that they are not swapped"
            )

        def gain(region: Region) -> np.ndarray:
            level = white(region) - dark(region)
            return np.float32(ratio) / np.where(level > min_signal, level, np.nan)

        self._gain = gain
        if not any(_is_full_frame(reference, capture) for reference in references.values()):
            line = gain(middle)
            self._gain = lambda region: line[..., get_slices(region)[1]]
        has_signal = (signal > min_signal).mean(axis=(1, 2)) > 0.5
        # Dividing by a nearly dead element gives noise, which no stripe detection would find.
        profile = signal[:, 0]
        if _is_full_frame(references["white"], capture) and self._corrects_lighting:
            rows = [middle._replace(y=self.height * eighths // 8) for eighths in (1, 4, 7)]
            profile = np.nan_to_num(np.median([white(row) - dark(row) for row in rows], axis=0))[
                :, 0
            ]
        neighbours = median_filter(profile, (1, 2 * MAX_WIDTH_PX + 1), mode="mirror")
        self._is_weak = (profile < WEAK_SIGNAL_FRACTION * neighbours) & (neighbours > min_signal)
        if references["white"].width != capture.width:
            self._add_note(
                "white_spectrum_only",
                f"{references['white'].name} has another width, "
                "so only its mean spectrum was used.",
            )
        return self._note_dropped_bands(capture.good_bands, has_signal)

    def _add_note(self, code: str, message: str) -> None:
        self.notes.append(Note(code=code, message=message))


def _make_reference_reader(
    reference: Capture, capture: Capture, spatial: bool = True
) -> Callable[[Region], np.ndarray]:
    """Return a reader of `reference`: per pixel, as a mean line, or as a mean spectrum."""
    if spatial and _is_full_frame(reference, capture):
        return reference.read
    total, count = np.zeros((2, reference.bands, 1, reference.width))
    for block in reference.list_blocks():
        values, columns = reference.read(block), get_slices(block)[1]
        total[..., columns] += np.nansum(values, axis=1, keepdims=True)
        count[..., columns] += np.isfinite(values).sum(axis=1, keepdims=True)
    if not spatial or reference.width != capture.width:
        total, count = (array.sum(axis=2, keepdims=True) for array in (total, count))
    mean = (total / np.where(count, count, np.nan)).astype(np.float32)
    line = np.broadcast_to(mean, (capture.bands, 1, capture.width))
    return lambda region: line[..., get_slices(region)[1]]


def _is_full_frame(reference: Capture, capture: Capture) -> bool:
    return (reference.height, reference.width) == (capture.height, capture.width)


def _get_exposure_ratio(reference: Capture, capture: Capture) -> float:
    return reference.exposure / capture.exposure if reference.exposure and capture.exposure else 1


def _estimate_peak(values: np.ndarray) -> float:
    """Return the 90th percentile of `values`, which ignores outliers in low-signal bands."""
    finite_values = values[np.isfinite(values)]
    return float(np.quantile(finite_values, 0.9)) if finite_values.size else np.inf
