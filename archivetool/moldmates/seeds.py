"""Find fingerprints that may agree without comparing them all, as BLAST finds sequences.

A seed is the signs of five wires' traits. Where a sheet's seed recurs in the query, the signs of
the wires around it are compared.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from archivetool.moldmates.wire_profiles import WHOLE, reverse_profiles, unpack_profiles
from archivetool.records.fingerprint import TRAITS

KEY_WIRES, WIRES_BEFORE_KEY, WIRES_AFTER_KEY = 5, 10, 11
"""The wires before and after the key fill a word of 64 bits."""
KEY_COUNT = 2 ** (KEY_WIRES * len(TRAITS))
SEEDS_PER_SHEET = 96
"""The seeds with the most reliable signs are kept."""
MAX_HAMMING_DISTANCE = 18
"""Among 63 signs, 1 random hit in 2,200 differs in at most this many."""
SEED_DTYPE = np.dtype([("key", "<u2"), ("context", "<u8")])


def select_seeds(wires: np.ndarray) -> np.ndarray:
    """Return the `SEEDS_PER_SHEET` seeds of `wires` whose keys are least likely to flip."""
    profile = unpack_profiles(wires)[:, WHOLE]
    risks = np.log1p(np.exp(-3 * np.abs(profile[WIRES_BEFORE_KEY:-WIRES_AFTER_KEY]))).sum(axis=1)
    order = np.argsort(np.convolve(risks, np.ones(KEY_WIRES), "valid"), kind="stable")
    seeds = np.empty(min(len(order), SEEDS_PER_SHEET), SEED_DTYPE)
    seeds["key"], seeds["context"] = _extract_seeds(profile)[:, order[:SEEDS_PER_SHEET]]
    return seeds


def _extract_seeds(profiles: np.ndarray) -> np.ndarray:
    """Return the key and the context at each wire of `profiles`, on a new first axis."""
    codes = (profiles > 0) @ _SIGN_WEIGHTS
    windows = sliding_window_view(codes, len(_WINDOW_WEIGHTS), axis=-1)
    return np.moveaxis(windows @ _WINDOW_WEIGHTS, -1, 0)


def _build_window_weights() -> np.ndarray:
    """Return the value of each wire's signs in the key and in the context."""
    count = WIRES_BEFORE_KEY + KEY_WIRES + WIRES_AFTER_KEY
    is_key = np.isin(np.arange(count), WIRES_BEFORE_KEY + np.arange(KEY_WIRES))
    weights = np.zeros((count, 2), np.uint64)
    for column, mask in enumerate((is_key, ~is_key)):
        weights[mask, column] = 1 << len(TRAITS) * np.arange(mask.sum())
    return weights


_SIGN_WEIGHTS = 1 << np.arange(len(TRAITS), dtype=np.uint64)
_WINDOW_WEIGHTS = _build_window_weights()


@dataclass(frozen=True)
class SeedTable:
    starts: np.ndarray
    """The first index of the seeds of each key."""
    contexts: np.ndarray
    owners: np.ndarray

    @classmethod
    def build(cls, seeds: np.ndarray, counts: np.ndarray) -> "SeedTable":
        order = np.argsort(seeds["key"], kind="stable")
        owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        starts = np.searchsorted(seeds["key"][order], np.arange(KEY_COUNT + 1))
        return cls(starts, seeds["context"][order], owners[order])

    def find_candidates(self, wires: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
        profile = unpack_profiles(wires)[:, WHOLE]
        keys, contexts = _extract_seeds(np.array([profile, reverse_profiles(profile)])).reshape(
            2, -1
        )
        first_indices = self.starts[keys]
        sizes = self.starts[keys + 1] - first_indices
        hits = np.arange(sizes.sum()) + np.repeat(first_indices - sizes.cumsum() + sizes, sizes)
        distances = np.bitwise_count(self.contexts.take(hits) ^ np.repeat(contexts, sizes))
        near = np.flatnonzero(distances <= MAX_HAMMING_DISTANCE)
        near = near[allowed[self.owners[hits[near]]]]
        if len(near) <= 1:
            return self.owners[hits[near]]
        owners, owner_indices = np.unique(self.owners[hits[near]], return_inverse=True)
        support = np.bincount(owner_indices, MAX_HAMMING_DISTANCE + 2 - distances[near])
        return owners[np.argsort(-support, kind="stable")[:count]]
