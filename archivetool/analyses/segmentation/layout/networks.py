"""The page network and the ornament network, which share one weights file.

Each also predicts the core of every shape, which separates shapes that touch.
"""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, relu

from archivetool.analyses.segmentation.blocks import ConvolutionBlock, ResidualBlock, shuffle_pixels

PAGE_SIDE_PX = 256
"""The page network's input is the whole image, resized to a square with this side."""
PAGE_CELL_PX = 2
ORNAMENT_INPUT_PIXELS = 480_000
"""The area of one page in the ornament network's input; a two-line initial is then 25 px high."""
MAX_ENLARGEMENT = 1.5
TOTAL_STRIDE_PX = 32
ORNAMENT_CELL_PX = 4
IMAGENET_MEAN, IMAGENET_STD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


def compute_ornament_scale(size: np.ndarray) -> float:
    """Return the factor that resizes an image of `size` (width, height) for the ornament network.

    A landscape image is usually an opening, and gets the area of two pages.
    """
    page_count = 2 if size[0] > size[1] else 1
    return min(float(np.sqrt(ORNAMENT_INPUT_PIXELS * page_count / size.prod())), MAX_ENLARGEMENT)


def normalize_images(images: Tensor) -> Tensor:
    """Convert (N, H, W, 3) `images` with values from 0 to 255 to the trunk's (N, 3, H, W) input."""
    channels = zip(images.unbind(-1), IMAGENET_MEAN, IMAGENET_STD, strict=True)
    normalized = [(channel.float() - mean) / std for channel, mean, std in channels]
    return torch.stack(normalized, -1).permute(0, 3, 1, 2)


def _upsample_twice(x: Tensor) -> Tensor:
    return interpolate(x, scale_factor=2)


class _StripPooling(nn.Module):
    """Adds features of each whole row and column, in which a faint straight edge is detectable."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.rows = nn.Conv2d(channels, channels, (5, 1), padding=(2, 0))
        self.columns = nn.Conv2d(channels, channels, (1, 5), padding=(0, 2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.rows(x.mean(3, keepdim=True)) + self.columns(x.mean(2, keepdim=True))


class PageNetwork(nn.Module):
    """Predicts two logits a cell: inside a page, and in a page's core."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                nn.Sequential(
                    ConvolutionBlock(3, 16, 4, 2), ConvolutionBlock(16, 32, 4, 2), ResidualBlock(32)
                ),
                nn.Sequential(ConvolutionBlock(32, 48, 2, 2), ResidualBlock(48), _StripPooling(48)),
                nn.Sequential(ConvolutionBlock(48, 64, 2, 2), ResidualBlock(64), _StripPooling(64)),
                nn.Sequential(
                    ConvolutionBlock(64, 64, 2, 2),
                    ResidualBlock(64),
                    _StripPooling(64),
                    ResidualBlock(64, 2),
                    ResidualBlock(64),
                ),
            ]
        )
        self.narrow = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in ((64, 64), (64, 48), (48, 32)))
        self.up = nn.ModuleList(
            [
                nn.Sequential(ResidualBlock(64), ResidualBlock(64, 2)),
                nn.Sequential(ResidualBlock(48), _StripPooling(48), ResidualBlock(48)),
                ResidualBlock(32),
            ]
        )
        self.head = nn.Conv2d(32, 2 * 4, 1)

    def forward(self, x: Tensor) -> Tensor:
        levels = []
        for down in self.down:
            levels.append(x := down(x))
        for level, narrow, up in zip(levels[-2::-1], self.narrow, self.up, strict=True):
            x = up(level + _upsample_twice(narrow(x)))
        return shuffle_pixels(self.head(x))


class _BasicBlock(nn.Module):
    def __init__(self, input_channels: int, output_channels: int) -> None:
        super().__init__()
        stride = output_channels // input_channels
        self.conv1 = nn.Conv2d(input_channels, output_channels, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(output_channels)
        self.conv2 = nn.Conv2d(output_channels, output_channels, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(output_channels)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(
                nn.Conv2d(input_channels, output_channels, 1, stride, bias=False)
            )
            self.downsample.append(nn.BatchNorm2d(output_channels))

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(relu(self.bn1(self.conv1(x)), inplace=True)))
        return relu(residual + self.downsample(x), inplace=True)


class ResNetTrunk(nn.Module):
    """The first three stages of ResNet-18, with the tensor names of timm's weights."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_BasicBlock(64, 64), _BasicBlock(64, 64))
        self.layer2 = nn.Sequential(_BasicBlock(64, 128), _BasicBlock(128, 128))
        self.layer3 = nn.Sequential(_BasicBlock(128, 256), _BasicBlock(256, 256))

    def train(self, mode: bool = True) -> Self:
        """Keep the batch norms in evaluation mode, since small batches give poor statistics."""
        return super().train(False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = relu(torch.max_pool2d(self.bn1(self.conv1(x)), 3, 2, 1), inplace=True)
        stride_8 = self.layer2(self.layer1(x))
        return stride_8, self.layer3(stride_8)


class OrnamentNetwork(nn.Module):
    """Predicts three logits a cell: in an ornament, that ornament is a graphic, and in its core."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = ResNetTrunk()
        self.fine, self.middle = ConvolutionBlock(128, 64, 1), ConvolutionBlock(256, 96, 1)
        self.coarse = nn.Sequential(
            ConvolutionBlock(96, 96, 2, 2), ResidualBlock(96), ResidualBlock(96, 2)
        )
        self.middle_up = nn.Sequential(ResidualBlock(96), nn.Conv2d(96, 64, 1))
        self.head = nn.Sequential(ResidualBlock(64), ResidualBlock(64), nn.Conv2d(64, 3 * 4, 1))
        with torch.no_grad():  # Starting at the prior probabilities saves steps.
            bias = torch.tensor([-2.5, 0, -3]).repeat_interleave(4)
            self.get_parameter("head.2.bias").copy_(bias)

    def forward(self, x: Tensor) -> Tensor:
        stride_8, stride_16 = self.trunk(x)
        middle = self.middle(stride_16)
        middle = self.middle_up(middle + _upsample_twice(self.coarse(middle)))
        return shuffle_pixels(self.head(self.fine(stride_8) + _upsample_twice(middle)))


class LayoutModel(nn.Module):
    """Both networks, as the `layout` weights file stores them."""

    def __init__(self) -> None:
        super().__init__()
        self.page, self.ornaments = PageNetwork(), OrnamentNetwork()
