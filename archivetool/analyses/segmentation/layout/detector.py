"""Runs the layout model on an image."""

import cv2
import numpy as np

from archivetool.analyses.segmentation import LAYOUT
from archivetool.analyses.segmentation.layout.networks import (
    PAGE_SIDE_PX,
    TOTAL_STRIDE_PX,
    LayoutModel,
    compute_ornament_scale,
    normalize_images,
)
from archivetool.analyses.segmentation.layout.ornaments import extract_ornaments
from archivetool.analyses.segmentation.layout.page_refinement import resolve_undecided_cells
from archivetool.analyses.segmentation.layout.pages import extract_pages
from archivetool.analyses.segmentation.layout.review import review_ornaments, review_pages
from archivetool.analyses.segmentation.layout.shapes import DetectedOrnament, Layout
from archivetool.inference.predictor import Predictor, load_weights
from archivetool.inference.weights import select_weights
from archivetool.options import Options

ORNAMENT_SCALES = (1.0, 0.7)
"""Large letters and flourishes resemble initials at one scale, but seldom at two."""
MIN_ORNAMENT_CONFIDENCE = 0.8


class LayoutDetector:
    def __init__(self, options: Options) -> None:
        model = LayoutModel()
        load_weights(model, select_weights(LAYOUT, options.weights))
        self._page_predictor = Predictor(model.page, options, normalize_images)
        self._ornament_predictor = Predictor(model.ornaments, options, normalize_images)

    def detect(self, rgb: np.ndarray) -> Layout:
        """Return the pages and ornaments of `rgb`, in its pixels."""
        size = np.array(rgb.shape[1::-1])
        views = _resize_for_ornaments(rgb)
        square = cv2.resize(views[0], (PAGE_SIDE_PX,) * 2, interpolation=cv2.INTER_AREA)
        page_logits = self._predict_page_logits(square)
        resolved_logits = np.stack(
            [resolve_undecided_cells(page_logits[0], square), page_logits[1]]
        )
        pages = extract_pages(resolved_logits, size)
        candidates = extract_ornaments(self._predict_ornament_logits(views), size)
        candidates = [candidate for candidate in candidates if _is_on_page(candidate, pages)]
        return Layout(
            pages,
            [
                candidate
                for candidate in candidates
                if candidate.confidence >= MIN_ORNAMENT_CONFIDENCE
            ],
            review_pages(resolved_logits) + review_ornaments(candidates, size),
        )

    def _predict_page_logits(self, square: np.ndarray) -> np.ndarray:
        """Return the page network's mean logits on `square` and on its mirror image."""
        logits, mirrored = self._page_predictor(np.stack([square, square[:, ::-1]]))
        return (logits + mirrored[..., ::-1]) / 2

    def _predict_ornament_logits(self, views: list[np.ndarray]) -> np.ndarray:
        """Return the ornament network's mean logits on `views`, at the first one's size."""
        outputs = [self._ornament_predictor(view[None])[0] for view in views]
        size = outputs[0].shape[:0:-1]
        return np.mean(
            [[cv2.resize(plane, size) for plane in output] for output in outputs], axis=0
        )


def _resize_for_ornaments(rgb: np.ndarray) -> list[np.ndarray]:
    """Return `rgb` at each of `ORNAMENT_SCALES`, with sides that the network's stride divides."""
    size = np.array(rgb.shape[1::-1])
    views = []
    for scale in np.multiply(ORNAMENT_SCALES, compute_ornament_scale(size)):
        cell_counts = (size * scale / TOTAL_STRIDE_PX).round().clip(1).astype(int)
        views.append(
            rgb := cv2.resize(rgb, cell_counts * TOTAL_STRIDE_PX, interpolation=cv2.INTER_AREA)
        )
    return views


def _is_on_page(ornament: DetectedOrnament, pages: list[np.ndarray]) -> bool:
    """Return whether the centre of `ornament` is on a page, and not on a chart or a facing page."""
    centre = ornament.polygon.mean(axis=0).tolist()
    tolerance = -0.1 * np.ptp(ornament.polygon, axis=0).min()
    return any(
        cv2.pointPolygonTest(page.astype(np.float32), centre, True) >= tolerance for page in pages
    )
