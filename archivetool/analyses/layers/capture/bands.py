"""Describe the bands of a prepared cube, which a saved classifier requires of other cubes."""

import numpy as np

from archivetool.analyses.layers.cube import Capture
from archivetool.errors import UsageError
from archivetool.records.base import Record

MAX_WAVELENGTH_GAP_NM = 5


class BandSpecification(Record):
    good: list[bool]
    wavelengths_nm: list[float] | None
    is_reflectance: bool

    def check(self, capture: Capture) -> None:
        """Raise UsageError if the band count or the wavelengths of `capture` differ."""
        advice = "train a classifier on a cube of this camera with `archivetool layers --labels`"
        if capture.bands != len(self.good):
            raise UsageError(
                f"the classifier is for {len(self.good)} bands, "
                f"but {capture.name} has {capture.bands}; {advice}"
            )
        if self.wavelengths_nm and capture.wavelengths_nm is not None:
            gaps = np.abs(capture.wavelengths_nm - self.wavelengths_nm)
            if gaps.max() > MAX_WAVELENGTH_GAP_NM:
                band = int(gaps.argmax())
                raise UsageError(
                    f"the classifier's band {band + 1} is at {self.wavelengths_nm[band]:.0f} nm, "
                    f"but that of {capture.name} is at {capture.wavelengths_nm[band]:.0f} nm; "
                    f"{advice}"
                )
