"""The ResNet encoder-decoder that segments chain lines (section 3.1)."""

from torch import Tensor, nn

BLOCK_COUNT = 9
SIZE_STEP_PX = 4


def _add_norm_and_relu(convolution: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (nn.Conv2d(channels, channels, 3, padding=1, bias=False) for _ in range(2))
        closing = nn.BatchNorm2d(channels)
        nn.init.zeros_(closing.weight)  # each block starts as the identity
        self.body = nn.Sequential(*_add_norm_and_relu(first), second, closing)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class Generator(nn.Sequential):
    """Maps one grey channel to the logits of a line mask. The paper's `width`, F, is 64."""

    def __init__(self, width: int = 64) -> None:
        last = nn.Conv2d(width, 1, 7, padding=3)
        assert last.bias is not None
        nn.init.constant_(last.bias, -3)  # lines are rare
        super().__init__(
            *_add_norm_and_relu(nn.Conv2d(1, width, 7, padding=3, bias=False)),
            *_add_norm_and_relu(nn.Conv2d(width, 2 * width, 3, 2, 1, bias=False)),
            *_add_norm_and_relu(nn.Conv2d(2 * width, 4 * width, 3, 2, 1, bias=False)),
            *(_ResidualBlock(4 * width) for _ in range(BLOCK_COUNT)),
            *_add_norm_and_relu(nn.ConvTranspose2d(4 * width, 2 * width, 3, 2, 1, 1, bias=False)),
            *_add_norm_and_relu(nn.ConvTranspose2d(2 * width, width, 3, 2, 1, 1, bias=False)),
            last,
        )
