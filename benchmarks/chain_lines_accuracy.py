"""Score the chain-line analysis on the reference sets, and count false lines on negatives.

python benchmarks/chain_lines_accuracy.py [SET...] [--negatives COUNT] [OPTIONS OF scan]
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
from common import get_reference_data, run_cli
from negatives import simulate_negative_page

from archivetool.storage.result_store import ResultStore
from archivetool.training.reference import list_manuscript_pages

SETS = ("traced", "other", "inked", "reflected", "none", "ordinary", "negatives")
FIRST_SEED = 1000
"""Lower seeds are for development."""


def write_negatives(directory, count):
    """Write `count` pages without chain lines to `directory`, and return how many are real."""
    directory.mkdir()
    pages = list_manuscript_pages(get_reference_data(), training=False)
    for page in pages:
        (directory / f"{page.parent.name}-{page.name}").symlink_to(page)
    for seed in range(FIRST_SEED, FIRST_SEED + count - len(pages)):
        cv2.imwrite(str(directory / f"simulated-{seed}.jpg"), simulate_negative_page(seed))
    return len(pages)


def list_ids_with_lines(output_directory):
    sidecars = ResultStore(output_directory).iter_sidecars()
    return sorted(sidecar.id for sidecar in sidecars if sidecar.chain_lines.lines)


def run_scorer(script, *arguments):
    command = [sys.executable, get_reference_data().parent / "tools" / script, *arguments]
    return json.loads(subprocess.check_output(command))


def list_failed_cases(set_directory, output_directory):
    """Return the files of `ordinary` that fail a case of a kind that is about chain lines."""
    failed = run_scorer("score_ordinary.py", set_directory, output_directory / "images")["failed"]
    with (set_directory / "cases.csv").open(newline="") as table:
        kinds = {row["kind"] for row in csv.DictReader(table) if row["kind"].endswith("-columns")}
    return [name for kind in kinds for name in failed.get(kind, ())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--negatives", type=int, default=2000)
    arguments, options = parser.parse_known_args()
    data, options = get_reference_data(), ["--only", "chain-lines", "--no-previews", *options]
    for name in arguments.sets:
        with tempfile.TemporaryDirectory() as scratch:
            output_directory, set_directory = Path(scratch, "out"), data / "chain-lines" / name
            if name == "negatives":
                set_directory = Path(scratch)
                real_count = write_negatives(set_directory / "images", arguments.negatives)
                name = f"{arguments.negatives} negatives ({real_count} real)"
            elif name == "ordinary":
                set_directory = data / name
            run_cli("scan", set_directory / "images", "--out", output_directory, *options)
            if (set_directory / "lines.csv").exists():
                scores = run_scorer(
                    "score.py", "chain-lines", set_directory, output_directory / "images"
                )
                print(f"{name}:", scores, flush=True)
            else:
                print(f"{name}: lines on", list_ids_with_lines(output_directory), flush=True)
            if name == "ordinary":
                print("ordinary: failed cases", list_failed_cases(set_directory, output_directory))


if __name__ == "__main__":
    main()
