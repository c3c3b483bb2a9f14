"""Executors run a scan's tasks in worker processes, on this machine or on a dask cluster."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from archivetool.errors import ArchiveToolError
from archivetool.inference.session import SESSION_VARIABLE
from archivetool.options import Options


class WorkerError(ArchiveToolError):
    """A task's process crashed, was killed or exceeded its timeout. Other tasks are unaffected."""

    def __init__(self, message: str, code: str = "killed") -> None:
        super().__init__(message)
        self.code = code


class Executor(ABC):
    @abstractmethod
    def submit[T](self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Run `function` in a worker process. The future raises `WorkerError` if that dies."""

    @abstractmethod
    def count_workers(self) -> int:
        """Return the number of tasks that can run at once now."""

    @abstractmethod
    def close(self) -> None:
        """Stop all running tasks and their processes."""


def create_executor(
    options: Options, *, scheduler: str | None, worker_count: int | None, timeout_seconds: float
) -> Executor:
    environment = {SESSION_VARIABLE: secrets.token_hex()}
    if scheduler:
        from archivetool.batch.executors.cluster import ClusterExecutor

        return ClusterExecutor(scheduler, timeout_seconds, environment)
    from archivetool.batch.executors.local import LocalExecutor
    from archivetool.batch.executors.resources import plan_workers

    return LocalExecutor(*plan_workers(worker_count), timeout_seconds, environment)
