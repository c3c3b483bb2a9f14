"""Find pages and ornaments without labels, by clustering colour and ink density."""

import cv2
import numpy as np
import torch
from scipy.ndimage import binary_fill_holes

from archivetool.analyses.segmentation.ink.stroke_estimation import compute_otsu_threshold
from archivetool.analyses.segmentation.layout.pages import fit_page_polygons
from archivetool.analyses.segmentation.layout.shapes import (
    DetectedOrnament,
    Layout,
    iterate_components,
    simplify_outline,
    trace_outline,
)
from archivetool.analyses.segmentation.unsupervised.clustering import Clustering
from archivetool.imaging.resample import reduce_by, rescale_points
from archivetool.imaging.sheet import find_sheet_regions

VIEW_PIXELS = 40_000
SUPERPIXEL_PX = 6
MAX_PAPER_DISTANCE = 0.16
"""The largest Lab distance of a paper cluster from the colour of the frame's centre."""
MIN_PAGE_FRACTION = 0.14
FINE_VIEW_FACTOR = 4
"""Text lines are resolved at this multiple of the view's size."""
WORD_PX, LINE_PX = 11, 17
"""At that size: the width that bridges letters, and a height that spans a line gap."""
MIN_SOLIDITY = 0.25
"""The lower bound on Otsu's threshold, for pages without ornaments."""
MIN_ORNAMENT_FRACTION = 0.002
MAX_INITIAL_FRACTION = 0.04
MAX_INITIAL_ASPECT = 1.8


def find_layout(rgb: np.ndarray, device: torch.device) -> Layout:
    size = np.array(rgb.shape[1::-1])
    view_size = (size * np.sqrt(VIEW_PIXELS / size.prod())).round().clip(16).astype(int)
    view, scale = cv2.resize(rgb, view_size, interpolation=cv2.INTER_AREA), size / view_size
    page = _find_page_mask(view, device)
    leaves = fit_page_polygons(list(iterate_components(page)))
    return Layout(
        [rescale_points(leaf, scale) for leaf in leaves],
        [
            ornament._replace(polygon=rescale_points(ornament.polygon, scale))
            for ornament in _find_ornaments(rgb, page, device)
        ],
    )


def _build_square_kernel(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


def _convert_to_lab(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb * np.float32(1 / 255), cv2.COLOR_RGB2Lab) / np.array(
        [100, 60, 60], np.float32
    )


def _find_page_mask(view: np.ndarray, device: torch.device) -> np.ndarray:
    lab = _convert_to_lab(cv2.morphologyEx(view, cv2.MORPH_CLOSE, _build_square_kernel(3)))
    clustering = Clustering(lab[None], SUPERPIXEL_PX, device)
    colours = np.stack(
        [clustering.compute_cluster_means(plane) for plane in cv2.split(lab)], axis=-1
    )
    middle = lab[tuple(slice(side // 5, -side // 5) for side in lab.shape[:2])].reshape(-1, 3)
    paper = np.median(middle[middle[:, 0] >= np.median(middle[:, 0])], axis=0)
    is_paper = np.linalg.norm(colours - paper, axis=1) < MAX_PAPER_DISTANCE
    page = binary_fill_holes(is_paper[clustering.labels[0]]).view(np.uint8)
    page = cv2.morphologyEx(page, cv2.MORPH_OPEN, _build_square_kernel(5))
    hulls = [
        region.draw_mask(convex=True) for region in find_sheet_regions(page, MIN_PAGE_FRACTION)
    ]
    return np.any(hulls, axis=0) if hulls else np.ones(page.shape, bool)


def _find_ornaments(
    rgb: np.ndarray, page: np.ndarray, device: torch.device
) -> list[DetectedOrnament]:
    """Return the regions of `page` whose ink has no blank rows, unlike text."""
    inner = cv2.erode(page.view(np.uint8), _build_square_kernel(7), borderValue=0) > 0
    if not inner.any():
        return []
    size = np.multiply(page.shape[::-1], FINE_VIEW_FACTOR)
    grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    paper = max(np.quantile(reduce_by(grey, FINE_VIEW_FACTOR)[inner], 0.85), 1)
    rows = cv2.blur(cv2.erode(grey, np.ones((1, 5), np.uint8)), (WORD_PX, 1))
    solid = cv2.morphologyEx(rows, cv2.MORPH_CLOSE, np.ones((LINE_PX, 1), np.uint8))
    solidity = (1 - (reduce_by(solid, FINE_VIEW_FACTOR) + 1.0) / paper).clip(0) * inner
    threshold = max(compute_otsu_threshold(solidity[inner]), MIN_SOLIDITY)
    clustering = Clustering(solidity[None, ..., None], SUPERPIXEL_PX, device)
    dense = (clustering.compute_cluster_means(solidity) > threshold)[clustering.labels[0]] & inner
    dense = cv2.morphologyEx(dense.view(np.uint8), cv2.MORPH_OPEN, _build_square_kernel(5))
    dense = cv2.morphologyEx(dense, cv2.MORPH_CLOSE, _build_square_kernel(5)).view(bool)
    ornaments = []
    for shape in iterate_components(dense):
        if (area_fraction := shape.sum() / page.sum()) >= MIN_ORNAMENT_FRACTION:
            polygon = simplify_outline(cv2.convexHull(trace_outline(shape))[:, 0])
            width, height = np.ptp(polygon, axis=0)
            is_initial = (
                area_fraction < MAX_INITIAL_FRACTION and width < MAX_INITIAL_ASPECT * height
            )
            confidence = float(solidity[shape].mean())
            ornaments.append(
                DetectedOrnament("initial" if is_initial else "graphic", polygon, confidence)
            )
    return sorted(ornaments, key=lambda ornament: ornament.polygon[:, 1].min())
