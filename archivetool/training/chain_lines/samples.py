"""Labelled training images for chain lines: simulated sheets and real pages without lines."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from archivetool.analyses.chain_lines.features import SPACING_RANGE_PX, WORKING_SPACING_PX
from archivetool.simulation.paper.documents import augment_negative_page, simulate_document
from archivetool.simulation.paper.mould import SIDE_MM, Mould
from archivetool.simulation.paper.photograph import SheetImage, SourceImages, simulate_photograph
from archivetool.simulation.paper.structure import View
from archivetool.simulation.random_fields import Shape, sample_log_uniform
from archivetool.training.reference import (
    is_held_out,
    is_trainable,
    list_ink_pairs,
    list_layout_pages,
    list_manuscript_pages,
)

LAID_FRACTION = 0.63
CROSSWISE_FRACTION = 0.06
"""The fraction of windows with horizontal chain lines, which the network must not report."""
REGULAR_MOULD_FRACTION = 0.25
DOCUMENT_FRACTION = 0.45
"""The fraction of simulated samples from `simulate_document`, instead of `simulate_photograph`."""
REAL_NEGATIVE_FRACTION = 0.28
"""The fraction of the samples without chain lines that show a real negative page."""


class TrainingImages(NamedTuple):
    """The real images that samples are made from."""

    source_images: SourceImages = SourceImages()
    negative_pages: Sequence[np.ndarray] = ()
    """Newspapers, registers and other pages whose layout resembles chain lines."""


def read_training_images(data: Path | None, *, include_held_out: bool = False) -> TrainingImages:
    """Read the trainable images under `data`, which has the layout of the reference data.

    A fifth of the negative titles are read only with `include_held_out`, so that the classifier
    is fitted on pages that the network has not seen.
    """
    if not data:
        return TrainingImages()
    trainable = [page for page, labels in list_layout_pages(data) if is_trainable(page, labels)]
    woodcuts = sorted((data / "woodcuts").glob("*.jpg"))
    source_images = SourceImages(
        [_read_grey(page) for page in list_manuscript_pages(data, training=True)],
        [_extract_ink(_read_grey(page)) for page in trainable[::3]]
        + [cv2.blur(~_read_grey(mask_path), (2, 2)) for _, mask_path in list_ink_pairs(data)],
        [_extract_ink(cv2.pyrDown(_read_grey(path))) for path in woodcuts],
    )
    negative_pages = [
        _read_grey(path)
        for path in sorted((data / "ordinary/training/images").glob("*/*/*"))
        if include_held_out or path.parts[-3] != "newspapers" or not is_held_out(path.parent.name)
    ]
    return TrainingImages(source_images, negative_pages)


def _read_grey(path: Path) -> np.ndarray:
    pixels = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    assert pixels is not None, path
    return pixels


def _extract_ink(page: np.ndarray) -> np.ndarray:
    """Return the ink coverage of `page` without its paper, whose chain lines are unlabelled."""
    page = page[tuple(slice(side // 12, -side // 12) for side in page.shape)]
    paper = cv2.blur(cv2.dilate(page, np.ones((25, 25), np.uint8)), (41, 41))
    darkness = 1 - page / np.maximum(paper, 1, dtype=np.float32)
    full_darkness = max(float(np.quantile(darkness, 0.97)), 0.4)
    return (((darkness - 0.14) / (full_darkness - 0.14)).clip(0, 1) * 255).astype(np.uint8)


def simulate_window(rng: np.random.Generator, shape: Shape, images: TrainingImages) -> SheetImage:
    """Return a sample as the network sees it in the pyramid search or in the refinement."""
    if rng.random() < 0.55:
        spacing_px, skew = WORKING_SPACING_PX * rng.lognormal(0, 0.1), rng.normal(0, 0.8)
    else:
        spacing_px = sample_log_uniform(rng, *SPACING_RANGE_PX)
        skew = rng.uniform(-21, 21) if rng.random() < 0.4 else rng.normal(0, 2)
    if rng.random() < CROSSWISE_FRACTION:
        spacing_px *= sample_log_uniform(rng, 0.8, 3)
        sheet = simulate_sample(rng, shape[::-1], spacing_px, skew, True, images)
        return SheetImage(sheet.pixels.T, [], True, None if sheet.paper is None else sheet.paper.T)
    return simulate_sample(rng, shape, spacing_px, skew, rng.random() < LAID_FRACTION, images)


def _sample_mould(rng: np.random.Generator) -> Mould:
    """Return a random mould. Some are as regular as ruling, as some real moulds are."""
    mould = Mould.random(rng)
    if rng.random() >= REGULAR_MOULD_FRACTION:
        return mould
    even_mm = mould.chain_mm[0] + np.arange(len(mould.chain_mm)) * mould.spacing_mm
    chain_mm = even_mm + rng.normal(0, sample_log_uniform(rng, 0.04, 0.3), len(even_mm))
    return replace(mould, chain_mm=chain_mm, chain_bend_mm=mould.chain_bend_mm * np.float32(0.4))


def simulate_sample(
    rng: np.random.Generator,
    shape: Shape,
    spacing_px: float,
    skew_degrees: float,
    has_chain_lines: bool,
    images: TrainingImages,
) -> SheetImage:
    """Return an image of `shape` whose chain lines, if any, are near-vertical."""
    mould = _sample_mould(rng)
    px_per_mm, offset_mm = spacing_px / mould.spacing_mm, tuple(rng.normal(0, 35, 2))
    keystone = tuple(rng.normal(0, 4e-4 if rng.random() < 0.2 else 3e-5, 2))
    bow_per_mm = rng.normal(0, 1e-3 if rng.random() < 0.1 else 1e-4)
    view = View(shape, px_per_mm, skew_degrees, offset_mm, keystone, bow_per_mm)
    simulate = simulate_document if rng.random() < DOCUMENT_FRACTION else simulate_photograph
    if has_chain_lines:
        if simulate is simulate_photograph and rng.random() < 0.3:
            edge_mm = SIDE_MM / 2 + offset_mm[0] + shape[1] / px_per_mm * rng.uniform(0.2, 0.4)
            mould = mould.add_narrow_interval(rng, edge_mm)
        return simulate(rng, mould, view, images.source_images)
    if images.negative_pages and rng.random() < REAL_NEGATIVE_FRACTION:
        return augment_negative_page(rng, images.negative_pages, shape, skew_degrees)
    return simulate(rng, None, view, images.source_images)
