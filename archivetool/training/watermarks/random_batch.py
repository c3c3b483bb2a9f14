"""Random values, fields and filters for a batch of square images, computed on its device."""

import math

import torch
from torch import Tensor
from torch.nn.functional import conv2d, grid_sample, pad

BLUR_RADIUS_PX = 6


class RandomBatch:
    """A source of per-image parameters, shaped (N, 1, 1), and of fields, shaped (N, side, side)."""

    def __init__(self, count: int, side_px: int, device: torch.device) -> None:
        self.count, self.side_px, self.device = count, side_px, device
        axis = torch.arange(side_px, device=device) - (side_px - 1) / 2
        self.x, self.y = axis.view(1, 1, -1), axis.view(1, -1, 1)
        """Pixel coordinates relative to the centre of the image."""

    def sample_uniform(self, low: float = 0, high: float = 1) -> Tensor:
        return torch.empty(self.count, 1, 1, device=self.device).uniform_(low, high)

    def sample_log_uniform(self, low: float, high: float) -> Tensor:
        return self.sample_uniform(math.log(low), math.log(high)).exp_()

    def sample_normal(self, deviation: float = 1, mean: float = 0) -> Tensor:
        return torch.empty(self.count, 1, 1, device=self.device).normal_(mean, deviation)

    def sample_flag(self, probability: float) -> Tensor:
        """Return 1 with `probability`, and otherwise 0."""
        return torch.empty(self.count, 1, 1, device=self.device).bernoulli_(probability)

    def sample_sign(self, positive_probability: float = 0.5) -> Tensor:
        return self.sample_flag(positive_probability) * 2 - 1

    def choose(self, probability: float, first: Tensor, second: Tensor) -> Tensor:
        """Return `first` for each image with `probability`, and otherwise `second`."""
        return torch.lerp(second, first, self.sample_flag(probability))

    def generate_noise(self) -> Tensor:
        return torch.randn(self.count, self.side_px, self.side_px, device=self.device)

    def generate_field(self, height_px: float, width_px: float | None = None) -> Tensor:
        """Return smooth noise of unit variance with knots `height_px` and `width_px` apart."""
        rows, columns = self._build_basis(height_px), self._build_basis(width_px or height_px)
        knots = torch.randn(self.count, rows.shape[1], columns.shape[1], device=self.device)
        return rows @ knots @ columns.T

    def _build_basis(self, spacing_px: float) -> Tensor:
        knots = torch.arange(-1, self.side_px / spacing_px + 2, device=self.device)
        positions = (self.y[0] + self.side_px / 2) / spacing_px
        basis = (positions - knots).square_().mul_(-1.2).exp_()
        return basis / basis.norm(dim=1, keepdim=True)

    def rotate_coordinates(self, angle: Tensor) -> tuple[Tensor, Tensor]:
        cos, sin = angle.cos(), angle.sin()
        return self.x * cos - self.y * sin, self.x * sin + self.y * cos

    def sample_layer(self, layer: Tensor, x: Tensor, y: Tensor, padding: str) -> Tensor:
        """Interpolate `layer` at `x` and `y`, which are in its pixels, relative to its centre."""
        grid = torch.stack([x, y], dim=-1) * (2 / layer.shape[-1])
        return grid_sample(layer[:, None].float(), grid, "bilinear", padding, False)[:, 0]

    def crop_layer(self, layer: Tensor) -> Tensor:
        """Return one random window of each image of `layer`, in random order and orientation."""
        top, left = torch.randint(layer.shape[-1] - self.side_px + 1, (2,)).tolist()
        window = layer[:, top : top + self.side_px, left : left + self.side_px].float()
        window = window[torch.randperm(self.count, device=self.device)]
        window = self.choose(0.5, window.flip(2), window)
        return self.choose(0.5, window.transpose(1, 2), window)

    def blur(self, images: Tensor, sigma_px: Tensor) -> Tensor:
        """Return `images`, each convolved with a Gaussian of its own `sigma_px`."""
        taps = torch.arange(-BLUR_RADIUS_PX, BLUR_RADIUS_PX + 1, device=self.device)
        kernels = (taps / sigma_px).square_().mul_(-0.5).softmax(-1)[:, None]
        padded = pad(images[None], (BLUR_RADIUS_PX,) * 4, "reflect")
        rows = conv2d(padded, kernels, groups=self.count)
        return conv2d(rows, kernels.transpose(2, 3), groups=self.count)[0]
