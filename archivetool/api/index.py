"""Rebuild the index of a results directory, or add measured sheets and tracings to it."""

from pathlib import Path
from typing import NamedTuple

from archivetool.api.keywords import PathLike
from archivetool.errors import UsageError
from archivetool.moldmates import imports
from archivetool.moldmates.index_reader import update_stored_index
from archivetool.records.moldmates import Coverage
from archivetool.sources.directories import IMAGE_SUFFIXES
from archivetool.storage.result_store import ResultStore, check_name


class IndexSummary(NamedTuple):
    coverage: Coverage
    added: imports.ImportCounts | None
    tracings: imports.TracingCounts | None


def update_index(
    results: PathLike,
    add: PathLike | None = None,
    name: str | None = None,
    *,
    add_tracings: PathLike | None = None,
    metadata: PathLike | None = None,
    dpi: float | None = None,
) -> IndexSummary:
    """Add the table `add` or the directory `add_tracings`. With neither, rebuild the index.

    `name` is the name of the added collection, by default the table's or the directory's.
    `metadata` is a table that describes the tracings, and `dpi` is their resolution.
    """
    if add and add_tracings:
        raise UsageError("give --add or --add-tracings, not both")
    if name and not (add or add_tracings):
        raise UsageError("--name names a collection; give it with --add or --add-tracings")
    if (metadata or dpi is not None) and not add_tracings:
        raise UsageError("--metadata and --dpi describe tracings; give them with --add-tracings")
    if dpi is not None and not 0 < dpi < 1e6:
        raise UsageError(f"--dpi {dpi:g}: give a resolution above 0")
    store, is_rebuild = ResultStore(results), not (add or add_tracings)
    paths = list(store.root.iterdir()) if store.root.is_dir() else []
    if paths if is_rebuild else any(map(_is_master_file, paths)):
        ResultStore.open_existing(results)  # a mistyped path must not put an index among masters
    added = tracings = None
    if add:
        added = imports.add_measurements(store, Path(add), name and check_name(name))
    elif add_tracings:
        name = check_name(name or Path(add_tracings).resolve().name)
        table = Path(metadata) if metadata else None
        tracings = imports.add_tracings(store, Path(add_tracings), name, table, dpi)
    index = update_stored_index(store, rebuild=is_rebuild)
    return IndexSummary(index.get_coverage(index.get_collection_mask(None)), added, tracings)


def _is_master_file(path: Path) -> bool:
    return path.name == "bagit.txt" or path.suffix[1:].lower() in IMAGE_SUFFIXES
