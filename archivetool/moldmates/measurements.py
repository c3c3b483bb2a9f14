"""Parse and format tables of sheets that were measured with a ruler."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archivetool.errors import UsageError
from archivetool.moldmates.sheets import LAID_SPAN_MM, MAX_LINES, Sheet, get_content_key
from archivetool.records.chain_lines import UNUSUAL_SPACING
from archivetool.tables import Row, read_table
from archivetool.tables.free_columns import format_with_free_columns, get_free_cells
from archivetool.tables.rows import Table

log = logging.getLogger(__name__)

INTERVAL_COLUMN_PATTERN = re.compile(
    r"(?:intervals?|int|i|gap|spacing)?_?(?:mm_?)?(\d{1,3})(?:_?mm)?"
)
CURLED_INTERVALS_PATTERN = re.compile(r"^(- )+|( -)+$")
SPACING_RANGE_MM = (8, 65)
LAID_PER_20MM_RANGE = (3, 100)
"""A value outside these ranges is in another unit, or has lost its decimal mark."""
WIDEST_INTERVAL_RATIO_RANGE = (1, 8)
"""Relative to the median interval. A wider one is a typing error, such as 253 for 25.3."""
LENGTH_RANGE_PX = (0.01, 1_000_000)
RULER_NOISE = 0.0048
"""The error of a measured line's position, as a fraction of an interval: 0.12 mm."""
ROUNDINGS_MM = (1, 0.5)
FALSE_VALUES = ("0", "no", "false")


class Measurement(NamedTuple):
    """A row of the stored table."""

    id: str
    intervals_mm: tuple[float, ...]
    laid_per_20mm: float | None
    intervals_px: tuple[float, ...]
    laid_period_px: float | None
    sheet: str
    needs_review: str
    collection: str
    sha256: str
    """The hash of the master, for a row that was exported from an image."""
    free_cells: dict[str, str]

    @property
    def intervals(self) -> tuple[float, ...]:
        return self.intervals_mm or self.intervals_px

    def update(self, newer: "Measurement") -> "Measurement":
        """Return `newer` with the free cells that only this row has, such as a user's notes."""
        return (
            newer
            if newer is self
            else newer._replace(free_cells=self.free_cells | newer.free_cells)
        )

    def to_sheet(self, object_id: str) -> Sheet:
        laid_period, rounding = self.laid_period_px, 0.0
        if self.intervals_mm:
            laid_period = LAID_SPAN_MM / self.laid_per_20mm if self.laid_per_20mm else None
            steps = (s for s in ROUNDINGS_MM if not any(value % s for value in self.intervals))
            rounding = next(steps, 0) / _get_lower_median(self.intervals)
        return Sheet(
            object_id,
            self.collection,
            np.array(self.intervals, np.float32),
            has_scale=bool(self.intervals_mm) and UNUSUAL_SPACING not in self.needs_review,
            laid_period=laid_period,
            noise=(RULER_NOISE**2 + rounding**2 / 12) ** 0.5,
            needs_review=bool(self.needs_review),
            name=self.sheet or None,
            content=get_content_key(self.id, self.sha256),
            metadata=json.dumps(self.free_cells) if self.free_cells else "",
        )


COLUMNS = Measurement._fields[:-1]


def read_measurements(path: Path, collection: str | None = None) -> list[Measurement]:
    """Return the distinct rows of the table at `path`, also those without intervals."""
    rows = read_table(path, ["id"])
    columns = _find_interval_columns(rows[0].table) if rows else []
    known_keys, measurements = {*COLUMNS, *columns}, []
    first_rows: dict[tuple[str, str], tuple[Measurement, int]] = {}
    for row in rows:
        item = _parse_measurement(row, columns, collection, get_free_cells(row, known_keys))
        if item.intervals:
            first, position = first_rows.setdefault(
                (item.collection, item.id), (item, row.position)
            )
            if first[:-1] != item[:-1]:
                raise row.create_error(
                    f"row {position} gives {item.id} other measurements; keep one"
                )
            if first is not item:
                first.free_cells.update(item.free_cells)
                continue
        measurements.append(item)
    return measurements


def read_stored_measurements(path: Path) -> list[Measurement]:
    return read_measurements(path) if path.exists() else []


def build_measured_sheets(measurements: Iterable[Measurement]) -> Iterator[Sheet]:
    """Yield the rows with intervals. An id that is taken becomes `<collection>/<id>`."""
    measurements = [item for item in measurements if item.intervals]
    typed_ids, used_ids = {item.id for item in measurements}, set()
    for item in measurements:
        object_id = item.id
        while object_id in used_ids or (object_id != item.id and object_id in typed_ids):
            object_id = f"{item.collection}/{object_id}"
        used_ids.add(object_id)
        yield item.to_sheet(object_id)


def format_measurements(measurements: Iterable[Measurement]) -> str:
    def format_cell(cell: object) -> object:
        return " ".join(map(repr, cell)) if isinstance(cell, tuple) else cell

    rows = [(list(map(format_cell, item[:-1])), item.free_cells) for item in measurements]
    return format_with_free_columns(COLUMNS, rows)


def _find_interval_columns(table: Table) -> list[str]:
    if "intervals_px" in table.titles:  # an export, whose other columns may be named anything
        return []
    numbered = {
        key: int(match[1])
        for key in table.titles
        if (match := INTERVAL_COLUMN_PATTERN.fullmatch(key))
    }
    if not numbered and "intervals_mm" not in table.titles:
        raise UsageError(
            f"{table.path}: no column named intervals_mm, nor interval_1, interval_2 and so on"
        )
    if len(set(numbered.values())) < len(numbered):
        raise UsageError(f"{table.path}: two columns have the same interval's number; keep one")
    if "laid_per_20mm" not in table.titles:
        for title in (title for key, title in table.titles.items() if "laid" in key):
            log.warning("%s: %s is not read; only laid_per_20mm is", table.path, title)
    return sorted(numbered, key=numbered.__getitem__)


def _parse_measurement(
    row: Row, columns: list[str], collection: str | None, free_cells: dict[str, str]
) -> Measurement:
    in_mm = _parse_intervals_mm(row, columns)
    in_px = [] if in_mm else row.parse_numbers("intervals_px", unit="px")
    if intervals := in_mm or in_px:
        _check_intervals(row, intervals)
    laid_per_20mm = laid_period_px = None
    flag = row.get_value("needs_review")
    if in_mm:
        laid_per_20mm = row.parse_number("laid_per_20mm", positive=True)
        if UNUSUAL_SPACING not in flag:  # which matches by proportions
            _check_range(
                row, "the median interval in mm", _get_lower_median(in_mm), SPACING_RANGE_MM
            )
            _check_range(row, "laid_per_20mm", laid_per_20mm, LAID_PER_20MM_RANGE)
    elif in_px:
        laid_period_px = row.parse_number("laid_period_px", unit="px")
        _check_range(row, "laid_period_px", laid_period_px, LENGTH_RANGE_PX)
    return Measurement(
        row.get_text("id"),
        tuple(in_mm),
        laid_per_20mm,
        tuple(in_px),
        laid_period_px,
        sheet=row.get_value("sheet"),
        needs_review="" if flag.casefold() in FALSE_VALUES else flag,
        collection=collection or row.get_text("collection") or row.table.path.stem,
        sha256=row.get_value("sha256"),
        free_cells=free_cells,
    )


def _check_intervals(row: Row, intervals: list[float]) -> None:
    if not row.get_text("id"):
        raise row.create_error("the row has intervals but no id")
    if len(intervals) >= MAX_LINES:
        raise row.create_error(f"{len(intervals)} intervals are past the limit of {MAX_LINES - 1}")
    _check_range(row, "an interval", min(intervals), LENGTH_RANGE_PX)
    _check_range(
        row,
        "the widest interval over the median",
        max(intervals) / _get_lower_median(intervals),
        WIDEST_INTERVAL_RATIO_RANGE,
    )
    _check_range(row, "an interval", max(intervals), LENGTH_RANGE_PX)
    if len(intervals) > 3 and intervals == sorted(intervals) and intervals[-1] > 3.5 * intervals[0]:
        raise row.create_error(
            "these look like the lines' positions; give the intervals between them"
        )


def _parse_intervals_mm(row: Row, columns: list[str]) -> list[float]:
    # `export` writes a dash for an unreliable interval. A curl's are at the ends, and are dropped.
    flat_text = CURLED_INTERVALS_PATTERN.sub("", row.get_text("intervals_mm"))
    if " - " in flat_text and row.get_value("intervals_px"):
        return []
    flat_row = replace(row, cells=row.cells | {"intervals_mm": flat_text})
    single_cell = flat_row.parse_numbers("intervals_mm", unit="mm")
    cells = [row.parse_number(key, unit="mm") for key in columns]
    values = [cell for cell in cells if cell is not None]
    if values and single_cell:
        raise row.create_error(
            "the row has intervals both in intervals_mm and in numbered columns; keep one"
        )
    if values and None in cells[cells.index(values[0]) :][: len(values)]:
        raise row.create_error(
            "an interval between others is empty. Where a line cannot be seen, give the distance "
            "across it as one interval"
        )
    return single_cell or values


def _check_range(row: Row, label: str, value: float | None, limits: tuple[float, float]) -> None:
    if value is not None and not limits[0] <= value <= limits[1]:
        raise row.create_error(
            f"{label} is {value:g}, outside {limits[0]} to {limits[1]}; check it and its unit"
        )


def _get_lower_median(intervals: tuple[float, ...] | list[float]) -> float:
    return sorted(intervals)[(len(intervals) - 1) // 2]
