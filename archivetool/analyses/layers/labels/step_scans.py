"""Derive labels from scans taken after each step of a drawing."""

from collections.abc import Sequence

import cv2
import numpy as np

from archivetool.errors import UsageError
from archivetool.imaging.register import RegistrationError, register_images
from archivetool.imaging.resample import resize_by

MIN_DARKENING = 0.04
"""The threshold in log intensity: above scanner noise, below a faint wash."""
MIN_STEP_AGREEMENT = 0.1
"""The threshold is low because an early step has few of the final strokes."""
MAX_MARK_WIDTH_FRACTION = 1 / 8
"""A fraction of the sheet's side, used only when the first scan is not blank."""
OVERSAMPLING = 1.5
"""Scans are downsampled to at most this multiple of the cube's size."""
BACKGROUND_SIDE_PX = 512
"""The size at which the smooth paper background is estimated."""


def derive_step_labels(steps: Sequence[np.ndarray], cube_side_px: int) -> np.ndarray:
    """Return labels in the last scan's coordinates; class n is what only step n added.

    A first scan of the blank sheet adds nothing, and gets no class.
    """
    size = steps[-1].shape[1::-1]
    factor = min(OVERSAMPLING * cube_side_px / max(size), 1)
    last = cv2.cvtColor(resize_by(steps[-1], factor), cv2.COLOR_RGB2GRAY)
    labels, overlap_count, class_id = (
        np.zeros(last.shape, np.uint8),
        np.zeros(last.shape, np.uint8),
        0,
    )
    for number, scan in enumerate((resize_by(step, factor) for step in steps), 1):
        if number < len(steps):
            scan = _register_to_last_scan(scan, last, number)
        after = np.log(cv2.GaussianBlur(scan.astype(np.float32), (0, 0), 0.7) + 5)
        if number == 1:
            before = _estimate_background(after)
        darkening, before = np.maximum.reduce(cv2.split(before - after)), after
        darkening -= np.median(darkening)  # compensate for exposure differences
        marked = darkening > MIN_DARKENING
        if marked.mean() < 1e-3:
            if number > 1:
                raise UsageError(
                    f"scan {number} of --steps adds no marks; pass the scans in drawing order"
                )
            continue
        class_id += 1
        strength = darkening / np.maximum(cv2.dilate(darkening, np.ones((5, 5), np.uint8)), 1e-6)
        labels[marked & (strength > 0.5)] = class_id
        overlap_count += marked & (strength > 0.25)
    return cv2.resize(labels * (overlap_count == 1), size, interpolation=cv2.INTER_NEAREST_EXACT)


def _estimate_background(log_reflectance: np.ndarray) -> np.ndarray:
    small = resize_by(
        cv2.blur(log_reflectance, (5, 5)), min(BACKGROUND_SIDE_PX / max(log_reflectance.shape), 1)
    )
    side = int(max(small.shape) * MAX_MARK_WIDTH_FRACTION) | 1
    closed = cv2.morphologyEx(small, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    return cv2.resize(closed, log_reflectance.shape[1::-1])


def _register_to_last_scan(scan: np.ndarray, last: np.ndarray, number: int) -> np.ndarray:
    """Warp `scan` rigidly onto `last`; a featureless scan of equal size is returned as is.

    Optical flow would deform early strokes onto later ones.
    """
    try:
        registration = register_images(
            last, cv2.cvtColor(scan, cv2.COLOR_RGB2GRAY), "rigid", min_agreement=MIN_STEP_AGREEMENT
        )
    except RegistrationError as error:
        if scan.shape[:2] == last.shape:
            return scan
        raise RegistrationError(
            f"cannot register scan {number} of --steps to the last scan: {error}"
        ) from error
    return cv2.remap(
        scan,
        registration.compute_positions(),
        None,
        cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REPLICATE,
    )
