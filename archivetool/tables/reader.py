"""Locates and reads the table in a CSV file or a workbook."""

import csv
import datetime
import io
import math
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import compress, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from archivetool.errors import UsageError
from archivetool.tables.rows import Row, Table, normalise_column_name
from archivetool.tables.writer import FORMULA_STARTS

MAX_TABLE_BYTES = 300_000_000
"""Also applies to a workbook's uncompressed size."""
MAX_ROWS, MAX_CELLS = 2_000_000, 20_000_000
"""These bound the memory use, as a short cell takes many times its size in the file."""
MAX_TITLE_ROWS = 30
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DELIMITERS = ",;\t|"
LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
Grid = Iterator[Sequence[str]]


class LocatedTable(NamedTuple):
    header: Sequence[str]
    numbered_rows: Iterator[tuple[int, Sequence[str]]]
    """The rows below the header, with their row numbers."""
    decimal_mark: str | None = None


def read_text(path: Path) -> str:
    """Return the text of `path`, which is in UTF-8, UTF-16 or Windows-1252."""
    from charset_normalizer import from_bytes

    encodings = ["utf_8", "utf_16", "cp1252"]
    matches = from_bytes(_read_bytes(path), cp_isolation=encodings, threshold=math.inf)
    # Ignore the language score: shelfmarks are not in any language.
    decoded = min(matches, key=lambda match: encodings.index(match.encoding), default=None)
    if decoded is None:
        raise UsageError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return str(decoded)


def _read_bytes(path: Path) -> bytes:
    try:
        _check_byte_count(path, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from error


def _check_byte_count(path: Path, byte_count: int) -> None:
    if byte_count > MAX_TABLE_BYTES:
        raise UsageError(f"{path}: past the limit of {MAX_TABLE_BYTES // 10**6} MB; split it")


def check_text(path: Path, text: str) -> None:
    """Raise `UsageError` if the CSV `text` exceeds the size limits."""
    _check_byte_count(path, len(text))
    line_count = max(text.count("\n"), text.count("\r"))
    _check_extent(path, line_count, line_count + max(map(text.count, DELIMITERS)))


def _check_extent(path: Path, row_count: int, cell_count: int) -> None:
    if row_count > MAX_ROWS or cell_count > MAX_CELLS:
        raise UsageError(
            f"{path}: {row_count:,} rows and {cell_count:,} cells are past the limit of "
            f"{MAX_ROWS:,} rows or {MAX_CELLS:,} cells; delete any stray cell far from the table, "
            "or split it"
        )


def read_table(path: Path, key_columns: Collection[str]) -> list[Row]:
    """Return the rows below the header, which is the first row with one of `key_columns`."""
    try:
        locate_table = (
            _locate_in_workbook if path.suffix.lower() in WORKBOOK_SUFFIXES else _locate_in_text
        )
        if not (table := locate_table(path, key_columns)):
            expected_names = " or ".join(key_columns)
            raise UsageError(
                f"{path}: no header row with a column named {expected_names} was found"
            )
        return _build_rows(path, *table)
    except csv.Error as error:
        raise UsageError(f"{path}: not readable as CSV ({error}); check its quotes") from error


def _locate_in_text(path: Path, key_columns: Collection[str]) -> LocatedTable | None:
    """Locate the table in a CSV file, using the delimiter that gives the most header columns."""
    text = read_text(path)
    check_text(path, text)
    tables = {
        delimiter: table
        for delimiter in DELIMITERS
        if (table := _locate_header(_iterate_csv_rows(text, delimiter), key_columns))
    }
    if not tables:
        return None
    delimiter = max(tables, key=lambda delimiter: len(tables[delimiter].header))
    is_comma_separated = delimiter == "," and len(tables[delimiter].header) > 1
    return tables[delimiter]._replace(decimal_mark="." if is_comma_separated else None)


def _iterate_csv_rows(text: str, delimiter: str) -> Grid:
    is_exhausted = False

    def iterate_lines() -> Iterator[str]:
        nonlocal is_exhausted
        yield from map(itemgetter(0), LINE.finditer(text))
        is_exhausted = True

    for cells in csv.reader(iterate_lines(), delimiter=delimiter, skipinitialspace=True):
        if is_exhausted and "\n" in cells[-1]:  # only an open quote makes the reader look further
            raise csv.Error("a quote is never closed")
        yield cells


def _locate_in_workbook(path: Path, key_columns: Collection[str]) -> LocatedTable | None:
    from python_calamine import CalamineError, CalamineWorkbook

    content, tables = io.BytesIO(_read_bytes(path)), []
    try:
        if zipfile.is_zipfile(content):
            parts = zipfile.ZipFile(content).infolist()
            _check_byte_count(path, sum(part.file_size for part in parts))
        content.seek(0)
        workbook = CalamineWorkbook.from_filelike(content)
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            height, width = (last + 1 for last in sheet.end or (0, 0))
            _check_extent(path, height, height * width)
            rows = sheet.to_python(False, preserve_errors=True)
            grid = ([*map(_format_cell, row)] if row.count("") < width else [] for row in rows)
            if table := _locate_header(grid, key_columns):
                tables.append(table._replace(decimal_mark="."))
            if len(tables) > 1:
                raise UsageError(f"{path}: several worksheets hold such a table; keep one of them")
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, OSError, ValueError) as error:
        raise UsageError(
            f"{path}: not readable as a workbook ({error}); save it again, or as CSV"
        ) from error
    return tables[0] if tables else None


def _format_cell(cell: object) -> str:
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has its text there


def _locate_header(grid: Grid, key_columns: Collection[str]) -> LocatedTable | None:
    numbered_rows = enumerate(grid, 1)
    for _, cells in islice(numbered_rows, MAX_TITLE_ROWS):
        if any(normalise_column_name(cell) in key_columns for cell in cells):
            return LocatedTable(cells, numbered_rows)
    return None


def _build_rows(
    path: Path,
    header: Sequence[str],
    numbered_rows: Iterator[tuple[int, Sequence[str]]],
    decimal_mark: str | None,
) -> list[Row]:
    keys = [normalise_column_name(title) for title in header]
    if repeated := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise UsageError(f"{path}: two columns are named {repeated[0]}; rename one")
    titles = {key: title.strip() for key, title in zip(keys, header, strict=True) if key}
    table, is_unnamed = Table(path, titles, decimal_mark), [not key for key in keys]
    for row_number, cells in numbered_rows:
        values = [_unescape_formula(cell.strip()) for cell in cells]
        if not any(values) or cells == header:
            continue
        table.rows.append(Row(table, row_number, dict(zip(keys, values, strict=False))))
        # An unnamed first column is an index, as R and pandas write it.
        if any(values[len(keys) :]) or (keys[0] and any(compress(values, is_unnamed))):
            raise table.rows[-1].create_error(
                "it has a cell under no column name. Name the column, or put quotes around a "
                "value that holds the separator"
            )
    return table.rows


_ESCAPED_FORMULA = re.compile(f"'(?='*[{re.escape(FORMULA_STARTS)}])")


def _unescape_formula(cell: str) -> str:
    """Remove the apostrophe with which `format_csv` escapes a formula."""
    return cell[1:] if cell[:1] == "'" and _ESCAPED_FORMULA.match(cell) else cell
