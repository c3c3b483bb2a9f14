"""A query in a large index against scoring every sheet, and what the shortlist loses.

python benchmarks/moldmates_speed.py [SHEETS [FOLDER]]    FOLDER keeps the index for another run
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import measure_cpu_seconds, print_comparison, run_cli
from numpy.lib.stride_tricks import sliding_window_view

from archivetool.moldmates.evidence import QueryScorer
from archivetool.moldmates.index_reader import load_index
from archivetool.moldmates.likelihood import average_directions
from archivetool.moldmates.search import Query, Search
from archivetool.storage.result_store import ResultStore
from tests.moldmates.simulated import write_measurements

QUERIES = 36
TOP = 10


def search_exhaustively(search, sheet):
    """The same likelihood ratio, for every sheet."""
    rows = np.delete(np.arange(len(search.index)), search.index.find_rows(sheet.id))
    scores = average_directions(QueryScorer(sheet, search.index).score_lines(rows))
    return {search.index.get_id(row) for row in rows[np.argpartition(-scores, TOP)[:TOP]]}


def search_by_interval_difference(table, sheet):
    """The least mean difference of four or more intervals, over shifts and reversal."""
    best, margin = np.full(table.shape[1], np.inf, np.float32), len(table) - 4
    for run in (sheet.intervals, sheet.intervals[::-1]):
        for under in sliding_window_view(np.pad(run, margin, constant_values=np.nan), len(table)):
            valid_mask = np.isfinite(under)
            differences = np.abs(table[valid_mask] - under[valid_mask, None])
            counts = np.isfinite(differences).sum(axis=0)
            means = np.nansum(differences, axis=0) / np.maximum(counts, 1)
            np.minimum(best, means, out=best, where=counts >= 4)
    return np.argpartition(best, TOP)[:TOP]


def main(directory, sheets):
    if not (results := directory / "results").exists():
        directory.mkdir(exist_ok=True)
        cost = run_cli(
            "index", results, "--add", write_measurements(directory / "t.csv", 5, sheets, 500)
        )
        print(f"index --add: {cost.cpu_seconds:.0f} s, {cost.peak_mb:.0f} MB")
    cost = run_cli("match", results, "m0000000-0", "--json")
    print(f"match, the whole command: {cost.cpu_seconds:.2f} s, {cost.peak_mb:.0f} MB")
    index = load_index(ResultStore(results))
    search, patterns = Search(index), index.patterns
    queries = [index.find_sheet(f"m{number:07}-0") for number in range(QUERIES)]
    table = np.ascontiguousarray(
        ((np.diff(patterns.offsets) + 1) * np.exp(patterns.spacing)[:, None]).T
    )
    unscaled = [item._replace(has_scale=False) for item in queries[: QUERIES // 3]]
    for job, sheets_to_match in (("a query", queries), ("a query with no scale", unscaled)):
        seconds, lost = np.zeros(3), 0
        for sheet in sheets_to_match:
            methods = (
                lambda sheet: search.answer_query(Query(sheet, index.find_rows(sheet.id)[0])),
                partial(search_exhaustively, search),
                partial(search_by_interval_difference, table),
            )
            results = []
            seconds += [
                measure_cpu_seconds(partial(results.extend, map(method, [sheet])))
                for method in methods
            ]
            lost += len(results[1] - {match.id for match in results[0].matches})
        indexed_seconds, every, simple = seconds / len(sheets_to_match)
        print_comparison(job, indexed_seconds, "every sheet scored", every)
        print_comparison(job, indexed_seconds, "mean interval difference in NumPy", simple)
        print(f"lost {lost} of {TOP * len(sheets_to_match)} top-{TOP} hits")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sheets, folder = [*sys.argv[1:], None, None][:2]
        main(Path(folder or scratch), int(sheets or 1_000_000))
