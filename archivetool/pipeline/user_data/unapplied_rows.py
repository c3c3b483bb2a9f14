"""Describe metadata rows whose name now denotes other content than they were given for."""

import os
from pathlib import Path

from archivetool.sources.files import decode_file_name
from archivetool.storage.user_data import Location


def get_origin(table: Path) -> str:
    """Return the key under which the facts of `table` are stored."""
    return decode_file_name(os.path.abspath(table))


def describe_unapplied_row(location: Location) -> str:
    table = location.unapplied_table or "an earlier metadata table"
    return (
        f"its row in {table} was given for another master of that name, and is not applied. "
        "Update the row or, if it is right for this master, give the table with --rebind-metadata"
    )
