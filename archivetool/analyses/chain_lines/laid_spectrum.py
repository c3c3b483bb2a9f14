"""Measures laid lines without chain lines, from the power spectrum of a page's bare paper.

Laid lines give one peak, near an image axis. Everything else that is periodic gives several: the
wire mesh of machine paper and resampled JPEG blocks form a lattice, and ruling forms a comb. Rows
of text that show through also modulate the contrast along the rows, which laid lines do not.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from archivetool.analyses.chain_lines.bare_paper import (
    HIGH_PASS_SIDE_PX,
    BarePaper,
    extract_bare_paper,
)
from archivetool.imaging.resample import choose_reduction
from archivetool.interfaces import Image
from archivetool.records.base import Point
from archivetool.records.chain_lines import LaidLines, Leaf, Orientation
from archivetool.records.laid_candidate import LaidCandidate

MIN_SIDE_PX = 1200
"""The level that is analysed is the smallest whose longer side is at least this long."""
LINES_PER_SIDE = (72, 520)
"""The range of laid lines along the longer side: from 1.3 mm on 94 mm, to 0.9 mm on 470 mm."""
MIN_PERIOD_PX = 2.6
WINDOWS_PER_SIDE = 8
MIN_WINDOW_PX = 64
MIN_WINDOW_COVERAGE = 0.25
MIN_WINDOW_COUNT = 30
JPEG_GRID_PX = 16
ANGLE_STEPS, SAMPLES_PER_BIN = 120, 2
"""The polar grid of the half plane: steps of 1.5 degrees, and of half a frequency bin."""
MAX_SKEW_DEGREES = 7.5
BASELINE_BINS = 15
PEAK_RADIUS_BINS, PEAK_RADIUS_FRACTION = 3, 0.1
"""A peak's extent: the window's main lobe, or the spread of unevenly spaced wires."""
LOG_POWER_DEVIATION = 0.42
"""The standard deviation of log(1 + x) for exponentially distributed x of mean 1."""
NOISE_PEAK_DEVIATIONS = 4
MAX_ALIAS_MARGIN = 1
"""A peak must be twice as high as any rival. Over one on its own axis, which may be an alias of
its harmonics, a lead of this much log power suffices."""
MIN_CANDIDATE_SIGNIFICANCE, MIN_SIGNIFICANCE, MIN_PROMINENCE = 3, 8, 0.4
MAX_ROW_HARMONIC, ROW_HARMONIC_TOLERANCE = 5, 0.04


class LaidPeak(NamedTuple):
    period_px: float
    orientation: Orientation
    prominence: float
    """The peak's height in log power, less that of its strongest rival and a margin."""
    significance: float
    """`prominence` in standard deviations of the spectrum's noise."""
    is_row_harmonic: bool
    """Whether it could be a harmonic of a stronger, coarser pattern, such as ruling."""

    @property
    def is_conclusive(self) -> bool:
        return self.prominence >= MIN_PROMINENCE and self.significance >= MIN_SIGNIFICANCE


def add_laid_lines(leaf: Leaf, image: Image) -> None:
    """Set `laid_lines` and `paper_type` of `leaf`, or `laid_candidate` if the evidence is weak."""
    peak = find_laid_peak(image, leaf.outline)
    if peak and peak.is_conclusive:
        leaf.laid_lines = LaidLines(period_px=peak.period_px, orientation=peak.orientation)
        leaf.paper_type = "laid"
    elif peak and peak.significance >= MIN_CANDIDATE_SIGNIFICANCE and not peak.is_row_harmonic:
        leaf.laid_candidate = LaidCandidate(
            period_px=peak.period_px,
            orientation=peak.orientation,
            significance=round(peak.significance, 1),
        )


def find_laid_peak(image: Image, outline: list[Point] | None = None) -> LaidPeak | None:
    """Return the peak most like laid lines within `outline`; None without enough bare paper."""
    reduction = choose_reduction(image, MIN_SIDE_PX)
    grey = _read_grey(image, reduction, outline)
    side_px = max(grey.shape)
    half_window_px = max(side_px // WINDOWS_PER_SIDE, MIN_WINDOW_PX) // 2
    window_px = 2 * fft.next_fast_len(half_window_px, real=True)
    if min(grey.shape) < window_px:
        return None
    paper = extract_bare_paper(grey, max(JPEG_GRID_PX // reduction, 1))
    windows = _Windows(paper.mask, window_px)
    if len(windows.weights) < MIN_WINDOW_COUNT:
        return None
    excess = windows.compute_excess(paper.texture)
    angle_indices, radius_indices = np.indices(excess.shape)
    angles, radii = angle_indices * (180 / ANGLE_STEPS), radius_indices / SAMPLES_PER_BIN
    min_radius, max_radius = np.multiply(LINES_PER_SIDE, window_px / side_px)
    is_summit = (excess == cv2.dilate(excess, np.ones((3, 3), np.uint8))) & (radii >= min_radius)
    is_eligible = is_summit & (radii <= min(max_radius, window_px / MIN_PERIOD_PX))
    is_eligible &= np.abs((angles + 45) % 90 - 45) <= MAX_SKEW_DEGREES
    index = np.unravel_index((excess * is_eligible).argmax(), excess.shape)
    if not is_eligible[index] or excess[index] <= 0:
        return None
    orientation: Orientation = "vertical" if abs(angles[index] - 90) > 45 else "horizontal"
    radius, directions = (
        _refine_radius(excess[index[0]], int(index[1])),
        np.exp(1j * np.radians(angles)),
    )
    if radius < min_radius:
        return None
    is_rival = is_summit & ~_mask_harmonics(radii * directions, radius * directions[index])
    text_row_excess = windows.compute_excess(_compute_contrast_along(paper, orientation))[index]
    noise = windows.compute_noise()
    is_collinear = np.abs((angles - angles[index] + 90) % 180 - 90) <= MAX_SKEW_DEGREES
    heights = np.array(
        [
            excess[is_rival & is_collinear].max(initial=0),
            excess[is_rival & ~is_collinear].max(initial=text_row_excess),
        ]
    )
    collinear_height, other_height = (heights - NOISE_PEAK_DEVIATIONS * noise).clip(0)
    penalty = max(collinear_height + min(collinear_height, MAX_ALIAS_MARGIN), 2 * other_height)
    prominence, period_px = float(excess[index] - penalty), window_px / radius * reduction
    is_row_harmonic = _is_harmonic(excess[index[0]], radius)
    return LaidPeak(
        round(period_px, 3), orientation, prominence, prominence / noise, is_row_harmonic
    )


def _read_grey(image: Image, reduction: int, outline: list[Point] | None) -> np.ndarray:
    """Return the bounding box of `outline` at `reduction`, as float32 on a scale of 0 to 255."""
    pixels = image.read(reduction=reduction, grey=True)
    gain = 255 / max(int(pixels.max()), 255)
    if outline:
        x, y, width, height = cv2.boundingRect(np.array(outline, np.float32).clip(0) / reduction)
        pixels = pixels[y : y + height, x : x + width]
    return pixels * np.float32(gain)


def _compute_contrast_along(paper: BarePaper, orientation: Orientation) -> np.ndarray:
    """Return the high-pass filtered gradient magnitude along lines of `orientation`."""
    is_vertical, kernel = orientation == "vertical", (HIGH_PASS_SIDE_PX, HIGH_PASS_SIDE_PX)
    contrast = np.abs(cv2.Sobel(paper.texture, cv2.CV_32F, int(not is_vertical), int(is_vertical)))
    return (
        contrast - cv2.blur(contrast, kernel) / (cv2.blur(paper.mask, kernel) + 1e-3)
    ) * paper.mask


class _Windows:
    """Half-overlapping Hann windows over the bare paper, for Welch's method."""

    def __init__(self, mask: np.ndarray, side_px: int) -> None:
        self._side_px = side_px
        taper = np.hanning(side_px + 2)[1:-1].astype(np.float32)
        self._taper = np.outer(taper, taper)
        energy = np.square(self._taper[::4, ::4])
        coverage = np.einsum("yxij,ij->yx", self._slide(mask)[..., ::4, ::4], energy) / energy.sum()
        self._is_selected = coverage >= MIN_WINDOW_COVERAGE
        self.weights = coverage[self._is_selected]

    def compute_noise(self) -> float:
        """Return the standard deviation of `compute_excess` on aperiodic texture."""
        return float(LOG_POWER_DEVIATION * np.linalg.norm(self.weights) / self.weights.sum())

    def compute_excess(self, plane: np.ndarray) -> np.ndarray:
        """Return the mean log power of `plane` above its baseline, indexed by angle and radius.

        Averaging logarithms favours what all windows share over what is strong in a few, such as
        a page's edge. The baseline is a running median along each radius, which removes the
        ridges that straight edges and streaks leave on the axes.
        """
        power = np.square(np.abs(fft.rfft2(self._slide(plane)[self._is_selected] * self._taper)))
        power = fft.fftshift(power, axes=1) / (power.mean(axis=(1, 2), keepdims=True) + 1e-12)
        background = cv2.medianBlur(cv2.medianBlur(power.mean(axis=0), 5), 5)
        background = cv2.blur(background, (7, 7)) + 1e-9
        spectrum = np.tensordot(self.weights / self.weights.sum(), np.log1p(power / background), 1)
        half = self._side_px // 2
        angles = np.linspace(0, np.pi, ANGLE_STEPS, endpoint=False)[:, None]
        radii = np.arange(half * SAMPLES_PER_BIN) / SAMPLES_PER_BIN
        x, y = radii * np.cos(angles), radii * np.sin(angles)
        x, y = np.array([np.abs(x), half + np.where(x < 0, -y, y)], np.float32)
        polar = cv2.remap(spectrum, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        baseline = ndimage.median_filter(polar[:, ::SAMPLES_PER_BIN], (1, BASELINE_BINS))
        return polar - cv2.blur(baseline.repeat(SAMPLES_PER_BIN, axis=1), (5, 1))

    def _slide(self, plane: np.ndarray) -> np.ndarray:
        step = self._side_px // 2
        padded = np.pad(plane, step // 2)
        return sliding_window_view(padded, self._taper.shape)[::step, ::step]


def _refine_radius(profile: np.ndarray, index: int) -> float:
    """Return the centroid, in bins, of the upper half of the peak at `index` of `profile`."""
    weights = (profile - profile[index] / 2).clip(0)
    labels = np.cumsum(weights == 0)
    weights *= labels == labels[index]
    return float(np.average(np.arange(len(profile)), weights=weights)) / SAMPLES_PER_BIN


def _is_harmonic(profile: np.ndarray, radius: float) -> bool:
    """Return whether `radius` is a low multiple of that of a higher peak in `profile`."""
    index = round(radius * SAMPLES_PER_BIN)
    coarse_index = int(profile[: max(index * 2 // 3, 1)].argmax())
    if not coarse_index or profile[coarse_index] <= profile[index]:
        return False
    ratio = radius / _refine_radius(profile, coarse_index)
    return ratio < MAX_ROW_HARMONIC + 0.5 and abs(ratio / round(ratio) - 1) < ROW_HARMONIC_TOLERANCE


def _mask_harmonics(points: np.ndarray, peak: complex) -> np.ndarray:
    """Return which of the complex frequencies `points` belong to `peak` or to its harmonics."""
    orders = np.rint((points / peak).real)
    tolerance = np.maximum(PEAK_RADIUS_BINS, PEAK_RADIUS_FRACTION * abs(peak) * np.abs(orders))
    return (orders != 0) & (np.abs(points - orders * peak) <= tolerance)
