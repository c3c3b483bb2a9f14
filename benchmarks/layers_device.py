"""Time `layers` on the CPU and on a GPU, on a simulated cube of 2000 x 2000 x 258."""

import tempfile
import time
from pathlib import Path

import numpy as np
from layers_large_cube import write_large_cube
from PIL import Image

from archivetool.analyses.layers import load_separator
from archivetool.analyses.layers.cube import LayerInputs
from archivetool.options import Options
from archivetool.sources.cubes import open_cube


def main():
    print("| method | device | wall seconds | OA | map equal to the CPU's |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        header, ground_truth = write_large_cube(directory := Path(scratch), 4, 4, "bil")
        inputs = LayerInputs(labels=np.asarray(Image.open(directory / "labels.png")))
        for method, repeats in (("sheet", 2), ("regions", 1)):  # the first run starts CUDA
            maps = {}
            for device in ("cpu", "cuda"):
                separator = load_separator(Options(device=device, method=(method,), previews=False))
                for _ in range(repeats):
                    started = time.perf_counter()
                    result = separator.separate(open_cube(header), inputs).result
                    seconds = time.perf_counter() - started
                    maps[device] = result.images[result.record.map]
                    accuracy, agreement = (
                        100 * (maps[device] == other).mean()
                        for other in (ground_truth, maps["cpu"])
                    )
                    print(
                        f"| {method} | {device} | {seconds:.1f} | {accuracy:.1f} "
                        f"| {agreement:.3f}% |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
