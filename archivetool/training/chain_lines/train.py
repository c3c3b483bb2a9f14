"""Train the chain-line network on a pool of simulated samples."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from archivetool.analyses.chain_lines import MODEL
from archivetool.analyses.chain_lines.features import (
    CELL_PX,
    compute_features,
    compute_local_contrast,
)
from archivetool.analyses.chain_lines.network import ChainLineNetwork
from archivetool.inference.predictor import load_weights
from archivetool.inference.weights import Weights
from archivetool.simulation.paper.photograph import SheetImage
from archivetool.simulation.random_fields import Shape, choose_item
from archivetool.training.batches import SamplePool
from archivetool.training.loop import train_network
from archivetool.training.plan import TrainingPlan

Sampler = Callable[[np.random.Generator, Shape], SheetImage]
STEPS = 18_000
LEARNING_RATE = 3e-3
BATCH_SIZES = {"cpu": 4, "cuda": 32}
POOL_CAPACITY = 6000
SAMPLE_SHAPE = (512, 448)
CROP_SHAPES = [SAMPLE_SHAPE, SAMPLE_SHAPE, (448, 384), (320, 448), (512, 304), (192, 448)]
"""Batches are cropped to several shapes, so that the network does not learn the image size."""
FEATURE_STEPS, TARGET_STEPS = 36, 127
"""The quantisation steps per unit with which the pool stores features and targets as bytes."""
INVERTED_FRACTION = 0.2
TARGET_SIGMA_PX = 2.0
LINE_WEIGHT = 12
"""Lines cover few cells, so their loss is weighted above that of the paper mask."""


def train_compact_network(
    plan: TrainingPlan,
    sample: Sampler,
    start: Weights | None = None,
    learning_rate: float = LEARNING_RATE,
    score: Callable[[Weights], float] | None = None,
) -> None:
    """Train on images from `sample`, beginning with the weights `start` if they are given."""
    torch.manual_seed(plan.seed)
    network = ChainLineNetwork()
    if start:
        load_weights(network, start)
    with SamplePool(partial(encode_sample, sample=sample), POOL_CAPACITY, plan) as pool:
        pool.fill(POOL_CAPACITY // 10)
        train_network(
            network,
            partial(make_batch, pool=pool, batch_size=BATCH_SIZES[plan.torch_device.type]),
            compute_loss,
            plan,
            metadata={"model": MODEL},
            learning_rate=learning_rate,
            score=score,
        )


def encode_sample(rng: np.random.Generator, sample: Sampler) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and the target of one image from `sample`, as signed bytes."""
    sheet, inverted = sample(rng, SAMPLE_SHAPE), rng.random() < INVERTED_FRACTION
    grey = np.ascontiguousarray(sheet.pixels, np.float32) * (-1 if inverted else 1)
    features = compute_features(grey, compute_local_contrast(grey)) * FEATURE_STEPS
    target = build_target(sheet, inverted) * TARGET_STEPS
    return np.rint(features).astype(np.int8), np.rint(target).astype(np.int8)


def make_batch(rng: np.random.Generator, pool: SamplePool, batch_size: int) -> list[Tensor]:
    """Return features and targets from `pool`, with one random crop and flip."""
    features, targets = pool.sample(batch_size)
    crop_shape = choose_item(rng, CROP_SHAPES)
    for axis, side, crop, cell in zip((2, 3), SAMPLE_SHAPE, crop_shape, CELL_PX, strict=True):
        first_cell = int(rng.integers((side - crop) // cell + 1))
        features = features.narrow(axis, first_cell * cell, crop)
        targets = targets.narrow(axis, first_cell, crop // cell)
        if rng.random() < 0.5:
            features, targets = features.flip(axis), targets.flip(axis)
    return [features / FEATURE_STEPS, targets / TARGET_STEPS]


def build_target(sheet: SheetImage, inverted: bool) -> np.ndarray:
    """Return per-cell targets for bright wire, dark wire and paper; negative means unlabelled."""
    y, x = (
        (np.arange(side // cell) + 0.5) * cell - 0.5
        for side, cell in zip(sheet.pixels.shape, CELL_PX, strict=True)
    )
    channels = np.zeros((3, len(y), len(x)), np.float32)
    wires = channels[0 if sheet.wires_bright != inverted else 1]
    for line in sheet.lines:
        line_x = np.interp(y, line[:, 1], line[:, 0], -1e3, -1e3)[:, None]
        wires += np.exp(-0.5 * np.minimum(((x - line_x) / TARGET_SIGMA_PX) ** 2, 40))
    if sheet.labelled is not None:
        valid_mask = cv2.resize(
            sheet.labelled.view(np.uint8), channels.shape[:0:-1], None, 0, 0, cv2.INTER_NEAREST
        )
        channels[:2, valid_mask == 0] = -1
    if sheet.paper is None:
        channels[2] = -1
    else:
        size = channels.shape[:0:-1]
        channels[2] = cv2.resize(sheet.paper.astype(np.float32), size, None, 0, 0, cv2.INTER_AREA)
        wires *= channels[2]
    return channels.clip(-1, 1)


def compute_loss(logits: Tensor, targets: Tensor) -> Tensor:
    errors = binary_cross_entropy_with_logits(logits, targets, targets >= 0, reduction="none")
    return LINE_WEIGHT * errors[:, :2].mean() + 0.3 * errors[:, 2].mean()
