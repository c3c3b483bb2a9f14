"""Choose the numbers of workers and threads that fit this machine."""

from loky import cpu_count

BYTES_PER_WORKER = 2 << 30


def plan_workers(worker_count: int | None) -> tuple[int, int]:
    """Return the worker count and the threads per worker, within this process's cgroup limits.

    A GPU changes neither: every core decodes and prepares images for its inference process.
    """
    core_count = cpu_count()
    if not worker_count:
        from distributed.system import MEMORY_LIMIT

        worker_count = max(min(core_count, MEMORY_LIMIT // BYTES_PER_WORKER), 1)
    return worker_count, max(core_count // worker_count, 1)
