"""Ranks, odds and groups in simulated collections of measured sheets.

python benchmarks/moldmates_tables.py [ranks] [groups] [large]    all three unless some are named
"""

import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np

import archivetool
from archivetool.api.groups import find_moldmate_groups
from archivetool.api.index import update_index
from tests.moldmates.simulated import get_mould_id, write_measurements

SHEETS, QUERIES = 10_000, 300
KINDS = {
    "6 to 9 intervals": {},
    "no scale": {"scale": False},
    "2 to 4 intervals": {"lines": (3, 5)},
    "2 to 4 intervals, no scale": {"lines": (3, 5), "scale": False},
}


def build_index(scratch, *arguments, **keywords):
    directory = Path(tempfile.mkdtemp(dir=scratch))
    update_index(directory, write_measurements(directory / "sheets.csv", *arguments, **keywords))
    return directory


def measure_ranks(scratch):
    print("| sheets | mate first | in the first ten | false matches a query at 1 | at 0.1 |")
    for seed, (name, kind) in enumerate(KINDS.items(), 20):
        directory, counts = build_index(scratch, seed, SHEETS, QUERIES, **kind), np.zeros(4)
        for answer in archivetool.match(directory, *(f"m{n:07}-0" for n in range(QUERIES))):
            true = np.array(
                [get_mould_id(item.id) == get_mould_id(answer.query) for item in answer.matches]
            )
            false = np.array([item.expected_by_chance for item in answer.matches])[~true]
            counts += true[0], true.any(), (false <= 1).sum(), (false <= 0.1).sum()
        print(f"| {name} | {' | '.join(f'{item:.2f}' for item in counts / QUERIES)} |", flush=True)


def measure_groups(name, scratch, seed, sheets, moulds, **kind):
    directory = build_index(scratch, seed, sheets, moulds, copies=4, **kind)
    started = time.process_time()
    result = find_moldmate_groups(directory)
    seconds = time.process_time() - started
    pairs = [pair for group in result.groups for pair in combinations(group.members, 2)]
    true = sum(get_mould_id(item.id) == get_mould_id(other.id) for item, other in pairs)
    print(
        f"| {sheets} {name} | {len(result.groups)} groups | {true} of {len(pairs)} pairs true, of "
        f"{6 * moulds} planted | {result.pairs_compared / result.pairs:.2%} of pairs scored "
        f"| {seconds:.0f} s |",
        flush=True,
    )


def measure_planted_groups(scratch):
    for seed, (name, kind) in enumerate(KINDS.items(), 30):
        measure_groups(f"unrelated, {name}", scratch, seed, SHEETS, 0, **kind)
    measure_groups("with planted moulds", scratch, 40, SHEETS, 500)
    measure_groups(
        "with planted moulds, 11 to 14 intervals", scratch, 41, SHEETS, 500, lines=(12, 15)
    )


def measure_large_index(scratch):
    measure_groups("with planted moulds", scratch, 50, 100_000, 2000)


if __name__ == "__main__":
    parts = {"ranks": measure_ranks, "groups": measure_planted_groups, "large": measure_large_index}
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            parts[part](scratch)
