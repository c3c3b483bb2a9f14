"""Building blocks of the segmentation networks."""

import torch
from torch import Tensor, nn


class ConvolutionBlock(nn.Sequential):
    """Convolution, batch norm and ReLU. The output size is the input size divided by `stride`."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1
    ) -> None:
        padding = (dilation * (kernel - 1) + 2 - stride) // 2
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        )


class ResidualBlock(nn.Module):
    """A 3 x 3 `ConvolutionBlock` whose output is added to its input."""

    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.layer = ConvolutionBlock(channels, channels, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.layer(x)
        return x + residual if residual.requires_grad else residual.add_(x)


def shuffle_pixels(cells: Tensor) -> Tensor:
    """Return `pixel_shuffle(cells, 2)`, nine times faster on a CPU for channels-last `cells`."""
    batch, _, height, width = cells.shape
    quarters = cells.unflatten(1, (-1, 2, 2))
    rows = [torch.stack(row.unbind(2), -1) for row in quarters.unbind(2)]
    return torch.stack(rows, 3).reshape(batch, -1, 2 * height, 2 * width)
