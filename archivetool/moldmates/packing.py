"""Pack the rows of the index into arrays on disk, which a search maps instead of reading."""

import shutil
import sqlite3
from collections import defaultdict
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from archivetool.moldmates.components import label_components
from archivetool.moldmates.marks.shapes import MARK_DTYPE
from archivetool.moldmates.marks.shortlist import MarkShortlist
from archivetool.moldmates.patterns import build_patterns, pad_rows
from archivetool.moldmates.population import Population
from archivetool.moldmates.screening import Prefilter
from archivetool.moldmates.seeds import SEED_DTYPE, SeedTable
from archivetool.storage.atomic_write import replace_atomically
from archivetool.storage.result_store import ResultStore

Arrays = dict[str, np.ndarray]
TEXT_COLUMNS = ("id", "name", "content", "metadata")
RAGGED_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(TEXT_COLUMNS, np.uint8),
    **{"intervals": np.float32, "tilts": np.float32, "seeds": SEED_DTYPE, "wires": np.int8},
    "marks": MARK_DTYPE,
}
"""Each is concatenated over all rows, beside an array of each row's start."""
NUMERIC_COLUMNS = {
    **dict.fromkeys(("has_scale", "needs_review", "missing", "is_tracing"), bool),
    **dict.fromkeys(("leaf", "first_line"), np.int8),
    **dict.fromkeys(("laid_period", "noise"), np.float32),
}
FETCH_BATCH_SIZE = 20_000


def pack_index(database: sqlite3.Connection) -> Arrays:
    """Return the arrays of all rows, in the order of their ids and leaves."""
    arrays = _read_columns(database)
    counts = {name: np.diff(arrays[f"{name}_starts"]) for name in RAGGED_COLUMNS}
    patterns = build_patterns(
        pad_rows(arrays["intervals"], counts["intervals"]),
        pad_rows(arrays["tilts"], counts["tilts"]),
        *(arrays[name] for name in ("has_scale", "laid_period", "noise")),
    )
    seeds = SeedTable.build(arrays["seeds"], counts["seeds"])
    for part in (
        patterns,
        Population.build(patterns),
        Prefilter.build(patterns),
        seeds,
        MarkShortlist.build(arrays["marks"]),
    ):
        prefix = type(part).__name__
        arrays |= {f"{prefix}.{field.name}": getattr(part, field.name) for field in fields(part)}
    del arrays["seeds"], arrays["seeds_starts"]
    return arrays


def _read_columns(database: sqlite3.Connection) -> Arrays:
    blobs = [f"CAST(IFNULL({name}, '') AS BLOB)" for name in RAGGED_COLUMNS]
    rows = database.execute(
        f"SELECT {', '.join([*blobs, *NUMERIC_COLUMNS])}, collection FROM objects ORDER BY id, leaf"
    )
    joined = {name: bytearray() for name in RAGGED_COLUMNS}
    lists: dict[str, list] = {
        name: [] for name in (*RAGGED_COLUMNS, *NUMERIC_COLUMNS, "collection")
    }
    collections: dict[str, int] = {}
    views: dict[tuple[str, bytes], list[int]] = defaultdict(list)
    while batch := rows.fetchmany(FETCH_BATCH_SIZE):
        columns = dict(zip(lists, zip(*batch, strict=True), strict=True))
        for name in ("name", "content"):
            for row, value in enumerate(columns[name], len(lists["id"])):
                if value:
                    views[name, value].append(row)
        for name in RAGGED_COLUMNS:
            joined[name] += b"".join(columns[name])
            lists[name] += map(len, columns[name])
        for name in NUMERIC_COLUMNS:
            lists[name] += columns[name]
        numbers = (collections.setdefault(item, len(collections)) for item in columns["collection"])
        lists["collection"] += numbers
    arrays = {name: np.array(lists[name], dtype) for name, dtype in NUMERIC_COLUMNS.items()}
    for name, dtype in RAGGED_COLUMNS.items():
        arrays[name] = np.frombuffer(joined[name], dtype)
        arrays[f"{name}_starts"] = np.cumsum([0, *lists[name]]) // np.dtype(dtype).itemsize
    return arrays | {
        "collection": np.array(lists["collection"], np.int32),
        "collections": np.array(list(collections), str),
        "identity": _label_identities(len(lists["id"]), list(views.values())),
    }


def _label_identities(count: int, views: list[list[int]]) -> np.ndarray:
    """Return for each of `count` rows the first row that a chain of `views` connects it to."""
    return label_components(count, [(rows[0], row) for rows in views for row in rows[1:]])


def get_array_directory(store: ResultStore, generation: str) -> Path:
    """Return the directory of the arrays, which is deleted with all its files on a change."""
    return store.state / "index-arrays" / generation


def load_arrays(store: ResultStore, generation: str | None) -> Arrays | None:
    """Map the arrays of `generation` into memory. Return None if they are missing or damaged."""
    if generation is None:
        return None
    directory = get_array_directory(store, generation)
    try:
        names = np.load(directory / "names.npy").tolist()
        return {
            name: np.asarray(np.load(directory / f"{name}.npy", mmap_mode="r")) for name in names
        }
    except (OSError, ValueError, EOFError):
        return None


def save_arrays(store: ResultStore, generation: str, arrays: Arrays) -> None:
    """Write `arrays`, and their names last. A search that has mapped older arrays keeps them."""
    directory = get_array_directory(store, generation)
    shutil.rmtree(directory.parent, ignore_errors=True)
    with store.convert_write_errors():
        for name, array in (*arrays.items(), ("names", np.array(list(arrays)))):
            with replace_atomically(directory / f"{name}.npy") as path:
                np.save(path, array)
