"""Approximate the scores of all pairs in bulk, so that few pairs need the full likelihood ratio."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from archivetool.moldmates.index_reader import IndexReader
from archivetool.moldmates.likelihood import OVERLAP_POWER, SHRINKAGE, compute_log_normal_density
from archivetool.moldmates.patterns import LAID_NOISE
from archivetool.moldmates.population import UNEVENNESS_SHAPE
from archivetool.moldmates.screening import MAX_LEVEL_DISTANCE
from archivetool.moldmates.wire_matching import compute_coherence_weights
from archivetool.moldmates.wire_profiles import HALVES, WHOLE, unpack_profiles
from archivetool.records.fingerprint import TRAITS

MAX_INTERVALS = 24
STEP_NOISE_FACTOR = 1.3
"""Inflates the variance of an interval, for the shrinkage that is not fitted here."""
DISJOINT_SCORE = -2.5
"""The approximate log ratio of the patterns of two sheets that share no lines."""
COHERENCE_POWER = 0.7
SPLIT_PEAK_WEIGHT = 0.62
FFT_SIZE_FACTOR, MAX_FFT_SIZE = 1.2, 768


class LineScreen:
    """Scores the best placement with fixed variances, which is one matrix product for many pairs.

    Sheets are addressed by their position in `rows`, which is sorted by spacing.
    """

    def __init__(self, index: IndexReader, rows: np.ndarray) -> None:
        self.rows = rows[np.argsort(index.patterns.spacing[rows], kind="stable")]
        self.patterns = patterns = index.patterns.take(self.rows)
        is_detected = np.isfinite(patterns.offsets[:, : MAX_INTERVALS + 1])
        self._mask = (is_detected[:, 1:] & is_detected[:, :-1]).astype(np.float32)
        self._steps = patterns.steps[:, :MAX_INTERVALS] * self._mask
        self._features = np.hstack([self._mask, self._steps, np.square(self._steps)])
        self._variances = (index.population.variance_scale + patterns.scatter / 2) / (
            UNEVENNESS_SHAPE + patterns.degrees_of_freedom / np.float32(2)
        )
        self._drifts = SHRINKAGE**2 + self._variances / np.maximum(patterns.interval_counts, 1)
        self._log_densities = index.population.get_log_densities(patterns.spacing, patterns.laid)

    def find_neighbours(self, queries: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Return the `allowed` positions whose spacing may agree with that of any of `queries`."""
        spacing, radius = self.patterns.spacing, MAX_LEVEL_DISTANCE * np.sqrt(self._drifts[queries])
        low, high = (spacing[queries] - radius).min(), (spacing[queries] + radius).max()
        return np.flatnonzero(allowed & ~((spacing < low) | (spacing > high)))

    def score(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Return approximate log ratios with the axes (query, candidate)."""
        weights = self._build_weights(queries)
        scores = np.empty((len(queries), len(candidates)), np.float32)
        features = self._features[candidates].T
        for row, query_weights in zip(scores, weights, strict=True):
            np.max(query_weights @ features, axis=0, out=row)
        counts = np.maximum(self._mask[queries].sum(axis=1, keepdims=True), 1)
        scores = np.maximum(scores - np.log(counts), DISJOINT_SCORE)
        patterns, drifts = self.patterns, self._drifts[queries, None]
        laid_variances = np.square(patterns.laid_noise[queries, None]) + max(LAID_NOISE) ** 2
        for values, variances, log_densities in (
            (patterns.spacing, drifts, self._log_densities[0]),
            (patterns.laid, laid_variances + drifts, self._log_densities[1]),
        ):
            levels = compute_log_normal_density(
                values[candidates] - values[queries, None], variances
            )
            levels -= log_densities[queries, None]
            scores += np.where(np.isnan(levels), 0, levels)
        return scores

    def _build_weights(self, queries: np.ndarray) -> np.ndarray:
        """Return the coefficients of the candidates' features for each query and placement."""
        width = self._mask.shape[1]
        padding = max(width - 2, 0)

        def enumerate_shifts(values: np.ndarray) -> np.ndarray:
            both = np.stack([values[queries], values[queries, ::-1]], axis=1)
            padded = np.pad(both, ((0, 0), (0, 0), (padding, padding)))
            return sliding_window_view(padded, width, axis=2).reshape(len(queries), -1, width)

        mask, steps = enumerate_shifts(self._mask), enumerate_shifts(self._steps)
        noise = 2 * STEP_NOISE_FACTOR * np.square(self.patterns.noise[queries, None, None])
        prior_variance = np.maximum(self._variances[queries, None, None], 2 * noise)
        # Steps are relative to each sheet's own mean, and the means of partial overlaps differ.
        shared = np.maximum(mask.sum(axis=2, keepdims=True), 1)
        counts = shared.max(axis=1, keepdims=True)
        noise = noise + prior_variance * np.minimum((counts + 1 - shared) / counts**2, 0.25)
        gain = 1 - noise / prior_variance
        variance = prior_variance * (1 - gain**2)
        constants = 0.5 * (np.log(prior_variance / variance) - np.square(gain * steps) / variance)
        # The prior of a placement grows with its overlap, which is linearised per interval.
        constants += OVERLAP_POWER * np.log(shared / counts) / shared
        terms = (constants, gain * steps / variance, 0.5 * (1 / prior_variance - 1 / variance))
        return np.concatenate([term * mask for term in terms], axis=2, dtype=np.float32)


class WireScreen:
    """Correlates fingerprints at all shifts by FFT, without the model of slipped counts."""

    def __init__(self, index: IndexReader, rows: np.ndarray) -> None:
        from scipy import fft

        self._fft = fft
        self.has_fingerprint = index.with_fingerprint[rows]
        self._slots = self.has_fingerprint.cumsum() - 1
        wires = list(map(index.get_wires, rows[self.has_fingerprint].tolist()))
        self._lengths = np.array([item.size for item in wires]) // ((1 + len(HALVES)) * len(TRAITS))
        longest = np.quantile(self._lengths, 0.9) if wires else 1
        self.size = size = min(64 * math.ceil(FFT_SIZE_FACTOR * longest / 64), MAX_FFT_SIZE)
        self._spectra = np.empty((len(wires), len(TRAITS), size // 2 + 1), np.complex64)
        for spectrum, item in zip(self._spectra, wires, strict=True):
            spectrum[:] = fft.rfft(unpack_profiles(item)[:size, WHOLE].T, size)
        frequencies = np.fft.rfftfreq(size)
        weights = compute_coherence_weights(frequencies, COHERENCE_POWER).T
        reversed_weights = weights.astype(complex)
        reversed_weights[0] *= np.exp(-2j * np.pi * frequencies)  # a gap lies after its wire
        self._weights = np.array([weights, reversed_weights], np.complex64)

    def compute_z_scores(self, query: int, candidates: np.ndarray) -> np.ndarray:
        """Return the highest z-score over shifts and directions; all must have a fingerprint."""
        spectrum, spectra = (
            self._spectra[self._slots[query]],
            self._spectra[self._slots[candidates]],
        )
        kernels = self._weights * (spectrum.conj(), spectrum)
        products = spectra[:, None, 0] * kernels[:, 0]
        for trait in range(1, len(TRAITS)):
            products += spectra[:, None, trait] * kernels[:, trait]
        correlations = self._fft.irfft(products, self.size).reshape(len(candidates), 2 * self.size)
        # A miscounted wire splits the peak between neighbouring shifts.
        split = (correlations[:, 1:] + correlations[:, :-1]).max(axis=1) * SPLIT_PEAK_WEIGHT
        lengths = np.minimum(
            self._lengths[self._slots[candidates]], self._lengths[self._slots[query]]
        )
        peaks = np.maximum(correlations.max(axis=1), split)
        return peaks / np.sqrt(len(TRAITS) * lengths.clip(max=self.size))
