"""Remove the ink from a backlit view, using a reflected-light view of the same side."""

import cv2
import numpy as np

from archivetool.analyses.chain_lines.views import read_base_view
from archivetool.imaging.local_mean import compute_local_mean
from archivetool.imaging.register import register_images
from archivetool.imaging.resample import reduce_by
from archivetool.interfaces import Image, Region

PAPER_WINDOW_FRACTION = 1 / 10
"""The window as a fraction of the longer side, large enough to contain some blank paper."""
DETAIL_PX = 8
FILL_PX = 1.5
"""The sigma for filling unreliable pixels, small enough to preserve laid lines and edges."""
BARE_DENSITY = 0.04
"""A density below this in the reflected view is paper texture, and is preserved."""
FIT_SAMPLES = 60_000
HALF_WEIGHT_DENSITY = (0.9, 0.45)
"""The ink density, and its gradient per pixel, at which a recovered pixel has half weight."""


class InkFreeImage:
    """An `Image` of the paper without ink, at the resolution of the chain-line search."""

    def __init__(self, backlit: Image, reflected: Image) -> None:
        self.width, self.height = backlit.width, backlit.height
        self.orientation, self.resolution_metadata = (
            backlit.orientation,
            backlit.resolution_metadata,
        )
        view, reflected_pixels = read_base_view(backlit), read_base_view(reflected).pixels
        ink = register_images(view.pixels, reflected_pixels).warp(
            _estimate_ink_density(reflected_pixels)
        )
        self._pixels, self._reduction = _subtract_ink(view.pixels, ink), round(view.step_px)

    def read(
        self, region: Region | None = None, reduction: int = 1, *, grey: bool = False
    ) -> np.ndarray:
        assert grey and not region
        if reduction >= self._reduction:
            return reduce_by(self._pixels, reduction // self._reduction)
        factor = self._reduction // reduction
        pixels = cv2.resize(self._pixels, None, None, factor, factor, cv2.INTER_CUBIC)
        return pixels[: -(-self.height // reduction), : -(-self.width // reduction)]

    def close(self) -> None:
        pass


def _estimate_ink_density(reflected: np.ndarray) -> np.ndarray:
    side = round(max(reflected.shape) * PAPER_WINDOW_FRACTION) | 1
    paper = cv2.morphologyEx(
        cv2.blur(reflected, (3, 3)), cv2.MORPH_CLOSE, np.ones((side, side), np.uint8)
    )
    return (np.log((cv2.blur(paper, (side, side)) + 2) / (reflected + 2)) - BARE_DENSITY).clip(0)


def _subtract_ink(backlit: np.ndarray, ink: np.ndarray) -> np.ndarray:
    """Return `backlit` with the density `ink` divided out, fitting its strength and blur."""
    light = np.log(backlit + 2)
    coverage = 1 - np.exp(-ink)
    terms = [
        ink,
        coverage,
        coverage * coverage,
        *(cv2.GaussianBlur(coverage, (0, 0), s) for s in (0.8, 2)),
    ]
    # Exclude the background, which is black or saturated whatever the ink.
    level = compute_local_mean(backlit, DETAIL_PX)
    lit = np.flatnonzero((level > 8) & (backlit < 250))
    sample_indices = lit[:: max(len(lit) // FIT_SAMPLES, 1)]
    *details, target = (
        (term - compute_local_mean(term, DETAIL_PX)).ravel()[sample_indices]
        for term in (*terms, light)
    )
    design, weights = np.column_stack(details), np.ones(len(sample_indices), np.float32)
    for _ in range(3):  # edges and specks are outliers
        coefficients = np.linalg.lstsq(design * weights[:, None], target * weights, rcond=1e-3)[0]
        residuals = np.abs(target - design @ coefficients)
        weights = 1 / np.sqrt(1 + np.square(residuals / (2 * np.median(residuals) + 1e-6)))
    paper = light - np.tensordot(coefficients.astype(np.float32), terms, 1)
    ink_gradient = cv2.morphologyEx(ink, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) / 2
    reliability = 1 / (
        1
        + np.square(ink / HALF_WEIGHT_DENSITY[0])
        + np.square(ink_gradient / HALF_WEIGHT_DENSITY[1])
    )
    local_estimate = cv2.GaussianBlur(paper * reliability, (0, 0), FILL_PX) / cv2.GaussianBlur(
        reliability, (0, 0), FILL_PX
    )
    return (np.exp(local_estimate + (paper - local_estimate) * reliability) - 2).clip(0, 300)
