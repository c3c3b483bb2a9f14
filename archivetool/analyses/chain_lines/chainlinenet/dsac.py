"""Differentiable sample consensus for one line (section 3.3)."""

from typing import NamedTuple

import torch
from torch import Tensor

HYPOTHESES = 64
SOFTNESS = 3.0
"""The slope of the soft inlier test, in units of its threshold."""
SHARPNESS = 20.0
"""Scores are fractions of the total weight, and are scaled by this before the softmax."""


class Hypotheses(NamedTuple):
    centres: Tensor
    directions: Tensor
    probabilities: Tensor


def sample_hypotheses(
    points: Tensor, weights: Tensor, threshold: float, rng: torch.Generator
) -> Hypotheses:
    """Return line hypotheses for `points`, differentiable with respect to `weights`."""
    first = torch.randint(len(points), (HYPOTHESES,), generator=rng)
    second = (first + torch.randint(1, len(points), (HYPOTHESES,), generator=rng)) % len(points)
    along = torch.nn.functional.normalize(points[second] - points[first], dim=1)
    offsets = points - points[first][:, None]
    distances = (offsets[..., 0] * along[:, 1:] - offsets[..., 1] * along[:, :1]).abs()
    inliers = weights * torch.sigmoid(SOFTNESS * (1 - distances / threshold))
    scores = inliers.sum(dim=1) / (weights.sum() + 1e-9)
    return Hypotheses(
        *fit_deming_regression(points, inliers), torch.softmax(SHARPNESS * scores, dim=0)
    )


def fit_deming_regression(points: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centre and direction of the orthogonal fit for each row of `weights`."""
    weights = weights / (weights.sum(dim=1, keepdim=True) + 1e-9)
    centres = weights @ points
    dx, dy = (points - centres[:, None]).unbind(dim=2)
    xx, yy, xy = ((weights * product).sum(dim=1) for product in (dx * dx, dy * dy, dx * dy))
    angles = torch.atan2(2 * xy, xx - yy + 1e-9) / 2
    return centres, torch.stack([angles.cos(), angles.sin()], dim=1)
