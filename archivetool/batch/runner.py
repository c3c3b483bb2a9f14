"""Submit queued entries to an executor, a few at a time, and yield their finished futures."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

from archivetool.batch.executors import Executor
from archivetool.interfaces import Entry

log = logging.getLogger(__name__)

MIN_QUEUED_TASKS = 2
"""Tasks beyond one per worker: enough that no worker idles, and few enough to stop on time."""
POLL_INTERVAL_SECONDS = 5


def run_queue(
    executor: Executor,
    queue: deque[Entry],
    submit_entries: Callable[[list[Entry]], list[Future]],
    deadline: float,
) -> Iterator[tuple[Entry, Future]]:
    """Run the entries of `queue`, which the caller may extend, until it is empty or `deadline`.

    `submit_entries` is called before every wait, with an empty list if nothing is to be submitted.
    """
    pending_futures: dict[Future, Entry] = {}
    worker_count, next_poll_time = -1, -math.inf
    while True:
        if time.monotonic() >= next_poll_time:  # a cluster's workers come and go
            previous_count, worker_count = worker_count, executor.count_workers()
            next_poll_time = time.monotonic() + POLL_INTERVAL_SECONDS
            if not worker_count and previous_count:
                log.warning("The cluster has no workers; waiting for one")
        max_pending = worker_count + max(MIN_QUEUED_TASKS, worker_count // 2)
        free_count = max_pending - len(pending_futures) if time.monotonic() < deadline else 0
        entries = [queue.popleft() for _ in range(min(free_count, len(queue)))]
        pending_futures |= zip(submit_entries(entries), entries, strict=True)
        if not pending_futures or (not worker_count and time.monotonic() > deadline):
            return
        finished_futures = wait(pending_futures, POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done
        for future in [future for future in pending_futures if future in finished_futures]:
            yield pending_futures.pop(future), future
