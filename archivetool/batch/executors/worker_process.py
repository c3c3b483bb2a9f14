"""How a worker process is started and initialized. This module imports nothing heavy."""

import ctypes
import os
import signal
import sys
from collections.abc import Mapping
from typing import Any

from loky.backend.context import LokyContext
from loky.backend.process import LokyProcess

from archivetool.logs import configure_logging, get_log_format

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "TIFFFILE_NUM_THREADS",
    "IMAGECODECS_NUM_THREADS",
)
MALLOC_VARIABLES = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
"""By default glibc returns each image's pages to the system, and then faults them in again."""
PR_SET_PDEATHSIG = 1


class WorkerContext(LokyContext):
    """A multiprocessing context that sets each process's environment.

    Unlike `spawn`, loky does not import the caller's main module again, so a script that calls
    `archivetool.scan` needs no `__main__` guard.
    """

    def __init__(self, thread_count: int, environment: Mapping[str, str]) -> None:
        self._environment = {
            "OMP_WAIT_POLICY": os.environ.get("OMP_WAIT_POLICY", "PASSIVE"),
            "PYTHONSAFEPATH": "1",
            **MALLOC_VARIABLES,
            **dict.fromkeys(THREAD_VARIABLES, str(thread_count)),
            **environment,
        }
        self.initializer_arguments = (os.getpid(), get_log_format())

    def Process(self, **keywords: Any) -> LokyProcess:
        return LokyProcess(env=self._environment, **keywords)


def initialize_worker(parent_pid: int, log_format: str) -> None:
    """Make this process exit with `parent_pid` or on SIGTERM, even while blocked in a decoder."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:
        os._exit(1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # stdout is reserved for the scan's results
    configure_logging(log_format)
