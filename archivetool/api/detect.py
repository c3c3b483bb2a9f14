"""Analyse one file in this process."""

from collections.abc import Iterator
from typing import Any, Unpack

from archivetool.api.keywords import DetectKeywords, PathLike
from archivetool.api.single_object import hash_entry, open_coordinator, prefix_errors, process_entry
from archivetool.errors import UsageError
from archivetool.options import Options
from archivetool.pipeline.process import Pipeline
from archivetool.pipeline.user_data.coordinator import TableOptions
from archivetool.records.sidecar import Sidecar
from archivetool.sources import objects
from archivetool.sources.iiif import Access, IiifOptions
from archivetool.sources.masters import get_master
from archivetool.storage.result_store import ResultStore, check_name


def detect(
    source: PathLike,
    out: PathLike | None = None,
    *,
    page: int | None = None,
    name: str | None = None,
    **options: Unpack[DetectKeywords],
) -> Sidecar:
    """Analyse the image `source`, write its results under `out`, and return its sidecar.

    A multi-page file needs `page`, counted from 1.
    """
    (sidecar,) = detect_pages(source, out, page=page, name=name, require_one=True, **options)
    return sidecar


def detect_pages(
    source: PathLike,
    out: PathLike | None = None,
    *,
    page: int | None = None,
    name: str | None = None,
    require_one: bool = False,
    **options: Unpack[DetectKeywords],
) -> Iterator[Sidecar]:
    """Yield the sidecar of `page`, or of every page of `source`."""
    keywords: dict[str, Any] = dict(options)
    store, tables = ResultStore(out), TableOptions.pop_from(keywords)
    access = Access(IiifOptions.pop_from(keywords), store.state)
    pipeline = Pipeline(Options.from_keywords(**keywords), store)
    file_entry = objects.create_entry(source, check_name(name) if name else None, access)
    with prefix_errors(source):
        entries = objects.list_objects(file_entry)
    if not pipeline.accepts(entries[0]):
        kind = "a cube" if entries[0].kind == "cube" else "an image"
        raise UsageError(f"{source}: is {kind}, which no analysis in --only takes")
    if page not in range(1, len(entries) + 1) if page else require_one and len(entries) > 1:
        raise UsageError(f"{source}: has {len(entries)} page(s); choose one with page=")
    # The table may name a reflected-light view that lies beside this file.
    siblings = get_master(file_entry).list_siblings() if tables.metadata else {}
    with open_coordinator(pipeline, siblings | {file_entry.id: file_entry}) as coordinator:
        with prefix_errors(source):
            selected = entries[page - 1 : page] if page else entries
            hashed = [hash_entry(store, entry) for entry in selected]
        coordinator.import_tables(tables, file_entry.id)
        if tables.metadata:
            coordinator.check_has_row(tables.metadata, [entry for entry, _ in hashed])
        for entry, stored in hashed:
            with prefix_errors(source):
                sidecar = process_entry(pipeline, coordinator, entry, stored)
            yield sidecar
