"""The summary of the last scan, and a line for each earlier one."""

from collections.abc import Collection
from contextlib import suppress

from pydantic import ValidationError

from archivetool.batch.summary import Run, Summary
from archivetool.storage.result_store import ResultStore

LAST_RUN_FILE, HISTORY_FILE = "last-run.json", "runs.jsonl"
MAX_RUN_COUNT = 1000


def read_last_run(store: ResultStore) -> Summary | None:
    """Return the last summary. One that says `running` while no scan runs was killed."""
    summary = _read_summary(store)
    if summary and summary.ended == "running" and not store.is_locked():
        summary = _read_summary(store)  # the scan may have ended just now
        if summary and summary.ended == "running":
            summary.ended = "killed"
    return summary


def read_runs(store: ResultStore) -> list[Run]:
    """Return every run, oldest first."""
    last_run = read_last_run(store)
    return _read_history(store) + ([last_run.to_run()] if last_run else [])


def start_run(store: ResultStore, summary: Summary) -> None:
    """Move the previous summary to the history, and store `summary` as running."""
    if previous := _read_summary(store):
        previous.ended = "killed" if previous.ended == "running" else previous.ended
        runs = [*_read_history(store), previous.to_run()][-MAX_RUN_COUNT:]
        text = "".join(run.model_dump_json() + "\n" for run in runs)
        store.write_text(store.state / HISTORY_FILE, text)
    write_last_run(store, summary.model_copy(update={"ended": "running"}))


def write_last_run(store: ResultStore, summary: Summary) -> None:
    store.write_text(store.state / LAST_RUN_FILE, summary.model_dump_json(indent=1))


def remove_from_last_run(store: ResultStore, object_ids: Collection[str]) -> None:
    if summary := _read_summary(store):
        summary.missing = [key for key in summary.missing if key not in object_ids]
        for failures in (summary.failures, summary.known_failures, summary.unapplied_rows):
            failures[:] = [failure for failure in failures if failure.id not in object_ids]
        write_last_run(store, summary)


def _read_summary(store: ResultStore) -> Summary | None:
    with suppress(FileNotFoundError, ValidationError):
        return Summary.model_validate_json((store.state / LAST_RUN_FILE).read_bytes())
    return None


def _read_history(store: ResultStore) -> list[Run]:
    with suppress(FileNotFoundError, ValidationError):
        lines = (store.state / HISTORY_FILE).read_bytes().splitlines()
        return list(map(Run.model_validate_json, lines))
    return []
