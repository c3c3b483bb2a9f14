"""Samples, augmentation and loss of the page network."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits

from archivetool.analyses.segmentation.layout.networks import (
    PAGE_CELL_PX,
    PAGE_SIDE_PX,
    normalize_images,
)
from archivetool.simulation.pages.captures import (
    FRAME_SHAPE,
    WHOLE_FRAME,
    Capture,
    reframe_capture,
    simulate_capture,
)
from archivetool.simulation.pages.labelled_page import (
    compute_coverage,
    crop_randomly,
    resize_image,
    shrink_polygon,
)
from archivetool.simulation.pages.leaf_textures import LeafLibrary
from archivetool.simulation.random_fields import choose_item
from archivetool.training.segmentation.layout_augmentation import (
    jitter_photometry,
    sample_flags,
    sample_uniform,
    warp_planes,
)
from archivetool.training.segmentation.layout_data import LayoutData

CORE_SCALE = 0.8
CLOSE_VIEW_FRACTION = 0.05
TRANSPOSED_FRACTION = 0.06


class PageSampler:
    """Generates a frame with its page and core planes; `real_fraction` are real."""

    def __init__(self, data: LayoutData, real_fraction: float) -> None:
        pages = [*data.pages, *data.newspapers, *data.other_pages]
        self._library = LeafLibrary.extract([*pages, *data.other_pages], data.photographs)
        openings = [page for page in pages if len(page.pages or []) > 1]
        self._outlined = [page for page in [*pages, *openings, *data.other_pages] if page.pages]
        self._close_views = [*data.handwriting, *self._library.leaves[::4]]
        self._real_fraction = real_fraction

    def __call__(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        frame, pages = self._sample_capture(rng)
        cores = [shrink_polygon(page.clip(0, PAGE_SIDE_PX), CORE_SCALE) for page in pages]
        planes = [compute_coverage(FRAME_SHAPE, group, PAGE_CELL_PX) for group in (pages, cores)]
        targets = cv2.merge(planes)
        if rng.random() < TRANSPOSED_FRACTION:
            frame, targets = cv2.transpose(frame), cv2.transpose(targets)
        return frame, targets

    def _sample_capture(self, rng: np.random.Generator) -> Capture:
        if self._close_views and rng.random() < CLOSE_VIEW_FRACTION:
            view = crop_randomly(rng, choose_item(rng, self._close_views), 0.4)
            return Capture(resize_image(view, FRAME_SHAPE), [WHOLE_FRAME])
        if self._outlined and rng.random() < self._real_fraction:
            return reframe_capture(rng, choose_item(rng, self._outlined))
        return simulate_capture(rng, self._library)


def augment_batch(frames: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Flip, crop and relight a batch of samples; return the network's input and its targets."""
    flips = torch.cat([sample_flags(frames, 0.5), sample_flags(frames, 0.1)], 1).flatten(1)
    scales = 1 - sample_uniform(frames, 0, 0.2, 2).flatten(1) ** 2
    shifts = (1 - scales) * sample_uniform(frames, -1, 1, 2).flatten(1)
    scales = torch.where(flips, -scales, scales)
    frames, targets = (
        warp_planes(planes.permute(0, 3, 1, 2), scales, shifts, planes.shape[1])
        for planes in (frames, targets)
    )
    frames = jitter_photometry(frames, film_probability=0.14, min_film_white=1.03)
    return normalize_images(frames.permute(0, 2, 3, 1)), targets / 255


def compute_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy, with more weight near the outlines, where the errors are."""
    page_errors, core_errors = binary_cross_entropy_with_logits(
        logits, targets, reduction="none"
    ).unbind(1)
    local_fraction = avg_pool2d(targets[:, 0], 7, 1, 3, count_include_pad=False)
    page_weights = 2 + 12 * local_fraction * (1 - local_fraction)
    # The gap between two cores is narrow, but missing it merges two pages.
    cores = targets[:, 1]
    is_between = [
        (cores.cummax(axis).values > 0.5) & (cores.flip(axis).cummax(axis).values.flip(axis) > 0.5)
        for axis in (1, 2)
    ]
    core_weights = 1 + 3 * (is_between[0] | is_between[1]) * (1 - cores)
    return (page_weights * page_errors + core_weights * core_errors).mean()


def measure_accuracy(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean IoU of the page masks and of the cores, in per cent."""
    predicted, expected = logits > 0, targets > 0.5
    unions = (predicted | expected).sum((2, 3)).clamp(min=1)
    return 100 * ((predicted & expected).sum((2, 3)) / unions).mean()
