"""A small network for near-vertical chain lines, with fine resolution only across them."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from archivetool.analyses.chain_lines.features import CHANNEL_COUNT

COARSEST_CELL_PX = (64, 16)
Pair = tuple[int, int]


def _build_conv_block(
    input_channels: int,
    output_channels: int,
    kernel: Pair = (3, 3),
    stride: Pair = (1, 1),
    dilation: Pair = (1, 1),
) -> nn.Sequential:
    padding_y, padding_x = (
        d * (k - 1) // 2 - (s - 1) // 2 for k, s, d in zip(kernel, stride, dilation, strict=True)
    )
    convolution = nn.Conv2d(
        input_channels,
        output_channels,
        kernel,
        stride,
        (padding_y, padding_x),
        dilation,
        bias=False,
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels), nn.ReLU(inplace=True))


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int, kernel: Pair = (3, 3), dilation: Pair = (1, 1)) -> None:
        super().__init__()
        self.layer = _build_conv_block(channels, channels, kernel, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layer(x)


class ChainLineNetwork(nn.Module):
    """Maps `compute_features` channels to per-cell logits of bright wire, dark wire and paper.

    The receptive field of the coarsest level spans several intervals. This separates chain lines
    from folds and ruling, and locates a faint line between its neighbours.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            _build_conv_block(CHANNEL_COUNT, 32, (8, 6), (8, 2)),
            _build_conv_block(32, 32, (2, 3), (2, 1)),
            _ResidualBlock(32),
        )
        self.middle = nn.Sequential(
            _build_conv_block(32, 48, (2, 4), (2, 2)),
            _ResidualBlock(48),
            _ResidualBlock(48, dilation=(2, 2)),
        )
        self.coarse = nn.Sequential(
            _build_conv_block(48, 64, (2, 4), (2, 4)),
            _ResidualBlock(64),
            _ResidualBlock(64, (3, 5), (1, 2)),
            _ResidualBlock(64, (3, 5), (2, 3)),
            _ResidualBlock(64),
        )
        self.coarse_up = nn.Conv2d(64, 48, 1)
        self.middle_merge = nn.Sequential(
            _ResidualBlock(48, (5, 3)), _ResidualBlock(48, (3, 3), (3, 1))
        )
        self.middle_up = nn.Conv2d(48, 32, 1)
        self.head = nn.Sequential(_ResidualBlock(32), nn.Conv2d(32, 3, 1))
        with torch.no_grad():  # initialise the biases to the class priors
            self.get_parameter("head.1.bias").copy_(torch.tensor([-4.0, -4.0, 1.0]))

    def forward(self, features: Tensor) -> Tensor:
        below, right = (
            -side % step for side, step in zip(features.shape[2:], COARSEST_CELL_PX, strict=True)
        )
        fine = self.fine(pad(features, (0, right, 0, below)) if below or right else features)
        middle = self.middle(fine)
        coarse = self.coarse_up(self.coarse(middle))
        middle = self.middle_merge(middle + interpolate(coarse, scale_factor=(2, 4)))
        return self.head(fine + interpolate(self.middle_up(middle), scale_factor=(2, 2)))
