"""The input of the ink network, computed in torch so that only bytes go to the device."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from archivetool.analyses.segmentation.ink.features import (
    BACKGROUND_CELL_PX,
    BACKGROUND_WINDOW_CELLS,
    BLACK_LEVEL,
)

FEATURE_COUNT = 4
LUMA_WEIGHTS = (0.299, 0.587, 0.114)


def compute_features(pixels: Tensor, contrasts: Tensor) -> Tensor:
    """Return each colour's darkness relative to the paper and to `contrasts`, and the grey level.

    `pixels` is (count, height, width, 3) RGB from 0 to 255, with sides that are multiples of
    `BACKGROUND_CELL_PX`. The result is (count, 4, height, width) in channels-last order.
    """
    count, height, width, _ = pixels.shape
    values = _append_grey(pixels.float())
    paper = _close_cells(_average_cells(values))
    gain = 2 / contrasts.view(-1, 1, 1, 1) / (paper[..., 3:] + BLACK_LEVEL)
    # Every feature is affine in its pixel value, with coefficients that vary as slowly as `paper`.
    slope = torch.cat([-gain.expand(-1, -1, -1, 3), torch.full_like(gain, 3 / 255)], -1)
    offset = torch.cat([gain * paper[..., :3], torch.full_like(gain, -2)], -1)
    features = _enlarge_cells(offset).addcmul_(values, _enlarge_cells(slope))
    return features.view(count, height, width, FEATURE_COUNT).permute(0, 3, 1, 2)


def estimate_paper(images: Tensor) -> Tensor:
    """Return (count, channels, height, width) `images` with their strokes closed over."""
    cells = _close_cells(_average_cells(images.permute(0, 2, 3, 1)))
    return _enlarge_cells(cells).permute(0, 3, 1, 2).contiguous()


def convert_to_grey(images: Tensor) -> Tensor:
    """Return the luma of (count, 3, height, width) RGB `images`."""
    red, green, blue = images.split(1, dim=1)
    grey = (red * LUMA_WEIGHTS[0]).add_(green, alpha=LUMA_WEIGHTS[1])
    return grey.add_(blue, alpha=LUMA_WEIGHTS[2])


def _append_grey(rgb: Tensor) -> Tensor:
    """Return channels-last `rgb` with its luma as a fourth channel.

    One product for each four pixels is several times faster on a CPU than strided arithmetic.
    """
    matrix = torch.eye(3, 4, device=rgb.device)
    for channel, weight in enumerate(LUMA_WEIGHTS):
        matrix[channel, 3:].fill_(weight)
    blocks = torch.kron(torch.eye(4, device=rgb.device), matrix)
    return (rgb.reshape(-1, 12) @ blocks).view(*rgb.shape[:3], 4)


def _average_cells(values: Tensor) -> Tensor:
    rows = values.unflatten(1, (-1, BACKGROUND_CELL_PX)).sum(2)
    averaging = torch.eye(values.shape[3], device=values.device).repeat(BACKGROUND_CELL_PX, 1)
    return rows.reshape(*rows.shape[:2], -1, len(averaging)) @ (averaging / BACKGROUND_CELL_PX**2)


def _close_cells(cells: Tensor) -> Tensor:
    """Return the morphological closing of channels-last `cells`, smoothed over 3 x 3 cells."""
    size = BACKGROUND_WINDOW_CELLS
    for reduce, window in ((torch.amax, size), (torch.amin, size), (torch.mean, 3)):
        cells = pad(cells[:, None], (0, 0, *(window // 2,) * 4), "replicate")[:, 0]
        for axis in (1, 2):
            cells = reduce(cells.unfold(axis, window, 1), -1)
    return cells


def _enlarge_cells(cells: Tensor) -> Tensor:
    """Return channels-last `cells` enlarged bilinearly to pixels.

    The second pass treats each row as channels, over which the CPU kernel is vectorised.
    """
    count, rows, _, channels = cells.shape
    wide = interpolate(cells.permute(0, 3, 1, 2), None, (1, BACKGROUND_CELL_PX), "bilinear")
    columns = wide.permute(0, 2, 3, 1).reshape(count, rows, 1, -1).permute(0, 3, 1, 2)
    tall = interpolate(columns, None, (BACKGROUND_CELL_PX, 1), "bilinear")
    return tall.permute(0, 2, 3, 1).reshape(count, rows * BACKGROUND_CELL_PX, -1, channels)
