"""Print lines and tables on stdout, with control characters escaped."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from archivetool.logs import escape_unprintable

if TYPE_CHECKING:
    from archivetool.batch.summary import ObjectFailure


def print_line(text: object = "") -> None:
    print(escape_unprintable(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Cells are never wrapped or truncated, so that ids can be copied."""
    cells = [[escape_unprintable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def print_failures(label: str, failures: Iterable["ObjectFailure"]) -> None:
    for failure in failures:
        analysis = f" ({failure.analysis})" if failure.analysis else ""
        print_line(f"{label}: {failure.id}{analysis}: {failure.message}")


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
