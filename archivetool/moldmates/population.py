"""The distribution of spacing and laid density in the index: the null model of a match."""

import math
from dataclasses import dataclass

import numpy as np

from archivetool.moldmates.patterns import Patterns

PRIOR_SHEETS = 30
"""The prior, European hand-made paper, has the weight of this many indexed sheets."""
SPACING_PRIOR, LAID_PRIOR = (math.log(26), 0.16), (math.log(22), 0.22)
"""The mean and standard deviation of log millimetres, and of log laid lines per interval."""
UNEVENNESS_PRIOR = 0.025
"""The typical relative standard deviation of one sheet's intervals."""
UNEVENNESS_SHAPE = 1.7
"""The shape of the inverse gamma prior on that variance, which differs between moulds."""
KERNEL_BANDWIDTH = 0.025
"""It is narrow, so that the typical paper of one mill or workshop counts as common."""
BIN_WIDTH, BIN_COUNT = 0.01, 240
MIN_DENSITY = 0.02
"""A floor, since two sheets may share the same gross measurement error."""


@dataclass(frozen=True)
class Population:
    """Log densities, in bins around the prior's mean."""

    spacing: np.ndarray
    laid: np.ndarray
    both: np.ndarray
    unevenness: np.ndarray
    """An array of one element."""

    @classmethod
    def build(cls, patterns: Patterns) -> "Population":
        spacing, laid = (
            patterns.spacing[patterns.interval_counts > 0],
            patterns.laid[patterns.interval_counts > 0],
        )
        is_long = patterns.degrees_of_freedom > 2
        log_spreads = (
            np.log(patterns.scatter[is_long] / (patterns.degrees_of_freedom[is_long] - 1) + 1e-5)
            / 2
        )
        mean = (log_spreads.sum() + PRIOR_SHEETS * math.log(UNEVENNESS_PRIOR)) / (
            len(log_spreads) + PRIOR_SHEETS
        )
        return cls(
            spacing=_estimate_log_density([spacing], [SPACING_PRIOR]),
            laid=_estimate_log_density([laid], [LAID_PRIOR]),
            both=_estimate_log_density([spacing, laid], [SPACING_PRIOR, LAID_PRIOR]),
            unevenness=np.exp([mean]),
        )

    def get_log_densities(self, spacing: np.ndarray, laid: np.ndarray) -> np.ndarray:
        """Return the log densities of `spacing`, of `laid`, and of `laid` given `spacing`."""
        spacing_bins, laid_bins = (
            _get_bin_indices(spacing, SPACING_PRIOR),
            _get_bin_indices(laid, LAID_PRIOR),
        )
        spacing_density = self.spacing[spacing_bins]
        return np.array(
            [
                spacing_density,
                self.laid[laid_bins],
                self.both[spacing_bins, laid_bins] - spacing_density,
            ]
        )

    @property
    def variance_scale(self) -> float:
        """The scale of the inverse gamma prior. The factor converts from a geometric mean."""
        return 1.2 * float(self.unevenness[0]) ** 2

    def get_variance_posterior(self, patterns: Patterns) -> tuple[float, float]:
        """Return the inverse gamma's shape and scale for the mould of the first sheet."""
        shape = UNEVENNESS_SHAPE + int(patterns.degrees_of_freedom[0]) / 2
        return shape, self.variance_scale + float(patterns.scatter[0]) / 2


def _get_bin_indices(values: np.ndarray, prior: tuple[float, float]) -> np.ndarray:
    return np.fmin(
        np.fmax((values - prior[0]) / BIN_WIDTH + BIN_COUNT / 2, 0), BIN_COUNT - 1
    ).astype(np.intp)


def _estimate_log_density(
    columns: list[np.ndarray], priors: list[tuple[float, float]]
) -> np.ndarray:
    valid_mask = np.isfinite(columns).all(axis=0)
    cells = [
        _get_bin_indices(column[valid_mask], prior)
        for column, prior in zip(columns, priors, strict=True)
    ]
    counts, prior_density = np.zeros((BIN_COUNT,) * len(columns)), np.ones(())
    np.add.at(counts, tuple(cells), 1)
    centres = (np.arange(BIN_COUNT) - BIN_COUNT / 2 + 0.5) * BIN_WIDTH
    for _, spread in priors:
        counts = (counts @ _compute_normal_density(centres - centres[:, None], KERNEL_BANDWIDTH)).T
        prior_density = np.multiply.outer(prior_density, _compute_normal_density(centres, spread))
    density = (counts + PRIOR_SHEETS * prior_density) / (valid_mask.sum() + PRIOR_SHEETS)
    return np.log(density + MIN_DENSITY ** len(columns)).astype(np.float32)


def _compute_normal_density(values: np.ndarray, spread: float) -> np.ndarray:
    return np.exp(-0.5 * np.square(values / spread)) / (spread * math.sqrt(2 * math.pi))
