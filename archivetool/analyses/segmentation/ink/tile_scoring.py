"""Score tiles with the ink network. A score is a logit encoded in one byte."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from archivetool.analyses.segmentation.ink.features import BLACK_LEVEL
from archivetool.analyses.segmentation.ink.local_inks import darken_red_ink, find_dense_hairlines
from archivetool.analyses.segmentation.ink.network import STRIDE_PX
from archivetool.analyses.segmentation.ink.page_profile import PageProfile
from archivetool.analyses.segmentation.ink.tiled_inference import suppress_components_without_core
from archivetool.inference.predictor import Predictor

ZERO_LOGIT_SCORE, SCORES_PER_LOGIT = 128, 12
STROKE_WIDTHS_PX, EDGE_LOGITS = (2.2, 3.0), (0.2, -0.4)
"""The logit at which a stroke ends, interpolated by the page's full-size stroke width. The training
masks include a stroke's edge pixels, which would double the area of fine writing."""
CONTRASTS, CORE_LOGITS = (0.15, 0.5), (1.0, 3.7)
"""A connected mark is ink only if some pixel of it reaches this logit, interpolated by the page's
contrast. That keeps hairlines and drops specks of show-through. Faint writing scores less."""
MAX_BLANK_DARKNESS = 0.15
"""A tile is not scored if no pixel is darker than this fraction of the page's ink contrast."""
MAX_ENLARGED_STROKE_PX, MAX_ENLARGED_PIXELS = 2.6, 700_000
"""An image with finer strokes and fewer pixels than these is also scored at `ENLARGEMENT`."""
ENLARGEMENT = 1.5


@dataclass
class PixelCounts:
    """Pixels at the working scale, summed over the tiles of one image."""

    total: int = 0
    ink: int = 0
    rejected: int = 0
    """Pixels over the threshold in marks that have no core."""


def encode_logits(logits: Tensor, *_inputs: Tensor) -> Tensor:
    """Return (count, 1, height, width) `logits` as (count, height, width) scores."""
    scores = logits[:, 0].mul(SCORES_PER_LOGIT).add_(ZERO_LOGIT_SCORE + 0.5)
    return scores.clamp_(0, 255).to(torch.uint8)


def predict_logits(predictor: Predictor, tiles: np.ndarray, contrast: float) -> np.ndarray:
    """Return the logit of each pixel of a stack of RGB `tiles` with the given ink `contrast`."""
    scores = _predict_scores(predictor, tiles, contrast)
    return (scores - np.float32(ZERO_LOGIT_SCORE)) / SCORES_PER_LOGIT


class TileScorer:
    """Scores the tiles of one image, which has `profile` and `pixel_count` pixels."""

    def __init__(self, predictor: Predictor, profile: PageProfile, pixel_count: int) -> None:
        self._predictor, self._profile = predictor, profile
        stroke_px = (profile.stroke_px or np.inf) * profile.reduction
        is_enlarged = stroke_px < MAX_ENLARGED_STROKE_PX and pixel_count < MAX_ENLARGED_PIXELS
        self._zooms = (1, ENLARGEMENT) if is_enlarged else (1,)
        self.threshold = _encode_logit(np.interp(stroke_px, STROKE_WIDTHS_PX, EDGE_LOGITS))
        """Ink has scores above this."""
        self._core_threshold = _encode_logit(np.interp(profile.contrast, CONTRASTS, CORE_LOGITS))
        self.counts = PixelCounts()

    def score_tiles(self, tiles: np.ndarray) -> np.ndarray:
        """Return the scores of a stack of RGB `tiles` at the working scale."""
        tiles = ~tiles if self._profile.is_negative else tiles
        scores = np.zeros(tiles.shape[:3], np.uint8)
        self.counts.total += scores.size
        indices = [index for index, tile in enumerate(tiles) if not self._is_blank(tile)]
        if not indices:
            return scores
        tiles = np.stack([darken_red_ink(tiles[index]) for index in indices])
        contrast = self._profile.contrast
        views = [_predict_scores(self._predictor, tiles, contrast, zoom) for zoom in self._zooms]
        scores[indices] = views[0] if len(views) == 1 else np.mean(views, axis=0).round()
        for index, tile in zip(indices, tiles, strict=True):
            self._refine_scores(scores[index], tile)
        return scores

    def _refine_scores(self, scores: np.ndarray, tile: np.ndarray) -> None:
        """Remove the marks without a core from the `scores` of `tile`, and add dense hairlines."""
        marks = scores > self.threshold
        suppress_components_without_core(
            scores, marks, scores > self._core_threshold, self.threshold
        )
        scores[find_dense_hairlines(tile, scores > self.threshold)] = _encode_logit(CORE_LOGITS[-1])
        ink_mask = scores > self.threshold
        self.counts.ink += np.count_nonzero(ink_mask)
        self.counts.rejected += np.count_nonzero(marks > ink_mask)

    def _is_blank(self, tile: np.ndarray) -> bool:
        """Return whether no pixel of `tile` is much darker than its neighbourhood."""
        for view in (np.ascontiguousarray(tile[::8]), tile):  # most tiles fail on a few rows
            green = cv2.extractChannel(view, 1)
            paper = cv2.blur(green, (31, 31))
            limit = MAX_BLANK_DARKNESS * self._profile.contrast * (int(paper.min()) + BLACK_LEVEL)
            if cv2.subtract(paper, green).max() > limit:
                return False
        return True


def _encode_logit(logit: float) -> int:
    return round(ZERO_LOGIT_SCORE + SCORES_PER_LOGIT * logit)


def _predict_scores(
    predictor: Predictor, tiles: np.ndarray, contrast: float, zoom: float = 1
) -> np.ndarray:
    """Return the network's scores for `tiles`, which it sees enlarged by `zoom`."""
    size = tiles.shape[2:0:-1]
    if zoom != 1:
        tiles = np.stack(
            [cv2.resize(tile, None, None, zoom, zoom, cv2.INTER_CUBIC) for tile in tiles]
        )
    height, width = tiles.shape[1:3]
    padding = (0, -height % STRIDE_PX, 0, -width % STRIDE_PX)
    if any(padding):
        tiles = np.stack(
            [cv2.copyMakeBorder(tile, *padding, cv2.BORDER_REPLICATE) for tile in tiles]
        )
    scores = predictor(tiles, np.full(len(tiles), contrast, np.float32))[:, :height, :width]
    return scores if zoom == 1 else np.stack([cv2.resize(plane, size) for plane in scores])
