"""Bring a results directory up to date with whole collections."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Unpack

from archivetool.api.keywords import OneOrMany, PathLike, ScanKeywords
from archivetool.batch.run_history import start_run, write_last_run
from archivetool.batch.scan_state import open_scan_state
from archivetool.batch.scanning import Scan, ScanSettings
from archivetool.batch.summary import ObjectFailure, Summary
from archivetool.errors import ArchiveToolError, UsageError
from archivetool.options import Options
from archivetool.pipeline.user_data.coordinator import TableOptions
from archivetool.sources.iiif import Access, IiifOptions
from archivetool.sources.listing import Globs, Selection
from archivetool.sources.objects import create_listing
from archivetool.storage.result_store import ResultStore, check_name
from archivetool.storage.user_data import open_user_data


def scan(
    sources: OneOrMany[PathLike],
    out: PathLike,
    *,
    name: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    cube: Sequence[str] = (),
    **options: Unpack[ScanKeywords],
) -> Summary:
    """Analyse whatever is new or stale in `sources`, write to `out`, and return the summary.

    `sources` are directories, files, and IIIF manifests or collections. An object that fails is
    listed in the summary; only an error that stops the whole scan is raised.
    """
    sources = [sources] if isinstance(sources, str | Path) else sources
    if name and len(sources) > 1:
        raise UsageError("--name is for one source; scan the others on their own")
    keywords: dict[str, Any] = dict(options)
    settings, tables = ScanSettings.pop_from(keywords), TableOptions.pop_from(keywords)
    iiif_options, store = IiifOptions.pop_from(keywords), ResultStore(out)
    analysis_options, is_dry_run = Options.from_keywords(**keywords), settings.dry_run
    access = Access(iiif_options, None if is_dry_run else store.state)
    selection = Selection(Globs(include), Globs(exclude), Globs(cube))
    summary = Summary(started=datetime.now(UTC).isoformat(timespec="seconds"))
    listings = [create_listing(source, name, selection, store.root, access) for source in sources]
    summary.sources = [check_name(listing.name) for listing in listings]
    with (
        nullcontext() if is_dry_run else _record_run(store, summary),
        open_scan_state(store, in_memory=is_dry_run) as scan_state,
        open_user_data(store, in_memory=is_dry_run) as user_data,
    ):
        Scan(store, scan_state, user_data, analysis_options, settings, summary).run(
            listings, tables
        )
    return summary


@contextmanager
def _record_run(store: ResultStore, summary: Summary) -> Iterator[None]:
    """Hold the scan lock, and store `summary` however the block ends."""
    start_time = time.monotonic()
    with store.acquire_lock():
        store.remove_abandoned_files()
        start_run(store, summary)
        try:
            yield
        except BaseException as error:
            summary.ended = "error" if isinstance(error, Exception) else "interrupted"
            if isinstance(error, ArchiveToolError):
                summary.failures.append(ObjectFailure(id="", code=error.code, message=str(error)))
            raise
        finally:
            summary.seconds = round(time.monotonic() - start_time, 2)
            write_last_run(store, summary)
