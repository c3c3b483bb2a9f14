"""The state of finished work, which lets a scan skip unchanged files without opening them.

It is derived: without it, a scan reads the sidecars instead, and produces the same results.
"""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple

from archivetool.batch.summary import ObjectFailure
from archivetool.storage.database import open_database
from archivetool.storage.result_store import ResultStore
from archivetool.tables.object_names import format_page_id, get_file_id

FILE_NAME = "scan-state-2.sqlite"
COMMIT_INTERVAL_SECONDS = 5
TIMESTAMP_RESOLUTION_NS = 2 * 10**9
"""A directory modified more recently than this could change again without a new timestamp."""
SCHEMA = (
    """CREATE TABLE IF NOT EXISTS entries (source, id, stamp, signature, status, page_count,
        results_stamp, PRIMARY KEY (source, id)) WITHOUT ROWID""",
    "CREATE TABLE IF NOT EXISTS failures (id PRIMARY KEY, failures) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS sources (name PRIMARY KEY, uri, backlog, listing_failures)",
    "CREATE TABLE IF NOT EXISTS images (directory, id, names, PRIMARY KEY (directory, id))",
    "CREATE TABLE IF NOT EXISTS directories (directory PRIMARY KEY, modified_ns) WITHOUT ROWID",
)


class EntryState(NamedTuple):
    stamp: str = ""
    signature: str = ""
    """The signature of the pipeline that processed the entry."""
    status: Literal["done", "corrupt", "retry", "missing", "excluded"] = "retry"
    page_count: int = 0
    """The number of objects in a multi-page file; 0 for any other entry."""
    results_stamp: int = 0
    """Changes when one of its sidecars is deleted or replaced."""

    def list_object_ids(self, entry_id: str) -> list[str]:
        if not self.page_count:
            return [entry_id]
        return [format_page_id(entry_id, page) for page in range(1, self.page_count + 1)]


class SourceState(NamedTuple):
    uri: str | None = None
    backlog: int = 0
    listing_failures: tuple[ObjectFailure, ...] = ()


def get_results_stamp(store: ResultStore, object_ids: Iterable[str]) -> int:
    stamp = 0
    for object_id in object_ids:
        try:
            stamp = (stamp + os.stat(store.get_sidecar_path(object_id)).st_mtime_ns) % 2**62
        except OSError:
            return 0
    return stamp or 1


class ScanState:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._commit_time = connection, time.monotonic()
        for statement in SCHEMA:
            connection.execute(statement)

    def commit_periodically(self) -> None:
        if time.monotonic() - self._commit_time > COMMIT_INTERVAL_SECONDS:
            self.commit()

    def commit(self) -> None:
        self._connection.commit()
        self._commit_time = time.monotonic()

    def read_entries(self, source_name: str) -> dict[str, EntryState]:
        query = f"SELECT id, {', '.join(EntryState._fields)} FROM entries WHERE source = ?"
        rows = self._connection.execute(query, [source_name])
        return {row[0]: tuple.__new__(EntryState, row[1:]) for row in rows}

    def list_excluded_ids(self) -> set[str]:
        """Return the objects that the last scan of their source left out by `--exclude`."""
        query = "SELECT id, page_count FROM entries WHERE status = 'excluded'"
        return {
            object_id
            for entry_id, page_count in self._connection.execute(query)
            for object_id in EntryState(page_count=page_count).list_object_ids(entry_id)
        }

    def set_entry(
        self, entry_id: str, state: EntryState, failures: Iterable[ObjectFailure] = ()
    ) -> None:
        source_name = entry_id.partition("/")[0]
        query = "REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)"
        self._connection.execute(query, (source_name, entry_id, *state))
        self._connection.execute("DELETE FROM failures WHERE id = ?", [entry_id])
        if failures:
            row = (entry_id, _dump_failures(failures))
            self._connection.execute("INSERT INTO failures VALUES (?, ?)", row)

    def delete_object(self, store: ResultStore, object_id: str, *, is_missing: bool) -> None:
        """Forget `object_id`. The file of a missing page stays known if it has other pages."""
        query = (
            "DELETE FROM entries WHERE source = ? AND id IN (?, ?) AND status = IFNULL(?, status)"
        )
        entry_ids, status = (object_id, get_file_id(object_id)), "missing" if is_missing else None
        self._connection.execute(query, (object_id.partition("/")[0], *entry_ids, status))
        self._connection.execute("DELETE FROM failures WHERE id = ?", [object_id])
        self.set_image_names(store, object_id, None)

    def read_failures(self) -> dict[str, tuple[ObjectFailure, ...]]:
        """Return the unresolved failures of every source, by entry id."""
        rows = self._connection.execute("SELECT id, failures FROM failures")
        return {entry_id: _load_failures(text) for entry_id, text in rows}

    def read_sources(self) -> dict[str, SourceState]:
        return {
            name: SourceState(json.loads(uri), backlog, _load_failures(failures))
            for name, uri, backlog, failures in self._connection.execute("SELECT * FROM sources")
        }

    def set_source(self, name: str, state: SourceState) -> None:
        # The URI is stored as JSON, because a path need not be valid UTF-8.
        row = (name, json.dumps(state.uri), state.backlog, _dump_failures(state.listing_failures))
        self._connection.execute("REPLACE INTO sources VALUES (?, ?, ?, ?)", row)

    def delete_empty_sources(self) -> None:
        self._connection.execute(
            "DELETE FROM sources WHERE name NOT IN (SELECT source FROM entries)"
        )

    def set_image_names(
        self, store: ResultStore, object_id: str, names: Iterable[str] | None
    ) -> None:
        """Record the images that the sidecar of `object_id` names; None deletes the record."""
        directory = os.path.relpath(os.path.dirname(store.get_sidecar_path(object_id)), store.root)
        if names is None:
            query = "DELETE FROM images WHERE directory = ? AND id = ?"
            self._connection.execute(query, (directory, object_id))
        else:
            row = (directory, object_id, "/".join(names))
            self._connection.execute("REPLACE INTO images VALUES (?, ?, ?)", row)
            self._connection.execute("REPLACE INTO directories VALUES (?, NULL)", [directory])

    def find_objects_lacking_images(self, store: ResultStore) -> set[str]:
        """Return the ids with a deleted image. Only directories that have changed are listed."""
        object_ids = set()
        for directory, checked_ns in list(self._connection.execute("SELECT * FROM directories")):
            modified_ns, file_names = 0, {""}
            with suppress(OSError):
                if (modified_ns := os.stat(store.root / directory).st_mtime_ns) == checked_ns:
                    continue
                file_names.update(os.listdir(store.root / directory))
            query = "SELECT id, names FROM images WHERE directory = ?"
            incomplete_ids = {
                object_id
                for object_id, names in self._connection.execute(query, [directory])
                if not file_names.issuperset(names.split("/"))
            }
            if not incomplete_ids and time.time_ns() - modified_ns > TIMESTAMP_RESOLUTION_NS:
                query = "UPDATE directories SET modified_ns = ? WHERE directory = ?"
                self._connection.execute(query, (modified_ns, directory))
            object_ids |= incomplete_ids
        return object_ids


@contextmanager
def open_scan_state(store: ResultStore, *, in_memory: bool = False) -> Iterator[ScanState]:
    hint = "delete the file, and a scan will make it again"
    with open_database(
        store.state / FILE_NAME, in_memory=in_memory, repair_hint=hint
    ) as connection:
        yield ScanState(connection)


def _dump_failures(failures: Iterable[ObjectFailure]) -> str:
    return json.dumps([failure.model_dump() for failure in failures])


def _load_failures(text: str) -> tuple[ObjectFailure, ...]:
    return tuple(ObjectFailure(**fields) for fields in json.loads(text))
