"""A progress bar on a terminal, and a plain log without one."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

log = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 60


@contextmanager
def track_progress(noun: str, initial_count: int = 0) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with the finished count and the total count."""
    start_time = log_time = time.monotonic()

    def format_status(finished_count: int, total_count: int) -> str:
        rate = (finished_count - initial_count) / max(time.monotonic() - start_time, 1e-3)
        remaining_time = (
            timedelta(seconds=round((total_count - finished_count) / rate)) if rate else "?"
        )
        return (
            f"{finished_count} of {total_count} {noun}, {rate:.1f} a second, {remaining_time} left"
        )

    def log_progress(finished_count: int, total_count: int) -> None:
        nonlocal log_time
        if time.monotonic() - log_time > LOG_INTERVAL_SECONDS:
            log.info("%s", format_status(finished_count, total_count))
            log_time = time.monotonic()

    if not sys.stderr.isatty():
        yield log_progress
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    with Progress(
        BarColumn(), "{task.description}", console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda finished_count, total_count: bar.update(
            task,
            completed=finished_count,
            total=total_count,
            description=format_status(finished_count, total_count),
        )
