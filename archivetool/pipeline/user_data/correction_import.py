"""Import a table of corrected lines, each for the content that the user was looking at."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from archivetool.errors import ArchiveToolError, UsageError
from archivetool.pipeline.user_data.listed_objects import ListedObjects
from archivetool.pipeline.user_data.unapplied_rows import get_origin
from archivetool.storage.content_keys import format_content_key, get_content_key
from archivetool.storage.corrections import (
    add_correction,
    get_lines,
    list_corrections,
    read_segments,
)
from archivetool.storage.result_store import ResultStore
from archivetool.storage.user_data import Fact, UserDataStore
from archivetool.tables import OBJECT_COLUMNS, ObjectNames, Row, group_rows_by_object, read_table

log = logging.getLogger(__name__)

HASH_PATTERN = re.compile("[0-9a-fA-F]{8,64}")
"""A file's SHA-256, or the shorter digest of an image on a server."""


class _StandingNames(ObjectNames):
    """Resolves a name that has become ambiguous to the object that the table meant before."""

    def __init__(
        self,
        ids: Iterable[str],
        paths: Mapping[str, str],
        earlier_facts: Mapping[str | None, list[Fact]],
    ) -> None:
        super().__init__(ids, paths)
        self._earlier_facts = earlier_facts

    def find(self, name: str) -> list[str]:
        candidates = super().find(name)
        earlier_ids = [fact.object_id or "" for fact in self._earlier_facts.get(name, ())]
        if len(candidates) < 2 or not earlier_ids:
            return candidates
        return [object_id for object_id in earlier_ids if object_id in candidates][
            -1:
        ] or earlier_ids[-1:]


def import_corrections(table: Path, store: ResultStore, listed: ListedObjects) -> None:
    user_data, rows = listed.user_data, read_table(table, OBJECT_COLUMNS)
    # An id of this store stands for itself, though another object's name may end the same way.
    stored_ids = [location.object_id for location in user_data.find_locations("TRUE")]
    paths = {object_id: entry.location for object_id, entry in listed.entries.items()}
    origin, earlier_facts = get_origin(table), defaultdict(list)
    for fact in user_data.find_facts("origin = ? AND kind = 'correction'", origin, in_history=True):
        earlier_facts[fact.name].append(fact)
    names = _StandingNames([*listed.entries, *stored_ids], paths, earlier_facts)
    for object_id, object_rows in group_rows_by_object(rows, names).items():
        name = next(filter(None, map(object_rows[0].get_text, OBJECT_COLUMNS)))
        rows_by_hash = defaultdict(list)
        for row in object_rows:
            rows_by_hash[_read_hash(row)].append(row)
        if len(rows_by_hash) > 1 and "" in rows_by_hash:  # lines added by hand to an export
            rows_by_hash[max(rows_by_hash)] += rows_by_hash.pop("")
        for sha256, hash_rows in rows_by_hash.items():
            content = format_content_key(object_id, sha256) if sha256 else None
            lines, edit_time = read_segments(hash_rows), max(map(_read_edit_time, hash_rows))
            fact = Fact("correction", lines, object_id, content, origin, name)
            _import_correction(fact._replace(created=edit_time), table, store, listed)


def _read_edit_time(row: Row) -> str:
    """Return the time at which the report's editor made `row`, or "" if it is not stated."""
    with suppress(ValueError):  # a spreadsheet may have reformatted it
        if (time := datetime.fromisoformat(row.get_text("edited"))).tzinfo:
            return time.astimezone(UTC).isoformat(timespec="microseconds")
    return ""


def _read_hash(row: Row) -> str:
    if (text := row.get_text("sha256")) and not HASH_PATTERN.fullmatch(text):
        raise row.create_error(
            f"sha256 is {text!r}, which is not a hash; restore the exported value"
        )
    return text.lower()


def _import_correction(fact: Fact, table: Path, store: ResultStore, listed: ListedObjects) -> None:
    user_data, object_id = listed.user_data, fact.object_id or ""
    repeated = _find_repeated_corrections(user_data, fact)
    location = user_data.get_location(object_id)
    if not fact.content and (repeated or location):
        # The same table, given again after the master changed, still describes the old master.
        content = repeated[-1].content if repeated else location and location.content
        fact = fact._replace(content=content)
    if not fact.content:
        fact = listed.attach(fact)
    for current in list_corrections(user_data, object_id, fact.content):
        is_newer = datetime.fromisoformat(current.created).timestamp() > os.path.getmtime(table)
        is_superseded = current.created > fact.created if fact.created else repeated and is_newer
        if is_superseded and get_lines(current) != get_lines(fact):
            remedy = "empty its edited cells" if fact.created else "save the table again"
            message = f"%s: a newer correction is kept; {remedy} to overrule it"
            return log.warning(message, table, extra={"object_id": object_id})
    if not repeated:
        _check_lines_fit(fact, table, store)
    add_correction(user_data, fact)


def _find_repeated_corrections(user_data: UserDataStore, fact: Fact) -> Sequence[Fact]:
    """Return the corrections, withdrawn ones too, that gave the same id or name these lines."""
    condition = "(object_id = ? OR (origin = ? AND name = ?)) AND +kind = 'correction'"
    return [
        other
        for other in user_data.find_facts(
            condition, fact.object_id, fact.origin, fact.name, in_history=True
        )
        if other.content
        and fact.content in (None, other.content)
        and get_lines(other) == get_lines(fact)
        and (fact.value or other.origin == fact.origin)
    ]


def _check_lines_fit(fact: Fact, table: Path, store: ResultStore) -> None:
    sidecar = store.read(fact.object_id or "")
    if sidecar and get_content_key(sidecar) == fact.content:
        from archivetool.analyses.chain_lines.geometry import parse_user_segments

        try:
            parse_user_segments(fact.value, sidecar.source.width, sidecar.source.height)
        except ArchiveToolError as error:
            raise UsageError(f"{table}, the rows for {fact.object_id}: {error}") from error
