"""Run ChainLineNet on a whole image (section 3.4)."""

import numpy as np
import torch

from archivetool.analyses.chain_lines.chainlinenet.generator import SIZE_STEP_PX, Generator
from archivetool.analyses.chain_lines.chainlinenet.parameterization import parameterize_mask
from archivetool.analyses.chain_lines.features import compute_local_contrast
from archivetool.analyses.chain_lines.geometry import Polyline
from archivetool.analyses.chain_lines.views import read_view_at_step
from archivetool.inference.predictor import Predictor, load_weights
from archivetool.inference.weights import Weights
from archivetool.interfaces import Image
from archivetool.options import Options

MIN_SIDE_PX = 32
MIN_STRENGTH = 0.02
"""The paper's peaks are relative to the highest, so an empty mask would still give lines."""


def prepare_network_input(pixels: np.ndarray) -> np.ndarray:
    """Return the local contrast of `pixels`.

    The paper uses grey levels, but a narrow network converges much faster on contrast.
    """
    return 2 * np.tanh(compute_local_contrast(pixels) * 0.35)


class ChainLineNet:
    def __init__(self, weights: Weights, options: Options) -> None:
        self.side_px = int(weights.metadata["side_px"])
        generator = load_weights(Generator(int(weights.metadata["width"])), weights)
        self.predictor = Predictor(generator, options)

    def __call__(self, image: Image) -> list[Polyline]:
        view = read_view_at_step(image, max(image.width, image.height) / self.side_px)
        view = view.resize(self.side_px / max(view.pixels.shape))
        height, width = view.pixels.shape
        if min(height, width, image.width, image.height) < MIN_SIDE_PX:
            return []
        padding = [(0, -side % SIZE_STEP_PX) for side in (height, width)]
        # The network is trained on bright wires, as in the paper, so run the negative too. The
        # score omits the strongest line, so that a single fold cannot decide the polarity.
        channel = np.pad(prepare_network_input(view.pixels), padding)
        logits = self.predictor(np.array([[channel], [-channel]]))[:, 0, :height, :width]
        lines = max(
            (
                parameterize_mask(mask, torch.Generator().manual_seed(0))
                for mask in torch.from_numpy(logits).sigmoid()
            ),
            key=lambda result: float(result.strengths.square().sum() - result.strengths.max() ** 2),
        )
        polylines, half = [], np.array([width - 1, height - 1]) / 2
        for heights, strength in zip(lines.best.numpy(), lines.strengths.tolist(), strict=True):
            ends = np.column_stack([[-lines.half_width, lines.half_width], heights])
            clipped_ends = _clip_to_image(ends @ lines.axes.numpy(), half)
            if clipped_ends is not None and strength >= MIN_STRENGTH:
                polylines.append(Polyline(view.map_to_image(clipped_ends + half), min(strength, 1)))
        return polylines


def _clip_to_image(ends: np.ndarray, half: np.ndarray) -> np.ndarray | None:
    """Return the line through `ends` clipped to the box from `-half` to `half`, or None."""
    along = ends[1] - ends[0]
    crossings = (np.array([-half, half]) - ends[0]) / np.where(along == 0, 1e-9, along)
    entry, exit_position = crossings.min(axis=0).max(), crossings.max(axis=0).min()
    return (
        ends[0] + np.outer([entry, exit_position], along) if exit_position - entry > 0.02 else None
    )
