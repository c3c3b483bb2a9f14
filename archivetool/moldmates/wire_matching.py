"""Compare fingerprints over every shift and both directions, letting the count of wires slip."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from archivetool.moldmates.wire_profiles import HALVES, WHOLE, reverse_profiles, unpack_profiles
from archivetool.records.fingerprint import TRAITS

BLOCK_WIRES = 24
SLIP_PROBABILITY = 0.04
"""The probability that the wire count gains, and that it loses, a wire between blocks."""
CORRELATIONS = (0.2, 0.5)
"""The correlations between faint and between clear images of one mould."""
WEIGHTINGS = (1, 0.3)
"""The exponent of `COHERENCE` for each. In a clear image every frequency is informative."""
COHERENCE = ((0.1, 0.75, 0.1), (0.07, 0.55, 0.07), (0.2, 0.12, 0.2))
"""The coherence between the halves of real sheets, for each trait: its floor, its excess at the
lowest frequency, and the decay of that excess in cycles per wire.
"""
NULL_SPREAD = 1.08
"""The standard deviation of unrelated real sheets' correlations, relative to white noise."""
DISAGREEMENT_PROBABILITY = 0.25
"""The fraction of moldmates whose fingerprints are too faint or show other wires."""
NULL_TAIL_BOUND = 0.1
"""Unrelated sheets exceed a likelihood ratio x with a probability of at most this over x."""
MIN_VERIFIED_SCORE = 1.0
"""Lower log likelihood ratios are not checked for a shared print or watermark."""
MAX_SCORE_ABOVE_SPACING, CONCLUSIVE_SPACING_SCORE = 2.0, 5.0
"""The same woodcut or page of type on two papers makes strength and brightness agree, but not the
spacing. So those traits add at most the first value to the spacing's score, until that exceeds the
second, which happens by chance once in 1,500 pairs.
"""
SEARCH_COST = 8.0
"""The logarithm of the number of placements of one fingerprint on another."""
HALF_MARGIN = 1.2
"""In standard errors: how far the worst of four correlations usually lies below their mean."""
BATCH_SIZE = 32
MAX_EXPONENT = 700


class WireAlignment(NamedTuple):
    pairs: np.ndarray
    """The index in the query and in the candidate of each shared wire."""
    correlation: float
    limit: float
    """The highest log likelihood ratio that the sheets' halves support."""


class WireMatcher:
    def __init__(self, wires: np.ndarray) -> None:
        profiles = unpack_profiles(wires)
        self.length = len(profiles)
        self.directions = np.array([profiles, reverse_profiles(profiles)])
        self._all_traits_model = _ShiftModel(self.directions)

    @cached_property
    def _spacing_model(self) -> "_ShiftModel":
        return _ShiftModel(self.directions[..., :1])

    def score(self, candidates: Sequence[np.ndarray]) -> np.ndarray:
        """Return log likelihood ratios with the axes (direction, candidate)."""
        log_ratios = self._all_traits_model.compute_scores(candidates)
        if high_indices := np.flatnonzero((log_ratios > MIN_VERIFIED_SCORE).any(axis=0)).tolist():
            spacing = self._spacing_model.compute_scores(
                [candidates[index] for index in high_indices]
            )
            max_excess = MAX_SCORE_ABOVE_SPACING + (len(TRAITS) - 1) * (
                spacing - CONCLUSIVE_SPACING_SCORE
            ).clip(0)
            log_ratios[:, high_indices] = np.minimum(
                log_ratios[:, high_indices], spacing + max_excess
            )
        for direction, index in np.argwhere(log_ratios > MIN_VERIFIED_SCORE):
            log_ratios[direction, index] = min(
                log_ratios[direction, index], self.align(candidates[index], direction).limit
            )
        return np.logaddexp(
            np.log(DISAGREEMENT_PROBABILITY), np.log1p(-DISAGREEMENT_PROBABILITY) + log_ratios
        )

    def align(self, candidate: np.ndarray, direction: int) -> WireAlignment:
        """Return the best path. Wires cross the whole mould, so each half of one sheet must agree
        with each half of the other, which excludes a watermark or a patch of hatching.
        """
        shifts = self._all_traits_model.find_best_shifts(candidate, direction)
        profiles, query_indices = unpack_profiles(candidate), np.arange(self.length)
        pairs = np.column_stack(
            [query_indices, query_indices + shifts[query_indices // BLOCK_WIRES]]
        )
        pairs = pairs[(pairs[:, 1] >= 0) & (pairs[:, 1] < len(profiles))]
        candidate_profiles = profiles[pairs[:, 1]]
        products = np.einsum(
            "kwat,wbt->kab",
            self._all_traits_model.weighted[direction::2, pairs[:, 0]],
            candidate_profiles,
        )
        plain = float(
            (self.directions[direction][pairs[:, 0], WHOLE] * candidate_profiles[:, WHOLE]).sum()
        )
        values = max(len(pairs), 1) * len(TRAITS)
        worst = (
            products[:, HALVES][:, :, HALVES].min(axis=(1, 2)).max() / np.sqrt(values) / NULL_SPREAD
        )
        limit = (2 * max(worst + HALF_MARGIN, 0)) ** 2 / 2 - SEARCH_COST
        if direction:
            pairs[:, 0] = self.length - 1 - pairs[:, 0]
        return WireAlignment(pairs, min(plain / values, 1), float(limit))


class _ShiftModel:
    """A hidden Markov model of the shift of each block of the query's wires on a candidate."""

    def __init__(self, directions: np.ndarray) -> None:
        self.length, self.traits = directions.shape[1], directions.shape[3]
        self.weighted = np.vstack([_weight_by_coherence(directions, power) for power in WEIGHTINGS])
        padded = np.pad(
            self.weighted[:, :, WHOLE], ((0, 0), (0, -self.length % BLOCK_WIRES), (0, 0))
        )
        self.blocks = padded.reshape(len(padded), -1, BLOCK_WIRES * self.traits) / np.float32(
            NULL_SPREAD
        )

    def compute_scores(self, candidates: Sequence[np.ndarray]) -> np.ndarray:
        """Return log likelihood ratios summed over all paths, by direction and candidate."""
        log_ratios = np.empty((2, len(candidates)))
        order = np.argsort([len(profile) for profile in candidates], kind="stable")
        for start in range(0, len(order), BATCH_SIZE):
            batch = order[start : start + BATCH_SIZE]
            log_ratios[:, batch] = self._run_forward_algorithm(
                [candidates[index] for index in batch]
            )
        return log_ratios

    def _correlate_blocks(self, candidates: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return each block's dot products with every window of `candidates`, by weighting and
        direction, and the number of values in each product.
        """
        profiles = [unpack_profiles(profile)[:, WHOLE, : self.traits] for profile in candidates]
        lengths = np.array([len(profile) for profile in profiles])
        padded = np.zeros(
            (len(candidates), lengths.max() + 2 * BLOCK_WIRES, self.traits), np.float32
        )
        for row, profile in zip(padded, profiles, strict=True):
            row[BLOCK_WIRES : BLOCK_WIRES + len(profile)] = profile
        width = self.blocks.shape[2]
        windows = sliding_window_view(padded.reshape(len(candidates), -1), width, 1)[
            :, :: self.traits
        ]
        products = self.blocks.reshape(-1, width) @ windows.reshape(-1, width).T
        starts = np.arange(windows.shape[1]) - BLOCK_WIRES
        sizes = np.minimum(self.length - BLOCK_WIRES * np.arange(self.blocks.shape[1]), BLOCK_WIRES)
        overlap_counts = np.minimum(starts + sizes[:, None, None], lengths[:, None]) - np.maximum(
            starts, 0
        )
        return products.reshape(-1, 2, *overlap_counts.shape), self.traits * overlap_counts.clip(
            0
        ).astype(np.float32)

    def _run_forward_algorithm(self, candidates: Sequence[np.ndarray]) -> np.ndarray:
        """The forward algorithm, whose state is the shift. Longer overlaps are likelier."""
        products, overlap_counts = self._correlate_blocks(candidates)
        blocks, count, places = overlap_counts.shape
        overlap = np.zeros((count, places + BLOCK_WIRES * (blocks - 1)))
        for block in range(blocks):
            overlap[:, _get_shift_slice(block, blocks, places)] += overlap_counts[block]
        prior = overlap**2 / np.square(overlap).sum(axis=1, keepdims=True)
        paths = np.tile(prior, (len(CORRELATIONS), 2, 1, 1))
        rho = np.array(CORRELATIONS, np.float32).reshape(-1, 1, 1, 1)
        for block in range(blocks):
            active_paths = paths[..., _get_shift_slice(block, blocks, places)]
            active_paths[..., 1:-1] += SLIP_PROBABILITY * np.diff(active_paths, 2)
            block_scores = _compute_log_ratios(products[:, :, block], overlap_counts[block], rho)
            active_paths *= np.exp(np.minimum(block_scores, MAX_EXPONENT / blocks))
        return np.log(paths.sum(axis=3).mean(axis=0) + 1e-300)

    def find_best_shifts(self, candidate: np.ndarray, direction: int) -> np.ndarray:
        products, overlap_counts = self._correlate_blocks([candidate])
        blocks, _, places = overlap_counts.shape
        best = np.zeros((blocks, places + BLOCK_WIRES * (blocks - 1)))
        for block in range(blocks):
            mean = products[:, direction, block, 0].mean(axis=0)
            block_scores = _compute_log_ratios(
                mean, overlap_counts[block, 0], np.mean(CORRELATIONS)
            )
            best[block, _get_shift_slice(block, blocks, places)] = block_scores
            if block:
                before = best[block - 1]
                slipped = np.maximum(before[:-2], before[2:]) + np.log(SLIP_PROBABILITY)
                best[block, 1:-1] += np.maximum(before[1:-1], slipped)
        path, moves = (
            [int(best[-1, 1:-1].argmax()) + 1],
            np.log([SLIP_PROBABILITY, 1, SLIP_PROBABILITY]),
        )
        for before in best[-2::-1]:
            shift = path[-1] - 1 + int((before[path[-1] - 1 : path[-1] + 2] + moves).argmax())
            path.append(min(max(shift, 1), len(before) - 2))
        return np.array(path[::-1]) - BLOCK_WIRES * blocks


def compute_coherence_weights(
    frequencies: np.ndarray, power: float, trait_count: int = len(TRAITS)
) -> np.ndarray:
    """Return weights with the axes (frequency, trait) and a mean square of 1."""
    floor, excess, decay = np.transpose(COHERENCE[:trait_count])
    weights = (floor + excess * np.exp(-frequencies[:, None] / decay)) ** power
    return weights / np.sqrt(np.square(weights).mean())


def _weight_by_coherence(directions: np.ndarray, power: float) -> np.ndarray:
    """Weight each trait and frequency by its coherence, preserving the power of white noise."""
    length = directions.shape[1]
    weights = compute_coherence_weights(np.fft.rfftfreq(2 * length), power, directions.shape[3])
    spectra = np.fft.rfft(directions, 2 * length, axis=1) * weights[:, None]
    weighted = np.fft.irfft(spectra, axis=1)
    return weighted[:, :length].astype(np.float32)


def _get_shift_slice(block: int, blocks: int, offsets: int) -> slice:
    """Return the shifts at which `block` overlaps the candidate."""
    first = BLOCK_WIRES * (blocks - 1 - block)
    return slice(first, first + offsets)


def _compute_log_ratios(
    products: np.ndarray, overlap_counts: np.ndarray, rho: np.ndarray | np.floating
) -> np.ndarray:
    return rho * products - rho**2 / 2 * overlap_counts


def compute_wire_p_value(score: np.ndarray) -> np.ndarray:
    """Return the probability that an unrelated sheet's fingerprint reaches `score`."""
    ratio = (np.exp(np.minimum(score, MAX_EXPONENT)) - DISAGREEMENT_PROBABILITY) / (
        1 - DISAGREEMENT_PROBABILITY
    )
    return NULL_TAIL_BOUND / np.maximum(ratio, NULL_TAIL_BOUND)
