"""The networks that are trained for the ink model, with their inputs and their loss."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from archivetool.analyses.segmentation.ink.features import BLACK_LEVEL, MIN_CONTRAST
from archivetool.analyses.segmentation.ink.network import (
    InkNetwork,
)
from archivetool.analyses.segmentation.ink.torch_features import (
    compute_features,
    convert_to_grey,
    estimate_paper,
)
from archivetool.simulation.ink.sampling import InkBatch, Sampler
from archivetool.simulation.ink.simulator import convert_density_to_contrast

MIN_INK_FRACTION = 0.004
CONTRAST_LOG_DEVIATION = 0.15
"""The error of the contrast that the U-Net is given, so that it does not depend on it."""
DARKER_INK_PROBABILITY, MAX_DARKER_INK_RATIO = 0.2, 2.6
"""Some samples are given a higher contrast, as if the page had a darker ink elsewhere."""
DISTILLATION_WEIGHT = 1.0
F_MEASURE_SMOOTHING_PX = 900


class JointNetwork(nn.Module):
    """The U-Net and an optional larger `teacher`, which are trained on the same batches.

    The U-Net's tensors have no prefix, so the saved state is a valid ink weights file.
    """

    def __init__(self, network: InkNetwork, teacher: InkNetwork | None = None) -> None:
        super().__init__()
        self.down, self.narrow = network.down, network.narrow
        self.up, self.head = network.up, network.head
        self.teacher = teacher

    def forward(self, features: Tensor) -> Tensor:
        """Return the U-Net's logits, with the teacher's as a second channel."""
        logits = InkNetwork.forward(self, features)  # type: ignore[arg-type]
        return torch.cat([logits, self.teacher(features)], 1) if self.teacher else logits


def prepare_batch(rng: np.random.Generator, batch: InkBatch) -> tuple[Tensor, ...]:
    """Return the features of `batch`, then the remaining arguments of `compute_loss`."""
    # A mask pixel is ink or not, so partial coverage is pushed towards the nearer of the two.
    ink = (batch.ink * 3 - 1).clamp_(0, 1)
    grey = convert_to_grey(batch.image)
    paper = estimate_paper(grey)
    measured = _measure_contrast((paper - grey) / (paper + BLACK_LEVEL / 255), ink)
    nominal = convert_density_to_contrast(batch.ink_density).flatten()
    contrast = (measured * nominal).sqrt().where(ink.mean((1, 2, 3)) > MIN_INK_FRACTION, nominal)
    errors = rng.lognormal(0, CONTRAST_LOG_DEVIATION, len(batch))
    has_darker_ink = rng.random(len(batch)) < DARKER_INK_PROBABILITY
    errors *= MAX_DARKER_INK_RATIO ** (has_darker_ink * rng.random(len(batch)))
    contrast *= Sampler(rng, batch).upload(errors).flatten()
    pixels = (batch.image * 255).permute(0, 2, 3, 1).contiguous()
    return compute_features(pixels, contrast.clamp_(MIN_CONTRAST, 0.92)), ink, batch.is_labelled


def compute_loss(outputs: Tensor, ink: Tensor, is_labelled: Tensor) -> Tensor:
    """Return the loss of `JointNetwork`. The U-Net also imitates the teacher, if there is one."""
    logits, *teachers = outputs.split(1, dim=1)
    loss = _compute_mask_loss(logits, ink, is_labelled)
    for teacher_logits in teachers:
        imitation = binary_cross_entropy_with_logits(logits, teacher_logits.detach().sigmoid())
        loss += _compute_mask_loss(teacher_logits, ink, is_labelled)
        loss += DISTILLATION_WEIGHT * imitation
    return loss


def _compute_mask_loss(logits: Tensor, ink: Tensor, is_labelled: Tensor) -> Tensor:
    """Return cross-entropy plus each sample's soft F-measure, so that thin writing counts too."""
    predicted, axes = logits.sigmoid() * is_labelled, (1, 2, 3)
    ink = ink * is_labelled
    total = (predicted + ink).sum(axes)
    error_ratio = (total - 2 * (predicted * ink).sum(axes)) / (total + F_MEASURE_SMOOTHING_PX)
    return 2 * binary_cross_entropy_with_logits(logits, ink, is_labelled) + 0.7 * error_ratio.mean()


def _measure_contrast(darkness: Tensor, ink: Tensor) -> Tensor:
    """Return about the upper quartile of `darkness` on each sample's `ink`."""
    axes = (1, 2, 3)
    area = ink.sum(axes).clamp(min=1)
    mean, mean_square = (
        (ink * moment).sum(axes) / area for moment in (darkness, darkness.square())
    )
    return (mean + 0.67 * (mean_square - mean.square()).clamp(min=0).sqrt()).clamp(min=0.05)
