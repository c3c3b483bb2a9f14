"""Estimate the rotation of a sheet, modulo 90 degrees, from the spectrum of its image.

Chain lines, laid lines, edges and rows of text all follow the sheet's two axes, and each puts its
energy on one radius of the spectrum.
"""

import cv2
import numpy as np

from archivetool.analyses.chain_lines.features import compute_local_contrast
from archivetool.analyses.chain_lines.views import View

SPECTRUM_SIDE_PX = 512
MIN_RADIUS_BINS = 24
NETWORK_RANGE_DEGREES = 14
"""The network finds lines within this angle of a search axis, with a margin for perspective."""
SNAP_DEGREES = 7
"""A smaller rotation is reported as zero, so that the search does not resample the image."""
MIN_PEAK_DEVIATIONS = 5


def estimate_rotations(view: View) -> list[float]:
    """Return one or two likely rotations of the sheet in `view`, in radians, best first."""
    pixels = view.resize(min(SPECTRUM_SIDE_PX / max(view.pixels.shape), 1)).pixels
    texture = np.zeros((SPECTRUM_SIDE_PX, SPECTRUM_SIDE_PX), np.float32)
    height, width = pixels.shape
    if min(height, width) < 16:
        return [0]
    taper = np.sqrt(cv2.createHanningWindow((width, height), cv2.CV_32F))
    texture[:height, :width] = compute_local_contrast(pixels).clip(-2.5, 2.5) * taper
    spectrum = cv2.magnitude(*cv2.split(cv2.dft(texture, flags=cv2.DFT_COMPLEX_OUTPUT)))
    radius = SPECTRUM_SIDE_PX // 2
    polar = cv2.warpPolar(
        np.fft.fftshift(spectrum), (radius, 720), (radius, radius), radius, cv2.INTER_LINEAR
    )[:360, MIN_RADIUS_BINS:]
    power = np.square(polar / (polar.mean(axis=0) + 1e-6)).clip(0, 12).mean(axis=1)
    folded = np.tile(power.reshape(2, 180).sum(axis=0), 3)[None]
    peaks = (cv2.GaussianBlur(folded, (0, 0), 1.5) - cv2.GaussianBlur(folded, (0, 0), 12))[
        0, 180:360
    ]
    degrees = (np.arange(180) / 2 + 45) % 90 - 45
    rotations: list[float] = []
    threshold = MIN_PEAK_DEVIATIONS * 1.48 * np.median(np.abs(np.diff(peaks[::4]))) / np.sqrt(2)
    for _ in range(2):
        if peaks.max() <= threshold:
            break
        angle = degrees[peaks.argmax()]
        rotations.append(0 if abs(angle) <= SNAP_DEGREES else float(angle))
        peaks[np.abs((degrees - rotations[-1] + 45) % 90 - 45) <= NETWORK_RANGE_DEGREES] = 0
    return np.radians(rotations or [0, 45]).tolist()
