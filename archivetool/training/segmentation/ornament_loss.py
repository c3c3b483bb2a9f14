"""Dense targets and loss of the ornament network, computed on the training device."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from archivetool.analyses.segmentation.layout.networks import (
    ORNAMENT_CELL_PX,
    normalize_images,
)
from archivetool.training.segmentation.layout_augmentation import (
    jitter_photometry,
    sample_flags,
    sample_uniform,
    warp_planes,
)
from archivetool.training.segmentation.ornament_samples import SAMPLE_SIDE_PX

INPUT_SIDE_PX = 320
CORE_SCALE = 0.65
TYPICAL_SIDE_PX = 100
"""A smaller ornament weighs more per cell, since it counts as much as a large one in box F1."""
MIN_VISIBLE_FRACTION = 0.4
"""A small ornament of which the crop shows less than this is ignored."""


def augment_batch(images: Tensor, planes: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Crop and relight a batch of samples; return the network's input and its dense targets."""
    scales = (sample_uniform(images, 0.62, 0.8) * sample_uniform(images, 0.96, 1.04, 2)).flatten(1)
    shifts = (1 - scales) * sample_uniform(images, -1, 1, 2).flatten(1)
    flips = torch.cat([sample_flags(images, 0.12), sample_flags(images, 0.03)], 1).flatten(1)
    scales = torch.where(flips, -scales, scales)
    images = warp_planes(images.permute(0, 3, 1, 2), scales, shifts, INPUT_SIDE_PX)
    images = jitter_photometry(images, film_probability=0.22, min_film_white=0.78)
    planes = warp_planes(planes, scales, shifts, INPUT_SIDE_PX // ORNAMENT_CELL_PX) / 255
    corners = boxes[..., :4].unflatten(-1, (2, 2)) * (2 / SAMPLE_SIDE_PX) - 1
    corners = ((corners - shifts[:, None, None]) / scales[:, None, None] + 1) * (INPUT_SIDE_PX / 2)
    boxes = torch.cat([corners.amin(2), corners.amax(2), boxes[..., 4:]], -1)
    return normalize_images(images.permute(0, 2, 3, 1)), build_targets(planes, boxes)


def build_targets(planes: Tensor, boxes: Tensor) -> Tensor:
    """Return coverage, class, core and loss weight; a cell takes the smallest of its `boxes`."""
    coverage, ignored = planes.unbind(1)
    cell_count = coverage.shape[-1]
    clipped = boxes[..., :4].clamp(0, cell_count * ORNAMENT_CELL_PX)
    areas, visible_areas = ((box[..., 2:4] - box[..., :2]).prod(-1) for box in (boxes, clipped))
    centres = (torch.arange(cell_count, device=planes.device) + 0.5) * ORNAMENT_CELL_PX
    x, y = torch.meshgrid(centres, centres, indexing="xy")
    left, top, right, bottom = clipped[..., None, None].unbind(2)
    distances = torch.stack([x - left, y - top, right - x, bottom - y], 2)
    overlaps = (distances.amin(2) > -ORNAMENT_CELL_PX / 2) & (visible_areas > 0)[..., None, None]
    area, index = torch.where(overlaps, areas[..., None, None], torch.inf).min(1)

    def select_assigned(values: Tensor) -> Tensor:
        return values.gather(1, index.flatten(1)).view_as(index)

    distances = distances.gather(1, index[:, None, None].expand(-1, 1, 4, -1, -1))[:, 0]
    visible_area, is_assigned = select_assigned(visible_areas), area.isfinite()
    is_cut = is_assigned & (
        visible_area < MIN_VISIBLE_FRACTION * area.clamp(max=TYPICAL_SIDE_PX**2)
    )
    size_weight = TYPICAL_SIDE_PX / (area.sqrt() + 1)
    weight = size_weight.clamp(1, 4) * torch.maximum(coverage, 1 - ignored) * ~is_cut
    before, after = distances.chunk(2, 1)
    core_depths = torch.minimum(before, after) - (1 - CORE_SCALE) / 2 * (before + after)
    core = (core_depths / ORNAMENT_CELL_PX + 0.5).clamp(0, 1).prod(1) * coverage
    return torch.stack([coverage, select_assigned(boxes[..., 4]), core, weight], 1)


def compute_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the weighted cross-entropy of the three maps, plus the Dice loss of the first."""
    coverage, weight = targets[:, 0], targets[:, 3]
    errors = binary_cross_entropy_with_logits(logits, targets[:, :3], reduction="none")
    ornament_error, class_error, core_error = errors.unbind(1)
    cross_entropy = (weight * (2 * ornament_error + coverage * class_error + core_error)).mean()
    predicted, expected = logits[:, 0].sigmoid() * (weight > 0), coverage * (weight > 0)
    total = (predicted + expected).sum()
    return cross_entropy + 0.5 * (total - 2 * (predicted * expected).sum()) / (total + 200)


def measure_accuracy(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the weighted F-measure, in per cent, of ornament cells that have the right class."""
    predicted, expected, weight = logits[:, 0] > 0, targets[:, 0] > 0.5, targets[:, 3]
    matched = predicted & expected & ((logits[:, 1] > 0) == (targets[:, 1] > 0))
    total = (predicted * weight).sum() + (expected * weight).sum()
    return 200 * (matched * weight).sum() / total.clamp(min=1)
