"""Import a metadata table. A table replaces only what the same table said before.

A row stays bound to the content that it was first given for, whatever its name now denotes, until
one of its values is replaced by another.
"""

import hashlib
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from archivetool.pipeline.user_data.listed_objects import ListedObjects, get_source_name
from archivetool.pipeline.user_data.metadata import Metadata, group_metadata, parse_row, read_rows
from archivetool.pipeline.user_data.unapplied_rows import get_origin
from archivetool.pipeline.user_data.view_pairs import pair_reflected_views
from archivetool.sources.files import get_file_identity
from archivetool.storage.user_data import NO_TABLE, Fact
from archivetool.tables import OBJECT_COLUMNS, ObjectNames, Row, normalise_column_name
from archivetool.tables.object_names import get_file_id

log = logging.getLogger(__name__)


class _BoundNames(ObjectNames):
    """Resolves the names of bound rows to their earlier ids, and others as `names` does."""

    def __init__(self, names: ObjectNames, bound_ids: Mapping[str, str]) -> None:
        self._names, self._bound_ids = names, bound_ids

    def find(self, name: str) -> list[str]:
        return [self._bound_ids[name]] if name in self._bound_ids else self._names.find(name)


def import_metadata(
    table: Path, listed: ListedObjects, *, rebind: bool, only_file_id: str | None = None
) -> None:
    """Store the rows of `table`; with `only_file_id`, just those of that file and its views.

    With `rebind`, every row is bound to the content that its name denotes now.
    """
    user_data, origin = listed.user_data, get_origin(table)
    digest = _compute_import_digest(table, listed)
    if not (rebind or only_file_id) and digest and user_data.get_setting(origin) == digest:
        return
    rows = read_rows(table)
    previous = {
        fact.name: fact
        for fact in user_data.find_facts("origin = ? AND kind = 'metadata'", origin)
        if fact.name
    }
    names = _BoundNames(listed.names, _select_bound_ids(rows, previous, listed, rebind))
    groups = group_metadata(rows, names)
    row_names = {
        object_id: _get_name(row, object_id, names) for object_id, (row, _) in groups.items()
    }
    pairs = pair_reflected_views({object_id: item for object_id, (_, item) in groups.items()})
    selected_ids: Collection[str] = groups
    if only_file_id:
        own_ids = [
            object_id for object_id in groups if only_file_id in (object_id, get_file_id(object_id))
        ]
        selected_ids = [*own_ids, *filter(None, map(pairs.get, own_ids))]
    stated_names = set(row_names.values())
    for name, fact in list(previous.items()):
        new_name = row_names.get(fact.object_id or "")
        if name in stated_names:
            continue
        if new_name and new_name not in previous:  # the row spells its object's name differently
            previous[new_name] = fact
        elif only_file_id in (None, get_file_id(fact.object_id or "")):
            _remove_row(fact, listed)
    for object_id in selected_ids:
        name, partner = row_names[object_id], row_names.get(pairs.get(object_id, ""))
        fact = Fact(
            "metadata", _to_json(groups[object_id][1]), object_id, None, origin, name, partner
        )
        _store_row(fact, previous.get(name), listed, rebind)
    if missing_ids := sorted({*map(get_file_id, groups)} & {*listed.missing_ids}):
        message = "%s: %d row(s) name a missing master, such as %s. Was it renamed?"
        log.warning(message, table, len(missing_ids), missing_ids[0])
    user_data.set_setting(origin, None if only_file_id else digest)


def _compute_import_digest(table: Path, listed: ListedObjects) -> str | None:
    """Return a digest of all that an import depends on, or None if `table` cannot be read."""
    if not table.is_file() or not os.access(table, os.R_OK):
        return None
    with table.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update("\0".join(listed.entries).encode())
    return digest.hexdigest()


def _select_bound_ids(
    rows: Sequence[Row], previous: Mapping[str, Fact], listed: ListedObjects, rebind: bool
) -> dict[str, str]:
    """Return, by name, the ids that rows keep from the last import of their table."""
    bound_ids, changed_names, standing_sources = {}, {}, set()
    for row in rows:
        for name in previous.keys() & map(row.get_text, OBJECT_COLUMNS):
            fact = previous[name]
            object_id = bound_ids[name] = fact.object_id or ""
            if listed.get_entry(object_id):
                continue
            has_namesake = len(listed.names.find(name)) == 1
            location = listed.user_data.get_location(object_id)
            is_gone = get_file_id(object_id) in listed.missing_ids or (
                location and location.state != "present"
            )
            if has_namesake and (rebind or is_gone):
                del bound_ids[name]
            elif (source_name := get_source_name(object_id)) not in listed.source_names:
                value = _to_json(parse_row(row, None))
                if has_namesake and _contradicts(value, fact.value):
                    changed_names[name] = source_name
                elif _shares_text(value, fact.value):
                    standing_sources.add(source_name)
    # A table with no unchanged row for another source was written anew for this one.
    for name, source_name in changed_names.items():
        if source_name not in standing_sources:
            bound_ids.pop(name, None)
    return bound_ids


def _get_name(row: Row, object_id: str, names: ObjectNames) -> str:
    texts = filter(None, map(row.get_text, OBJECT_COLUMNS))
    return next(text for text in texts if names.find(text) == [object_id])


def _store_row(fact: Fact, previous: Fact | None, listed: ListedObjects, rebind: bool) -> None:
    user_data = listed.user_data
    is_same_statement = previous and not (rebind or _contradicts(fact.value, previous.value))
    if previous and is_same_statement:
        is_bound = previous.content or previous.file_identity in listed.file_identities
        binding = previous if is_bound else listed.attach(fact)
        fact = fact._replace(
            content=binding.content, uri=binding.uri, file_identity=binding.file_identity
        )
        if fact[:-2] != previous[:-2]:
            user_data.withdraw_fact(previous)
            user_data.add_fact(fact)
        return
    if not previous and not rebind:
        fact = _adopt_binding(fact, listed)
    if previous and not listed.get_entry(fact.object_id or ""):
        fact = fact._replace(content=previous.content)
    fact = listed.attach(fact)
    if previous:
        _orphan_row(previous, listed)
    listed.withdraw_superseded_facts(fact)
    user_data.add_fact(fact)


def _adopt_binding(fact: Fact, listed: ListedObjects) -> Fact:
    """Return `fact` bound like the same row of a copied, moved or migrated table."""
    for other in listed.user_data.find_facts(
        "object_id = ? AND +kind = 'metadata'", fact.object_id
    ):
        is_same_row = fact.value == other.value or (
            _shares_text(fact.value, other.value) and not _contradicts(fact.value, other.value)
        )
        if other.content and other.name and is_same_row:
            if other.origin == NO_TABLE or not os.path.exists(other.origin):
                listed.user_data.withdraw_fact(other)
            return fact._replace(content=other.content)
    return fact


def _remove_row(fact: Fact, listed: ListedObjects) -> None:
    """Withdraw a deleted row of a listed object. A master that was renamed keeps its row."""
    object_id = fact.object_id or ""
    if not listed.get_entry(object_id):
        return
    content = listed.find_content(object_id)
    if content and fact.content in listed.user_data.list_fact_keys(content):
        listed.user_data.withdraw_fact(fact)
    else:
        _orphan_row(fact, listed)


def _orphan_row(fact: Fact, listed: ListedObjects) -> None:
    """Detach `fact` from its row, and keep it for its content until the table names that again.

    If the named file has yet to be hashed, `ListedObjects.settle_dropped_rows` decides later.
    """
    object_id = fact.object_id or ""
    if not fact.content:
        listed.user_data.withdraw_fact(fact)
    elif (entry := listed.get_entry(object_id)) and not listed.find_content(object_id):
        listed.user_data.rebind_fact(fact, name=None, file_identity=get_file_identity(entry.stamp))
    else:
        listed.user_data.rebind_fact(fact, object_id=None, name=None)


def _to_json(metadata: Metadata) -> dict[str, Any]:
    scale = metadata.scale and metadata.scale.model_dump(mode="json")
    return {"columns": metadata.columns, "scale": scale}


def _get_cells(value: dict[str, Any]) -> dict[str, str]:
    cells = {normalise_column_name(title): text for title, text in value["columns"].items()}
    return {key: text for key, text in cells.items() if key not in OBJECT_COLUMNS}


def _contradicts(value: dict[str, Any], previous_value: dict[str, Any]) -> bool:
    """Return whether `value` replaces something in `previous_value`, or that stated nothing."""
    cells, previous_cells = _get_cells(value), _get_cells(previous_value)
    if not previous_cells and not previous_value["scale"]:
        return bool(cells or value["scale"])
    if value["scale"] and previous_value["scale"] and not _is_same_scale(value, previous_value):
        return True
    return any(cells[key] != previous_cells[key] for key in cells.keys() & previous_cells.keys())


def _is_same_scale(value: dict[str, Any], previous_value: dict[str, Any]) -> bool:
    """Return whether the scales agree in every field that both state."""
    scale, previous_scale = value["scale"], previous_value["scale"]
    return all(
        None in (item, previous_scale.get(key)) or item == previous_scale[key]
        for key, item in scale.items()
    )


def _shares_text(value: dict[str, Any], other_value: dict[str, Any]) -> bool:
    return not set(_get_cells(value).values()).isdisjoint(_get_cells(other_value).values())
