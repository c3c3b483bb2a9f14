"""Carry the columns that the tool does not interpret from a user's table into a stored one."""

from collections.abc import Collection, Mapping, Sequence

from archivetool.tables.rows import Row, normalise_column_name
from archivetool.tables.writer import format_csv


def get_free_cells(row: Row, known_keys: Collection[str]) -> dict[str, str]:
    """Return the non-empty cells of `row` outside `known_keys`, by their columns' typed titles."""
    titles = row.table.titles
    return {titles[key]: text for key, text in row.cells.items() if text and key not in known_keys}


def format_with_free_columns(
    header: Sequence[str], rows: Sequence[tuple[Sequence[object], Mapping[str, str]]]
) -> str:
    """Return CSV for `rows`, each of which has the cells of `header` and its free cells.

    Titles that name the same column, such as `Place` and `place`, are merged.
    """
    keys = {title: "" for _, free_cells in rows for title in free_cells}
    titles: dict[str, str] = {}
    for title in keys:
        keys[title] = normalise_column_name(title)
        titles.setdefault(keys[title], title)

    def join_cells(cells: Sequence[object], free_cells: Mapping[str, str]) -> list[object]:
        by_key = {keys[title]: text for title, text in free_cells.items()}
        return [*cells, *map(by_key.get, titles)]

    return format_csv([*header, *titles.values()], (join_cells(*row) for row in rows))
