"""Reads users' CSV and XLSX tables, and writes CSV."""

from archivetool.tables.object_names import OBJECT_COLUMNS, ObjectNames, group_rows_by_object
from archivetool.tables.reader import read_table, read_text
from archivetool.tables.rows import Row, normalise_column_name
from archivetool.tables.writer import format_csv

__all__ = [
    "OBJECT_COLUMNS",
    "ObjectNames",
    "Row",
    "format_csv",
    "group_rows_by_object",
    "normalise_column_name",
    "read_table",
    "read_text",
]
