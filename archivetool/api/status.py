"""The state of a results directory: objects, failures, backlog, review items and run history."""

from collections import Counter

from archivetool.api.keywords import PathLike
from archivetool.batch.run_history import read_last_run, read_runs
from archivetool.batch.scan_state import FILE_NAME, open_scan_state
from archivetool.batch.summary import ObjectFailure, Run
from archivetool.pipeline.user_data.unapplied_rows import describe_unapplied_row
from archivetool.records.base import Note, Record
from archivetool.reporting.summary_fields import list_review_notes
from archivetool.storage.result_store import ResultStore
from archivetool.storage.user_data import open_user_data

FAILED_RUN_ENDINGS = ("error", "killed")


class ReviewItem(Note):
    id: str


class Status(Record):
    objects: int
    """Objects with a sidecar, without the former ids of moved masters."""
    missing: int
    analyses: dict[str, int]
    """The number of objects that each analysis has results for."""
    backlog: int
    """Files that the last scan of each source left for the next."""
    failures: list[ObjectFailure]
    review: list[ReviewItem]
    runs: list[Run]
    """Oldest first."""

    def needs_attention(self) -> bool:
        return bool(self.failures or (self.runs and self.runs[-1].ended in FAILED_RUN_ENDINGS))


def get_status(results: PathLike) -> Status:
    """Return the status of the results directory `results`. It can be read during a scan."""
    store = ResultStore.open_existing(results)
    object_count, missing_count, analysis_counts = 0, 0, Counter[str]()
    review_items: list[ReviewItem] = []
    failures = {(item.id, item.analysis): item for item in list_open_failures(store)}
    for sidecar in store.iter_sidecars():
        if sidecar.source.moved_to:
            continue
        object_count += 1
        missing_count += sidecar.source.missing
        analysis_counts.update(sidecar.provenance.keys())
        for error in sidecar.errors:  # including those of `detect`, and of analyses since left out
            failures[sidecar.id, error.analysis] = ObjectFailure(id=sidecar.id, **dict(error))
        notes = (note for note in list_review_notes(sidecar) if note.code != "failed")
        review_items += [ReviewItem(id=sidecar.id, **dict(note)) for note in notes]
    with open_user_data(store, in_memory=True) as user_data:
        review_items += [
            ReviewItem(
                id=item.object_id, code="row_not_applied", message=describe_unapplied_row(item)
            )
            for item in user_data.find_locations("unapplied_table IS NOT NULL")
        ]
    with open_scan_state(store, in_memory=True) as scan_state:
        backlog = sum(source.backlog for source in scan_state.read_sources().values())
    return Status(
        objects=object_count,
        missing=missing_count,
        analyses=analysis_counts,
        backlog=backlog,
        failures=list(failures.values()),
        review=review_items,
        runs=read_runs(store),
    )


def list_open_failures(store: ResultStore) -> list[ObjectFailure]:
    """Return the unresolved failures of every source, and the error that stopped the last scan."""
    last_run = read_last_run(store)
    failures = [*last_run.failures, *last_run.known_failures] if last_run else []
    if not (store.state / FILE_NAME).exists():
        return failures
    with open_scan_state(store, in_memory=True) as scan_state:
        groups = [
            *(source.listing_failures for source in scan_state.read_sources().values()),
            *scan_state.read_failures().values(),
        ]
    return [item for item in failures if not item.id] + [item for group in groups for item in group]


def list_excluded_ids(store: ResultStore) -> set[str]:
    with open_scan_state(store, in_memory=True) as scan_state:
        return scan_state.list_excluded_ids()
