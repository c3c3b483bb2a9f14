"""The time and the accuracy of `groups` on simulated fingerprints, and on sheets of one mould.

    python benchmarks/moldmates_groups.py [DIRECTORY [BASELINE]]

DIRECTORY keeps the sidecars for another run. BASELINE is the `archivetool` command of another
release, which is timed on the first collection as well.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np

from tests.moldmates.sidecars import create_mould, create_sidecar, write_sidecars
from tests.moldmates.simulated import get_mould_id

SHEET_COUNT, PLANTED_MOULDS, COPIES = 6000, 100, 3
MOULD_SIZES = (300, 600, 1200, 2400)


def simulate_collection(rng, mould_sizes):
    """The wire noise gives correlations from 0.2, which is too faint to use, to 0.8."""
    for number, size in enumerate(mould_sizes):
        mould = create_mould(rng)
        for copy in range(size):
            noise = rng.uniform(1.2, 4.5)
            yield create_sidecar(rng, f"s/m{number}-{copy}.tif", mould, wire_noise=noise)


def time_groups(command, results):
    """Return the CPU seconds of the whole command on a current index, and its groups."""
    environment = os.environ | ({"PYTHONPATH": ""} if len(command) == 1 else {})
    options = {"check": True, "stdout": subprocess.PIPE, "env": environment}
    subprocess.run([*command, "index", results], **options)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run([*command, "groups", results, "--json"], **options).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, [[item["id"] for item in g["members"]] for g in json.loads(output)["groups"]]


def prepare_results(results, mould_sizes):
    if not results.exists():
        write_sidecars(results, simulate_collection(np.random.default_rng(7), mould_sizes))
    shutil.rmtree(results / ".archivetool", ignore_errors=True)
    return results


def main(directory, baseline):
    command = [sys.executable, "-m", "archivetool"]
    sizes = [COPIES] * PLANTED_MOULDS + [1] * (SHEET_COUNT - COPIES * PLANTED_MOULDS)
    for name, tool in {
        "this release": command,
        **({"baseline": [baseline]} if baseline else {}),
    }.items():
        seconds, groups = time_groups(tool, prepare_results(directory / "mixed", sizes))
        pairs = [pair for group in groups for pair in combinations(map(get_mould_id, group), 2)]
        true_count = sum(first == second for first, second in pairs)
        print(
            f"{name}, {SHEET_COUNT} fingerprints: {seconds:.1f} s; {true_count} of {len(pairs)} "
            f"grouped pairs are true, of {PLANTED_MOULDS * COPIES * (COPIES - 1) // 2} planted",
            flush=True,
        )
    for size in MOULD_SIZES:
        seconds, groups = time_groups(command, prepare_results(directory / f"mould-{size}", [size]))
        sizes = sorted(map(len, groups), reverse=True)
        print(f"{size} sheets of one mould: {seconds:.1f} s; groups of {sizes}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        directory, baseline = [*sys.argv[1:], None, None][:2]
        main(Path(directory or scratch), baseline)
