"""Tamrin and Cheriet's segmentation by backpropagation, which needs no weights.

The paper gives the clustering, and Otsu's threshold to make a mask of it. Which clusters are the
page, an ornament or the writing it leaves open; those rules are ours.
"""

from collections.abc import Sequence

import numpy as np

from archivetool.analyses.segmentation.ink.background import clear_background, find_dark_background
from archivetool.analyses.segmentation.ink.segmenter import InkResult, get_overview_reduction
from archivetool.analyses.segmentation.layout.shapes import Layout
from archivetool.analyses.segmentation.masks import Mask
from archivetool.analyses.segmentation.unsupervised.ink import find_ink
from archivetool.analyses.segmentation.unsupervised.layout import find_layout
from archivetool.inference.device import select_device
from archivetool.interfaces import Image
from archivetool.options import Options


class UnsupervisedSegmenter:
    def __init__(self, options: Options) -> None:
        self._device = select_device(options.device)

    def detect_layout(self, overview: np.ndarray) -> Layout:
        return find_layout(overview, self._device)

    def segment_ink(
        self, image: Image, overview: np.ndarray, page_polygons: Sequence[np.ndarray]
    ) -> InkResult:
        bands = clear_background(
            find_ink(image, overview, self._device),
            find_dark_background(overview, page_polygons),
            get_overview_reduction(image, overview),
        )
        return InkResult(Mask(bands, image.width, image.height), [])
