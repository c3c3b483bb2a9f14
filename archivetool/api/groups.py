"""Candidate groups of moldmates in a results directory."""

from contextlib import suppress
from pathlib import Path

from archivetool import __version__
from archivetool.errors import UsageError
from archivetool.moldmates.grouping import FALSE_DISCOVERY_RATE, find_groups
from archivetool.moldmates.index_reader import load_index
from archivetool.moldmates.packing import get_array_directory
from archivetool.records.moldmates import Grouping
from archivetool.storage.atomic_write import write_atomically
from archivetool.storage.result_store import ResultStore


def find_moldmate_groups(results: str | Path, fdr: float = FALSE_DISCOVERY_RATE) -> Grouping:
    """Return the groups in `results`. `fdr` is the expected fraction of false links.

    The search can take minutes, so its result is cached until the index changes.
    """
    if not 0 < fdr <= 0.5:
        raise UsageError(f"--fdr {fdr:g}: give a fraction above 0 and up to 0.5, such as 0.05")
    store = ResultStore.open_existing(results)
    index = load_index(store)
    if not index.generation:
        return find_groups(index, fdr)
    cache_path = get_array_directory(store, index.generation) / f"groups-{__version__}-{fdr}.json"
    with suppress(OSError, ValueError):
        return Grouping.model_validate_json(cache_path.read_bytes())
    grouping = find_groups(index, fdr)
    with suppress(OSError):  # the directory may be read-only
        write_atomically(cache_path, grouping.model_dump_json().encode(), sync=False)
    return grouping
