"""Writes CSV that spreadsheet programs do not evaluate as formulas."""

import csv
import io
from collections.abc import Iterable, Sequence

FORMULA_STARTS = "=+-@\t\r"


def format_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return CSV text. A formula-like cell gets an apostrophe, which `read_table` removes."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_escape_formula, header))
    writer.writerows(map(_escape_formula, row) for row in rows)
    return buffer.getvalue()


def _escape_formula(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip("'").startswith(tuple(FORMULA_STARTS))
    return f"'{cell}" if is_formula else cell
