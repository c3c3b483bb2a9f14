"""A watermark query among many simulated tracings: the time, the lost hits and the calibration.

    python benchmarks/moldmates_marks.py [MARKS [DIRECTORY]]

DIRECTORY keeps the index for another run. Aligning every mark would take minutes for each query,
so its time is extrapolated from 500 marks. A first hit counts as lost when the query's own tracing
scores above the first match, but was not shortlisted.
"""

import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

import numpy as np
from common import measure_cpu_seconds, print_comparison

from archivetool.moldmates import index
from archivetool.moldmates.evidence import QueryScorer
from archivetool.moldmates.index_reader import load_index
from archivetool.moldmates.mark_search import MarkSearch
from archivetool.moldmates.marks.shapes import build_mark
from archivetool.moldmates.search import Query
from archivetool.moldmates.sheets import Sheet
from archivetool.simulation.paper.watermark_designs import generate_watermark
from archivetool.simulation.paper.watermark_views import simulate_detection, simulate_tracing
from archivetool.storage.result_store import ResultStore

QUERY_COUNT, TIMED_MARK_COUNT = 100, 500
DESIGN_COUNT = 16_000
"""Further marks are stretched and sheared copies of these, as designs are slow to generate."""


def create_sheet(object_id, wires, px_per_mm, **options):
    marks = build_mark(wires, px_per_mm=px_per_mm, **options)
    return Sheet(object_id, "simulated", marks=marks, has_scale=bool(px_per_mm), is_tracing=True)


def simulate_tracings(count):
    """Yield `count` unrelated tracings, of which half have a scale."""
    rng = np.random.default_rng(1)
    for design in range(min(count, DESIGN_COUNT)):
        wires, matrix = generate_watermark(rng), 4 * np.eye(2)
        for number in range(design, count, DESIGN_COUNT):
            strokes = [wire @ matrix for wire in wires]
            yield create_sheet(f"simulated/{number}", strokes, 4 if design % 2 else None)
            matrix = 4 * (np.diag(rng.lognormal(0, 0.25, 2)) + rng.normal(0, 0.08, (2, 2)))


def simulate_queries():
    """Yield each query with its tracing. A third are fragments, and a third have no scale."""
    rng = np.random.default_rng(2)
    for number in range(QUERY_COUNT):
        wires = generate_watermark(rng)
        tracing = simulate_tracing(rng, wires)
        view = simulate_detection(rng, wires, is_fragment=number % 3 == 0)
        px_per_mm = None if rng.random() < 1 / 3 else view.px_per_mm
        yield (
            create_sheet(
                "", view.wires, px_per_mm, confidences=view.confidences, view=view.corners
            ),
            create_sheet(f"simulated/own-{number}", tracing.wires, tracing.px_per_mm),
        )


def add_sheets(store, sheets):
    """Index `sheets` as a catalogue whose files were never drawn."""
    path = index.get_tracings_directory(store) / "simulated" / index.TRACING_TABLE_NAME
    with index.open_for_update(store) as database:
        store.write_text(path, "file\n")
        index.replace_sheets(database, path, sheets, "simulated")


def main(directory, count):
    store, pairs = ResultStore(directory), list(simulate_queries())
    if not store.state.exists():
        add_sheets(store, chain(simulate_tracings(count), (tracing for _, tracing in pairs)))
    reader = load_index(store)
    search, seconds, first_count, lost_count, false_counts = (
        MarkSearch(reader),
        0,
        0,
        0,
        np.zeros(2),
    )
    for query, tracing in pairs:
        started = time.process_time()
        matches = search.answer_query(Query(query)).matches
        seconds += time.process_time() - started
        (own,) = QueryScorer(query, reader).pair_marks(np.array(reader.find_rows(tracing.id)))
        first_count += matches[0].id == tracing.id
        lost_count += max(pair.scores.motif for pair in own) > matches[0].score + 0.01
        expected = np.array([m.expected_by_chance for m in matches if m.id != tracing.id])
        false_counts += (expected <= 1).sum(), (expected <= 0.01).sum()
    scorer, rows = QueryScorer(pairs[1][0], reader), np.arange(TIMED_MARK_COUNT)
    each = measure_cpu_seconds(lambda: scorer.pair_marks(rows)) / len(rows) * len(reader)
    print_comparison(f"a query among {len(reader)}", seconds / QUERY_COUNT, "aligning each", each)
    print(f"own tracing first for {first_count} of {QUERY_COUNT}; {lost_count} first hit(s) lost")
    print(f"other marks a query at expected_by_chance <= 1 and 0.01: {false_counts / QUERY_COUNT}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        count, directory = [*sys.argv[1:], None, None][:2]
        main(Path(directory or scratch), int(count or 100_000))
