"""Run the network on feature maps and return wire and paper probabilities."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from archivetool.analyses.chain_lines.features import CELL_PX

Forward = Callable[[np.ndarray], np.ndarray]


class ProbabilityMaps(NamedTuple):
    """The probabilities of a bright wire, a dark wire and paper, with one value per cell."""

    bright: np.ndarray
    dark: np.ndarray
    paper: np.ndarray

    def swap_polarity(self) -> "ProbabilityMaps":
        return ProbabilityMaps(self.dark, self.bright, self.paper)


def predict_probabilities(views: Sequence[np.ndarray], forward: Forward) -> list[ProbabilityMaps]:
    """Return the maps for `views`, which are feature arrays of equal shape, in one batch."""
    _, height, width = views[0].shape
    batch = views[0][None] if len(views) == 1 else np.stack(views)
    rows, columns = max(round(height / CELL_PX[0]), 1), max(width // CELL_PX[1], 1)
    logits = forward(batch)[:, :, :rows, :columns].clip(-30, 30)
    return [ProbabilityMaps(*channels) for channels in 1 / (1 + np.exp(-logits))]


def get_cell_centres(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the centres of the cells at `columns` and `rows`, as x and y in view pixels."""
    return (np.column_stack([columns, rows]) + 0.5) * CELL_PX[::-1] - 0.5
