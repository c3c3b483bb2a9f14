"""The two tasks that a worker runs for an entry: identify its objects, and then process each."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from archivetool.batch.executors import WorkerError
from archivetool.errors import ResultsError, UsageError, describe_error
from archivetool.interfaces import Entry
from archivetool.options import Options
from archivetool.pipeline.process import Pipeline
from archivetool.pipeline.work_items import WorkItem
from archivetool.records.sidecar import Failure
from archivetool.sources import objects
from archivetool.storage.content_keys import get_content_key
from archivetool.storage.image_references import list_image_names
from archivetool.storage.result_store import ResultStore

log = logging.getLogger(__name__)

USER_SCALE_ORIGINS = ("option", "metadata")

type Status = Literal["analysed", "updated", "unchanged"]


class Outcome(NamedTuple):
    status: Status
    failures: list[Failure]
    """The errors of single analyses."""
    image_names: set[str]
    pixel_digest: str | None
    unscaled_content: str | None
    """The content that had a scale from an option under this id, if the id now has none."""


def identify_objects(entry: Entry, options: Options, output_directory: Path) -> list[Entry]:
    """Return the hashed objects in `entry`, or none if no selected analysis takes them."""
    with _convert_object_errors(entry):
        previous = ResultStore(output_directory).read(entry.id)
        entries = objects.list_objects(entry, previous)
        if not _get_pipeline(options, output_directory).accepts(entries[0]):
            return []
        return [
            item if item.sha256 else objects.add_content_hash(item, previous) for item in entries
        ]


def process_item(item: WorkItem, options: Options, output_directory: Path) -> Outcome:
    with _convert_object_errors(item.entry):
        pipeline = _get_pipeline(options, output_directory)
        stored = ResultStore(output_directory).read(item.entry.id)
        previous = pipeline.inherit_results(item, stored)
        sidecar, has_analysed = pipeline.update_sidecar(item, previous)
    status: Status = "analysed" if has_analysed else "unchanged" if sidecar == stored else "updated"
    has_lost_scale = (
        stored
        and stored.source.scale_from == "option"
        and sidecar.source.scale_from not in USER_SCALE_ORIGINS
    )
    return Outcome(
        status,
        pipeline.list_failures(sidecar),
        list_image_names(sidecar),
        sidecar.source.pixel_sha256,
        get_content_key(stored) if stored and has_lost_scale else None,
    )


@contextmanager
def _convert_object_errors(entry: Entry) -> Iterator[None]:
    """Convert every error to a `WorkerError`, except those that must stop the whole scan."""
    try:
        yield
    except (ResultsError, UsageError):
        raise
    except Exception as error:
        log.debug("failed", exc_info=True, extra={"object_id": entry.id})
        code, message = describe_error(error)
        raise WorkerError(message, code) from None


@lru_cache(maxsize=1)
def _get_pipeline(options: Options, output_directory: Path) -> Pipeline:
    return Pipeline(options, ResultStore(output_directory))
