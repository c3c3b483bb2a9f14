"""Score an image in overlapping tiles at its working scale, and yield the mask at full size."""

import math
from collections.abc import Callable, Iterator
from itertools import batched, groupby

import cv2
import numpy as np

from archivetool.interfaces import TILE_PX, Image, Region

MARGIN_PX = 32
"""The context around each tile, at the working scale."""
MAX_TILE_PX = 4 * TILE_PX
"""The largest side of a tile at full size, which limits the memory of a band."""
MAX_BATCH_TILES = 8
ALIGNMENT_PX = 32

ScoreTiles = Callable[[np.ndarray], np.ndarray]
"""Maps a stack of RGB tiles at the working scale to a stack of scores, which exceed a threshold
on ink."""


def generate_ink_bands(
    image: Image,
    reduction: int,
    score_tiles: ScoreTiles,
    threshold: float = 0,
    area: Region | None = None,
) -> Iterator[np.ndarray]:
    """Yield the mask of `image` in bands, from top to bottom. Only `area` can hold ink.

    Neighbouring tiles of one shape are scored in batches.
    """
    area = area or Region(0, 0, image.width, image.height)
    tile_px = max(min(TILE_PX * reduction, MAX_TILE_PX), reduction)
    columns = _split_span(area.x, area.x + area.width, image.width, tile_px, reduction)
    batches = [
        batch
        for _, group in groupby(columns, key=lambda span: len(span[1]))
        for batch in batched(group, MAX_BATCH_TILES)
    ]
    for top in range(0, image.height, tile_px):
        band = np.zeros((min(tile_px, image.height - top), image.width), bool)
        start, stop = max(top, area.y), min(top + len(band), area.y + area.height)
        for rows, window_rows in _split_span(start, stop, image.height, tile_px, reduction):
            for batch in batches:
                regions = [_to_region(window, window_rows) for _, window in batch]
                tiles = np.stack([image.read(region, reduction) for region in regions])
                for (core, window), scores in zip(batch, score_tiles(tiles), strict=True):
                    if reduction > 1:  # enlarging before the threshold keeps outlines smooth
                        scores = cv2.resize(scores, None, None, reduction, reduction)
                    scores = scores[_shift(rows, window_rows.start), _shift(core, window.start)]
                    np.greater(scores, threshold, out=band[_shift(rows, top), _shift(core, 0)])
        yield band


def suppress_components_without_core(
    scores: np.ndarray, marks: np.ndarray, cores: np.ndarray, threshold: float = 0
) -> np.ndarray:
    """Mirror `scores` about `threshold`, in place, wherever they exceed it outside the connected
    components of `marks` that contain a pixel of `cores`."""
    count, labels = cv2.connectedComponents(marks.view(np.uint8))
    has_core = np.zeros(count, bool)
    has_core[labels[cores]] = True
    has_core[0] = False
    indices = np.flatnonzero(scores > threshold)
    indices = indices[~has_core[labels.ravel()[indices]]]
    scores.flat[indices] = threshold - (scores.flat[indices] - threshold)
    return scores


def _split_span(
    start: int, stop: int, size: int, tile_px: int, reduction: int
) -> list[tuple[range, range]]:
    """Divide `start` to `stop` into even cores of about `tile_px`, each with its window.

    Windows add a margin and lie within 0 to `size`. They start on the network's grid, so that a
    pixel's score does not depend on which tile holds it.
    """
    if start >= stop:
        return []
    unit, margin = ALIGNMENT_PX * reduction, MARGIN_PX * reduction
    first = start // unit * unit
    count = math.ceil((stop - first) / tile_px)
    step = math.ceil((stop - first) / count / unit) * unit
    return [
        (
            range(max(position, start), min(position + step, stop)),
            range(max(position - margin, 0), min(position + step + margin, size)),
        )
        for position in range(first, stop, step)
    ]


def _to_region(columns: range, rows: range) -> Region:
    return Region(columns.start, rows.start, len(columns), len(rows))


def _shift(span: range, origin: int) -> slice:
    return slice(span.start - origin, span.stop - origin)
