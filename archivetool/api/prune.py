"""Remove objects from the results, the index and the report."""

import shutil
from collections.abc import Sequence
from contextlib import nullcontext

from archivetool.api.keywords import PathLike
from archivetool.api.report import write_report
from archivetool.batch.run_history import remove_from_last_run
from archivetool.batch.scan_state import open_scan_state
from archivetool.errors import UsageError
from archivetool.sources.listing import Globs
from archivetool.storage.moves import clear_displaced_results
from archivetool.storage.result_store import REPORT_DIRECTORY, ResultStore
from archivetool.storage.user_data import open_user_data
from archivetool.tables.object_names import get_file_id


def prune_results(
    results: PathLike, *, missing: bool = False, include: Sequence[str] = (), dry_run: bool = False
) -> list[str]:
    """Remove the selected objects from the results directory `results`, and return their ids.

    `missing` selects objects whose masters are gone, and `include` those that match a glob; with
    both, an object must satisfy both. Masters and user data are kept.
    """
    globs, store = Globs(include), ResultStore.open_existing(results)
    if not missing and not globs:
        raise UsageError("nothing is selected; give --missing, --include GLOB, or both")

    def is_included(object_id: str) -> bool:
        return not globs or globs.matches(object_id) or globs.matches(get_file_id(object_id))

    with (
        nullcontext() if dry_run else store.acquire_lock(),
        open_user_data(store, in_memory=dry_run) as user_data,
        open_scan_state(store, in_memory=dry_run) as scan_state,
    ):
        object_ids = {
            sidecar.id
            for sidecar in store.iter_sidecars()
            if (sidecar.source.missing or not missing)
            and (is_included(sidecar.id) or is_included(sidecar.source.moved_to or sidecar.id))
        }
        if not missing:  # files that failed have no sidecar
            object_ids.update(filter(is_included, scan_state.read_failures()))
            if not object_ids:
                raise UsageError(f"--include matches no id in {store.root}")
        if dry_run or not object_ids:
            return sorted(object_ids)
        for object_id in object_ids:
            if sidecar := store.read(object_id):
                store.delete(sidecar)
            user_data.delete_location(object_id)
            scan_state.delete_object(store, object_id, is_missing=missing)
        scan_state.delete_empty_sources()
        user_data.commit()
        scan_state.commit()
        remove_from_last_run(store, object_ids)
        clear_displaced_results(store)
    _rebuild_derived_files(store)
    return sorted(object_ids)


def _rebuild_derived_files(store: ResultStore) -> None:
    """Build the index and any report again, so that no file keeps a trace of what was removed."""
    from archivetool.api.index import update_index

    update_index(store.root)
    report_directory = store.root / REPORT_DIRECTORY
    for name in ("page-xml", "annotations"):
        shutil.rmtree(report_directory / name, ignore_errors=True)
    if (report_directory / "index.html").exists():
        write_report(store.root)
