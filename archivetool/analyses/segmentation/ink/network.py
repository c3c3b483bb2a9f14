"""The U-Net that tells ink from stains, show-through and the background."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import interpolate

from archivetool.analyses.segmentation.blocks import ConvolutionBlock, ResidualBlock, shuffle_pixels
from archivetool.analyses.segmentation.ink.torch_features import FEATURE_COUNT
from archivetool.errors import UsageError
from archivetool.inference.weights import Weights

WIDTHS, DEPTHS = (16, 24, 48, 64, 96), (0, 1, 1, 2, 2)
"""The channels and the encoder's residual blocks at each level, from 1/2 to 1/32 of the size."""
STRIDE_PX = 32
INK_PRIOR_LOGIT = -2.5


class InkNetwork(nn.Module):
    """Maps `compute_features` to one ink logit a pixel.

    No layer runs at full size: each cell of the finest level predicts its four pixels.
    """

    def __init__(self, widths: Sequence[int] = WIDTHS, depths: Sequence[int] = DEPTHS) -> None:
        super().__init__()
        steps = list(pairwise(widths))[::-1]
        self.down = nn.ModuleList(_build_encoder(widths, depths))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in steps)
        self.up = nn.ModuleList(ResidualBlock(fine) for fine, _ in steps)
        self.head = nn.Conv2d(widths[0], 4, 1)
        nn.init.constant_(self.get_parameter("head.bias"), INK_PRIOR_LOGIT)

    def forward(self, x: Tensor) -> Tensor:
        levels = []
        for down in self.down:
            levels.append(x := down(x))
        for level, narrow, up in zip(levels[-2::-1], self.narrow, self.up, strict=True):
            x = up(interpolate(narrow(x), scale_factor=2).add_(level))
        return shuffle_pixels(self.head(x))


def load_ink_network(weights: Weights) -> InkNetwork:
    """Return the U-Net in `weights`, whose tensors define its widths and depths."""
    try:
        return build_ink_network(load_file(weights.path))
    except (KeyError, IndexError, RuntimeError) as error:
        raise UsageError(
            f"{weights.path}: tensors do not match this version's ink network; train it again"
        ) from error


def build_ink_network(tensors: Mapping[str, Tensor]) -> InkNetwork:
    """Return the U-Net whose state is in `tensors`, ignoring those of other networks."""
    widths: list[int] = []
    depths: list[int] = []
    while level := select_tensors(tensors, f"down.{len(widths)}."):
        widths.append(len(level["0.0.weight"]))
        depths.append(sum(name.endswith(".layer.0.weight") for name in level))
    network = InkNetwork(widths, depths)
    network.load_state_dict({name: tensors[name] for name in network.state_dict()})
    return network


def select_tensors(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the `tensors` whose names start with `prefix`, without it."""
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


def _build_encoder(widths: Sequence[int], depths: Sequence[int]) -> list[nn.Sequential]:
    """Return one stage for each of `widths`, each of which halves the size."""
    return [
        nn.Sequential(
            ConvolutionBlock(inputs, outputs, 2 if level else 4, 2),
            *(ResidualBlock(outputs) for _ in range(depths[level])),
        )
        for level, (inputs, outputs) in enumerate(pairwise((FEATURE_COUNT, *widths)))
    ]
