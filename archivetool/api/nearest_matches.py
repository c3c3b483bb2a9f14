"""Search a results directory for each of its own sheets, as the report needs."""

from collections import defaultdict
from contextlib import suppress

import numpy as np
from pydantic import TypeAdapter

from archivetool import __version__
from archivetool.moldmates.index_reader import IndexReader, load_index
from archivetool.moldmates.packing import get_array_directory
from archivetool.moldmates.search import Query, Search
from archivetool.progress import track_progress
from archivetool.records.moldmates import Answer, Grouping
from archivetool.reporting.site.groups import get_group_numbers
from archivetool.reporting.site.matches import Matches
from archivetool.storage.atomic_write import write_atomically
from archivetool.storage.result_store import ResultStore

MAX_QUERY_COUNT = 500
"""A larger collection is searched only for its grouped sheets, and for at most this many."""
MATCH_COUNT = 10
"""More than a page lists, as several views of a leaf count once."""


def find_nearest_matches(store: ResultStore, grouping: Grouping) -> Matches:
    """Return the matches of the sheets in `store`. They are cached until the index changes."""
    index, adapter = load_index(store), TypeAdapter(dict[str, list[Answer]])
    if not index.generation:
        return Matches(index, _search_sheets(index, grouping))
    cache_path = get_array_directory(store, index.generation) / f"matches-{__version__}.json"
    with suppress(OSError, ValueError):
        return Matches(index, adapter.validate_json(cache_path.read_bytes()))
    answers = _search_sheets(index, grouping)
    with suppress(OSError):  # the directory may be read-only
        write_atomically(cache_path, adapter.dump_json(answers), sync=False)
    return Matches(index, answers)


def _search_sheets(index: IndexReader, grouping: Grouping) -> dict[str, list[Answer]]:
    rows = np.flatnonzero((index.with_lines | index.with_watermark) & ~index.is_tracing).tolist()
    if len(rows) > MAX_QUERY_COUNT:
        grouped_ids = get_group_numbers(grouping)
        rows = [row for row in rows if index.get_id(row) in grouped_ids][:MAX_QUERY_COUNT]
    search, answers = Search(index), defaultdict(list)
    with track_progress("searches") as show_progress:
        for count, row in enumerate(rows, 1):
            answer = search.answer_query(Query(index.get_sheet(row), row), MATCH_COUNT)
            answers[answer.query].append(answer)
            show_progress(count, len(rows))
    return dict(answers)
