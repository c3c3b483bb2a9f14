"""Look up the real watermarks of the reference data, among tracings and among each other.

    python benchmarks/moldmates_watermarks.py [DIRECTORY [SIMULATED]]

DIRECTORY keeps the scans for another run. SIMULATED tracings (16,000 unless given) are added for
the last figure.
"""

import csv
import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import get_reference_data
from moldmates_marks import add_sheets, simulate_tracings

import archivetool
from archivetool.api.index import update_index
from archivetool.storage.result_store import ResultStore


def read_rows(path):
    with path.open(newline="") as table:
        return list(csv.DictReader(table))


def prepare_results(results, images, catalogues):
    if not results.exists():
        options = {"only": ["chain-lines", "watermarks"], "previews": False, "workers": 1}
        archivetool.scan(images, results, **options)
    for name, directory in catalogues.items():
        update_index(results, name=name, add_tracings=directory)


def count_first_hits(label, results, expected_ids):
    """Rank only the tracings, and print the queries whose own one is not first."""
    hit_count = 0
    for answer in archivetool.match(results, *expected_ids, by="watermark", top=40):
        tracings = [match for match in answer.matches if match.is_tracing]
        ids, expected = [match.id for match in tracings], expected_ids[answer.query]
        hit_count += ids[:1] == [expected]
        if ids[:1] != [expected]:
            rank = ids.index(expected) + 1 if expected in ids else None
            print(f"  {answer.query}: rank {rank}, after {ids[:1]}")
    print(f"{label}: {hit_count} of {len(expected_ids)}", flush=True)


def count_motif_hits(results, motifs):
    sizes, hit_count = Counter(motifs.values()), 0
    queries = [name for name, motif in motifs.items() if sizes[motif] > 1]
    for answer in archivetool.match(results, *queries, by="watermark", against="images", top=40):
        best = next((match.id for match in answer.matches if match.id in motifs), None)
        hit_count += motifs.get(best) == motifs[answer.query]
        if motifs.get(best) != motifs[answer.query]:
            print(f"  {answer.query}: {best}")
    print(f"same motif first: {hit_count} of {len(queries)}", flush=True)


def main(directory, simulated_count):
    data = get_reference_data()
    faust, briquet = data / "watermarks" / "faust", data / "watermarks" / "briquet"
    catalogues = {"briquet": briquet / "tracings"}
    prepare_results(results := directory / "briquet", briquet / "queries", catalogues)
    rows = read_rows(briquet / "matches.csv")
    expected_ids = {f"queries/{row['query']}": f"briquet/{row['tracing']}" for row in rows}
    count_first_hits("Briquet queries first", results, expected_ids)

    catalogues["faust"] = faust / "tracings"
    prepare_results(results := directory / "faust", data / "chain-lines/traced/images", catalogues)
    rows = read_rows(faust / "watermarks.csv")
    count_motif_hits(results, {f"images/{row['file']}": row["motif_class"] for row in rows})
    expected_ids = {f"images/{row['file']}": f"faust/{row['sheet']}.png" for row in rows}
    add_sheets(ResultStore(results), [])
    count_first_hits("own tracing first", results, expected_ids)
    if simulated_count:
        add_sheets(ResultStore(results), simulate_tracings(simulated_count))
        count_first_hits(f"with {simulated_count} simulated tracings", results, expected_ids)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        directory, count = [*sys.argv[1:], None, None][:2]
        main(Path(directory or scratch), int(count or 16_000))
