"""The likelihood ratio of chain lines and laid density: one mould, against two unrelated ones.

A mould's intervals are normal about its spacing, with a variance of its own. Each sheet shows a
run of them, shrunk a little and with noise on each line. For one placement of a sheet on another,

    ratio = p(their differences) * p(the run that they make together) / (p(one) * p(other))

and the ratio of the pair is the mean over all placements. Arrays have the axes (placement, sheet).
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from archivetool.moldmates.patterns import Patterns
from archivetool.moldmates.population import UNEVENNESS_SHAPE, Population
from archivetool.moldmates.sheets import MAX_LINES

SHRINKAGE = 0.004 * math.sqrt(2)
"""The standard deviation of the relative size of two sheets of one mould."""
NOISE_SHAPE = 6
"""The shape of the inverse gamma prior on the variance of line positions."""
OVERLAP_POWER = 3
"""Sheets were cut alike, so a placement's prior is its shared interval count to this power."""
MOULD_SPANS, MIN_DISJOINT_PROBABILITY = 18, 0.03
"""The interval count of a typical mould, and the fraction of whole leaves that share none."""
MISREAD_PROBABILITY = 0.01
"""The fraction of moldmate pairs in which one sheet has wrong lines."""
WRONG_SCALE_PROBABILITY = WRONG_LAID_PROBABILITY = 0.002
TILT_CORRELATION, TILT_OUTLIER_PROBABILITY = 0.7, 0.3
TILT_SPREAD, TILT_SHAPE = 0.003, 1.5
"""In radians: the lines of real sheets lean against each other by about a sixth of a degree."""


@cache
def _tabulate_log_gammas(shape: float) -> np.ndarray:
    halves = np.arange(4 * MAX_LINES) / 2
    values = [math.lgamma(shape + half) - math.lgamma(shape) for half in halves]
    return (values - halves * math.log(2 * math.pi)).astype(np.float32)


def compute_log_scatter_density(
    squares: np.ndarray, degrees_of_freedom: np.ndarray, shape: float, scale: float | np.ndarray
) -> np.ndarray:
    """Return the log density of normal values with an inverse gamma variance, given the sum of
    their `squares`.
    """
    half = degrees_of_freedom.astype(np.float32) / 2
    density = _tabulate_log_gammas(shape).take(degrees_of_freedom.astype(np.intp))
    density -= half * np.log(scale, dtype=np.float32)
    return density - (shape + half) * np.log1p(np.maximum(squares, 0) / (2 * scale))


def compute_log_normal_density(values: np.ndarray, variance: float | np.ndarray) -> np.ndarray:
    return -0.5 * (values * values / variance + np.log(2 * math.pi * variance, dtype=np.float32))


def enumerate_placements(
    interval_counts: int, candidate_counts: int, min_shared: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each placement whether the query is reversed, and which of its slots lies on the
    candidate's first.
    """
    shifts = np.arange(min_shared - candidate_counts, interval_counts - min_shared + 1)
    return np.repeat([False, True], len(shifts)), np.tile(shifts, 2)


def compute_disjoint_probability(interval_counts: int, candidate_counts: np.ndarray) -> np.ndarray:
    """Return the probability that two random pieces of a mould share no interval."""
    free = (1 - (candidate_counts.astype(np.float32) + interval_counts - 2) / MOULD_SPANS).clip(
        0, 0.95
    )
    return np.maximum(free**2, MIN_DISJOINT_PROBABILITY)


def shift_values(
    values: np.ndarray, placements: tuple[np.ndarray, np.ndarray], width: int, fill: float = 0
) -> np.ndarray:
    """Return the query's `values` at a candidate's first `width` slots, for each placement."""
    reverse, shifts = placements
    slots = shifts[:, None] + np.arange(width)
    inside = (slots >= 0) & (slots < len(values))
    slots = np.where(reverse[:, None], len(values) - 1 - slots, slots)
    return np.where(inside, values[slots * inside], fill).astype(np.float32)


@dataclass
class LineComparison:
    """The likelihood ratios of one `query` against several `candidates`."""

    query: Patterns
    candidates: Patterns
    population: Population

    def __post_init__(self) -> None:
        interval_counts, width = (
            int(self.query.interval_counts[0]),
            self.candidates.offsets.shape[1],
        )
        self.placements = self.reverse, self.shifts = enumerate_placements(
            interval_counts, width - 1
        )
        self.signs = np.where(self.reverse, -1, 1).astype(np.float32)[:, None]
        self._fit_lines(width)
        overlap = np.where(self.lines > 1, self.lines - 1, 0) ** OVERLAP_POWER
        ratios, self.level_ratio = self._compute_ratios(
            overlap / np.maximum(overlap.sum(axis=0), 1)
        )
        disjoint_probability = compute_disjoint_probability(
            interval_counts, self.candidates.interval_counts
        )
        self.ratios, self.disjoint_ratio = (
            ratios * (1 - disjoint_probability - MISREAD_PROBABILITY),
            self.level_ratio * disjoint_probability,
        )

    def _fit_lines(self, width: int) -> None:
        """Fit the candidates' lines to the query's by least squares, for all placements at once."""
        query_values = (
            shift_values(self.query.offsets[0], self.placements, width, np.nan) * self.signs
        )
        self._query_mask = query_mask = np.isfinite(query_values).astype(np.float32)
        query_values = np.nan_to_num(query_values)
        self._query_positions = query_positions = (
            query_values + np.arange(width, dtype=np.float32) - width / 2
        ) * query_mask
        self._candidate_mask = candidate_mask = np.isfinite(self.candidates.offsets).T.astype(
            np.float32
        )
        candidate_values = np.nan_to_num(self.candidates.offsets).T
        self.lines = query_mask @ candidate_mask
        self._count = np.maximum(self.lines, 1)
        self._centre = query_positions @ candidate_mask / self._count
        self.leverage = np.maximum(
            query_positions**2 @ candidate_mask - self._centre**2 * self._count, 1e-3
        )
        total, moment = self._centre_moments(
            query_mask @ candidate_values - query_values @ candidate_mask,
            query_positions @ candidate_values - query_positions * query_values @ candidate_mask,
        )
        squares = (
            query_mask @ candidate_values**2
            - 2 * query_values @ candidate_values
            + query_values**2 @ candidate_mask
        )
        self.stretch = (moment / self.leverage).clip(-0.9, 9)
        self.residual = np.maximum(squares - total**2 / self._count - moment**2 / self.leverage, 0)
        self.degrees_of_freedom = np.maximum(self.lines - 2, 0)

    def _centre_moments(
        self, total: np.ndarray, moment: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return total, moment - total * self._centre

    def _compute_ratios(self, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each placement's term of the ratio for overlapping sheets, and the ratio for
        disjoint sheets.
        """
        query, others = self.query, self.candidates
        variance = query.noise**2 + others.noise**2
        fit = compute_log_scatter_density(
            self.residual, self.degrees_of_freedom, NOISE_SHAPE, NOISE_SHAPE * variance
        )
        log_independent = self._compute_log_unevenness(query.scatter, query.degrees_of_freedom)
        log_independent = log_independent + self._compute_log_unevenness(
            others.scatter, others.degrees_of_freedom
        )
        shape = (
            fit
            - 0.5 * np.log(self._count * self.leverage)
            + self._compute_log_joined_density()
            - log_independent
        )
        scatter, freedom = (
            query.scatter + others.scatter,
            query.degrees_of_freedom + others.degrees_of_freedom,
        )
        log_disjoint = self._compute_log_unevenness(scatter, freedom) - log_independent
        unevenness = (2 * self.population.variance_scale + scatter) / (2 + freedom)
        drift = unevenness * (
            1 / query.interval_counts.astype(np.float32) + np.float32(1) / others.interval_counts
        )
        return (
            prior
            * np.exp(shape, dtype=float)
            * self._compute_size_ratio(self.stretch, variance / self.leverage),
            np.exp(log_disjoint, dtype=float)
            * self._compute_size_ratio(np.zeros_like(drift), drift),
        )

    def _compute_log_unevenness(
        self, scatter: np.ndarray, degrees_of_freedom: np.ndarray
    ) -> np.ndarray:
        return compute_log_scatter_density(
            scatter, degrees_of_freedom, UNEVENNESS_SHAPE, self.population.variance_scale
        )

    def _compute_log_joined_density(self) -> np.ndarray:
        """Return the log density of the run of intervals that both sheets form together."""
        query, others, candidate_values = self.query, self.candidates, self.candidates.steps.T
        query_values = shift_values(query.steps[0], self.placements, len(candidate_values))
        query_mask = shift_values(
            np.ones(query.interval_counts[0]), self.placements, len(candidate_values)
        )
        within = (np.arange(len(candidate_values))[:, None] < others.interval_counts).astype(
            np.float32
        )
        interval_counts, shared = (
            others.interval_counts.astype(np.float32),
            np.maximum(query_mask @ within, 1),
        )
        query_sum, candidate_sum = query_values @ within, query_mask @ candidate_values
        mean_difference = (query_sum - candidate_sum) / shared
        overlap_squares = (
            query_values**2 @ within
            + query_mask @ candidate_values**2
            + mean_difference * (query_sum + candidate_sum)
        )
        joined = interval_counts + int(query.interval_counts[0]) - shared
        scatter = (
            query.scatter
            + others.scatter
            + interval_counts * mean_difference**2
            - overlap_squares / 2
        )
        scatter -= (interval_counts * mean_difference - query_sum) ** 2 / joined
        freedom = query.degrees_of_freedom + others.degrees_of_freedom - self.degrees_of_freedom
        means = 0.5 * np.log(interval_counts * int(query.interval_counts[0]) / joined)
        return self._compute_log_unevenness(scatter, freedom) + means

    def _compute_size_ratio(self, stretch: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Return the ratio from spacing in millimetres and laid density; 1 if neither is known."""
        query, others = self.query, self.candidates
        spacing_density, laid_density, conditional_density = self._mean_log_densities
        laid_difference, spacing_difference = (
            others.laid - query.laid,
            others.spacing - query.spacing,
        )
        noise, stretched = query.laid_noise**2 + others.laid_noise**2, np.log1p(stretch)
        # Each counts its laid lines to its own mean interval, and those differ by the stretch.
        in_proportion = _compute_laid_ratio(
            compute_log_normal_density(laid_difference + stretched, noise + variance) - laid_density
        )
        if np.isnan(spacing_difference).all():
            return in_proportion
        in_mm = _compute_laid_ratio(
            compute_log_normal_density(laid_difference - spacing_difference, noise)
            - conditional_density
        )
        spacing_ratio = np.exp(
            compute_log_normal_density(spacing_difference + stretched, SHRINKAGE**2 + variance)
            - spacing_density
        )
        scaled = (
            1 - WRONG_SCALE_PROBABILITY
        ) * spacing_ratio * in_mm + WRONG_SCALE_PROBABILITY * in_proportion
        return np.where(np.isnan(spacing_difference), in_proportion, scaled)

    @cached_property
    def _mean_log_densities(self) -> np.ndarray:
        sheets = self.query, self.candidates
        query_densities, candidate_densities = (
            self.population.get_log_densities(patterns.spacing, patterns.laid)
            for patterns in sheets
        )
        return (query_densities + candidate_densities) / 2

    @cached_property
    def scores_without_tilts(self) -> np.ndarray:
        return np.log(self.ratios.sum(axis=0) + self.disjoint_ratio + MISREAD_PROBABILITY)

    @cached_property
    def ratios_with_tilts(self) -> np.ndarray:
        """Each placement's term of the ratio, for the forward and then the reversed direction."""
        if not (self.query.tilts.any() and self.candidates.tilts.any()):
            return np.broadcast_to(self.ratios, (2, *self.ratios.shape))
        query_mask, query_positions, candidate_mask, candidate_values = (
            self._query_mask,
            self._query_positions,
            self._candidate_mask,
            self.candidates.tilts.T,
        )
        query_values = (
            shift_values(self.query.tilts[0], self.placements, len(candidate_mask)) * self.signs
        )
        # A rotation tilts all lines alike and a keystone fans them, so both are fitted and removed.
        query_total, query_moment = self._centre_moments(
            query_values @ candidate_mask, query_positions * query_values @ candidate_mask
        )
        total, moment = self._centre_moments(
            query_mask @ candidate_values, query_positions @ candidate_values
        )
        squares = query_values**2 @ candidate_mask + query_mask @ candidate_values**2
        squares -= (query_total**2 + total**2) / self._count
        squares -= (query_moment**2 + moment**2) / self.leverage
        products = (
            query_values @ candidate_values
            - query_total * total / self._count
            - query_moment * moment / self.leverage
        )
        rho, prior = TILT_CORRELATION, (TILT_SHAPE, TILT_SHAPE * TILT_SPREAD**2)
        signs = np.array([1, -1], np.float32).reshape(2, 1, 1)
        joint = (squares - 2 * rho * signs * products) / (1 - rho**2)
        log_values = compute_log_scatter_density(
            joint, 2 * self.degrees_of_freedom, *prior
        ) - self.degrees_of_freedom / 2 * np.log1p(-(rho**2))
        log_values -= compute_log_scatter_density(squares, 2 * self.degrees_of_freedom, *prior)
        ratios = np.where(candidate_values.any(axis=0), np.exp(log_values), 1)
        return self.ratios * (TILT_OUTLIER_PROBABILITY + (1 - TILT_OUTLIER_PROBABILITY) * ratios)

    @cached_property
    def scores_by_direction(self) -> np.ndarray:
        """The log likelihood ratios with the lines running forward and reversed."""
        return np.log(
            self.ratios_with_tilts.sum(axis=1) + self.disjoint_ratio + MISREAD_PROBABILITY
        )


def _compute_laid_ratio(log_values: np.ndarray) -> np.ndarray:
    return np.where(
        np.isnan(log_values),
        1,
        WRONG_LAID_PROBABILITY + (1 - WRONG_LAID_PROBABILITY) * np.exp(log_values),
    )


def estimate_max_scores(patterns: Patterns, population: Population) -> np.ndarray:
    """Return each sheet's approximate score against an exact copy of itself, without tilts."""
    interval_counts, freedom = (
        np.maximum(patterns.interval_counts, 1).astype(np.float32),
        patterns.degrees_of_freedom,
    )
    fit = compute_log_scatter_density(
        0 * interval_counts, freedom, NOISE_SHAPE, NOISE_SHAPE * 2 * patterns.noise**2
    )
    fit -= compute_log_scatter_density(
        patterns.scatter, freedom, UNEVENNESS_SHAPE, population.variance_scale
    )
    leverage = interval_counts * (interval_counts + 1) * (interval_counts + 2) / 12
    placement_count = 4 * interval_counts / (OVERLAP_POWER + 1)
    spacing_density, laid_density, _ = population.get_log_densities(patterns.spacing, patterns.laid)
    return (
        fit
        + 0.5 * np.log(interval_counts / ((interval_counts + 1) * leverage * placement_count**2))
        + np.nan_to_num(
            compute_log_normal_density(0 * patterns.spacing, SHRINKAGE**2) - spacing_density
        )
        + np.nan_to_num(
            compute_log_normal_density(0 * patterns.laid, 2 * patterns.laid_noise**2) - laid_density
        )
    )


def average_directions(scores_by_direction: np.ndarray) -> np.ndarray:
    return np.logaddexp(*scores_by_direction) - math.log(2)
