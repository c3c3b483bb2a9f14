"""Convert a line mask to straight lines by differentiable steps (section 3.3)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, max_pool1d, normalize

from archivetool.analyses.chain_lines.chainlinenet.dsac import sample_hypotheses

PAPER_PATCH_PX = 768
POINTS = 500
"""The point count for the paper's patch size. It scales with the side: 1300 at 2000 px."""
BAND_BINS = 10
"""The paper's tau."""
MIN_PEAK_FRACTION = 0.3
SPACING_FRACTIONS = (0.75, 0.6)
INLIER_FRACTION = 0.005
"""The inlier threshold as a fraction of the side."""


class ParameterizedLines(NamedTuple):
    """Lines in a frame where they are horizontal, each given by its y at the two sides."""

    axes: Tensor
    """The frame's x and y axes, as rows, in the mask's coordinates. They share their centres."""
    half_width: float
    boxes: Tensor
    """The top and bottom of each line's region."""
    hypotheses: Tensor
    """The y values, indexed by region and hypothesis."""
    probabilities: Tensor
    strengths: Tensor

    @property
    def best(self) -> Tensor:
        return self.hypotheses[torch.arange(len(self.boxes)), self.probabilities.argmax(dim=1)]

    def convert_to_heights(self, ends: Tensor) -> Tensor:
        """Return the y values in this frame of lines whose `ends` are relative to the mask's
        centre.
        """
        points = ends @ self.axes.T
        directions = normalize(points[:, 1] - points[:, 0], dim=1)
        return _compute_end_heights(points.mean(dim=1), directions, self.half_width)


def parameterize_mask(mask: Tensor, rng: torch.Generator) -> ParameterizedLines:
    count = max(round(POINTS * max(mask.shape) / PAPER_PATCH_PX), 16)
    axes = _estimate_orientation(mask, count, rng)
    filtered = _apply_band_filter(_rotate_mask(mask, axes))
    height, width = filtered.shape
    profile = filtered.detach().sum(dim=1)
    peaks, radius = _find_peaks(profile)
    boxes = torch.stack([peaks - radius, peaks + radius + 1], dim=1).clamp(0, height)
    middle = mask.new_tensor([width - 1, height - 1]) / 2
    hypotheses, probabilities = [], []
    for top, bottom in boxes.tolist():
        values, indices = filtered[top:bottom].flatten().topk(min(count, (bottom - top) * width))
        points = torch.stack([indices % width, indices // width + top], dim=1) - middle
        consensus = sample_hypotheses(
            points, values.clamp(min=1e-6), max(INLIER_FRACTION * width, 1.5), rng
        )
        hypotheses.append(_compute_end_heights(consensus.centres, consensus.directions, width / 2))
        probabilities.append(consensus.probabilities)
    return ParameterizedLines(
        axes,
        width / 2,
        boxes - middle[1],
        torch.stack(hypotheses),
        torch.stack(probabilities),
        profile[peaks] / width,
    )


def _estimate_orientation(mask: Tensor, count: int, rng: torch.Generator) -> Tensor:
    """Return the axes of the lines in `mask`, from the line that they form in its spectrum."""
    window_y, window_x = (torch.hann_window(side, device=mask.device) for side in mask.shape)
    spectrum = torch.fft.fft2((mask - mask.mean()) * window_y[:, None] * window_x).abs()
    values, indices = spectrum.flatten().topk(min(count, mask.numel()))
    v, u = (torch.fft.fftfreq(side, device=mask.device) for side in mask.shape)
    points = torch.stack([u[indices % len(u)], v[indices // len(u)]], dim=1) * max(mask.shape)
    consensus = sample_hypotheses(
        points, values.square() / (values[0].square() + 1e-12) + 1e-9, 1.5, rng
    )
    normal = consensus.directions[consensus.probabilities.argmax()]
    return torch.stack([torch.stack([normal[1], -normal[0]]), normal])


def _rotate_mask(mask: Tensor, axes: Tensor) -> Tensor:
    size = mask.new_tensor(mask.shape[::-1])
    extent = (axes.detach().abs() @ size).ceil()
    matrix = torch.cat([axes.T * extent / size[:, None], size.new_zeros(2, 1)], dim=1)
    grid = affine_grid(matrix[None], [1, 1, int(extent[1]), int(extent[0])], align_corners=False)
    return grid_sample(mask[None, None], grid, align_corners=False)[0, 0]


def _apply_band_filter(mask: Tensor) -> Tensor:
    """Apply equation 5. The band is unbounded across the lines, so a 1D transform suffices."""
    return torch.fft.irfft(torch.fft.rfft(mask)[:, :BAND_BINS], mask.shape[1])


def _find_peaks(profile: Tensor) -> tuple[Tensor, int]:
    """Return the rows of the lines in `profile`, and the half-height of their regions."""
    window = len(profile) // 50 * 2 + 3
    highest = max_pool1d(profile[None], window, 1, window // 2)[0]
    peaks = ((profile == highest) & (profile >= MIN_PEAK_FRACTION * profile.max())).nonzero()[:, 0]
    if not len(peaks):
        return profile.argmax()[None], len(profile)
    min_distance = len(profile)
    for fraction in SPACING_FRACTIONS if len(peaks) > 1 else ():
        # The paper takes the largest gap, which doubles where a line is missed and then thins out
        # true lines. The upper quartile is the same on a clean profile.
        min_distance = round(
            fraction * float(peaks.diff().float().quantile(0.75, interpolation="lower"))
        )
        selected_peaks: list[int] = []
        for peak in peaks[profile[peaks].argsort(descending=True)].tolist():
            if all(abs(peak - other) >= min_distance for other in selected_peaks):
                selected_peaks.append(peak)
        peaks = peaks.new_tensor(sorted(selected_peaks))
        if len(peaks) < 2:
            break
    return peaks, max(min_distance // 2, 2)


def _compute_end_heights(centres: Tensor, directions: Tensor, half_width: float) -> Tensor:
    """Return the y of each line at both sides, with slopes clamped to bound the loss."""
    clamped_x = torch.where(directions[:, 0].abs() < 0.2, 0.2, directions[:, 0])
    sides = centres.new_tensor([-half_width, half_width])
    return centres[:, 1:] + (sides - centres[:, :1]) * (directions[:, 1] / clamped_x)[:, None]
