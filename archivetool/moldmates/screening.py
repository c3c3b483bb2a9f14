"""Select the sheets of a large index that get the full likelihood ratio.

A gate on spacing and laid density drops most. The rest get an approximate ratio, with fixed
variances and only the best placement, which for sheets of one length is a matrix product.
"""

import math
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from archivetool.moldmates.likelihood import (
    OVERLAP_POWER,
    SHRINKAGE,
    compute_log_normal_density,
    enumerate_placements,
    shift_values,
)
from archivetool.moldmates.patterns import LAID_NOISE, Patterns, interpolate_missed_lines
from archivetool.moldmates.population import Population
from archivetool.moldmates.sheets import MAX_LINES

MAX_LEVEL_DISTANCE = 3.4
"""The Mahalanobis distance in spacing and laid density that 1 moldmate in 300 exceeds."""
MIN_OVERLAP_SCORE, MIN_SHARED_INTERVALS_RANGE = 5.5, (2, 4)
"""An overlap that scores less cannot rank first in a large index. The more uneven the query, the
fewer shared intervals reach that score, within the given range.
"""
CHUNK_SIZE = 2048
"""The products of one chunk fit in the processor's cache."""


@dataclass(frozen=True)
class Prefilter:
    """The patterns sorted by kind (their length, and whether a line is missed) for sequential
    memory access.
    """

    rows: np.ndarray
    starts: np.ndarray
    """The first index of each kind."""
    offsets: np.ndarray
    """The axes are (line, sheet). Missed lines are interpolated."""
    missed: np.ndarray
    spacing: np.ndarray
    laid: np.ndarray
    noise: np.ndarray
    """An array of one element: the mean over all sheets."""

    @classmethod
    def build(cls, patterns: Patterns) -> "Prefilter":
        kinds = 2 * patterns.interval_counts.astype(np.uint8) + (
            patterns.degrees_of_freedom < patterns.interval_counts - 1
        )
        rows = np.argsort(kinds, kind="stable")
        return cls(
            rows=rows,
            starts=np.searchsorted(kinds[rows], np.arange(2 * MAX_LINES + 1)),
            offsets=interpolate_missed_lines(patterns.offsets).T.take(rows, axis=1),
            missed=np.isnan(patterns.offsets).T.take(rows, axis=1),
            spacing=patterns.spacing[rows],
            laid=patterns.laid[rows],
            noise=patterns.noise.sum(keepdims=True) / max(len(patterns), 1),
        )

    def select_shortlist(
        self, query: Patterns, allowed: np.ndarray, population: Population, count: int
    ) -> np.ndarray:
        if np.count_nonzero(allowed) <= count:
            return np.flatnonzero(allowed)
        allowed = allowed.take(self.rows)
        distances, scores = self._compare_levels(query, population)
        selected = np.flatnonzero((distances < MAX_LEVEL_DISTANCE**2) & allowed)
        if len(selected) <= count:
            selected = np.flatnonzero(allowed)
            scores = -distances.take(selected)
        else:
            scores = scores.take(selected)
            fit = cache(
                lambda interval_count: _ApproximateScorer(
                    query, interval_count, float(self.noise[0]), population
                )
            )
            bounds = pairwise(selected.searchsorted(self.starts).tolist())
            for kind, (start, end) in enumerate(bounds):
                for first in range(start, end, CHUNK_SIZE):
                    part = slice(first, min(first + CHUNK_SIZE, end))
                    scores[part] += fit(kind // 2).score(self, selected[part], bool(kind % 2))
        return self.rows[selected[np.argpartition(scores, -count)[-count:]]]

    def _compare_levels(
        self, query: Patterns, population: Population
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared distances from `query` in spacing and laid density, and their log
        ratios.
        """
        shape, scale = population.get_variance_posterior(query)
        drift = SHRINKAGE**2 + scale / shape / int(query.interval_counts[0])
        laid_variance = float(query.laid_noise[0]) ** 2 + max(LAID_NOISE) ** 2 + drift
        log_densities = population.get_log_densities(query.spacing, query.laid)[:2, 0]
        distances, scores = np.zeros((2, len(self.rows)), np.float32)
        for values, query_values, variance, density in zip(
            (self.spacing, self.laid),
            (query.spacing, query.laid),
            (drift, laid_variance),
            log_densities,
            strict=True,
        ):
            if np.isfinite(query_values[0]):
                differences = values - query_values[0]
                differences *= differences
                differences *= 1 / variance
                distances += np.fmax(
                    differences, 0, out=differences
                )  # what a sheet lacks adds nothing
                scores += np.isfinite(values) * np.float32(
                    compute_log_normal_density(np.zeros(1), variance)[0] - density
                )
        scores -= distances / 2
        return distances, scores


class _ApproximateScorer:
    """Scores all placements of the query on sheets of one length, up to shift and stretch."""

    def __init__(
        self, query: Patterns, interval_count: int, noise: float, population: Population
    ) -> None:
        shape, scale = population.get_variance_posterior(query)
        self.lines = interval_count + 1
        noise = float(query.noise[0]) ** 2 + noise**2
        variance = scale / shape + noise
        self.score_per_line = math.log(variance / noise) / 2
        max_shared = min(int(query.interval_counts[0]), interval_count)
        min_shared = int(
            np.clip(round(MIN_OVERLAP_SCORE / self.score_per_line), *MIN_SHARED_INTERVALS_RANGE)
        )
        placements = enumerate_placements(
            int(query.interval_counts[0]), interval_count, min(min_shared, max_shared)
        )
        query_values = (
            shift_values(query.offsets[0], placements, self.lines, np.nan)
            * np.where(placements[0], -1, 1)[:, None]
        )
        query_mask = np.isfinite(query_values)
        query_values = np.where(query_mask, query_values, 0)
        count = np.maximum(query_mask.sum(axis=1, keepdims=True), 1)
        positions = (query_values + np.arange(self.lines)) * query_mask
        positions = (positions - positions.sum(axis=1, keepdims=True) / count) * query_mask
        leverage = np.maximum(np.square(positions).sum(axis=1, keepdims=True), 0.5)
        fitted = np.array([query_mask / np.sqrt(count), positions / np.sqrt(leverage)])
        query_values -= (fitted * (fitted * query_values).sum(axis=2, keepdims=True)).sum(axis=0)
        steps = shift_values(query.steps[0], placements, interval_count)
        scatter = np.square(steps).sum(axis=1) - np.square(steps.sum(axis=1)) / count[:, 0]
        constants = (scatter / variance - np.square(query_values).sum(axis=1) / noise)[:, None] / 2
        constants += (count - 2) * self.score_per_line - np.log(leverage) / 2
        constants += OVERLAP_POWER * np.log(count / (max_shared + 1))
        unit = 1 / math.sqrt(2 * noise)
        self.weights = np.hstack(
            [constants, query_values / noise, query_mask * -(unit**2)], dtype=np.float32
        )
        self.fitted = np.float32(fitted * unit).reshape(-1, self.lines)
        free = query_mask - np.square(fitted).sum(axis=0)
        self.missed_weights = np.vstack(
            [*fitted, query_values * unit, free, query_mask], dtype=np.float32
        )
        self.on = np.float32(query_mask * unit)

    def score(self, prefilter: Prefilter, columns: np.ndarray, has_gap: bool) -> np.ndarray:
        features = np.empty((1 + 2 * self.lines, len(columns)), np.float32)
        features[0], places = 1, features[1 : 1 + self.lines]
        prefilter.offsets[: self.lines].take(columns, axis=1, out=places, mode="clip")
        np.square(places, out=features[1 + self.lines :])
        placement_scores = self.weights @ features
        projections = (self.fitted @ places).reshape(2, *placement_scores.shape)
        if has_gap:  # a missed line lies wherever it fits best, and is worth nothing
            missed = prefilter.missed[: self.lines].take(columns, axis=1).astype(np.float32)
            *fitted, query_values, free, shared = (self.missed_weights @ missed).reshape(
                -1, *placement_scores.shape
            )
            residuals = self.on @ (missed * places) - query_values
            residuals -= fitted[0] * projections[0] + fitted[1] * projections[1]
            placement_scores += (
                residuals * residuals / (free + np.float32(1e-3)) - self.score_per_line * shared
            )
        for part in np.square(projections, out=projections):
            placement_scores += part
        return placement_scores.max(axis=0)
