"""Recognise views of one leaf in the reference data, with no metadata.

python benchmarks/moldmates_leaves.py [DIRECTORY]    DIRECTORY keeps the scans for another run
"""

import csv
import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import get_reference_data

import archivetool
from archivetool.api.groups import find_moldmate_groups

SETS = {"traced": ("sheets.csv", "sheet"), "reflected": ("leaves.csv", "leaf")}


def score_set(name, results):
    directory, (table_name, column) = get_reference_data() / "chain-lines" / name, SETS[name]
    with (directory / table_name).open(newline="") as table:
        leaves = {f"images/{row['file']}": row[column] for row in csv.DictReader(table)}
    if not results.exists():
        options = {"only": ["chain-lines", "watermarks"], "previews": False, "workers": 1}
        archivetool.scan(directory / "images", results, **options)
    counts = Counter()
    for answer in archivetool.match(results, *leaves):
        for match in answer.matches:
            is_one_leaf = leaves[match.id] == leaves[answer.query]
            counts[is_one_leaf] += match.same_sheet
            if is_one_leaf:
                print(
                    f"  {answer.query} {match.id}: {match.same_sheet}, flip {match.flip}, "
                    f"offset {match.offset}, residual {match.residual_share}"
                )
    pair_count = sum(count * (count - 1) for count in Counter(leaves.values()).values())
    print(f"{name}: same_sheet for {counts[True]} of {pair_count} ordered pairs of one leaf")
    print(f"{name}: same_sheet for {counts[False]} pairs of two leaves")
    for group in find_moldmate_groups(results).groups:
        print(f"  group of the leaves {[leaves[member.id] for member in group.members]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in SETS:
            score_set(name, Path([*sys.argv, scratch][1], name))
