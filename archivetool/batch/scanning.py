"""One scan: list the sources, import the tables, plan, run, and mark what is missing."""

import logging
import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from pydantic import PositiveFloat, PositiveInt

from archivetool.batch.disappearances import confirm_disappearances
from archivetool.batch.dispatcher import Dispatcher
from archivetool.batch.executors import create_executor
from archivetool.batch.inventory import MAX_NEW_REMOTE_ENTRIES, Inventory
from archivetool.batch.planning import Signatures, plan_entries
from archivetool.batch.scan_state import ScanState
from archivetool.batch.summary import ObjectFailure, Planned, Summary
from archivetool.interfaces import Entry
from archivetool.moldmates.index import refresh_index
from archivetool.options import Options, ValidatedOptions
from archivetool.pipeline.process import Pipeline
from archivetool.pipeline.user_data.coordinator import Coordinator, TableOptions
from archivetool.pipeline.user_data.listed_objects import ListedObjects
from archivetool.pipeline.user_data.unapplied_rows import describe_unapplied_row, get_origin
from archivetool.sources.files import decode_file_name
from archivetool.sources.listing import Listing
from archivetool.storage.corrections import synchronize_corrections
from archivetool.storage.moves import clear_displaced_results
from archivetool.storage.result_store import ResultStore
from archivetool.storage.user_data import UserDataStore
from archivetool.tables.object_names import get_file_id

log = logging.getLogger(__name__)

LISTING_TIME_FRACTION = 0.25
"""The fraction of `--max-time` after which a IIIF collection is listed no further."""
MAX_UPDATE_ROUNDS = 3
"""Processing one object can change another's user values, as when it is that one's view."""


class ScanSettings(ValidatedOptions):
    """How a scan runs. None of it changes an object's results."""

    workers: PositiveInt | None = None
    scheduler: str | None = None
    limit: PositiveInt | None = None
    max_time: PositiveFloat | None = None
    timeout: PositiveFloat = 3600
    retry_failed: bool = False
    accept_missing: bool = False
    dry_run: bool = False


class Scan:
    """Fills `summary` as it runs, so that an interrupted scan reports what it did."""

    def __init__(
        self,
        store: ResultStore,
        scan_state: ScanState,
        user_data: UserDataStore,
        options: Options,
        settings: ScanSettings,
        summary: Summary,
    ) -> None:
        self._store, self._scan_state, self._user_data = store, scan_state, user_data
        weights = tuple(path.absolute() for path in options.weights)
        self._options = options.model_copy(update={"weights": weights})
        self._settings, self._summary = settings, summary
        max_seconds = settings.max_time or math.inf
        self._deadline = time.monotonic() + max_seconds
        self._inventory = Inventory(
            max_new_remote_entries=settings.limit or MAX_NEW_REMOTE_ENTRIES,
            listing_deadline=time.monotonic() + max_seconds * LISTING_TIME_FRACTION,
        )

    def run(self, listings: Sequence[Listing], tables: TableOptions) -> None:
        inventory, summary = self._inventory, self._summary
        pipeline = Pipeline(self._options, self._store)
        for listing in listings:
            inventory.add_listing(listing, self._scan_state, self._store)
        self._coordinator = Coordinator(self._store, self._create_listed_objects(), self._options)
        self._coordinator.import_tables(tables)
        signatures = Signatures(pipeline.signature, inventory.source_uris)
        self._dispatcher = Dispatcher(
            self._store, self._scan_state, self._coordinator, inventory, signatures
        )
        planned = self._plan(signatures)
        self._backlog_ids = {entry.id for entry, _ in planned}
        selected = planned[: self._settings.limit]
        if self._settings.dry_run:
            summary.planned = [
                Planned(id=entry.id, location=decode_file_name(entry.location), reason=reason)
                for entry, reason in selected
            ]
            self._dispatcher.missing_ids = self._confirm_disappearances()
            self._update_summary()
            if len(selected) < len(planned) or inventory.is_truncated:
                summary.ended = "limit"
            return
        self._save_state()
        try:
            self._process([entry for entry, _ in selected])
            self._mark_missing_entries()
            self._update_outdated_objects()
            self._coordinator.retire_moved_objects()
        finally:
            self._update_summary()
            self._save_state()
        self._report_unapplied_rows(tables)
        refresh_index(self._store)
        if summary.backlog or inventory.is_truncated:
            summary.ended = "time" if time.monotonic() > self._deadline else "limit"
        else:
            clear_displaced_results(self._store)

    def _create_listed_objects(self) -> ListedObjects:
        inventory = self._inventory
        unlisted_ids = inventory.previous_entries.keys() - inventory.entries.keys()
        missing_ids = {
            key for key in unlisted_ids if inventory.previous_entries[key].status == "missing"
        }
        missing_ids.update(inventory.disappeared_ids)
        return ListedObjects(self._user_data, inventory.entries, unlisted_ids, missing_ids)

    def _plan(self, signatures: Signatures) -> list[tuple[Entry, str]]:
        incomplete_ids = self._scan_state.find_objects_lacking_images(self._store)
        return plan_entries(
            self._inventory,
            signatures,
            self._store,
            outdated_ids=self._list_outdated_entry_ids(),
            incomplete_ids=set(map(self._get_entry_id, incomplete_ids)),
            force=self._options.force,
            retry_failed=self._settings.retry_failed,
        )

    def _get_entry_id(self, object_id: str) -> str:
        return object_id if object_id in self._inventory.entries else get_file_id(object_id)

    def _list_outdated_entry_ids(self) -> set[str]:
        return set(map(self._get_entry_id, self._coordinator.list_outdated_ids()))

    def _process(self, entries: list[Entry], *, force: bool = True) -> None:
        if not entries:
            return
        options = self._options if force else self._options.model_copy(update={"force": False})
        executor = create_executor(
            options,
            scheduler=self._settings.scheduler,
            worker_count=self._settings.workers,
            timeout_seconds=self._settings.timeout,
        )
        with closing(executor):
            self._dispatcher.run(entries, executor, options, self._deadline)

    def _update_outdated_objects(self) -> None:
        """Process again the entries whose user values changed while this scan ran."""
        for _ in range(MAX_UPDATE_ROUNDS):
            synchronize_corrections(self._store, self._user_data)
            entry_ids = sorted(filter(self._can_update, self._list_outdated_entry_ids()))
            if not entry_ids or time.monotonic() > self._deadline:
                return
            self._process([self._inventory.entries[key] for key in entry_ids], force=False)

    def _can_update(self, entry_id: str) -> bool:
        """Return false for entries that await their turn, or that would only fail again."""
        if entry_id in self._dispatcher.failures:
            return entry_id not in self._dispatcher.unprocessed_entry_ids
        state = self._inventory.previous_entries.get(entry_id)
        return entry_id not in self._backlog_ids and bool(state and state.status == "done")

    def _confirm_disappearances(self) -> list[str]:
        if self._settings.accept_missing:
            return self._inventory.disappeared_ids
        unprocessed_ids = self._backlog_ids - self._dispatcher.failures.keys()
        return confirm_disappearances(self._inventory, self._user_data, unprocessed_ids)

    def _mark_missing_entries(self) -> None:
        for entry_id in self._confirm_disappearances():
            state = self._inventory.previous_entries[entry_id]
            object_ids = state.list_object_ids(entry_id)
            self._dispatcher.missing_ids += filter(self._coordinator.mark_missing, object_ids)
            self._scan_state.set_entry(entry_id, state._replace(status="missing"))
            for object_id in object_ids:
                self._scan_state.set_image_names(self._store, object_id, None)

    def _save_state(self) -> None:
        """Commit the user data first: an entry that is done implies that its facts are stored."""
        self._user_data.commit()
        backlog_ids = self._backlog_ids - self._dispatcher.failures.keys()
        backlogs = Counter(entry_id.partition("/")[0] for entry_id in backlog_ids)
        for name, state in self._inventory.sources.items():
            self._scan_state.set_source(name, state._replace(backlog=backlogs[name]))
        self._scan_state.commit()
        synchronize_corrections(self._store, self._user_data)

    def _update_summary(self) -> None:
        inventory, dispatcher, summary = self._inventory, self._dispatcher, self._summary
        summary.backlog = len(self._backlog_ids - dispatcher.failures.keys())
        summary.missing, summary.passed_over = (
            dispatcher.missing_ids,
            dict(inventory.skipped_counts),
        )
        summary.failures = [
            *(
                failure
                for state in inventory.sources.values()
                for failure in state.listing_failures
            ),
            *(failure for failures in dispatcher.failures.values() for failure in failures),
        ]
        failed_ids = {failure.id for failure in summary.failures}
        counts = Counter(
            status for key, status in dispatcher.statuses.items() if key not in failed_ids
        )
        summary.analysed, summary.updated = counts["analysed"], counts["updated"]
        skipped_ids = inventory.entries.keys() - self._backlog_ids - dispatcher.failures.keys()
        skipped_states = map(inventory.previous_entries.__getitem__, skipped_ids)
        summary.unchanged = counts["unchanged"] + sum(
            state.page_count or 1 for state in skipped_states if state.status == "done"
        )
        summary.known_failures = [
            failure
            for entry_id, failures in self._scan_state.read_failures().items()
            if entry_id in skipped_ids
            for failure in failures
        ]
        summary.lost_scale = sum(
            not self._user_data.find_locations(
                "content = ? AND +state = 'present' AND object_id != ?", content, object_id
            )
            or content == getattr(self._user_data.get_location(object_id), "content", None)
            for object_id, content in dispatcher.unscaled_contents.items()
            if content
        )

    def _report_unapplied_rows(self, tables: TableOptions) -> None:
        """A row of this scan's table fails its object once; any other is only logged."""
        origin = tables.metadata and get_origin(tables.metadata)
        for location in self._user_data.find_locations("unapplied_table IS NOT NULL"):
            object_id, message = location.object_id, describe_unapplied_row(location)
            is_new = object_id in self._dispatcher.statuses
            if self._get_entry_id(object_id) not in self._inventory.entries:
                continue
            failure = ObjectFailure(id=object_id, code="row_not_applied", message=message)
            if location.unapplied_table == origin:
                (self._summary.failures if is_new else self._summary.unapplied_rows).append(failure)
            if is_new:
                log.warning("%s", message, extra={"object_id": object_id})
