"""Run the planned entries of a scan on an executor, and record each outcome."""

import logging
import math
import resource
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from archivetool.batch.executors import Executor, WorkerError
from archivetool.batch.inventory import Inventory
from archivetool.batch.planning import Signatures
from archivetool.batch.runner import run_queue
from archivetool.batch.scan_state import EntryState, ScanState, get_results_stamp
from archivetool.batch.summary import ObjectFailure
from archivetool.batch.worker import Outcome, Status, identify_objects, process_item
from archivetool.errors import IdCollisionError, ResultsError, UsageError
from archivetool.interfaces import Entry
from archivetool.moldmates.index import open_for_update
from archivetool.options import Options
from archivetool.pipeline.user_data.coordinator import Coordinator
from archivetool.pipeline.work_items import WorkItem
from archivetool.progress import track_progress
from archivetool.records.base import Note
from archivetool.sources.masters import get_master
from archivetool.storage.result_store import ResultStore
from archivetool.tables.object_names import get_file_id

log = logging.getLogger(__name__)

PERMANENT_ERROR_CODES = {"unreadable", "too_large", "crashed"}
"""The errors that the same file would cause again."""
INDEX_INTERVAL_SECONDS = 3
"""The index is updated while the workers are busy, so that little is left to do after them."""
STATUS_ORDER: tuple[Status, ...] = ("unchanged", "updated", "analysed")


@dataclass
class Dispatcher:
    store: ResultStore
    scan_state: ScanState
    coordinator: Coordinator
    inventory: Inventory
    signatures: Signatures
    statuses: dict[str, Status] = field(default_factory=dict)
    """By object id. An object that is processed twice keeps its more significant status."""
    failures: dict[str, list[ObjectFailure]] = field(default_factory=dict)
    """By entry id, for every entry that has finished."""
    unscaled_contents: dict[str, str | None] = field(default_factory=dict)
    """`Outcome.unscaled_content`, by object id."""
    missing_ids: list[str] = field(default_factory=list)
    unprocessed_entry_ids: set[str] = field(default_factory=set)
    """The entries that no analysis takes, or that failed for another cause than their view."""

    def __post_init__(self) -> None:
        self._items: dict[str, WorkItem] = {}
        self._files_in_progress: dict[str, _FileProgress] = {}
        self._next_index_time = time.monotonic() + INDEX_INTERVAL_SECONDS

    def run(
        self, entries: Iterable[Entry], executor: Executor, options: Options, deadline: float
    ) -> None:
        def submit_entries(batch: list[Entry]) -> list[Future]:
            tasks = [self._create_task(entry) for entry in batch]
            self.coordinator.user_data.commit()
            self.scan_state.commit_periodically()
            return [executor.submit(*task, options, self.store.root) for task in tasks]

        queue = deque(entries)
        finished_count, total_count = 0, len(queue)
        with track_progress("objects") as report_progress:
            for entry, future in run_queue(executor, queue, submit_entries, deadline):
                try:
                    result = future.result()
                except WorkerError as error:
                    self._record_failure(entry, error)
                else:
                    if isinstance(result, Outcome):
                        self._record_outcome(entry, result)
                    elif result:
                        is_multi_page = result[0].id != entry.id
                        progress = _FileProgress(len(result) * is_multi_page)
                        self._files_in_progress[entry.id] = progress
                        queue.extendleft(reversed(result))
                        total_count += len(result) - 1
                        continue
                    else:
                        self.statuses[entry.id] = "unchanged"
                        self.unprocessed_entry_ids.add(entry.id)
                        self._finish_object(entry, [])
                finished_count += 1
                report_progress(finished_count, total_count)
                self._update_index_periodically()

    def _create_task(self, entry: Entry) -> tuple:
        if entry.kind != "iiif" and not entry.sha256:
            return identify_objects, entry
        item = self.coordinator.prepare_item(entry, get_master(entry).get_uri())
        self._items[entry.id] = item
        return process_item, item

    def _record_outcome(self, entry: Entry, outcome: Outcome) -> None:
        self.coordinator.record_success(self._items.pop(entry.id), outcome.pixel_digest)
        self.scan_state.set_image_names(self.store, entry.id, outcome.image_names)
        earlier_status = self.statuses.get(entry.id, "unchanged")
        self.statuses[entry.id] = max(earlier_status, outcome.status, key=STATUS_ORDER.index)
        self.unscaled_contents[entry.id] = outcome.unscaled_content
        log.info(outcome.status, extra={"object_id": entry.id})
        failures = [ObjectFailure(id=entry.id, **dict(failure)) for failure in outcome.failures]
        self._finish_object(entry, failures)

    def _record_failure(self, entry: Entry, error: WorkerError) -> None:
        previous = self.inventory.previous_entries.get(entry.id)
        item = self._items.pop(entry.id, None)
        if error.code in ("crashed", "internal") and _has_memory_limit():
            error = WorkerError(
                f"failed under ulimit -v, so raise that first ({error.code})", "out_of_memory"
            )
        if not (item and item.user_values.reflected_view and error.code == "unavailable"):
            self.unprocessed_entry_ids |= {entry.id, get_file_id(entry.id)}
        with suppress(IdCollisionError):
            if item:
                self.coordinator.record_failure(entry)
            # Results of the master's earlier content stay, but must not look current.
            for object_id in previous.list_object_ids(entry.id) if previous else [entry.id]:
                sidecar = self.store.read(object_id)
                if sidecar and sidecar.source.stamp != entry.stamp:
                    sidecar.source.error = Note(code=error.code, message=str(error))
                    self.store.write(sidecar)
        self._finish_object(
            entry, [ObjectFailure(id=entry.id, code=error.code, message=str(error))]
        )

    def _finish_object(self, entry: Entry, failures: list[ObjectFailure]) -> None:
        for failure in failures:
            log.warning("%s", failure.message, extra={"object_id": failure.id})
        entry_id = entry.id if entry.id in self.inventory.entries else get_file_id(entry.id)
        progress = self._files_in_progress.setdefault(entry_id, _FileProgress(0))
        progress.failures += failures
        progress.finished_count += 1
        if progress.finished_count >= progress.page_count:
            self._finish_entry(
                self.inventory.entries[entry_id], self._files_in_progress.pop(entry_id)
            )

    def _finish_entry(self, entry: Entry, progress: "_FileProgress") -> None:
        previous = self.inventory.previous_entries.get(entry.id)
        state = EntryState(entry.stamp, self.signatures.get(entry), "done", progress.page_count)
        if progress.failures:
            is_permanent = not _has_memory_limit() and all(
                failure.code in PERMANENT_ERROR_CODES for failure in progress.failures
            )
            state = state._replace(
                status="corrupt" if is_permanent else "retry",
                page_count=max(progress.page_count, previous.page_count if previous else 0),
            )
        elif previous:
            removed_ids = {*previous.list_object_ids(entry.id)} - {*state.list_object_ids(entry.id)}
            self.missing_ids += filter(self.coordinator.mark_missing, sorted(removed_ids))
            for object_id in removed_ids:
                self.scan_state.set_image_names(self.store, object_id, None)
        results_stamp = get_results_stamp(self.store, state.list_object_ids(entry.id))
        state = self.inventory.previous_entries[entry.id] = state._replace(
            results_stamp=results_stamp
        )
        self.scan_state.set_entry(entry.id, state, progress.failures)
        self.failures[entry.id] = progress.failures

    def _update_index_periodically(self) -> None:
        if time.monotonic() > self._next_index_time:
            self._next_index_time = math.inf  # after an error, the final update reports it
            with suppress(ResultsError, UsageError), open_for_update(self.store):
                self._next_index_time = time.monotonic() + INDEX_INTERVAL_SECONDS


def _has_memory_limit() -> bool:
    """Return whether `ulimit -v` applies, under which decoders report a sound file as corrupt."""
    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


@dataclass
class _FileProgress:
    page_count: int
    finished_count: int = 0
    failures: list[ObjectFailure] = field(default_factory=list)
