"""Register an RGB scan, and labels painted on it, to the cube."""

from typing import NamedTuple

import cv2
import numpy as np

from archivetool.analyses.layers.cube import LayerInputs
from archivetool.analyses.layers.labels.step_scans import derive_step_labels
from archivetool.analyses.layers.sheet.sampling import CubeSample
from archivetool.errors import UsageError
from archivetool.imaging.planes import get_slices, split_into_tiles
from archivetool.imaging.register import (
    Registration,
    RegistrationError,
    compute_local_contrast,
    register_images,
)
from archivetool.interfaces import TILE_PX, Region
from archivetool.records.layers import ScanRegistration

OVERLAY_SUFFIX = "layers-registration.jpg"
REGISTRATION_SIDE_PX = 1024
SCANNER_RANGE_NM = (440, 640)
"""The wavelength range that approximates a scanner's grey channel."""


class RegisteredLabels(NamedTuple):
    labels: np.ndarray | None
    """The labels in the cube's coordinates."""
    registration: ScanRegistration | None = None
    overlay: np.ndarray | None = None


def check_label_size(
    labels: np.ndarray, scan: np.ndarray | None, cube_shape: tuple[int, int]
) -> None:
    if labels.shape in (cube_shape, None if scan is None else scan.shape[:2]):
        return
    scan_hint = (
        "pass the scan that they were painted on with --rgb"
        if scan is None
        else f"the scan is {_format_size(scan.shape)}"
    )
    raise UsageError(
        f"the labels are {_format_size(labels.shape)}, "
        f"but the cube is {_format_size(cube_shape)}; {scan_hint}"
    )


def register_labels(inputs: LayerInputs, sample: CubeSample) -> RegisteredLabels:
    """Return the labels of `inputs` in the cube's coordinates, with the registration record."""
    shape = (sample.binned.height, sample.binned.width)
    labels, scan = inputs.labels, inputs.scan
    if inputs.steps:
        labels, scan = derive_step_labels(inputs.steps, max(shape)), inputs.steps[-1]
    if scan is None:
        return RegisteredLabels(labels)
    fixed, moving = _render_grey(sample), cv2.cvtColor(scan, cv2.COLOR_RGB2GRAY)
    try:
        registration = register_images(fixed, moving, inputs.refinement)
    except RegistrationError as error:
        raise RegistrationError(f"cannot register the scan to the cube: {error}") from error
    cube_view, scan_view = (
        _render_contrast(image) for image in (fixed, registration.warp(moving, fill=255))
    )
    registration = registration.rescale(shape, 1)
    record = ScanRegistration(
        method=inputs.refinement,
        matrix=registration.matrix.round(6).tolist(),
        agreement=round(registration.agreement, 3),
        residual_complexity=round(registration.residual_complexity, 4),
        overlay=OVERLAY_SUFFIX,
    )
    if labels is not None and labels.shape == moving.shape:
        labels = _warp_labels(labels, registration)
    return RegisteredLabels(labels, record, np.dstack([cube_view, scan_view, cube_view]))


def _render_grey(sample: CubeSample) -> np.ndarray:
    binned = sample.binned
    nm = binned.wavelengths_nm
    visible = (
        np.ones(binned.count, bool)
        if nm is None
        else (nm > SCANNER_RANGE_NM[0]) & (nm < SCANNER_RANGE_NM[1])
    )

    def render_tile(tile: Region) -> np.ndarray:
        values = sample.read(tile)[0][visible if visible.any() else ~visible].mean(axis=0)
        return np.exp((-values if sample.is_sheet else values) / 2.2)

    return sample.render_reduced(render_tile, sample.get_reduction(REGISTRATION_SIDE_PX))


def _warp_labels(labels: np.ndarray, registration: Registration) -> np.ndarray:
    warped_labels = np.zeros(registration.shape, np.uint8)
    for tile in split_into_tiles(*registration.shape, TILE_PX, TILE_PX):
        x, y = np.moveaxis(np.rint(registration.compute_positions(tile)).astype(int), 2, 0)
        inside = (x >= 0) & (x < labels.shape[1]) & (y >= 0) & (y < labels.shape[0])
        warped_labels[get_slices(tile)][inside] = labels[y[inside], x[inside]]
    return warped_labels


def _render_contrast(grey: np.ndarray) -> np.ndarray:
    return np.clip(200 + 50 * compute_local_contrast(grey.astype(np.float32)), 0, 255).astype(
        np.uint8
    )


def _format_size(shape: tuple[int, ...]) -> str:
    return f"{shape[1]} x {shape[0]} px"
