"""Add a user's measured sheets and tracings to a results directory, and to its index."""

import shutil
from pathlib import Path
from typing import NamedTuple

from archivetool.errors import ResultsError, UsageError
from archivetool.moldmates import index, measurements, tracings
from archivetool.storage.atomic_write import replace_atomically
from archivetool.storage.result_store import ResultStore
from archivetool.tables.reader import check_text


class ImportCounts(NamedTuple):
    new: int
    replaced: int
    without_intervals: int
    already_indexed: int


class TracingCounts(NamedTuple):
    new: int
    replaced: int
    skipped: int
    """Files that are unreadable or blank."""


def add_measurements(store: ResultStore, table: Path, collection: str | None) -> ImportCounts:
    """Add all of `table`'s sheets or none. Each replaces the row of its collection and id."""
    rows = measurements.read_measurements(table, collection)
    if not (measured := [row for row in rows if row.intervals]):
        raise UsageError(f"{table}: no row has any intervals")
    path = index.get_measurements_path(store)
    with index.open_for_update(store) as database:
        query = f"SELECT id FROM sheets WHERE origin = {index.IMAGE}"
        image_ids = {object_id for (object_id,) in database.execute(query)}
        added = {(row.collection, row.id): row for row in measured if row.id not in image_ids}
        stamp, stored = index.get_file_stamp(path), measurements.read_stored_measurements(path)
        replaced_count = len(added.keys() & {(row.collection, row.id) for row in stored})
        remaining = dict(added)
        merged = [row.update(remaining.pop((row.collection, row.id), row)) for row in stored]
        merged += remaining.values()
        _write_table(store, path, measurements.format_measurements(merged), stamp)
        index.replace_sheets(database, path, measurements.build_measured_sheets(merged))
    return ImportCounts(
        len(remaining), replaced_count, len(rows) - len(measured), len(measured) - len(added)
    )


def add_tracings(
    store: ResultStore, directory: Path, name: str, table: Path | None, dpi: float | None
) -> TracingCounts:
    """Copy the images in `directory` into the catalogue `name`, and index them.

    `table` gives their dates, places and scales, and `dpi` the scale of those without one there.
    """
    entries = tracings.list_tracings(directory, table, dpi, store.root)
    catalogue = index.get_tracings_directory(store) / name
    path = catalogue / index.TRACING_TABLE_NAME
    with index.open_for_update(store) as database:
        query = f"SELECT 1 FROM sheets WHERE collection = ? AND origin != {index.TRACING}"
        if database.execute(query, (name,)).fetchone():
            raise UsageError(f"{name}: a source or a table has that name; give --name another")
        marks_by_hash = index.read_traced_marks(database, name)
    # Tracing is slow, so scans may use the index meanwhile.
    if not (added := tracings.trace_files(directory, entries, marks_by_hash)):
        raise UsageError(f"{directory}: none of its {len(entries)} image(s) shows a drawing")
    with index.open_for_update(store) as database:
        stamp = index.get_file_stamp(path)
        merged = tracings.read_catalogue_table(path) if stamp else {}
        replaced_count = len(merged.keys() & added.keys())
        with store.convert_write_errors():
            for file, entry in added.items():
                with replace_atomically(
                    catalogue / file, store.staging_directory, sync=False
                ) as copy:
                    shutil.copyfile(directory / file, copy)
                merged[file] = merged.get(file, entry).update(entry)
        _write_table(store, path, tracings.format_catalogue_table(merged), stamp)
        sheets = tracings.load_catalogue(catalogue, marks_by_hash)
        index.replace_sheets(database, path, sheets, name)
    return TracingCounts(len(added) - replaced_count, replaced_count, len(entries) - len(added))


def _write_table(store: ResultStore, path: Path, text: str, stamp: str) -> None:
    """Replace the table at `path`, unless it was edited since it had `stamp`."""
    check_text(path, text)  # or it could not be read again
    if index.get_file_stamp(path) != stamp:
        raise ResultsError(f"{path}: edited during the import, and left as it is; import again")
    store.write_text(path, text)
