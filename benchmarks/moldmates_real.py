"""Watermark families among the traced Faust sheets, and altered copies against their originals.

python benchmarks/moldmates_real.py [FOLDER]    FOLDER keeps the scan for another run
"""

import csv
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from common import get_reference_data
from PIL import Image

import archivetool

ALTERED = 10


def score_families(results, rows):
    """Each sheet is taken once. A family holds moldmates and their twins."""
    family = {
        name: row["watermark_family"] for name, row in rows.items() if row["labels"] == "direct"
    }
    scores, first, false = {}, 0, 0
    for answer in archivetool.match(results, *family, top=len(rows)):
        query_label, result = (
            family[answer.query],
            [item for item in answer.matches if item.id in family],
        )
        first += bool(query_label and result and family[result[0].id] == query_label)
        false += sum(
            item.expected_by_chance <= 1
            for item in result
            if not query_label or family[item.id] != query_label
        )
        scores |= {tuple(sorted((answer.query, item.id))): item.score for item in result}
    best = sorted(scores, key=scores.get, reverse=True)[:10]
    queries = sum(size for name, size in Counter(family.values()).items() if name and size > 1)
    print(f"own family first: {first} of {queries}")
    print(f"best ten pairs in one family: {sum(family[a] == family[b] != '' for a, b in best)}")
    print(f"other families a query at expected_by_chance <= 1: {false / len(family):.2f}")


def score_altered_copies(results, rows, traced, scratch):
    """Three quarters of the paper each way, mirrored, resized, and with no dpi tag."""
    rng, first = np.random.default_rng(0), 0
    for name in [name for name in rows if rows[name]["labels"] == "direct"][: 2 * ALTERED : 2]:
        box = np.array(rows[name]["paper_box"].split(), float).reshape(2, 2)
        size = 0.75 * (box[1] - box[0])
        corner = box[0] + rng.random(2) * size / 3
        with Image.open(traced / name) as image:
            zoomed = (size * rng.uniform(0.85, 1.6)).astype(int).tolist()
            part = image.resize(zoomed, Image.Resampling.BICUBIC, (*corner, *(corner + size)))
        part.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(scratch / "altered.png")
        (answer,) = archivetool.match(results, scratch / "altered.png", top=1)
        result = bool(answer.matches) and rows[answer.matches[0].id]["sheet"] == rows[name]["sheet"]
        first += result
        if not result:
            print(f"  {name}: {answer.message}")
    print(f"altered copies that find their sheet first: {first} of {ALTERED}")


if __name__ == "__main__":
    traced = get_reference_data() / "chain-lines" / "traced"
    with open(traced / "sheets.csv", newline="") as table:
        rows = {f"images/{row['file']}": row for row in csv.DictReader(table)}
    with tempfile.TemporaryDirectory() as scratch:
        results = sys.argv[1] if sys.argv[1:] else Path(scratch, "results")
        archivetool.scan(traced / "images", results, only=["chain-lines"], workers=1)
        score_families(results, rows)
        score_altered_copies(results, rows, traced, Path(scratch))
