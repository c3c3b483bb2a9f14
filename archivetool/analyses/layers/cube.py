"""Define the cube protocols of the layer analysis, and the optional user inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from archivetool.imaging.register import Refinement
from archivetool.interfaces import Region


class Cube(Protocol):
    bands: int
    height: int
    width: int
    wavelengths_nm: np.ndarray | None
    scratch: Path | None
    """The directory for temporary data that exceeds the memory limit."""

    def list_blocks(self) -> list[Region]:
        """Return regions that cover the cube and are efficient to read in order."""

    def read(self, region: Region) -> np.ndarray:
        """Return a new float32 array of (bands, rows, columns); invalid samples are NaN."""


class Capture(Cube, Protocol):
    """An uncalibrated cube with its acquisition metadata."""

    name: str
    good_bands: np.ndarray
    exposure: float | None
    is_reflectance: bool
    is_scan: bool

    @property
    def references(self) -> Mapping[str, "Capture"]:
        """The reference captures, by role: `white`, `dark` or `white_dark`."""

    def sample_pixels(self) -> np.ndarray:
        """Return a sparse sample of spectra, as (bands, pixels)."""


class DerivedCube:
    """The base class of cubes that are computed lazily from `source`."""

    def __init__(self, source: Cube) -> None:
        self.bands, self.height, self.width = source.bands, source.height, source.width
        self.wavelengths_nm, self.scratch = source.wavelengths_nm, source.scratch
        self._source = source

    def list_blocks(self) -> list[Region]:
        return self._source.list_blocks()


class Spectra(NamedTuple):
    wavelengths_nm: np.ndarray
    names: Sequence[str]
    values: np.ndarray
    """The values as (spectra, wavelengths), with NaN where a spectrum has none."""


@dataclass(frozen=True)
class LayerInputs:
    labels: np.ndarray | None = None
    """Class ids (0 is unlabelled), with the shape of the cube or of `scan`."""
    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, tuple[int, int, int]] = field(default_factory=dict)
    scan: np.ndarray | None = None
    """An RGB scan of the same sheet."""
    steps: Sequence[np.ndarray] = ()
    """RGB scans of the sheet, blank and after each drawing step."""
    refinement: Refinement = "residual-complexity"
    other_captures: Sequence[Capture] = ()
    split_band: int | None = None
    """The band count taken from the first of two captures; None selects by sharpness."""
    white_region: Region | None = None
    """The pixels of a white standard in the frame."""
    white_reflectance: float | Spectra | None = None
    reference_spectra: Spectra | None = None
    features: str | None = None
    attributes: Sequence[str] = ("area",)
