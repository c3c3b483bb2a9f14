"""Run tasks on a dask cluster.

Dask cannot stop a running task, and fails every task of a worker that dies. So each dask worker
forwards its tasks to a `LocalExecutor`, which a worker plugin holds for the length of the scan.
"""

from __future__ import annotations

import pkgutil
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import distributed

from archivetool import __version__
from archivetool.batch.executors import Executor, WorkerError
from archivetool.batch.executors.local import LocalExecutor
from archivetool.errors import ArchiveToolError, UnavailableError

CONNECT_TIMEOUT_SECONDS = 30
IDLE_TIMEOUT_SECONDS = 120
"""A killed scan cannot unregister its plugin, and its processes must not hold models for ever."""


class PoolPlugin(distributed.WorkerPlugin):
    def __init__(self, timeout_seconds: float, environment: Mapping[str, str]) -> None:
        self._timeout_seconds, self._environment = timeout_seconds, environment

    def setup(self, worker: distributed.Worker) -> None:
        self._worker_count = worker.state.nthreads
        self._executor: LocalExecutor | None = None
        self._futures: set[Future] = set()
        self._idle_timer: threading.Timer | None = None
        self._lock = threading.RLock()

    def teardown(self, worker: distributed.Worker) -> None:
        self._close()

    def run(self, task: Callable[[], Any]) -> Any:
        with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            if not self._executor:
                self._executor = LocalExecutor(
                    self._worker_count, 1, self._timeout_seconds, self._environment
                )
            self._futures.add(future := self._executor.submit(task))
        try:
            return future.result()
        finally:
            with self._lock:
                self._futures.discard(future)
                if not self._futures:
                    self._idle_timer = threading.Timer(IDLE_TIMEOUT_SECONDS, self._close)
                    self._idle_timer.daemon = True
                    self._idle_timer.start()

    def _close(self) -> None:
        with self._lock:
            if self._executor:
                self._executor.close()
            self._executor = None
            for future in self._futures:  # release the dask threads that wait for them
                future.cancel()


def _run_in_pool(plugin_name: str, task: Callable[[], Any]) -> Any:
    plugin = distributed.get_worker().plugins[plugin_name]
    assert isinstance(plugin, PoolPlugin)
    return plugin.run(task)


class ClusterExecutor(Executor):
    def __init__(
        self, address: str, timeout_seconds: float, environment: Mapping[str, str]
    ) -> None:
        try:
            self._client = distributed.Client(
                address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise UnavailableError(f"--scheduler {address}: cannot connect ({error})") from error
        self._plugin_name = f"archivetool-{uuid.uuid4().hex}"
        self._dask_futures: set[distributed.Future] = set()  # dask drops unreferenced tasks
        with ExitStack() as on_error, _convert_connection_errors():
            on_error.callback(self._client.close)
            _check_installations(self._client, address)
            plugin = PoolPlugin(timeout_seconds, environment)
            self._client.register_plugin(plugin, name=self._plugin_name)
            on_error.pop_all()

    def submit[T](self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T] = Future()
        with _convert_connection_errors():
            dask_future = self._client.submit(
                _run_in_pool, self._plugin_name, partial(function, *arguments), pure=False
            )
        self._dask_futures.add(dask_future)
        dask_future.add_done_callback(partial(self._resolve, future))
        return future

    def count_workers(self) -> int:
        with _convert_connection_errors():
            return sum(self._client.nthreads().values())

    def close(self) -> None:
        with suppress(CancelledError, OSError):
            self._client.unregister_worker_plugin(self._plugin_name)
        self._client.close()

    def _resolve(self, future: Future, dask_future: distributed.Future) -> None:
        try:
            with _convert_connection_errors():
                future.set_result(dask_future.result())
        except distributed.KilledWorker:
            future.set_exception(WorkerError("every dask worker that ran it was lost"))
        except Exception as error:
            future.set_exception(error)
        self._dask_futures.discard(dask_future)


def _check_installations(client: distributed.Client, address: str) -> None:
    """Raise unless the scheduler and its workers, which unpickle each task, have this version."""
    get_version = partial(pkgutil.resolve_name, "archivetool:__version__")
    versions: dict[str, object] = {}
    try:
        versions["the scheduler"] = client.run_on_scheduler(get_version)
    except ImportError as error:
        versions["the scheduler"] = error
    for worker, version in client.run(get_version, on_error="return").items():
        versions[f"worker {worker}"] = version
    for process, version in versions.items():
        if version != __version__:
            cause = (
                f"has archivetool {version}"
                if isinstance(version, str)
                else "cannot import archivetool"
            )
            raise ArchiveToolError(
                f"--scheduler {address}: {process} {cause}; install archivetool {__version__} "
                "for the scheduler and every worker"
            )


@contextmanager
def _convert_connection_errors() -> Iterator[None]:
    try:
        yield
    except (CancelledError, OSError) as error:
        raise UnavailableError("the dask scheduler was lost; scan again once it is back") from error
