"""What `detect` and `layers` share: run the pipeline on one object, in this process."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from archivetool.api.keywords import PathLike
from archivetool.errors import ArchiveToolError, ResultsError, UsageError
from archivetool.interfaces import Entry
from archivetool.pipeline.process import Pipeline
from archivetool.pipeline.user_data.coordinator import Coordinator
from archivetool.pipeline.user_data.listed_objects import ListedObjects
from archivetool.pipeline.user_data.unapplied_rows import describe_unapplied_row
from archivetool.pipeline.work_items import WorkItem
from archivetool.records.sidecar import Sidecar
from archivetool.sources import objects
from archivetool.sources.masters import get_master
from archivetool.storage.corrections import synchronize_corrections
from archivetool.storage.result_store import ResultStore
from archivetool.storage.user_data import open_user_data

log = logging.getLogger(__name__)


@contextmanager
def open_coordinator(pipeline: Pipeline, entries: Mapping[str, Entry]) -> Iterator[Coordinator]:
    store = pipeline.store
    assert store
    with open_user_data(store) as user_data:
        yield Coordinator(store, ListedObjects(user_data, entries), pipeline.options)
        synchronize_corrections(store, user_data)


def hash_entry(store: ResultStore, entry: Entry) -> tuple[Entry, Sidecar | None]:
    """Return `entry` with its hash, and the stored sidecar. Refuse another master's id."""
    stored = store.read(entry.id)
    entry = objects.add_content_hash(entry, stored)
    if (
        stored
        and stored.source.uri != get_master(entry).get_uri()
        and stored.source.content != entry.sha256
    ):
        raise UsageError(
            f"{store.root} already holds another {stored.id}, from {stored.source.uri}; "
            "keep them apart with --name or --out"
        )
    return entry, stored


def process_entry(
    pipeline: Pipeline, coordinator: Coordinator, entry: Entry, stored: Sidecar | None
) -> Sidecar:
    """Process the hashed `entry`, again if its pixels turn out to have user data of their own."""
    while True:
        item = prepare_item(coordinator, entry)
        try:
            stored = pipeline.process(item, pipeline.inherit_results(item, stored))
        except ArchiveToolError:
            coordinator.record_failure(entry)
            coordinator.user_data.commit()
            raise
        is_current = coordinator.record_success(item, stored.source.pixel_sha256)
        coordinator.user_data.commit()
        if is_current:
            break
    location = coordinator.user_data.get_location(entry.id)
    if location and location.unapplied_table is not None:
        log.warning("%s", describe_unapplied_row(location), extra={"object_id": entry.id})
    return stored


def prepare_item(coordinator: Coordinator, entry: Entry) -> WorkItem:
    item = coordinator.prepare_item(entry, get_master(entry).get_uri())
    coordinator.user_data.commit()
    return item


@contextmanager
def prefix_errors(source: PathLike) -> Iterator[None]:
    """Put `source` in front of the message of any error about the object."""
    try:
        yield
    except (UsageError, ResultsError):
        raise
    except ArchiveToolError as error:
        raise type(error)(f"{source}: {error}") from error
    except MemoryError as error:
        raise ArchiveToolError(f"{source}: out of memory") from error
