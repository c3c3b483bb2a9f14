"""Load the pages that the ink model is trained and validated on."""

import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from archivetool.analyses.segmentation.ink.features import (
    compute_darkness,
    estimate_background,
    estimate_ink_contrast,
)
from archivetool.analyses.segmentation.ink.stroke_estimation import compute_otsu_threshold
from archivetool.errors import UsageError
from archivetool.simulation.ink.atlas import InkPage
from archivetool.training.labels import LabelPair, read_rgb
from archivetool.training.reference import is_trainable, list_ink_pairs, list_layout_pages
from archivetool.training.segmentation.ink_labels import read_ink_pair

READER_THREAD_COUNT = 4
VALIDATION_MODULUS = 9
"""One labelled page in this many, chosen by its name, selects the weights and is not trained on."""
CONTEST_WEIGHT = 2
"""The contests' masks agree with each other on where a stroke ends, so they are drawn more."""
THRESHOLDED_SETS = (
    # directory, fraction of the samples, least peak darkness of a stroke relative to the contrast
    ("ordinary/training/images/newspapers", 0.25, 0.3),
    ("ordinary/training/images/palm-leaves", 0.15, 0.7),
    ("ordinary/training/images/microfilm", 0.05, 0.5),
    ("woodcuts", 0.1, 0.5),
)
LAYOUT_WEIGHT, LAYOUT_MIN_PEAK = 0.45, 0.6
BOOKS_WITH_SCORED_INK = ("bnf-esp-256",)
MAX_STROKE_LENGTH_PX = 50


def load_labelled_pages(data_directory: Path) -> tuple[list[InkPage], list[InkPage]]:
    """Return the training and the validation pages among those with masks in `data_directory`."""
    pairs = list_ink_pairs(data_directory)
    if not pairs:
        raise UsageError(f"{data_directory}: no ink/*/images; see docs/training.md for the layout")

    def load_page(paths: tuple[Path, Path]) -> InkPage:
        weight = CONTEST_WEIGHT if "dibco" in paths[0].parts[-3] else 1
        return InkPage.from_arrays(*read_ink_pair(LabelPair(*paths, "")), sampling_weight=weight)

    training: list[InkPage] = []
    validation: list[InkPage] = []
    with ThreadPoolExecutor(READER_THREAD_COUNT) as executor:
        for (path, _), page in zip(pairs, executor.map(load_page, pairs), strict=True):
            (validation if is_validation_page(path) else training).append(page)
    return training, validation


def is_validation_page(image_path: Path) -> bool:
    return (
        zlib.crc32(f"{image_path.parts[-3]}/{image_path.stem}".encode()) % VALIDATION_MODULUS == 0
    )


def load_thresholded_pages(data_directory: Path) -> list[InkPage]:
    """Return the trainable pages without masks, labelled where a local threshold is reliable."""
    layout_paths = [
        path
        for path, labels in list_layout_pages(data_directory)
        if is_trainable(path, labels) and path.parent.name not in BOOKS_WITH_SCORED_INK
    ]
    groups = [(layout_paths, LAYOUT_WEIGHT, LAYOUT_MIN_PEAK)] + [
        (sorted((data_directory / directory).rglob("*.jpg")), weight, min_peak)
        for directory, weight, min_peak in THRESHOLDED_SETS
    ]
    jobs = [(path, weight / len(paths), peak) for paths, weight, peak in groups for path in paths]
    with ThreadPoolExecutor(READER_THREAD_COUNT) as executor:
        return list(executor.map(lambda job: label_by_threshold(read_rgb(job[0]), *job[1:]), jobs))


def label_by_threshold(rgb: np.ndarray, sampling_weight: float, min_peak: float) -> InkPage:
    """Return the centre of `rgb`, with strokes labelled out to half of their peak darkness.

    Marks whose peak is under `min_peak` times the page's contrast, straight rules and dark areas
    stay unlabelled. The outer part of the image, which holds the page's edges, is cut off.
    """
    margin_y, margin_x = (side // 7 for side in rgb.shape[:2])
    rgb = np.ascontiguousarray(rgb[margin_y : -margin_y or None, margin_x : -margin_x or None])
    green = cv2.merge([rgb[..., 1]] * 3)  # red ink is as dark in this channel as brown ink is
    darkness = compute_darkness(green)
    contrast = estimate_ink_contrast(darkness[darkness > compute_otsu_threshold(darkness)])
    window = np.ones((5, 5), np.uint8)
    # The closing follows the brightest paper, so plain paper has a small positive darkness.
    floor = np.maximum(cv2.blur(cv2.erode(darkness, np.ones((7, 7), np.uint8)), (7, 7)), 0)
    peak = cv2.dilate(darkness, window)
    marks = (darkness > 0.53 * peak + 0.47 * floor) & (peak > floor + 0.3 * contrast)
    ink_mask = marks & (peak > min_peak * contrast)
    paper = estimate_background(rgb[..., 1].copy())
    is_unsure = (marks & ~ink_mask) | (paper < 0.6 * np.median(paper)) | (floor > 0.5 * contrast)
    is_unsure |= (peak <= floor + 0.3 * contrast) & (darkness > floor + 0.18 * contrast)
    for shape in ((1, MAX_STROKE_LENGTH_PX), (MAX_STROKE_LENGTH_PX, 1)):
        rules = cv2.morphologyEx(marks.view(np.uint8), cv2.MORPH_OPEN, np.ones(shape, np.uint8))
        is_unsure |= cv2.dilate(rules, window) > 0
    return InkPage.from_arrays(rgb, ink_mask & ~is_unsure, is_unsure, sampling_weight)
