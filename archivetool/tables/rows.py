"""Table rows, and locale-tolerant parsing of the numbers in their cells."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse, product
from pathlib import Path

from archivetool.errors import UsageError

NULL_VALUES = frozenset(
    {"", "-", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "none", "null"}
)
SYNONYMS = {
    "filename": "file",
    "file_name": "file",
    "ppi": "dpi",
    "resolution_dpi": "dpi",
    "resolution_ppi": "dpi",
    **{
        f"laid{what}{per}_20{space}mm": "laid_per_20mm"
        for what, per, space in product(("", "_lines", "_wires"), ("", "_per"), ("", "_"))
    },
}
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.ASCII)
WITH_THOUSANDS = re.compile(r"[-+]?\d{1,3}([.,])\d{3}(?!\1)[.,]\d+")
AMBIGUOUS_PAIR = re.compile(r"(\d+),([1-9]\d+)")
AMBIGUOUS_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
SPACED_THOUSANDS = re.compile(r"(?<=\d)[\u00a0\u202f'\u2019](?=\d{3}\b)")
UNAMBIGUOUS_DECIMAL = re.compile(r"(?<![\w.,])\d+([.,])(\d{1,2}|\d{4,})(?![\w.,])")
NUMBER_SEPARATOR = re.compile(r" ?[;|x\u00d7*/] ?|,? ")
MAX_QUOTED_LENGTH = 80


def normalise_column_name(title: str) -> str:
    """Return the key for `title`: `Intervals (mm)` gives `intervals_mm`."""
    key = "_".join(re.findall(r"[^\W_]+", title.casefold()))
    return SYNONYMS.get(key, key)


@dataclass
class Table:
    path: Path
    titles: dict[str, str]
    """Each column's original title, by its key."""
    decimal_mark: str | None
    """The decimal mark that the file's format implies, if any."""
    rows: list["Row"] = field(default_factory=list)

    @cached_property
    def decimal_marks(self) -> set[str]:
        return _find_decimal_marks(self._iterate_numeric_cells())

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether the cells that cannot be a pair of numbers use decimal commas."""
        return _find_decimal_marks(
            filterfalse(AMBIGUOUS_PAIR.fullmatch, self._iterate_numeric_cells())
        ) == {","}

    def _iterate_numeric_cells(self) -> Iterator[str]:
        cells = (cell for row in self.rows for cell in row.cells.values())
        return filterfalse(re.compile(r"[^-+.,;x\d\s]").search, cells)


def _find_decimal_marks(cells: Iterable[str]) -> set[str]:
    return {match[1] for cell in cells for match in UNAMBIGUOUS_DECIMAL.finditer(cell)}


@dataclass(slots=True)
class Row:
    table: Table = field(repr=False)
    position: int
    cells: dict[str, str]

    def create_error(self, message: str) -> UsageError:
        return UsageError(f"{self.table.path}, row {self.position}: {message}")

    def get_text(self, key: str) -> str:
        return self.cells.get(key, "")

    def get_value(self, key: str) -> str:
        """Return the cell's text, or an empty string for a null value such as `n/a`."""
        return "" if (text := self.get_text(key)).casefold() in NULL_VALUES else text

    def parse_number(self, key: str, *, unit: str = "", positive: bool = False) -> float | None:
        if not (text := self._strip_unit(unit, key)):
            return None
        text = SPACED_THOUSANDS.sub("", text)
        if grouped := WITH_THOUSANDS.fullmatch(text):
            text = text.replace(grouped[1], "")
        value = self._parse_float(key, text)
        if positive and value <= 0:
            raise self.create_error(f"{key} is {self._quote_cell(key)}, but must be above zero")
        return value

    def parse_numbers(self, key: str, *, unit: str = "") -> list[float]:
        """Return the list of numbers in the cell `key`, ignoring `unit`."""
        text = " ".join(self._strip_unit(unit, key).strip("[]() ").split())
        if (pair := AMBIGUOUS_PAIR.fullmatch(text)) and not self.table.has_decimal_commas:
            raise self.create_error(
                f"{key} is {self._quote_cell(key)}, which may be one number or two. Write "
                f"{pair[1]}.{pair[2]} for one, or put a space between two"
            )
        parts = NUMBER_SEPARATOR.split(text)
        if len(parts) == 1 and (text.count(",") > 1 or ("," in text and "." in text)):
            parts = text.split(",")
        return [self._parse_float(key, part) for part in parts if part]

    def _strip_unit(self, unit: str, key: str) -> str:
        text = self.get_text(key).casefold().replace(unit, "").replace("\u2212", "-").strip()
        return "" if text in NULL_VALUES else text

    def _quote_cell(self, key: str) -> str:
        return repr(self.get_text(key)[:MAX_QUOTED_LENGTH])

    def _parse_float(self, key: str, text: str) -> float:
        if not NUMBER.fullmatch(text) or not math.isfinite(value := float(text.replace(",", "."))):
            raise self.create_error(f"{key} is {self._quote_cell(key)}, which is not a number")
        if ambiguous := AMBIGUOUS_THOUSANDS.fullmatch(text):
            marks = self.table.decimal_marks or {self.table.decimal_mark or ""}
            if marks != {ambiguous[1]}:
                raise self.create_error(
                    f"{key} is {text!r}, which may mean {value:g} or {value * 1000:g}. Write it "
                    "with no thousands separator, or with other than three decimals"
                )
        return value
