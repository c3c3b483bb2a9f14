"""Limits the request rate per host across processes and machines, through shared files."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from archivetool.errors import ResultsError, UnavailableError
from archivetool.sources.iiif.urls import compute_digest

MAX_WAIT_SECONDS = 300
"""Requests to a host with a longer Retry-After fail, and a later run retries them."""
MAX_PAUSE_SECONDS = 86400
INTERVAL_MARGIN = 1.05
"""Allows for network jitter between evenly sent requests."""
POLL_SECONDS = 0.02


class RateLimiter:
    def __init__(self, requests_per_second: float, state_directory: Path | None) -> None:
        self._interval = INTERVAL_MARGIN / requests_per_second
        self._directory = state_directory / "hosts" if state_directory else None
        self._timestamps: dict[str, float] = {}
        self._lock = threading.Lock()

    @contextmanager
    def acquire_slot(self, host: str) -> Iterator[Callable[[], None]]:
        """Wait until a request to `host` is allowed, and yield a callback that releases the slot.

        Call it once the request is sent, so that a slow connection cannot shorten the interval.
        """
        name = compute_digest(host)
        with ExitStack() as stack:
            with self._translate_write_errors():
                stack.enter_context(self._get_lock(name))
            # Sleep at most one interval, even if another machine's clock is ahead.
            next_time = self._read_timestamp(f"{name}.sent") + self._interval
            time.sleep(min(max(next_time - time.time(), 0), self._interval))
            while (wait_seconds := self._read_timestamp(f"{name}.paused") - time.time()) > 0:
                if wait_seconds > MAX_WAIT_SECONDS:
                    raise UnavailableError(
                        f"{host} has asked for a pause of another {wait_seconds / 60:.0f} minutes; "
                        "scan again after that, with a lower --pace"
                    )
                time.sleep(wait_seconds)
            stack.callback(lambda: self._write_timestamp(f"{name}.sent", time.time()))
            yield stack.close

    def pause_host(self, host: str, seconds: float) -> None:
        name = f"{compute_digest(host)}.paused"
        resume_time = time.time() + min(seconds, MAX_PAUSE_SECONDS)
        self._write_timestamp(name, max(resume_time, self._read_timestamp(name)))

    def _get_lock(self, name: str) -> "FileLock | threading.Lock":
        if not self._directory:
            return self._lock
        self._directory.mkdir(parents=True, exist_ok=True)
        return FileLock(self._directory / f"{name}.lock", poll_interval=POLL_SECONDS)

    def _read_timestamp(self, name: str) -> float:
        try:
            return float(
                (self._directory / name).read_text() if self._directory else self._timestamps[name]
            )
        except (FileNotFoundError, KeyError, ValueError):
            return 0

    def _write_timestamp(self, name: str, timestamp: float) -> None:
        self._timestamps[name] = timestamp
        if self._directory:
            with self._translate_write_errors():
                temporary_path = self._directory / uuid.uuid4().hex
                temporary_path.write_text(repr(timestamp))
                temporary_path.replace(self._directory / name)

    @contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ResultsError(
                f"{self._directory}: cannot write there ({error.strerror})"
            ) from error
