"""Find an image's polarity, working scale and typical ink contrast from a few patches."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from archivetool.analyses.segmentation.ink.features import (
    MIN_CONTRAST,
    compute_darkness,
    estimate_ink_contrast,
    estimate_stroke_width_px,
)
from archivetool.analyses.segmentation.ink.polarity import MIN_NEGATIVE_SCORE, score_negative
from archivetool.analyses.segmentation.ink.stroke_estimation import (
    MAX_STROKE_PX,
    MIN_WORKING_SIDE_PX,
    compute_otsu_threshold,
    read_patches,
    select_patch_centres,
)
from archivetool.imaging.resample import choose_reduction
from archivetool.interfaces import Image

MIN_BITONAL_FRACTION = 0.995
FINE_STROKE_QUANTILE = 0.3
"""The working scale suits the finer writing of a page, not its headings."""
SOFT_STROKE_PX, MIN_RETAINED_FRACTION, MIN_RETAINED_GAIN = 3.5, 0.75, 0.2
"""Blurred writing resembles bleed-through. If the network retains less than this fraction of the
thresholded marks, the image is also halved when that gains this much. If it retains under half,
any gain is enough."""
MIN_INK_FRACTION = 0.003
MAX_FAINT_CONTRAST, FAINT_CONTRAST_FACTOR = 0.22, 0.65
"""On a page this faint the measured contrast is that of the headings, so it is lowered."""
MAX_SHOW_THROUGH_CONTRAST = 0.3
MAX_SHOW_THROUGH_LOGIT = -0.7
"""Faint marks are show-through if their mean logit is this far below that of their mirror image."""
BLANK_PAGE_CONTRAST = 0.55
"""The contrast assumed on a blank page. Show-through is far below it, and a stray note is not."""
MAX_BLANK_SIDE_PX = 4500
"""A larger image with no ink in its patches is halved, as a stray mark on it is still wide."""

PredictLogits = Callable[[np.ndarray, float], np.ndarray]
"""Maps a stack of RGB patches and an ink contrast to the ink logit of each pixel."""


class PageProfile(NamedTuple):
    """What the patches of one image show."""

    reduction: int = 1
    """The power of two by which the image is downsampled to its working scale."""
    stroke_px: float | None = None
    """The width of the finer strokes at the working scale, or None if no ink was seen."""
    contrast: float = BLANK_PAGE_CONTRAST
    retained_fraction: float = 0
    """The ink's area relative to that of the marks that a threshold finds."""
    is_show_through: bool = False
    is_bitonal: bool = False
    negative_score: float = 0

    @property
    def is_faint(self) -> bool:
        return self.contrast < MAX_FAINT_CONTRAST

    @property
    def is_negative(self) -> bool:
        return self.negative_score > MIN_NEGATIVE_SCORE


def profile_page(
    image: Image,
    overview: np.ndarray,
    page_polygons: Sequence[np.ndarray],
    predict_logits: PredictLogits,
) -> PageProfile:
    """Return the profile of `image`. `page_polygons` are in pixels of `overview`."""
    centres = select_patch_centres(image, overview, page_polygons)
    max_reduction = choose_reduction(image, MIN_WORKING_SIDE_PX)
    patches = read_patches(image, centres, 1)
    score = score_negative(patches)
    if _is_bitonal(patches):  # the paper of a 1-bit negative is mostly black
        is_black = patches.mean() < 127 and np.median(overview) < 127
        return PageProfile(is_bitonal=True, negative_score=score if is_black else -abs(score))

    def measure_at(reduction: int) -> PageProfile:
        patches = read_patches(image, centres, reduction)
        positives = ~patches if score > MIN_NEGATIVE_SCORE else patches
        profile = _measure_patches(positives, predict_logits, reduction < max_reduction)
        return profile._replace(reduction=reduction, negative_score=score)

    profile = measure_at(1)
    if profile.stroke_px is None and max(image.width, image.height) > MAX_BLANK_SIDE_PX:
        profile = measure_at(2)
    while profile.reduction < max_reduction and profile.stroke_px is not None:
        is_wide = profile.stroke_px > MAX_STROKE_PX
        is_soft = (
            profile.stroke_px > SOFT_STROKE_PX and profile.retained_fraction < MIN_RETAINED_FRACTION
        )
        if not (is_wide or is_soft):
            break
        coarser = measure_at(2 * profile.reduction)
        min_gain = MIN_RETAINED_GAIN if profile.retained_fraction > 0.5 else 0
        is_better = coarser.retained_fraction > profile.retained_fraction + min_gain
        if not (is_wide or is_better or coarser.is_show_through):
            break
        profile = coarser
    if profile.is_faint:
        return profile._replace(
            contrast=max(profile.contrast * FAINT_CONTRAST_FACTOR, MIN_CONTRAST)
        )
    return profile


def _measure_patches(
    patches: np.ndarray, predict_logits: PredictLogits, can_reduce: bool
) -> PageProfile:
    """Measure the marks that a threshold finds, then the ink that the network finds among them."""
    darkness = np.stack([compute_darkness(patch) for patch in patches])
    marks = darkness > compute_otsu_threshold(darkness)
    if not marks.any():
        return PageProfile()
    contrast, mark_px = estimate_ink_contrast(darkness[marks]), _measure_fine_strokes(marks)
    if can_reduce and mark_px >= 2 * MAX_STROKE_PX:
        return PageProfile(stroke_px=mark_px, contrast=contrast)
    logits = predict_logits(patches, contrast)
    if contrast < MAX_SHOW_THROUGH_CONTRAST:
        # The network learnt show-through as mirrored writing, so it prefers the way that reads.
        mirrored = predict_logits(patches[:, :, ::-1], contrast)[:, :, ::-1]
        if (logits - mirrored)[marks].mean() < MAX_SHOW_THROUGH_LOGIT:
            return PageProfile(is_show_through=True)
    ink = logits > 0
    if ink.mean() < MIN_INK_FRACTION:
        return PageProfile(stroke_px=mark_px) if mark_px > SOFT_STROKE_PX else PageProfile()
    return PageProfile(
        # A stain widens the threshold's strokes, and blur narrows the network's.
        stroke_px=float(np.sqrt(mark_px * _measure_fine_strokes(ink))),
        contrast=estimate_ink_contrast(darkness[ink]),
        retained_fraction=np.count_nonzero(ink) / np.count_nonzero(marks),
    )


def _measure_fine_strokes(masks: np.ndarray) -> float:
    """Return a low quantile of the stroke widths of a stack of `masks`, weighted by area."""
    widths = [estimate_stroke_width_px(mask) or 0 for mask in masks]
    areas = np.count_nonzero(masks, axis=(1, 2))
    return float(np.quantile(widths, FINE_STROKE_QUANTILE, weights=areas, method="inverted_cdf"))


def _is_bitonal(patches: np.ndarray) -> bool:
    """Return whether `patches` hold one black level, one white level and hardly anything else."""
    black, white = patches.min(), patches.max()
    fraction = np.count_nonzero((patches == black) | (patches == white)) / patches.size
    return bool(black < 64 and white > 191 and fraction >= MIN_BITONAL_FRACTION)
