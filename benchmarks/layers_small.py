"""Time `layers` on the small sample cube, in a process that has loaded its libraries.

Run it with another release's interpreter and `-P` to compare the two.
"""

import statistics
import tempfile
import time
from pathlib import Path

import archivetool

SAMPLES = Path(__file__).parents[1] / "sample_data/cubes"
REPEATS = 7


def measure_cpu_seconds(options):
    with tempfile.TemporaryDirectory() as output_directory:
        started = time.process_time()
        archivetool.separate_layers(SAMPLES / "drawing.hdr", output_directory, **options)
        return time.process_time() - started


if __name__ == "__main__":
    for name, options in (("labels", {"labels": SAMPLES / "labels.png"}), ("no labels", {})):
        seconds = [measure_cpu_seconds(options) for _ in range(1 + REPEATS)][1:]
        print(f"{name}: {statistics.median(seconds):.2f} CPU seconds")
