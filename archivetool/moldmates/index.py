"""The SQLite index: a row for each leaf, measured sheet and tracing.

It is derived from the sidecars and the user's tables, so it is rebuilt if it cannot be opened or
has another version.
"""

from __future__ import annotations

import json
import logging
import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from archivetool.errors import ArchiveToolError, ResultsError, UsageError
from archivetool.records.sidecar import Sidecar
from archivetool.storage.result_store import ResultStore

if TYPE_CHECKING:
    from archivetool.moldmates.sheets import Sheet

log = logging.getLogger(__name__)

VERSION = 6
"""Raise it when the rows, or the arrays packed from them, change their meaning."""
LOCK_TIMEOUT_SECONDS = 120
IMAGE_WITHOUT_LINES, TRACING, MEASURED, IMAGE = range(4)
"""The origins of rows. Of several with one id, only those of the highest origin are searched."""
TRACING_TABLE_NAME = "tracings.csv"
COLUMNS = (
    *("id", "leaf", "collection", "name", "content", "metadata", "has_scale", "needs_review"),
    *("missing", "is_tracing", "first_line", "laid_period", "noise"),
)
ARRAY_COLUMNS = ("intervals", "tilts", "wires", "marks")
SCHEMA = f"""
CREATE TABLE sheets (origin, {", ".join(COLUMNS + ARRAY_COLUMNS)}, seeds,
    PRIMARY KEY (id, leaf, origin));
CREATE VIEW objects AS SELECT * FROM sheets AS sheet
    WHERE (origin = {IMAGE} OR NOT EXISTS
        (SELECT 1 FROM sheets WHERE id = sheet.id AND leaf = sheet.leaf AND origin > sheet.origin))
    -- A master that was renamed or moved is listed under its new id alone.
    AND NOT (missing AND IFNULL(content IN (SELECT content FROM sheets
        WHERE origin IN ({IMAGE}, {IMAGE_WITHOUT_LINES}) AND NOT missing), 0));
CREATE TABLE state (generation TEXT, table_stamps TEXT);
PRAGMA user_version = {VERSION};
"""

type TableStamps = dict[str, str]
"""The size and time of each table of user data, by catalogue name; "" is the measured sheets'."""


def refresh_index(store: ResultStore) -> None:
    """Apply the changes that a scan wrote. If that fails, they stay pending."""
    if store.get_pending_changes():
        try:
            with open_for_update(store):
                pass
        except (ResultsError, UsageError) as error:
            log.warning("the index was not updated: %s", error)


@contextmanager
def open_for_update(store: ResultStore, *, rebuild: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield the index, up to date and locked."""
    path = _get_path(store)
    with store.acquire_lock("index", LOCK_TIMEOUT_SECONDS):
        if rebuild or not _is_valid(path):
            with store.convert_write_errors():
                for suffix in ("-journal", ""):
                    Path(f"{path}{suffix}").unlink(missing_ok=True)
        with _connect(store, path) as database:
            with store.consume_changes() as changed_ids:
                _apply_changes(database, store, changed_ids)
            yield database


@contextmanager
def open_in_memory(store: ResultStore) -> Iterator[sqlite3.Connection]:
    """Yield an up-to-date copy of the index, for a read-only `store`."""
    changed_ids = store.get_pending_changes()
    with _connect(store, ":memory:") as database:
        if _is_valid(_get_path(store)):
            with _connect_read_only(_get_path(store)) as stored:
                stored.backup(database)
        _apply_changes(database, store, changed_ids)
        yield database


@contextmanager
def _connect(store: ResultStore, path: Path | str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        raise ResultsError(
            f"{_get_path(store)}: {error}; remove the cause, and run `archivetool index`"
        ) from error


def get_current_generation(store: ResultStore) -> str | None:
    """Return the token that each change of the index renews; None if the index is stale."""
    if not store.get_pending_changes():
        with suppress(sqlite3.DatabaseError), _connect_read_only(_get_path(store)) as database:
            generation, stamps = read_state(database)
            return generation if stamps == _get_table_stamps(store) else None
    return None


def read_state(database: sqlite3.Connection) -> tuple[str | None, TableStamps]:
    if database.execute("PRAGMA user_version").fetchone()[0] != VERSION:
        return None, {}
    generation, stamps = database.execute("SELECT * FROM state").fetchone() or (None, "{}")
    return generation, json.loads(stamps)


def replace_sheets(
    database: sqlite3.Connection, path: Path, sheets: Iterable[Sheet], catalogue: str = ""
) -> None:
    """Index `sheets` as the rows of the table just written to `path`, without reading it again."""
    stamps = read_state(database)[1] | {catalogue: get_file_stamp(path)}
    with database:
        _replace_table_rows(database, catalogue, sheets)
        _renew_generation(database, stamps)


def get_measurements_path(store: ResultStore) -> Path:
    return store.state / "added-sheets.csv"


def get_tracings_directory(store: ResultStore) -> Path:
    return store.user_data_directory / "tracings"


def get_file_stamp(path: Path) -> str:
    with suppress(FileNotFoundError):
        status = path.stat()
        return f"{status.st_size}-{status.st_mtime_ns}"
    return ""


def _get_path(store: ResultStore) -> Path:
    return store.state / "index.sqlite"


def _connect_read_only(path: Path) -> closing[sqlite3.Connection]:
    uri = f"{path.as_uri()}?mode=ro"
    return closing(sqlite3.connect(uri, uri=True, timeout=LOCK_TIMEOUT_SECONDS))


def _is_valid(path: Path) -> bool:
    with suppress(sqlite3.DatabaseError), _connect_read_only(path) as database:
        return read_state(database)[0] is not None
    return False


def _get_table_stamps(store: ResultStore) -> TableStamps:
    tables = get_tracings_directory(store).glob(f"*/{TRACING_TABLE_NAME}")
    paths = {"": get_measurements_path(store)} | {path.parent.name: path for path in tables}
    return {name: stamp for name, path in paths.items() if (stamp := get_file_stamp(path))}


def _apply_changes(database: sqlite3.Connection, store: ResultStore, changed_ids: set[str]) -> None:
    (generation, previous_stamps), stamps = read_state(database), _get_table_stamps(store)
    if generation and not changed_ids and stamps == previous_stamps:
        return
    from archivetool.moldmates.measurements import build_measured_sheets, read_stored_measurements
    from archivetool.moldmates.sheets import build_sheets
    from archivetool.moldmates.tracings import load_catalogue

    if not generation:
        database.executescript(SCHEMA)
    with database:
        query = f"DELETE FROM sheets WHERE id = ? AND origin IN ({IMAGE}, {IMAGE_WITHOUT_LINES})"
        database.executemany(query, zip(changed_ids))
        sidecars = _read_sidecars(store, changed_ids) if generation else store.iter_sidecars()
        current = (sidecar for sidecar in sidecars if not sidecar.source.moved_to)
        sheets = (sheet for sidecar in current for sheet in build_sheets(sidecar))
        _insert_sheets(database, sheets, IMAGE)
        for name in {name for name, _ in stamps.items() ^ previous_stamps.items()}:
            if name not in stamps:
                _replace_table_rows(database, name, [])
            elif name:
                directory = get_tracings_directory(store) / name
                tracings = load_catalogue(directory, read_traced_marks(database, name))
                _replace_table_rows(database, name, tracings)
            else:
                measurements = read_stored_measurements(get_measurements_path(store))
                _replace_table_rows(database, name, build_measured_sheets(measurements))
        _renew_generation(database, stamps)


def read_traced_marks(database: sqlite3.Connection, catalogue: str) -> dict[str, bytes]:
    """Return the marks of `catalogue` by file hash, to spare unchanged files the tracing."""
    query = f"SELECT content, marks FROM sheets WHERE origin = {TRACING} AND collection = ?"
    return dict(database.execute(query, (catalogue,)).fetchall())


def _read_sidecars(store: ResultStore, ids: Iterable[str]) -> Iterator[Sidecar]:
    for object_id in sorted(ids):
        try:
            if sidecar := store.read(object_id):
                yield sidecar
        except ResultsError:
            raise
        except ArchiveToolError:  # the file now belongs to an id that differs only in case
            continue


def _replace_table_rows(
    database: sqlite3.Connection, catalogue: str, sheets: Iterable[Sheet]
) -> None:
    if catalogue:
        query = f"DELETE FROM sheets WHERE origin = {TRACING} AND collection = ?"
        database.execute(query, (catalogue,))
    else:
        database.execute(f"DELETE FROM sheets WHERE origin = {MEASURED}")
    _insert_sheets(database, sheets, TRACING if catalogue else MEASURED)


def _insert_sheets(database: sqlite3.Connection, sheets: Iterable[Sheet], origin: int) -> None:
    from archivetool.moldmates.seeds import select_seeds

    get_values, get_arrays = attrgetter(*COLUMNS), attrgetter(*ARRAY_COLUMNS)
    rows = (
        (
            IMAGE_WITHOUT_LINES if origin == IMAGE and not len(sheet.intervals) else origin,
            *get_values(sheet),
            *(array.tobytes() for array in get_arrays(sheet)),
            select_seeds(sheet.wires).tobytes() if len(sheet.wires) else b"",
        )
        for sheet in sheets
    )
    placeholders = ", ".join("?" * (len(COLUMNS) + len(ARRAY_COLUMNS) + 2))
    database.executemany(f"INSERT OR REPLACE INTO sheets VALUES ({placeholders})", rows)


def _renew_generation(database: sqlite3.Connection, stamps: TableStamps) -> None:
    database.execute("DELETE FROM state")
    database.execute("INSERT INTO state VALUES (?, ?)", (uuid.uuid4().hex, json.dumps(stamps)))
