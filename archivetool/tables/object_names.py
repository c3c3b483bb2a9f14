"""Resolves the name in a table row to an object id."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from archivetool.errors import UsageError
from archivetool.tables.rows import Row

log = logging.getLogger(__name__)

OBJECT_COLUMNS = ("id", "file")
ABSOLUTE_PATH = re.compile("/|[a-z]:/")
PAGE_SUFFIX = re.compile(r"\.p\d{4}$")


def format_page_id(file_id: str, page: int) -> str:
    return f"{file_id}.p{page:04}"


def get_file_id(object_id: str) -> str:
    """Return `object_id` without its page suffix."""
    return PAGE_SUFFIX.sub("", object_id)


def get_page_number(object_id: str) -> int:
    """Return the page number in `object_id`, from 1; 1 if it has no page suffix."""
    return int(match[0][2:]) if (match := PAGE_SUFFIX.search(object_id)) else 1


def _normalise_name(name: str) -> str:
    name = name.replace("\\", "/").replace("\u00a0", " ").removeprefix("./")
    return unicodedata.normalize("NFC", name).casefold()


def _iterate_path_suffixes(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


class ObjectNames:
    """Looks objects up by id, or by a suffix of the path with or without the extension."""

    def __init__(self, ids: Iterable[str], locations: Mapping[str, str] = {}) -> None:
        """`locations` maps ids to masters' paths, which distinguish ids that are file names."""
        self.ids, self._locations = set(ids), locations

    @cached_property
    def _ids_by_file_name(self) -> dict[str, list[str]]:
        ids_by_name = defaultdict(list)
        for object_id in self.ids:
            name = _normalise_name(object_id.rpartition("/")[2])
            for key in {name, name.rpartition(".")[0] or name}:
                ids_by_name[key].append(object_id)
        return ids_by_name

    def _is_path_to(self, path: str, object_id: str) -> bool:
        """Return whether `path`, which may be from another machine, leads to `object_id`."""
        if "/" in object_id and _normalise_name(object_id) in _iterate_path_suffixes(path):
            return True
        real_path = _normalise_name(self._locations.get(object_id, ""))
        if path in {
            *_iterate_path_suffixes(real_path),
            *_iterate_path_suffixes(real_path.rpartition(".")[0]),
        }:
            return True
        return bool(ABSOLUTE_PATH.match(path)) and path.split("/")[-2:] == real_path.split("/")[-2:]

    def find(self, name: str) -> list[str]:
        """Return the ids that match `name` best: one, unless it is ambiguous or unknown."""
        if name in self.ids:
            return [name]
        normalised_name = _normalise_name(name)
        candidates = sorted(self._ids_by_file_name.get(normalised_name.rpartition("/")[2], ()))
        by_relative_path = [
            candidate for candidate in candidates if candidate.partition("/")[2] == name
        ]
        by_suffix = [
            candidate
            for candidate in candidates
            if normalised_name in _iterate_path_suffixes(_normalise_name(candidate))
        ]
        by_stem = [
            candidate
            for candidate in candidates
            if normalised_name
            in _iterate_path_suffixes(_normalise_name(candidate).rpartition(".")[0])
        ]
        by_longer_path = [
            candidate for candidate in candidates if self._is_path_to(normalised_name, candidate)
        ]
        if ids := by_relative_path or by_suffix or by_stem or by_longer_path:
            return [
                candidate for candidate in ids if candidate in self._locations
            ] or ids  # prefer existing masters
        page = PAGE_SUFFIX.search(name)
        return (
            [candidate + page[0] for candidate in self.find(name[: page.start()])] if page else []
        )


def group_rows_by_object(rows: Sequence[Row], names: ObjectNames) -> dict[str, list[Row]]:
    """Return `rows` by object id. Unmatched rows are logged; no match at all is an error."""
    matched, unmatched = defaultdict(list), []
    for row in rows:
        if not any(row.get_text(key) for key in OBJECT_COLUMNS):
            raise row.create_error("it names no object. Fill in its id or file, or delete the row")
        matches_by_column = [
            names.find(row.get_text(key)) for key in OBJECT_COLUMNS if row.get_text(key)
        ]
        ids = min(filter(None, matches_by_column), key=len, default=[])
        if len(ids) > 1:
            raise row.create_error(f"it could mean {ids[0]} or {ids[1]}. Give the relative path")
        if ids:
            matched[ids[0]].append(row)
        else:
            unmatched.append(row)
    if unmatched:
        first_row = unmatched[0]
        name = first_row.get_text("file") or first_row.get_text("id")
        example = f"row {first_row.position} names {name!r}"
        if not matched:
            raise UsageError(
                f"{first_row.table.path}: no row names an object here ({example}). "
                "Give ids, relative paths or file names in an id or file column"
            )
        log.warning(
            "%s: %d row(s) name no object here; %s", first_row.table.path, len(unmatched), example
        )
    return matched
