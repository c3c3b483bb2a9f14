"""Tell moldmates from sheets of the twin mould, which has equal spacing and laid density.

    python benchmarks/moldmates_twins.py [MOULDS]

The sidecars are simulated without images, and have no fingerprint. A query counts as told apart
when its mate ranks above its twin, and the twin is no candidate.
"""

import sys
import tempfile
from collections import Counter

import numpy as np

import archivetool
from archivetool.moldmates.search import MAX_CANDIDATE_EXPECTED_COUNT, MIN_CANDIDATE_SCORE
from tests.moldmates.sidecars import create_mould, create_sidecar, create_twin, write_sidecars

MOULDS_PER_INDEX = 5


def simulate_sidecars(rng):
    for number in range(MOULDS_PER_INDEX):
        mould = create_mould(rng, has_watermark=True)
        for name, source in (("query", mould), ("mate", mould), ("twin", create_twin(rng, mould))):
            yield create_sidecar(rng, f"s/{number}-{name}", source, line_count=rng.integers(4, 9))


def count_results(results, counts):
    queries = (f"s/{number}-query" for number in range(MOULDS_PER_INDEX))
    for number, answer in enumerate(archivetool.match(results, *queries, top=3 * MOULDS_PER_INDEX)):
        matches = {match.id: match for match in answer.matches}
        mate, twin = (matches.pop(f"s/{number}-{name}") for name in ("mate", "twin"))
        is_mate_candidate, is_twin_candidate = (
            match.score >= MIN_CANDIDATE_SCORE
            and match.expected_by_chance <= MAX_CANDIDATE_EXPECTED_COUNT
            for match in (mate, twin)
        )
        counts["told apart"] += mate.score > twin.score and not is_twin_candidate
        counts["the mate is a candidate"] += is_mate_candidate
        counts["the twin is a candidate"] += is_twin_candidate
        counts["the mate is marked twin_mould"] += mate.twin_mould
        counts["the twin is marked twin_mould"] += twin.twin_mould
        for level in (1, 0.1, 0.01):
            counts[f"other moulds at expected_by_chance <= {level}"] += sum(
                match.expected_by_chance <= level for match in (twin, *matches.values())
            )


if __name__ == "__main__":
    rng, counts = np.random.default_rng(12), Counter()
    index_count = int([*sys.argv, "100"][1]) // MOULDS_PER_INDEX
    for _ in range(index_count):
        with tempfile.TemporaryDirectory() as scratch:
            count_results(write_sidecars(scratch, simulate_sidecars(rng)), counts)
    for label, count in counts.items():
        print(f"{label}: {count} for {index_count * MOULDS_PER_INDEX} queries")
