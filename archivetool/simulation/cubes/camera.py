"""Simulate a 12-bit hyperspectral camera with tungsten side lighting and chromatic defocus."""

from typing import NamedTuple

import cv2
import numpy as np

from archivetool.simulation.cubes.drawing import WAVELENGTHS_NM

FULL_SCALE, DARK_LEVEL, WHITE_LEVEL = 4095, 160, 3200
READ_NOISE, COUNTS_PER_ELECTRON = 9, 0.6
BLUE_FOCUS_NM, RED_FOCUS_NM = 450, 760
BLUR_PX = 0.6
DEFOCUS_PX_PER_NM = 1 / 260


class Camera(NamedTuple):
    wavelengths_nm: np.ndarray
    response: np.ndarray
    """The counts for a white target as (bands, rows, columns): sensitivity times lighting."""
    rng: np.random.Generator

    def capture(
        self, reflectance: np.ndarray, focus_nm: float, shift_px: tuple[float, float] = (0, 0)
    ) -> np.ndarray:
        """Return counts as (bands, rows, columns), for `reflectance` sampled at WAVELENGTHS_NM."""
        translation = np.array([[1, 0, shift_px[0]], [0, 1, shift_px[1]]], float)
        planes = []
        for nm, plane in zip(WAVELENGTHS_NM, reflectance, strict=True):
            plane = cv2.GaussianBlur(
                plane, (0, 0), np.hypot(BLUR_PX, (nm - focus_nm) * DEFOCUS_PX_PER_NM)
            )
            if any(shift_px):
                plane = cv2.warpAffine(
                    plane,
                    translation,
                    plane.shape[::-1],
                    flags=cv2.INTER_LANCZOS4,
                    borderMode=cv2.BORDER_REFLECT,
                )
            planes.append(plane)
        weights = np.column_stack(
            [
                np.interp(self.wavelengths_nm, WAVELENGTHS_NM, plane)
                for plane in np.eye(len(WAVELENGTHS_NM))
            ]
        )
        return self._convert_to_counts(
            np.tensordot(weights.astype(np.float32), np.array(planes), 1) * self.response
        )

    def capture_white(self, lines: int | None = None) -> np.ndarray:
        """Return a full-frame white reference, or a line scanner's with `lines` rows."""
        if lines is None:
            return self._convert_to_counts(self.response)
        return self._convert_to_counts(self.response[:, [self.response.shape[1] // 2] * lines])

    def capture_dark(self, lines: int) -> np.ndarray:
        return self._convert_to_counts(np.zeros_like(self.response[:, :lines]))

    def _convert_to_counts(self, signal: np.ndarray) -> np.ndarray:
        counts = self.rng.standard_normal(signal.shape, np.float32)
        counts *= np.sqrt(READ_NOISE**2 + COUNTS_PER_ELECTRON * np.maximum(signal, 0))
        counts += signal + (DARK_LEVEL + 0.5)
        return counts.clip(0, FULL_SCALE).astype(np.uint16)


def make_camera(seed: int, size_px: int, bands: int = 258) -> Camera:
    rng, nm = np.random.default_rng([seed, 1]), np.linspace(380, 1000, bands)
    sensitivity = 0.04 + 0.96 * np.exp(-(((nm - 660) / 190) ** 2))
    x, y = np.meshgrid(*[np.linspace(0, 1, size_px)] * 2)
    lighting = (1 + ((x + 0.1) ** 2 + (y - rng.uniform(0.2, 0.8)) ** 2) / 1.6) ** -1.5
    elements = 1 + 0.01 * rng.standard_normal((bands, 1, size_px))  # each has a gain of its own
    gain = (WHITE_LEVEL * sensitivity[:, None, None] * elements).astype(np.float32)
    return Camera(nm, gain * lighting.astype(np.float32), rng)
