"""A compact U-Net that separates a watermark's wires from everything else in the paper."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import interpolate, pixel_shuffle

from archivetool.analyses.watermarks.features import PLANE_COUNT

WIDTHS = (16, 32, 48, 64)
"""The channel counts, from half the resolution down to a sixteenth."""
STRIDE_PX = 16
"""The total stride, which must divide the sides of the input."""


def _build_layer(
    input_count: int, output_count: int, kernel: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = (dilation * (kernel - 1) + 1 - stride) // 2
    convolution = nn.Conv2d(
        input_count, output_count, kernel, stride, padding, dilation, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(output_count), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, channel_count: int, dilation: int = 1) -> None:
        super().__init__()
        self.layer = _build_layer(channel_count, channel_count, dilation=dilation)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layer(features)


def _build_stage(input_count: int, output_count: int, dilations: tuple[int, ...]) -> nn.Sequential:
    """Return layers that halve the resolution, with one residual block for each dilation."""
    blocks = [_Residual(output_count, dilation) for dilation in dilations]
    return nn.Sequential(_build_layer(input_count, output_count, 4, 2), *blocks)


class WatermarkNetwork(nn.Module):
    """Map features to two logits for each pixel: near a watermark's wire, and on its centre line.

    The coarsest level spans several chain intervals, which separates a straight wire of the mark
    from a chain line or a fold.
    """

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse, coarsest = WIDTHS
        self.encoders = nn.ModuleList(
            [
                nn.Sequential(_build_layer(PLANE_COUNT, fine, 6, 2), _Residual(fine)),
                _build_stage(fine, middle, (1,)),
                _build_stage(middle, coarse, (1, 1)),
                _build_stage(coarse, coarsest, (1, 2, 3, 1)),
            ]
        )
        self.projections = nn.ModuleList(
            nn.Conv2d(*channel_counts, 1) for channel_counts in pairwise(WIDTHS[::-1])
        )
        self.decoders = nn.ModuleList(
            [
                nn.Sequential(_Residual(coarse), _Residual(coarse)),
                nn.Sequential(_Residual(middle), _Residual(middle)),
                _Residual(fine),
            ]
        )
        self.head = nn.Conv2d(fine, 8, 3, padding=1)
        nn.init.constant_(self.get_parameter("head.bias"), -2.8)  # wires are rare

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for encoder in self.encoders:
            skips.append(features := encoder(features))
        for projection, decoder, skip in zip(
            self.projections, self.decoders, skips[-2::-1], strict=True
        ):
            features = decoder(skip + interpolate(projection(features), scale_factor=2))
        return pixel_shuffle(self.head(features), 2)
