"""What the benchmarks share: clocks, the reference data, and the table that they print."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_mb: float
    """Of the largest single process."""


def get_reference_data():
    if not (directory := os.environ.get("ARCHIVETOOL_REFERENCE_DATA")):
        sys.exit("Set ARCHIVETOOL_REFERENCE_DATA to the folder of reference data.")
    return Path(directory)


def measure_cpu_seconds(function, repeats=1):
    """The least that a call takes in this process."""
    times = []
    for _ in range(repeats):
        start_time = time.process_time()
        function()
        times.append(time.process_time() - start_time)
    return min(times)


def run_process(*command, expect=0):
    """The cost of a whole process, with its children."""
    start_time = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if (code := os.waitstatus_to_exitcode(status)) != expect:
        sys.exit(f"{command} ended with {code}")
    wall_seconds = time.perf_counter() - start_time
    return Cost(usage.ru_utime + usage.ru_stime, wall_seconds, usage.ru_maxrss / 1024)


def run_cli(*arguments, expect=0):
    return run_process(sys.executable, "-m", "archivetool", *arguments, expect=expect)


def print_comparison(job, seconds, peer, peer_seconds):
    """One row of a Markdown table."""
    ratio = seconds / peer_seconds
    comparison = f"{ratio:.2f} times as long" if ratio >= 1 else f"{1 / ratio:.1f} times as fast"
    print(f"| {job} | {seconds:.3g} s | {peer} | {peer_seconds:.3g} s | {comparison} |", flush=True)
