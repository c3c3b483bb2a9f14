"""Run inputs of different shapes as one batch, with the results that they would have alone.

Padding an input is not enough: biases make the padded area nonzero after the first layer, and the
next convolution reads that where the input alone would have zeros. So the padded area is set to
zero again before each convolution.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

Shape = tuple[int, int]

BUCKET_STEP_PX = 256
"""Each new shape costs cuDNN planning and a CUDA graph, so sides are rounded up to few values."""
BUCKETS_PER_OCTAVE = 4


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def align_shape(shape: Sequence[int], alignment_px: Shape) -> Shape:
    return round_up(shape[0], alignment_px[0]), round_up(shape[1], alignment_px[1])


def get_bucket_shape(shape: Sequence[int], alignment_px: Shape) -> Shape:
    """Return the padded shape that inputs of `shape` share with inputs of a similar size."""
    sides = [
        round_up(side, max(BUCKET_STEP_PX, (1 << side.bit_length() - 1) // BUCKETS_PER_OCTAVE))
        for side in shape
    ]
    return align_shape(sides, alignment_px)


def crop_output(output: Tensor, shape: Sequence[int], padded_shape: Sequence[int]) -> Tensor:
    """Return the cells of `output` that cover an input of `shape` padded to `padded_shape`."""
    rows, columns = (
        -(-side * cell_count // padded_side)
        for side, cell_count, padded_side in zip(
            shape, output.shape[-2:], padded_shape, strict=True
        )
    )
    return output[..., :rows, :columns]


class MaskedNetwork(nn.Module):
    """Wraps a fully convolutional `network`, whose convolutions then see zeros in the padding."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self._masks: dict[tuple[int, ...], Tensor] = {}
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d) and any(layer.padding):
                layer.register_forward_pre_hook(self._mask_input)

    def forward(self, features: Tensor, valid_mask: Tensor) -> Tensor:
        """`valid_mask` is (batch, 1, height, width), with ones in a top-left aligned rectangle."""
        self._masks[valid_mask.shape[2:]] = valid_mask
        try:
            return self.network(features)
        finally:
            self._masks.clear()

    def _mask_input(self, _layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        shape = inputs[0].shape[2:]
        if shape not in self._masks:
            full_size_mask = next(iter(self._masks.values()))
            self._masks[shape] = torch.nn.functional.interpolate(full_size_mask, tuple(shape))
        return inputs[0] * self._masks[shape]
