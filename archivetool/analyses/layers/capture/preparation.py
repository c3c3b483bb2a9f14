"""Calibrate each capture with its own references, then stack them into one cube."""

from typing import NamedTuple

import numpy as np

from archivetool.analyses.layers.capture.bands import BandSpecification
from archivetool.analyses.layers.capture.calibration import CalibratedCube
from archivetool.analyses.layers.capture.focus_stacking import stack_captures
from archivetool.analyses.layers.cube import Capture, Cube, LayerInputs
from archivetool.errors import UsageError
from archivetool.records.base import Note
from archivetool.records.layers import Calibration


class PreparedCube(NamedTuple):
    cube: Cube
    bands: BandSpecification
    calibration: list[Calibration]
    notes: list[Note]
    is_flat_fielded: bool


def prepare_cube(
    capture: Capture,
    inputs: LayerInputs,
    required_bands: BandSpecification | None = None,
    *,
    correct_lighting: bool = True,
) -> PreparedCube:
    """Calibrate and stack the captures, restricted to a saved model's `required_bands`."""
    captures = [
        CalibratedCube(
            member, inputs.white_region, inputs.white_reflectance, correct_lighting=correct_lighting
        )
        for member in (capture, *inputs.other_captures)
    ]
    if required_bands:
        for member in (
            member for member in captures if len(member.good_bands) == len(required_bands.good)
        ):
            if missing_bands := np.flatnonzero(required_bands.good & ~member.good_bands).tolist():
                raise UsageError(
                    f"the classifier needs band {missing_bands[0] + 1}, which is bad in "
                    f"{member.record.capture}; retrain on a cube with the same bad bands"
                )
        captures[0].select_bands(np.array(required_bands.good))
    cube: Cube = captures[0]
    if inputs.other_captures:
        if inputs.split_band is not None and not 0 < inputs.split_band < capture.bands:
            raise UsageError(
                f"--split-band {inputs.split_band}: expected a value from 1 to {capture.bands - 1}"
            )
        cube = stacked = stack_captures(captures, inputs.split_band)
        for index, member in enumerate(captures):
            member.record.bands_used = (
                np.flatnonzero(member.good_bands)[stacked.capture_indices == index] + 1
            ).tolist()
    wavelengths_nm = None if capture.wavelengths_nm is None else capture.wavelengths_nm.tolist()
    bands = BandSpecification(
        good=captures[0].good_bands.tolist(),
        wavelengths_nm=wavelengths_nm,
        is_reflectance=captures[0].is_reflectance,
    )
    return PreparedCube(
        cube,
        bands,
        [member.record for member in captures],
        [note for member in captures for note in member.notes],
        captures[0].is_flat_fielded,
    )
