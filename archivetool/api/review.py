"""Serve the report, and store each correction that is made in it."""

import logging
import math
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from archivetool.analyses.chain_lines.geometry import parse_user_segments
from archivetool.api.keywords import PathLike
from archivetool.api.report import write_report
from archivetool.api.single_object import hash_entry, open_coordinator, process_entry
from archivetool.errors import ArchiveToolError, UsageError, describe_error
from archivetool.options import Options
from archivetool.pipeline.process import Pipeline
from archivetool.reporting.review_server import CorrectionRequest, ReviewServer
from archivetool.sources import objects
from archivetool.storage import corrections
from archivetool.storage.content_keys import format_content_key
from archivetool.storage.result_store import ResultStore
from archivetool.storage.user_data import Fact, open_user_data
from archivetool.tables.object_names import get_page_number

log = logging.getLogger(__name__)


@contextmanager
def open_review_server(
    results: PathLike, *, port: int = 0, groups: bool = True
) -> Iterator[ReviewServer]:
    """Write the report of `results`, and yield its server. Exiting finishes pending updates."""
    store = ResultStore.open_existing(results)
    write_report(store.root, groups=groups)
    with ThreadPoolExecutor(max_workers=1) as executor:
        session = _ReviewSession(store, executor, groups)
        try:
            server = ReviewServer(store.root, port, session.save_correction)
        except OSError as error:
            raise UsageError(f"--port {port}: {error.strerror}") from error
        with server:
            yield server


class _ReviewSession:
    """Stores corrections at once, and updates their sidecars and the report in the background."""

    def __init__(self, store: ResultStore, executor: ThreadPoolExecutor, groups: bool) -> None:
        self._store, self._executor, self._groups = store, executor, groups
        self._pending_ids: set[str] = set()
        self._lock = threading.Lock()

    def save_correction(self, request: CorrectionRequest) -> None:
        with self._lock, open_user_data(self._store) as user_data:
            content = format_content_key(request.id, request.content)
            sidecar = user_data.get_location(request.id) and self._store.read(request.id)
            if not sidecar or sidecar.source.content != request.content:
                raise ArchiveToolError("its master has changed since this page was made; reload it")
            corrections.import_edits(self._store, user_data)
            if request.lines is None:
                for fact in corrections.list_corrections(user_data, request.id, content):
                    user_data.withdraw_fact(fact)
            else:
                lines = sorted(tuple(round(value, 2) for value in line) for line in request.lines)
                if any(math.dist(line[:2], line[2:]) < corrections.MIN_LENGTH_PX for line in lines):
                    raise ArchiveToolError("a line's two ends are the same point")
                parse_user_segments(lines, sidecar.source.width, sidecar.source.height)
                corrections.add_correction(
                    user_data, Fact("correction", lines, request.id, content)
                )
            corrections.synchronize_corrections(self._store, user_data)
            self._pending_ids.add(request.id)
        self._executor.submit(self._update_results)

    def _update_results(self) -> None:
        with self._lock:
            object_ids, self._pending_ids = self._pending_ids, set()
        for object_id in object_ids:
            with _log_errors("the correction is stored, and the next scan applies it", object_id):
                self._update_sidecar(object_id)
        if object_ids:
            with _log_errors("the report was not updated", None):
                write_report(self._store.root, groups=self._groups)

    def _update_sidecar(self, object_id: str) -> None:
        sidecar = self._store.read(object_id)
        assert sidecar
        entry = objects.create_entry_from_uri(
            object_id, sidecar.source.uri, get_page_number(object_id)
        )
        entry, stored = hash_entry(self._store, entry._replace(kind="image"))
        options = Options(only=("chain-lines",), previews=bool(sidecar.photograph))
        pipeline = Pipeline(options, self._store, raise_errors=True)
        with open_coordinator(pipeline, {entry.id: entry}) as coordinator:
            process_entry(pipeline, coordinator, entry, stored)


@contextmanager
def _log_errors(consequence: str, object_id: str | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("%s: %s", consequence, describe_error(error)[1], extra={"object_id": object_id})
