"""Parse the metadata table: each object's scale and free columns."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from archivetool.errors import UsageError
from archivetool.pipeline.user_data.scale_columns import (
    SCALE_COLUMNS,
    UNITLESS_COLUMNS,
    parse_given_scale,
)
from archivetool.records.ruler import GivenScale
from archivetool.tables import OBJECT_COLUMNS, ObjectNames, Row, group_rows_by_object, read_table

log = logging.getLogger(__name__)

KNOWN_COLUMNS = ("sheet", "light", "shelfmark")
"""Stored under these keys however they are typed; other columns keep their titles."""


class Metadata(NamedTuple):
    columns: dict[str, str]
    scale: GivenScale | None = None


def read_rows(table: Path) -> list[Row]:
    if not (rows := read_table(table, OBJECT_COLUMNS)):
        raise UsageError(f"{table}: has a header but no rows")
    titles = rows[0].table.titles
    if SCALE_COLUMNS.isdisjoint(titles) and (unitless := sorted(UNITLESS_COLUMNS & titles.keys())):
        message = "%s: %s is kept as text. For a scale, name it dpi, height_mm or width_mm"
        log.warning(message, table, titles[unitless[0]])
    return rows


def group_metadata(rows: Sequence[Row], names: ObjectNames) -> dict[str, tuple[Row, Metadata]]:
    """Return each object's row and its values. Rows that contradict each other are an error."""
    groups = {}
    for object_id, (first, *others) in group_rows_by_object(rows, names).items():
        groups[object_id] = first, (metadata := parse_row(first, names))
        for other in others:
            if parse_row(other, names) != metadata:
                raise other.create_error(
                    f"row {first.position} describes {object_id} too; keep one"
                )
    return groups


def parse_row(row: Row, names: ObjectNames | None) -> Metadata:
    """Return the values of `row`, without an `id` or `file` cell that is one of `names`."""
    columns = {
        key if key in KNOWN_COLUMNS else title: row.get_text(key)
        for key, title in row.table.titles.items()
        if row.get_text(key)
        and key not in SCALE_COLUMNS
        and not (key in OBJECT_COLUMNS and (not names or names.find(row.get_text(key))))
    }
    scale = parse_given_scale(row)
    return Metadata(columns, None if scale == GivenScale() else scale)
