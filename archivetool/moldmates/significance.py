"""Estimate the probability that an unrelated sheet scores as high as a match.

That p-value depends on the query and is too small to count. It is estimated by importance sampling:
moldmates of the query are simulated, with the line counts of the searched sheets, and each is
weighted by the inverse of its likelihood ratio.
"""

from dataclasses import fields

import numpy as np

from archivetool.moldmates import likelihood, wire_matching
from archivetool.moldmates.likelihood import (
    LineComparison,
    average_directions,
    enumerate_placements,
    shift_values,
)
from archivetool.moldmates.patterns import (
    Patterns,
    build_patterns_from_positions,
    interpolate_missed_lines,
)
from archivetool.moldmates.population import Population

INDEXED_SAMPLE_FRACTION = 0.15
"""This fraction of the samples are indexed sheets, which bounds the weights of low scores."""


class NullDistribution:
    def __init__(
        self,
        query: Patterns,
        templates: Patterns,
        has_more_evidence: np.ndarray,
        population: Population,
        rng: np.random.Generator,
    ) -> None:
        """`templates` are drawn from the searched sheets. `has_more_evidence` marks those whose
        fingerprint or watermark would be compared with the query's.
        """
        mates = _simulate_moldmates(query, templates, population, rng)
        indexed_fraction = (
            INDEXED_SAMPLE_FRACTION + (1 - INDEXED_SAMPLE_FRACTION) * likelihood.MISREAD_PROBABILITY
        )
        is_indexed = rng.random(len(templates)) < indexed_fraction
        for field in fields(mates):
            getattr(mates, field.name)[is_indexed] = getattr(templates, field.name)[is_indexed]
        comparison = LineComparison(query, mates, population)
        self.scores, self.has_more_evidence = (
            average_directions(comparison.scores_by_direction),
            has_more_evidence,
        )
        proposal_ratio = INDEXED_SAMPLE_FRACTION + (1 - INDEXED_SAMPLE_FRACTION) * np.exp(
            comparison.scores_without_tilts
        )
        self.weights = 1 / (proposal_ratio * len(templates))

    def compute_p_value(self, score: float) -> float:
        required_wire_scores = score - self.scores
        tail_probabilities = np.where(
            self.has_more_evidence,
            wire_matching.compute_wire_p_value(required_wire_scores),
            required_wire_scores <= 0,
        )
        # Half a sample more, so that a score beyond all of them is not taken to be impossible.
        tail_correction = np.exp(-min(score, wire_matching.MAX_EXPONENT)) / (2 * len(self.scores))
        return min(float(self.weights @ tail_probabilities + tail_correction), 1)


def _simulate_moldmates(
    query: Patterns, templates: Patterns, population: Population, rng: np.random.Generator
) -> Patterns:
    """Return sheets drawn from the model in `likelihood`, with the tilts of `templates`."""
    count, width = templates.steps.shape
    interval_count = int(query.interval_counts[0])
    placements = enumerate_placements(interval_count, width)
    query_steps = shift_values(
        np.diff(interpolate_missed_lines(query.offsets))[0], placements, width, np.nan
    )
    within = np.arange(width) < templates.interval_counts[:, None]
    cumulative_weights = (
        (within @ np.isfinite(query_steps).T.astype(float)) ** likelihood.OVERLAP_POWER
    ).cumsum(1)
    steps = query_steps[
        (cumulative_weights < rng.random((count, 1)) * cumulative_weights[:, -1:]).sum(axis=1)
    ]
    steps[
        rng.random(count)
        < likelihood.compute_disjoint_probability(interval_count, templates.interval_counts)
    ] = np.nan
    shared = np.isfinite(steps)

    shape, scale = population.get_variance_posterior(query)
    spread = np.sqrt(scale / rng.gamma(shape, size=(count, 1)))
    unshared_steps = spread * (
        rng.standard_normal(steps.shape) + rng.normal(0, interval_count**-0.5, (count, 1))
    )
    lengths = 1 + np.where(shared, steps, unshared_steps.clip(-0.5, 0.5))
    positions = np.pad(lengths.cumsum(axis=1), ((0, 0), (1, 0)))
    noise = np.hypot(query.noise, templates.noise)
    noise = noise / np.sqrt(rng.gamma(likelihood.NOISE_SHAPE, 1 / likelihood.NOISE_SHAPE, count))
    positions += noise[:, None] * rng.standard_normal(positions.shape)
    positions = np.maximum.accumulate(positions - positions[:, :1], axis=1)
    positions[np.isnan(templates.offsets)] = np.nan

    scaled = np.isfinite(query.spacing + templates.spacing)
    size = np.where(scaled, query.spacing + rng.normal(0, likelihood.SHRINKAGE, count), 0)
    has_wrong_scale = scaled & (rng.random(count) < likelihood.WRONG_SCALE_PROBABILITY)
    size = np.where(
        has_wrong_scale | np.isnan(query.spacing), np.nan_to_num(templates.spacing), size
    )
    laid_lines = query.laid + rng.normal(0, np.hypot(query.laid_noise, templates.laid_noise))
    laid_lines = np.where(np.isnan(query.laid + templates.laid), templates.laid, laid_lines)
    return build_patterns_from_positions(
        (positions * np.exp(size)[:, None]).astype(np.float32),
        templates.tilts.copy(),
        np.isfinite(templates.spacing),
        np.exp(size - laid_lines).astype(np.float32),
        templates.noise.copy(),
    )
