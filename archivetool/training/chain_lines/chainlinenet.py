"""Train ChainLineNet: its discriminator, its losses and its schedule (sections 3.2 to 4.2)."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from archivetool.analyses.chain_lines import CHAINLINENET
from archivetool.analyses.chain_lines.chainlinenet.generator import Generator
from archivetool.analyses.chain_lines.chainlinenet.method import prepare_network_input
from archivetool.analyses.chain_lines.chainlinenet.parameterization import (
    PAPER_PATCH_PX,
    parameterize_mask,
)
from archivetool.analyses.chain_lines.geometry import fit_segment
from archivetool.imaging.drawing import draw_polyline
from archivetool.inference.predictor import load_weights
from archivetool.inference.weights import Weights
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.photograph import SheetImage, SourceImages, simulate_photograph
from archivetool.simulation.paper.structure import View
from archivetool.simulation.random_fields import sample_log_uniform, sample_sign
from archivetool.training.loop import TrainingPlan, train_network

LOSSES = ("gan", "bce", "dice", "dsac", "mle")
TASK_WEIGHT, TERM_WEIGHT = 1000, 0.5
"""The paper's lambda 0, and its four other lambdas."""
LEARNING_RATE, BETAS, BATCH_SIZE = 2e-4, (0.5, 0.999), 2
STEPS = 100 * 1150 // BATCH_SIZE
"""100 epochs of the paper's 1150 patches. The rate falls linearly from half way."""
MAX_ROTATION_DEGREES = 20
MASK_SIGMA_PX = 3
PAPER_SIDE_PX, MIN_SIDE_PX = 2000, 800
INTERVALS_PER_SIDE = (5.5, 19)
MAX_LINES = 12


class ModelSize(NamedTuple):
    """The network width and the image sizes that scale with it. Width 64 gives the paper's."""

    width: int

    @property
    def patch_px(self) -> int:
        return max(PAPER_PATCH_PX * self.width // 64 // 32 * 32, 64)

    @property
    def side_px(self) -> int:
        return max(PAPER_SIDE_PX * self.width // 64, MIN_SIDE_PX)


Sampler = Callable[[np.random.Generator, ModelSize], SheetImage]


class Discriminator(nn.Sequential):
    """A global discriminator, which gives one score for an image with its mask."""

    def __init__(self, width: int) -> None:
        super().__init__(nn.Conv2d(2, width, 4, 2, 1), nn.LeakyReLU(0.2))
        for inputs, outputs in ((1, 2), (2, 4), (4, 8), (8, 8)):
            shrink = nn.Conv2d(inputs * width, outputs * width, 4, 2, 1, bias=False)
            self.extend([shrink, nn.GroupNorm(1, outputs * width), nn.LeakyReLU(0.2)])
        self.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, 1)])


def train_chainlinenet(
    plan: TrainingPlan,
    sample: Sampler,
    size: ModelSize,
    losses: Collection[str] = LOSSES,
    initial_weights: Weights | None = None,
    learning_rate: float = LEARNING_RATE,
    score: Callable[[Weights], float] | None = None,
) -> None:
    torch.manual_seed(plan.seed)
    generator, discriminator = Generator(size.width), Discriminator(size.width)
    if initial_weights:
        load_weights(generator, initial_weights)
    train_network(
        generator,
        partial(make_batch, sample=sample, size=size),
        partial(compute_loss, discriminator=discriminator, terms=losses),
        plan,
        metadata={"model": CHAINLINENET, "width": str(size.width), "side_px": str(size.side_px)},
        learning_rate=learning_rate,
        weight_decay=0,
        betas=BETAS,
        constant_rate_fraction=0.5,
        adversary=discriminator,
        score=score,
    )


def simulate_patch(
    rng: np.random.Generator, size: ModelSize, source_images: SourceImages
) -> SheetImage:
    """Return a simulated patch, which always contains lines, as in the paper."""
    mould = Mould.random(rng)
    spacing_px = size.side_px / sample_log_uniform(rng, *INTERVALS_PER_SIDE)
    skew = rng.uniform(-MAX_ROTATION_DEGREES, MAX_ROTATION_DEGREES) * rng.choice([1, 0.1])
    # Paper is simulated at 100 dpi or more and then reduced, as a photograph would be.
    zoom = min(spacing_px / 80, 1)
    side = round(size.patch_px / zoom)
    view = View(
        (side, side), spacing_px / zoom / mould.spacing_mm, skew, tuple(rng.normal(0, 35, 2))
    )
    return simulate_photograph(rng, mould, view, source_images).resized(size.patch_px / side)


def make_batch(
    rng: np.random.Generator, sample: Sampler, size: ModelSize
) -> tuple[np.ndarray, ...]:
    images, masks = np.zeros((2, BATCH_SIZE, 1, size.patch_px, size.patch_px), np.float32)
    lines = np.full((BATCH_SIZE, MAX_LINES, 2, 2), np.nan, np.float32)
    sigma_px = max(MASK_SIGMA_PX * size.side_px / PAPER_SIDE_PX, 1)
    for image, mask, ends in zip(images[:, 0], masks[:, 0], lines, strict=True):
        patch = sample(rng, size)
        line_mask = np.zeros(mask.shape, np.uint8)
        for line in patch.lines:
            draw_polyline(line_mask, line, 255, 2.5 * sigma_px)
        target = cv2.GaussianBlur(line_mask / np.float32(255), (0, 0), sigma_px / 2)
        target *= 1 if patch.paper is None else patch.paper
        straight = np.reshape([fit_segment(line) for line in patch.lines[:MAX_LINES]], (-1, 2, 2))
        grey, steps = (
            prepare_network_input(patch.pixels.astype(np.float32)),
            (sample_sign(rng), sample_sign(rng)),
        )
        grey *= 1 if patch.wires_bright else -1
        straight = (straight - (size.patch_px - 1) / 2) * steps
        grey, target = (array[:: steps[1], :: steps[0]] for array in (grey, target))
        if rng.random() < 0.5:
            grey, target, straight = grey.T, target.T, straight[..., ::-1]
        image[:], mask[:], ends[: len(straight)] = grey, target, straight
    return images, images, masks, lines


def compute_loss(
    logits: Tensor,
    images: Tensor,
    masks: Tensor,
    lines: Tensor,
    discriminator: nn.Module,
    terms: Collection[str],
) -> Tensor:
    """Return equations 2 and 3 divided by lambda 0, plus the discriminator's loss."""
    predicted = logits.sigmoid()
    values = {
        "bce": binary_cross_entropy_with_logits(logits, masks),
        "dice": 1 - (2 * (predicted * masks).sum() + 1) / (predicted.sum() + masks.sum() + 1),
    }
    if {"dsac", "mle"} & set(terms):
        per_image = [
            compute_line_losses(mask, ends)
            for mask, ends in zip(predicted[:, 0], lines, strict=True)
        ]
        values["dsac"], values["mle"] = torch.stack(per_image).mean(dim=0)
    total = TERM_WEIGHT * sum(
        (values[term] for term in terms if term != "gan"), predicted.new_zeros(())
    )
    if "gan" in terms:
        real, generated = (torch.cat([images, mask], dim=1) for mask in (masks, predicted))
        frozen_parameters = {
            name: parameter.detach() for name, parameter in discriminator.named_parameters()
        }
        generator_loss = softplus(-functional_call(discriminator, frozen_parameters, generated))
        discriminator_loss = softplus(-discriminator(real)) + softplus(
            discriminator(generated.detach())
        )
        total = total + (generator_loss + discriminator_loss).mean() / TASK_WEIGHT
    return total


def compute_line_losses(mask: Tensor, ends: Tensor) -> Tensor:
    """Return the DSAC loss (equation 6) and mean line error (equation 7), relative to the side."""
    if not len(ends := ends[~ends.isnan().flatten(1).any(dim=1)]):
        return mask.new_zeros(2)
    predicted = parameterize_mask(mask, torch.default_generator)
    expected_heights = predicted.convert_to_heights(ends).detach()
    # Assign each region its longest labelled line or, if it has none, the nearest.
    middles, lengths = expected_heights.mean(dim=1), (ends[:, 1] - ends[:, 0]).norm(dim=1)
    outside = torch.maximum(predicted.boxes[:, :1] - middles, middles - predicted.boxes[:, 1:])
    assigned = expected_heights[torch.where(outside <= 0, lengths, -outside).argmax(dim=1)]
    errors = (predicted.hypotheses - assigned[:, None]).norm(dim=2)
    expected = (predicted.probabilities * errors).sum(dim=1).mean()
    nearest = (expected_heights[:, None] - predicted.best).norm(dim=2).min(dim=1).values.mean()
    return torch.stack([expected, nearest]) / max(mask.shape)
