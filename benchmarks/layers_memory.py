"""Measure memory, time and tile seams on 10 GB cubes. This needs 12 GB of free disk.

Pass interleaves and sizes in GB, such as `bil:10 bip:2.5`, to run only those.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import run_cli
from layers_large_cube import write_large_cube
from PIL import Image

from archivetool.analyses.layers.sheet.sampling import TILE_PX

CELL_GB = 0.129


def measure_memory(directory, interleave, size_gb):
    column_count = round((1.25 * size_gb / CELL_GB) ** 0.5)
    row_count = max(round(size_gb / CELL_GB / column_count), 1)
    with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
        header, ground_truth = pool.submit(
            write_large_cube, directory, column_count, row_count, interleave
        ).result()
    gb = header.with_suffix(".raw").stat().st_size / 1e9
    cost = run_cli(
        "layers", header, "--labels", directory / "labels.png", "--out", directory / "out"
    )
    is_correct = np.asarray(Image.open(directory / "out/cube.hdr.layers.png")) == ground_truth
    lines = (
        image[offset::TILE_PX]
        for image in (is_correct, is_correct.T)
        for offset in (TILE_PX - 1, TILE_PX)
    )
    edges = np.concatenate([line.ravel() for line in lines])
    print(
        f"| {interleave} | {gb:.1f} | {cost.cpu_seconds:.0f} | {cost.peak_mb:.0f} "
        f"| {100 * is_correct.mean():.1f} | {100 * edges.mean():.1f} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| interleave | GB | CPU seconds | peak MB | OA | OA on tiles' edges |")
    print("|---|---|---|---|---|---|", flush=True)
    for case in sys.argv[1:] or ("bil:2.5", "bil:10", "bip:10", "bsq:10"):
        with tempfile.TemporaryDirectory() as scratch:
            measure_memory(Path(scratch), case.partition(":")[0], float(case.partition(":")[2]))
