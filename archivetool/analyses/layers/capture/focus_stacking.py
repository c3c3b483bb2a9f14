"""Stack captures spectrally, taking each band from the capture where it is sharpest."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import uniform_filter1d

from archivetool.analyses.layers.capture.band_mixing import BandMixedCube, make_averaging_weights
from archivetool.analyses.layers.capture.calibration import CalibratedCube
from archivetool.analyses.layers.cube import Cube, DerivedCube
from archivetool.errors import UsageError
from archivetool.imaging.planes import get_slices, map_tiles, split_into_tiles
from archivetool.imaging.register import Registration, RegistrationError, register_images
from archivetool.interfaces import Region

SHARPNESS_BLOCKS = 8
SHARPNESS_ROWS = 64
LANCZOS_RADIUS_PX = 4
BINNED_BLOCK_ROWS = 64
"""The minimum block height, which amortizes the rows reread for interpolation."""
MAX_WAVELENGTH_GAP_NM = 2


@dataclass
class FocusStack(DerivedCube):
    """Several captures combined in the coordinates of the first."""

    captures: Sequence[Cube]
    capture_indices: np.ndarray
    """The index into `captures` of each band's source."""
    registrations: Mapping[int, Registration]
    min_block_rows: int = 1

    def __post_init__(self) -> None:
        super().__init__(self.captures[0])

    def list_blocks(self) -> list[Region]:
        first = super().list_blocks()[0]
        rows = first.height * math.ceil(self.min_block_rows / first.height)
        return split_into_tiles(self.height, self.width, rows, first.width)

    def read(self, region: Region) -> np.ndarray:
        values = self.captures[0].read(region)
        for index, registration in self.registrations.items():
            _copy_registered_bands(
                values, self.captures[index], self.capture_indices == index, registration, region
            )
        return values

    def bin_bands(self, bins: np.ndarray) -> Cube:
        """Return the stack averaged into `bins`. Averaging first makes the warp cheaper."""
        groups = bins * len(self.captures) + self.capture_indices
        first_bands, group_indices = np.unique(groups, return_index=True, return_inverse=True)[1:]
        captures = [
            BandMixedCube(capture, make_averaging_weights(groups)) for capture in self.captures
        ]
        stacked = FocusStack(
            captures, self.capture_indices[first_bands], self.registrations, BINNED_BLOCK_ROWS
        )
        return BandMixedCube(
            stacked, make_averaging_weights(bins) @ np.eye(len(first_bands))[group_indices]
        )


def stack_captures(captures: Sequence[CalibratedCube], split_band: int | None) -> FocusStack:
    """Register `captures` to the first, and assign bands by `split_band` or by sharpness."""
    _restrict_to_common_bands(captures)
    if split_band is None:
        capture_indices = np.argmax([_measure_sharpness(capture) for capture in captures], axis=0)
    else:
        capture_indices = (np.flatnonzero(captures[0].good_bands) >= split_band).astype(int)
    fixed, registrations = _compute_mean_image(captures[0]), {}
    for index in set(capture_indices.tolist()) - {0}:
        try:
            registrations[index] = register_images(fixed, _compute_mean_image(captures[index]))
        except RegistrationError as error:
            name = captures[index].record.capture
            raise RegistrationError(f"cannot register {name} for stacking: {error}") from error
    return FocusStack(captures, capture_indices, registrations)


def _compute_mean_image(cube: Cube) -> np.ndarray:
    mean, blocks = BandMixedCube(cube, np.full((1, cube.bands), 1 / cube.bands)), cube.list_blocks()
    image = np.empty((cube.height, cube.width), np.float32)
    for block, part in zip(blocks, map_tiles(mean.read, blocks), strict=True):
        image[get_slices(block)] = part[0]
    return np.nan_to_num(image, copy=False)


def _restrict_to_common_bands(captures: Sequence[CalibratedCube]) -> None:
    first = captures[0]
    for other in captures[1:]:
        names = f"{first.record.capture} and {other.record.capture}"
        if len(other.good_bands) != len(first.good_bands):
            raise UsageError(
                f"{names} have {len(first.good_bands)} and {len(other.good_bands)} bands; "
                "stack captures taken with the same settings"
            )
        if other.is_reflectance != first.is_reflectance:
            raise UsageError(f"only one of {names} is calibrated; provide --white for each")
    common_bands = np.all([capture.good_bands for capture in captures], axis=0)
    for capture in captures:
        capture.select_bands(common_bands)
    wavelength_lists = [
        capture.wavelengths_nm for capture in captures if capture.wavelengths_nm is not None
    ]
    if wavelength_lists and np.ptp(wavelength_lists, axis=0).max() > MAX_WAVELENGTH_GAP_NM:
        raise UsageError("the captures' wavelengths differ; stack captures of one camera")


def _measure_sharpness(cube: Cube) -> np.ndarray:
    """Return each band's ratio of fine to coarse detail.

    Multiplying adjacent bands cancels their independent noise.
    """
    fine, coarse = np.zeros((2, cube.bands))
    rows = min(SHARPNESS_ROWS, cube.height)
    columns = min(cube.width, 1024)
    tops = np.linspace(0, cube.height - rows, min(SHARPNESS_BLOCKS, cube.height // rows))
    for top in tops.astype(int):
        values = cube.read(Region((cube.width - columns) // 2, int(top), columns, rows))
        for total, sigma_px in ((fine, 0.6), (coarse, 2.5)):
            detail = np.array(
                [
                    cv2.GaussianBlur(band, (0, 0), sigma_px)
                    - cv2.GaussianBlur(band, (0, 0), 2 * sigma_px)
                    for band in values
                ]
            )
            total += np.nansum(detail * _get_adjacent_bands(detail), axis=(1, 2))
    return uniform_filter1d(fine / np.maximum(coarse, 1e-20), cube.bands // 16 + 1)


def _get_adjacent_bands(bands: np.ndarray) -> np.ndarray:
    """Return each band's neighbour, or `bands` itself when they are too broad to pair."""
    return bands if len(bands) < 16 else np.concatenate([bands[1:], bands[-2:-1]])


def _copy_registered_bands(
    values: np.ndarray,
    capture: Cube,
    band_mask: np.ndarray,
    registration: Registration,
    region: Region,
) -> None:
    """Overwrite the `band_mask` bands of `values` wherever `capture` covers `region`."""
    positions, size = (
        registration.compute_positions(region),
        np.array([capture.width, capture.height]),
    )
    inside = ((positions >= -0.5) & (positions <= size - 0.5)).all(axis=2)
    if not inside.any():
        return
    low = np.maximum(positions[inside].min(axis=0).astype(int) - LANCZOS_RADIUS_PX, 0)
    high = np.minimum(positions[inside].max(axis=0).astype(int) + LANCZOS_RADIUS_PX + 1, size)
    source = capture.read(Region(*low.tolist(), *(high - low).tolist()))
    positions -= low.astype(np.float32)
    for band in np.flatnonzero(band_mask):
        # Lanczos preserves the sharpness that linear interpolation would lose.
        warped_band = cv2.remap(
            source[band], positions, None, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE
        )
        np.copyto(values[band], warped_band, where=inside)
