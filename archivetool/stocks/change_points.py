"""Splits a sequence of leaves into runs of one paper, with a hidden Markov model.

A state is an orientation and a laid period. A leaf either shows its state's period with Gaussian
scatter, or is an outlier: a cancel, a plate, or a spurious spectral peak.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from archivetool.records.chain_lines import Orientation
from archivetool.stocks.pages import Evidence

ORIENTATIONS: tuple[Orientation, ...] = ("vertical", "horizontal")
LOG_PERIOD_STEP = 0.005
LOG_PERIOD_RANGE = 2
"""The width of the range of log periods over which an outlier is uniform."""
MIN_SCATTER, MAX_SCATTER = 0.018, 0.04
"""The bounds on the standard deviation of the log period within one stock. Twin moulds and uneven
wires keep it above the lower one, even where neighbouring leaves come from one sheet."""
OUTLIER_PROBABILITY = 0.03
MAX_INLIER_DEVIATIONS = 3
EVEN_ODDS_SIGNIFICANCE = 4.2
"""A weak peak of this significance is as likely to be noise as to be laid lines."""
CHANGE_COST = 9
"""The negative log probability of a change to one given state."""
MIN_POOLED_LOG_ODDS = 12
"""The evidence that a run needs if none of its leaves was measured by itself."""
MIN_STOCK_DIFFERENCE = 0.05
"""Runs whose log periods differ by less are treated as one stock."""
BOUNDARY_LOG_ODDS = 3
"""A change's range includes every position within these log odds of the best one."""


class Run(NamedTuple):
    start: int
    stop: int
    orientation: Orientation
    period_px: float
    supporting_indices: list[int]
    """The leaves whose evidence is more likely to show this paper than to be an outlier."""
    start_range: tuple[int, int]
    """The earliest and the latest plausible `start`."""


def is_same_stock(first: Run, second: Run) -> bool:
    difference = abs(math.log(first.period_px / second.period_px))
    return first.orientation == second.orientation and difference < MIN_STOCK_DIFFERENCE


def find_runs(leaves: Sequence[Evidence]) -> list[Run]:
    """Return the runs in `leaves`. They are contiguous, but omit the ends that show no paper."""
    if not any(leaf.period_px and leaf.orientation for leaf in leaves):
        return []
    model = _EmissionModel(leaves)
    path = _find_best_path(model.log_likelihoods)
    bounds = [0, *(np.flatnonzero(np.diff(path)) + 1).tolist(), len(leaves)]
    while True:
        runs = [model.fit_run(*span) for span in pairwise(bounds)]
        if None in runs and len(runs) == 1:
            return []
        removable = [
            index
            for index, (before, after) in enumerate(pairwise(runs), 1)
            if not before or not after or is_same_stock(before, after)
        ]
        if not removable:
            return model.place_boundaries([run for run in runs if run])
        del bounds[removable[0]]


class _EmissionModel:
    def __init__(self, leaves: Sequence[Evidence]) -> None:
        self._leaves = leaves
        self._log_periods = np.log([leaf.period_px or np.nan for leaf in leaves])
        self._orientations = np.array([leaf.orientation or "" for leaf in leaves])
        self._scatter = _estimate_scatter(self._log_periods[[leaf.is_measured for leaf in leaves]])
        significances = np.array([leaf.significance for leaf in leaves])
        noise_probabilities = 1 / (
            1 + np.exp(2 * (significances - EVEN_ODDS_SIGNIFICANCE).clip(-9, 9))
        )
        self._outlier_probabilities = np.maximum(noise_probabilities, OUTLIER_PROBABILITY)
        steps = np.unique(
            np.rint(self._log_periods[~np.isnan(self._log_periods)] / LOG_PERIOD_STEP)
        )
        self._states = [(side, step * LOG_PERIOD_STEP) for side in ORIENTATIONS for step in steps]
        self.log_likelihoods = np.transpose(
            [self._score_state(*state)[0] for state in self._states]
        )
        """The log odds of each leaf's evidence in each state, against no laid paper at all."""

    def fit_run(self, start: int, stop: int) -> Run | None:
        """Return the run over leaves `start` to `stop`, or None if its evidence is too weak."""
        totals = self.log_likelihoods[start:stop].sum(axis=0)
        orientation, log_period = self._states[int(totals.argmax())]
        is_supporting = self._score_state(orientation, log_period)[1]
        indices = (start + np.flatnonzero(is_supporting[start:stop])).tolist()
        is_measured = any(self._leaves[index].is_measured for index in indices)
        if not indices or (not is_measured and totals.max() < MIN_POOLED_LOG_ODDS):
            return None
        period_px = float(np.exp(self._log_periods[indices].mean()))
        return Run(start, stop, orientation, period_px, indices, (start, start))

    def place_boundaries(self, runs: list[Run]) -> list[Run]:
        """Move each change to the middle of its best positions, and trim the volume's ends."""
        starts = [runs[0].supporting_indices[0]]
        ranges = [(starts[0], starts[0])]
        for before, after in pairwise(runs):
            first = max(starts[-1], before.supporting_indices[0])
            span = slice(first, after.supporting_indices[-1])
            before_scores, after_scores = (
                self._score_state(run.orientation, math.log(run.period_px))[0][span]
                for run in (before, after)
            )
            scores = np.cumsum(before_scores - after_scores)
            best, plausible = (
                first + 1 + np.flatnonzero(scores >= scores.max() - margin)
                for margin in (0.01, BOUNDARY_LOG_ODDS)
            )
            starts.append(int(best[len(best) // 2]))
            ranges.append((int(plausible[0]), int(plausible[-1])))
        spans = pairwise([*starts, runs[-1].supporting_indices[-1] + 1])
        return [
            (self.fit_run(*span) or run)._replace(
                start=span[0], stop=span[1], start_range=start_range
            )
            for run, span, start_range in zip(runs, spans, ranges, strict=True)
        ]

    def _score_state(self, orientation: str, log_period: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each leaf's log odds in this state, and whether the leaf supports the state."""
        deviations = (self._log_periods - log_period) / self._scatter
        densities = np.exp(-(deviations**2) / 2) / (self._scatter * math.sqrt(2 * math.pi))
        has_period = ~np.isnan(densities)
        ratios = np.where(has_period, densities * LOG_PERIOD_RANGE, 1)
        ratios *= len(ORIENTATIONS) * (self._orientations == orientation)
        inlier_odds = (1 - self._outlier_probabilities) * ratios
        log_odds = np.log(inlier_odds + self._outlier_probabilities) * (self._orientations != "")
        is_near = np.abs(deviations) <= MAX_INLIER_DEVIATIONS
        return log_odds, is_near & (inlier_odds > self._outlier_probabilities)


def _estimate_scatter(log_periods: np.ndarray) -> float:
    """Return the scatter within a stock, from the median step between successive leaves."""
    steps = np.abs(np.diff(log_periods))
    scatter = 1.4826 * np.median(steps) / math.sqrt(2) if len(steps) >= 8 else 0
    return float(np.clip(scatter, MIN_SCATTER, MAX_SCATTER))


def _find_best_path(log_likelihoods: np.ndarray) -> np.ndarray:
    """Return the most likely state of each leaf, by the Viterbi algorithm."""
    scores = np.zeros(log_likelihoods.shape[1])
    is_entered, best_states = np.zeros(log_likelihoods.shape, bool), []
    for index, row in enumerate(log_likelihoods):
        best_states.append(int(scores.argmax()))
        change_score = scores.max() - CHANGE_COST
        is_entered[index] = scores < change_score
        scores = np.maximum(scores, change_score) + row
    path, state = np.zeros(len(log_likelihoods), int), int(scores.argmax())
    for index in reversed(range(len(path))):
        path[index] = state
        if is_entered[index, state]:
            state = best_states[index]
    return path
