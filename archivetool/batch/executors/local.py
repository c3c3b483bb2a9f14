"""A process pool on this machine, in which a crash or a hang fails only its own task."""

import signal
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any

from pebble import ProcessExpired, ProcessPool

from archivetool.batch.executors import Executor, WorkerError
from archivetool.batch.executors.worker_process import WorkerContext, initialize_worker

MAX_ATTEMPTS = 2
"""A worker's first death may have another cause than its task, such as the OOM killer."""


class LocalExecutor(Executor):
    def __init__(
        self,
        worker_count: int,
        thread_count: int,
        timeout_seconds: float,
        environment: Mapping[str, str] = {},
    ) -> None:
        self._worker_count, self._timeout_seconds = worker_count, timeout_seconds
        self._context = WorkerContext(thread_count, environment)
        self._pools: list[ProcessPool] = []
        self._lock, self._is_closed = threading.RLock(), False

    def submit[T](self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T] = Future()
        self._schedule(partial(function, *arguments), future, attempt=1)
        return future

    def count_workers(self) -> int:
        return self._worker_count

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for pool in self._pools:
            pool.stop()
            pool.join()

    def _schedule(self, task: Callable[[], Any], future: Future, attempt: int) -> None:
        with self._lock:
            if self._is_closed:
                return future.set_exception(WorkerError("the scan was stopped", "interrupted"))
            if not self._pools or not self._pools[-1].active:  # an idle worker's death breaks it
                arguments = self._context.initializer_arguments
                self._pools.append(
                    ProcessPool(self._worker_count, 0, initialize_worker, arguments, self._context)
                )
            pool_future = self._pools[-1].schedule(task, timeout=self._timeout_seconds)
        pool_future.add_done_callback(partial(self._resolve, task, future, attempt))

    def _resolve(
        self, task: Callable[[], Any], future: Future, attempt: int, pool_future: Future
    ) -> None:
        error = pool_future.exception()
        if error is None:
            future.set_result(pool_future.result())
        elif isinstance(error, TimeoutError):
            message = f"timed out after {self._timeout_seconds:g} s; raise --timeout if it is large"
            future.set_exception(WorkerError(message, "timeout"))
        elif not isinstance(error, ProcessExpired | BrokenProcessPool):
            future.set_exception(error)
        elif attempt < MAX_ATTEMPTS:
            self._schedule(task, future, attempt + 1)
        else:
            future.set_exception(_describe_exit(getattr(error, "exitcode", 1)))


def _describe_exit(exit_code: int) -> WorkerError:
    if exit_code == -signal.SIGKILL:
        return WorkerError("its process was killed, probably for memory; try fewer --workers")
    if exit_code < 0:
        cause = signal.strsignal(-exit_code)
        return WorkerError(f"the decoder crashed ({cause}); save the file again", "crashed")
    return WorkerError(f"its process exited with code {exit_code}", "internal")
