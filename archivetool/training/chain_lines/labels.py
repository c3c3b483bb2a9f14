"""Read line labels from `lines.csv` or a corrections table, and an adjacent `sheets.csv`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from archivetool.errors import UsageError
from archivetool.storage.corrections import read_segments
from archivetool.tables import OBJECT_COLUMNS, ObjectNames, Row, group_rows_by_object, read_table

FALSE_VALUES = ("no", "n", "false", "0")


@dataclass(frozen=True)
class LineLabels:
    ends: np.ndarray
    """Coordinates indexed by line, end and axis."""
    visible: np.ndarray
    """An invisible line counts as neither a true positive nor a false negative."""
    partial: bool = False
    """Whether there may be more lines beyond the outer ones."""
    px_per_mm: float | None = None
    paper_box: np.ndarray | None = None


def read_line_labels(table: Path, ids: Iterable[str]) -> dict[str, LineLabels]:
    names, sheets = ObjectNames(ids), table.with_name("sheets.csv")
    rows = group_rows_by_object(read_table(table, OBJECT_COLUMNS), names)
    labels = {object_id: _parse_lines(object_rows) for object_id, object_rows in rows.items()}
    if sheets.exists():
        for object_id, (row, *_) in group_rows_by_object(
            read_table(sheets, OBJECT_COLUMNS), names
        ).items():
            if len(box := row.parse_numbers("paper_box")) not in (0, 4):
                raise row.create_error("paper_box needs four numbers: left, top, right and bottom")
            labels[object_id] = replace(
                labels.get(object_id) or _parse_lines([]),
                partial=row.get_text("coverage").casefold() == "partial",
                px_per_mm=row.parse_number("px_per_mm", positive=True),
                paper_box=np.reshape(box, (2, 2)) if box else None,
            )
    if not labels:
        raise UsageError(f"{table}: has no rows")
    return labels


def _parse_lines(rows: list[Row]) -> LineLabels:
    visibility = {
        segment: row.get_text("visible").casefold() not in FALSE_VALUES
        for row in rows
        for segment in read_segments([row])
    }
    return LineLabels(
        np.reshape(list(visibility), (-1, 2, 2)), np.array(list(visibility.values()), bool)
    )
