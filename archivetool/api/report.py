"""Write the HTML report of a results directory."""

from pathlib import Path

from archivetool.api.groups import find_moldmate_groups
from archivetool.api.keywords import PathLike
from archivetool.api.nearest_matches import find_nearest_matches
from archivetool.api.status import list_excluded_ids, list_open_failures
from archivetool.batch.run_history import read_last_run
from archivetool.reporting.site.building import build_report
from archivetool.storage.result_store import REPORT_DIRECTORY, ResultStore


def write_report(results: PathLike, *, groups: bool = True) -> Path:
    """Write static pages under `results`/report, and return the path of the first."""
    store = ResultStore.open_existing(results)
    if last_run := read_last_run(store):  # show every source's failures, not only that run's
        last_run.failures, last_run.known_failures = list_open_failures(store), []
    with store.acquire_lock("report"):
        with store.convert_write_errors():
            (directory := store.root / REPORT_DIRECTORY).mkdir(exist_ok=True)
            store.restrict_aggregate(directory)
        grouping = find_moldmate_groups(results) if groups else None
        matches = find_nearest_matches(store, grouping) if grouping else None
        return build_report(store, last_run, grouping, matches, list_excluded_ids(store))
