"""Compute the ink mask of an image with the trained network."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from archivetool.analyses.segmentation import INK
from archivetool.analyses.segmentation.ink.background import (
    clear_background,
    find_black_border,
    find_dark_background,
    find_detached_black,
    find_foreground_area,
)
from archivetool.analyses.segmentation.ink.network import STRIDE_PX, load_ink_network
from archivetool.analyses.segmentation.ink.page_profile import PageProfile, profile_page
from archivetool.analyses.segmentation.ink.review import list_review_notes
from archivetool.analyses.segmentation.ink.tile_scoring import (
    TileScorer,
    encode_logits,
    predict_logits,
)
from archivetool.analyses.segmentation.ink.tiled_inference import generate_ink_bands
from archivetool.analyses.segmentation.ink.torch_features import (
    compute_features,
)
from archivetool.analyses.segmentation.ink.wide_strokes import (
    COARSE_FACTOR,
    MIN_COARSE_SIDE_PX,
    add_wide_strokes,
    compute_wide_stroke_thresholds,
)
from archivetool.analyses.segmentation.masks import Mask
from archivetool.imaging.resample import choose_reduction
from archivetool.inference.predictor import Predictor
from archivetool.inference.weights import select_weights
from archivetool.interfaces import TILE_PX, Image
from archivetool.options import Options
from archivetool.records.base import Note


class InkResult(NamedTuple):
    mask: Mask
    review_notes: list[Note]


class InkSegmenter:
    """Holds the ink network that `options` selects."""

    def __init__(self, options: Options) -> None:
        network = load_ink_network(select_weights(INK, options.weights))
        alignment_px = (STRIDE_PX, STRIDE_PX)
        self._network = Predictor(network, options, compute_features, encode_logits, alignment_px)

    def segment(
        self, image: Image, overview: np.ndarray, page_polygons: Sequence[np.ndarray]
    ) -> InkResult:
        """Return the ink of `image`.

        `overview` is `image` reduced by a power of two, and `page_polygons` are in its pixels.
        """
        profile = profile_page(
            image, overview, page_polygons, partial(predict_logits, self._network)
        )
        overview = ~overview if profile.is_negative else overview
        overview_reduction = get_overview_reduction(image, overview)
        background_mask = find_dark_background(overview, page_polygons)
        area = find_foreground_area(image, background_mask, overview_reduction)
        scorer = TileScorer(self._network, profile, image.width * image.height)
        if profile.is_bitonal:
            background_mask = background_mask & ~find_detached_black(overview)
            background_mask |= find_black_border(overview)
            area = find_foreground_area(image, background_mask, overview_reduction)
            bands = generate_ink_bands(image, 1, lambda tiles: _find_black(tiles, profile), 0, area)
        else:
            bands = generate_ink_bands(
                image, profile.reduction, scorer.score_tiles, scorer.threshold, area
            )
            bands = self._add_wide_strokes(bands, image, profile)
        bands = clear_background(bands, background_mask, overview_reduction)
        mask = Mask(bands, image.width, image.height)
        return InkResult(mask, list_review_notes(profile, scorer.counts))

    def _add_wide_strokes(
        self, bands: Iterator[np.ndarray], image: Image, profile: PageProfile
    ) -> Iterator[np.ndarray]:
        reduction = max(profile.reduction * COARSE_FACTOR, choose_reduction(image, TILE_PX))
        if (
            profile.stroke_px is None
            or min(image.width, image.height) < MIN_COARSE_SIDE_PX * reduction
        ):
            return bands
        coarse_rgb = image.read(reduction=reduction)
        positive = ~coarse_rgb if profile.is_negative else coarse_rgb
        logits = predict_logits(self._network, positive[None], profile.contrast)[0]
        thresholds = compute_wide_stroke_thresholds(positive, logits > 0, profile.contrast)
        return add_wide_strokes(bands, image, thresholds, reduction, profile.is_negative)


def get_overview_reduction(image: Image, overview: np.ndarray) -> int:
    """Return the power of two by which `overview` is smaller than `image`."""
    return 1 << round(np.log2(max(image.width, image.height) / max(overview.shape[:2])))


def _find_black(tiles: np.ndarray, profile: PageProfile) -> np.ndarray:
    grey = np.stack([cv2.extractChannel(tile, 1) for tile in tiles])
    return grey > 127 if profile.is_negative else grey < 128
