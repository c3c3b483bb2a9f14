"""Train the watermark network on simulated photographs."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from archivetool.analyses.watermarks import MODEL
from archivetool.analyses.watermarks.features import compute_features
from archivetool.analyses.watermarks.network import WatermarkNetwork
from archivetool.inference.predictor import load_weights
from archivetool.inference.weights import Weights
from archivetool.simulation.paper.photograph import SourceImages
from archivetool.training.batches import SamplePool
from archivetool.training.chain_lines.samples import read_training_images
from archivetool.training.loop import ScoreFunction, train_network
from archivetool.training.plan import TrainingPlan
from archivetool.training.reference import is_trainable, list_ink_pairs, list_layout_pages
from archivetool.training.watermarks.compositing import TrainingBatch, compose_photographs
from archivetool.training.watermarks.layers import draw_layers

STEPS = 20_000
LEARNING_RATE = 5e-3
BATCH_SIZE = {"cpu": 6, "cuda": 128}
POOL_CAPACITY = 2500


def train_watermark_network(
    plan: TrainingPlan,
    sources: SourceImages,
    initial_weights: Weights | None = None,
    *,
    learning_rate: float = LEARNING_RATE,
    sample_labelled_batch: Callable[[int], TrainingBatch] | None = None,
    score: ScoreFunction | None = None,
) -> None:
    """Write `plan.out`. With `sample_labelled_batch`, half of each batch comes from it."""
    torch.manual_seed(plan.seed)
    network = WatermarkNetwork()
    if initial_weights:
        load_weights(network, initial_weights)
    batch_size = BATCH_SIZE[plan.torch_device.type] // (2 if sample_labelled_batch else 1)

    def build_inputs(*layers: Tensor) -> tuple[Tensor, Tensor]:
        batches = [compose_photographs(*layers)]
        if sample_labelled_batch:
            batches.append(sample_labelled_batch(batch_size))
        pixels, targets = (torch.cat(tensors) for tensors in zip(*batches, strict=True))
        return compute_features(pixels), targets

    @cache
    def draw_cached_layers(index: int) -> tuple[np.ndarray, ...]:
        return draw_layers(np.random.default_rng([plan.seed, index]), sources)

    def make_sample(rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        # Without workers, drawing new layers for every sample would take a third of the time.
        if plan.worker_count:
            return draw_layers(rng, sources)
        return draw_cached_layers(int(rng.integers(POOL_CAPACITY)))

    with SamplePool(make_sample, POOL_CAPACITY, plan) as pool:
        train_network(
            network,
            lambda _: pool.sample(batch_size),
            binary_cross_entropy_with_logits,
            plan,
            metadata={"model": MODEL},
            learning_rate=learning_rate,
            score=score,
            augment=build_inputs,
        )


def read_source_images(data: Path | None) -> SourceImages:
    """Return the trainable ink and pages under `data`. No page shows a watermark."""
    if not data:
        return SourceImages()
    paths = [
        *(page for page, labels in list_layout_pages(data) if is_trainable(page, labels)),
        *(image for image, _ in list_ink_pairs(data)),
        *sorted((data / "ordinary/training/images").glob("*/*/*")),
    ]
    pages = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
    ink_sources = read_training_images(data).source_images
    return SourceImages(
        [page for page in pages if page is not None], ink_sources.inks, ink_sources.prints
    )
