"""Corrected lines in the user-data store, and their editable copy, `corrections.csv`."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from archivetool.storage.content_keys import format_content_key
from archivetool.storage.result_store import ResultStore
from archivetool.storage.user_data import Fact, UserDataStore
from archivetool.tables import Row, format_csv, read_table
from archivetool.tables.object_names import get_file_id

COORDINATES = ("x0", "y0", "x1", "y1")
MIN_LENGTH_PX = 2
FILE_NAME = "corrections.csv"
SNAPSHOT_SETTING = FILE_NAME
"""The file's rows when it was last read or written, from which its edits are derived."""

type Segment = tuple[float, float, float, float]
type CorrectionRows = dict[tuple[str, str], tuple[Segment, ...]]
"""The lines by id and hash. The hash is empty until the master has been seen."""


def read_segments(rows: Iterable[Row]) -> tuple[Segment, ...]:
    """Return the lines in `rows`, sorted. A row with no coordinates stands for no lines."""
    segments = set()
    for row in rows:
        if missing := [key for key in COORDINATES if key not in row.table.titles]:
            raise row.create_error(f"the table has no column {missing[0]}")
        numbers = [row.parse_number(key, unit="px") for key in COORDINATES]
        if values := [number for number in numbers if number is not None]:
            if len(values) < len(COORDINATES):
                raise row.create_error("a line needs all of x0, y0, x1 and y1")
            if math.dist(values[:2], values[2:]) < MIN_LENGTH_PX:
                raise row.create_error("the line's two ends are the same point")
            segments.add((values[0], values[1], values[2], values[3]))
    return tuple(sorted(segments))


def get_lines(fact: Fact) -> tuple[Segment, ...]:
    return tuple(map(tuple, fact.value))


def list_corrections(user_data: UserDataStore, object_id: str, content: str | None) -> list[Fact]:
    """Return the corrections of `content`, or if that is None the unbound ones of `object_id`."""
    if content:
        facts = user_data.find_content_facts(user_data.list_equivalent_contents(content))
    else:
        facts = user_data.find_facts("object_id = ? AND +content IS NULL", object_id)
    return [fact for fact in facts if fact.kind == "correction"]


def add_correction(user_data: UserDataStore, correction: Fact) -> None:
    """Store `correction` in place of any earlier one of the same content."""
    earlier_facts = list_corrections(user_data, correction.object_id or "", correction.content)
    if [get_lines(fact) for fact in earlier_facts] != [get_lines(correction)]:
        for fact in earlier_facts:
            user_data.withdraw_fact(fact)
        user_data.add_fact(correction)


def read_correction_file(store: ResultStore) -> CorrectionRows:
    return _read_file(store)[0]


def _read_file(store: ResultStore) -> tuple[CorrectionRows, float]:
    """Return the rows, and the sequence of the newest fact when this version was written."""
    rows_by_key, path = defaultdict(list), store.state / FILE_NAME
    rows = read_table(path, ["id"]) if path.exists() else []
    for row in rows:
        rows_by_key[row.get_text("id"), row.get_text("sha256")].append(row)
    revisions = [int(text) for row in rows if (text := row.get_text("revision")).isdecimal()]
    corrections = {key: read_segments(key_rows) for key, key_rows in rows_by_key.items()}
    return corrections, max(revisions, default=math.inf)


def import_edits(store: ResultStore, user_data: UserDataStore) -> None:
    """Apply what has been added to, changed in or deleted from `corrections.csv`.

    The file may have been opened in an editor before later corrections were stored. Those are kept.
    """
    if not (store.state / FILE_NAME).exists():  # that withdraws nothing, and it is written again
        return _save_snapshot(user_data, {})
    snapshot, (current, revision) = _read_snapshot(user_data), _read_file(store)
    for object_id, sha256 in snapshot.keys() - current.keys():
        content = _find_content(user_data, object_id, sha256)
        for fact in list_corrections(user_data, object_id, content):
            if get_lines(fact) == snapshot[object_id, sha256] and fact.sequence <= revision:
                user_data.withdraw_fact(fact)
    edited_keys = [key for key, lines in current.items() if snapshot.get(key) != lines]
    # Of several corrections of one content, that of its most recent name is applied last.
    for object_id, sha256 in sorted(edited_keys, key=lambda key: _get_recency(store, key[0])):
        content = _find_content(user_data, object_id, sha256)
        correction = Fact("correction", current[object_id, sha256], object_id, content)
        if not _is_superseded(user_data, correction, revision):
            add_correction(user_data, correction)
    _save_snapshot(user_data, current)


def synchronize_corrections(store: ResultStore, user_data: UserDataStore) -> None:
    """Import the edits of `corrections.csv`, write the stored corrections to it, and commit."""
    import_edits(store, user_data)
    user_data.commit()
    facts = user_data.find_facts("kind = 'correction'")
    stored: CorrectionRows = {
        (fact.object_id or "", get_file_id(fact.content or "")): get_lines(fact) for fact in facts
    }
    if stored != _read_snapshot(user_data):
        _save_snapshot(user_data, stored)  # first, so that the database lock guards the file too
        rows = [
            (object_id, *line, sha256, facts[-1].sequence)
            for (object_id, sha256), lines in sorted(stored.items())
            for line in lines or [("",) * len(COORDINATES)]
        ]
        text = format_csv(["id", *COORDINATES, "sha256", "revision"], rows)
        store.write_text(store.state / FILE_NAME, text)
        user_data.commit()


def _is_superseded(user_data: UserDataStore, correction: Fact, revision: float) -> bool:
    """Return whether `correction` is an unedited row of `revision` that has since been replaced."""
    facts = user_data.find_facts(
        "content = ? AND +kind = 'correction'", correction.content, in_history=True
    )
    earlier_facts = [fact for fact in facts if fact.sequence <= revision]
    return 0 < len(earlier_facts) < len(facts) and get_lines(earlier_facts[-1]) == correction.value


def _find_content(user_data: UserDataStore, object_id: str, sha256: str) -> str | None:
    if sha256:
        return format_content_key(object_id, sha256)
    location = user_data.get_location(object_id)
    return location.content if location else None


def _get_recency(store: ResultStore, object_id: str) -> float:
    with suppress(OSError):
        return os.path.getmtime(store.get_sidecar_path(object_id))
    return math.inf


def _read_snapshot(user_data: UserDataStore) -> CorrectionRows:
    rows = user_data.get_setting(SNAPSHOT_SETTING) or []
    return {(object_id, sha256): tuple(map(tuple, lines)) for object_id, sha256, lines in rows}


def _save_snapshot(user_data: UserDataStore, corrections: CorrectionRows) -> None:
    if corrections != _read_snapshot(user_data):
        rows = [[*key, lines] for key, lines in corrections.items()]
        user_data.set_setting(SNAPSHOT_SETTING, rows)
