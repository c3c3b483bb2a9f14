"""Compute the network's input planes from grey pixels whose wires are bright."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

PLANE_COUNT = 4
WORKING_SPACING_PX = 100
"""The chain spacing that a sheet is resampled to: about 100 dpi, where a wire is 3 px wide."""
CELL_PX = 8
"""Local statistics are computed on cells of this side, which must divide the image's sides."""
NOISE_FLOOR = 0.3
"""In grey levels of 255: the rounding error of an 8-bit image."""


def compute_features(pixels: Tensor) -> Tensor:
    """Return (N, PLANE_COUNT, H, W) exposure-invariant planes of (N, H, W) grey `pixels`.

    The planes are the local contrast; the contrast of the paper alone, normalised without the
    pixels under dark ink; the weight of those clear pixels; and the logarithm of the paper's
    spread in grey levels. Spreads are geometric means, so that a sheet's edge does not hide the
    wires beside it.
    """
    grey = pixels.float()[:, None]
    detail = grey - _upsample(_average_cells(grey))
    magnitude = detail.abs()
    # A uniform mount must not lower the spread of the paper beside it.
    is_textured = (grey - grey.roll((1, 1), (2, 3))).abs_().clamp_(0.02, 1)
    spread = _average_weighted((magnitude + NOISE_FLOOR).log_(), is_textured)
    contrast = detail * _upsample((-spread).exp())
    clear = (contrast * 0.4 + 0.6).clamp_(0, 1)
    weight = clear * clear * is_textured + 1e-4
    paper_detail = grey - _upsample(_average_weighted(grey, weight))
    paper_spread = _average_weighted((paper_detail.abs() + NOISE_FLOOR).log_(), weight)
    paper_contrast = paper_detail * _upsample((-paper_spread).exp())
    planes = [_compress(contrast), _compress(paper_contrast), clear - 0.6]
    return torch.cat([*planes, _upsample(paper_spread * 0.5 - 0.7)], dim=1)


def _compress(contrast: Tensor) -> Tensor:
    """Return `contrast` scaled to about unit variance, and limited smoothly to 5."""
    return contrast * (contrast * contrast * 0.04 + 3).rsqrt_()


def _average_cells(plane: Tensor) -> Tensor:
    return avg_pool2d(plane, CELL_PX)


def _average_weighted(plane: Tensor, weight: Tensor) -> Tensor:
    """Return the mean of `plane` under `weight` over 3 by 3 cells, one value for each cell."""
    total, norm = (avg_pool2d(_average_cells(term), 3, 1, 1) for term in (plane * weight, weight))
    return total / norm


def _upsample(cells: Tensor) -> Tensor:
    return interpolate(cells, scale_factor=CELL_PX, mode="bilinear")
