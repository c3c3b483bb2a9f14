"""The whole chain-line job against one forward pass of the paper's generator, and cold starts."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import measure_cpu_seconds, print_comparison, run_cli, run_process
from PIL import Image

from archivetool.analyses.chain_lines.chainlinenet.generator import Generator
from archivetool.simulation.paper.light_table import render_backlit_sheet
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.structure import View

SHAPE, SHEETS, COUNT = (2000, 1540), 20, 100


def write_sheets(directory):
    """Simulated sheets of the paper's size and proportions, as colour JPEGs."""
    directory.mkdir()
    for seed in range(SHEETS):
        rng = np.random.default_rng([5, seed])
        view = View(SHAPE, rng.uniform(6, 9), rng.normal(0, 1))
        pixels = render_backlit_sheet(rng, Mould.random(rng), view, margin_mm=8).pixels
        Image.fromarray(pixels).convert("RGB").save(directory / f"{seed}.jpg", quality=90)
    for number in range(SHEETS, COUNT):
        (directory / f"{number}.jpg").hardlink_to(directory / f"{number % SHEETS}.jpg")


def main():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        write_sheets(sheets := Path(scratch, "sheets"))
        lines = ["--only", "chain-lines"]
        scan = [sys.executable, "-m", "archivetool", "scan", sheets, "--out", Path(scratch, "all")]
        batch = run_process("taskset", "-c", 0, *scan, *lines)  # one core, as the generator has
        single = [
            run_cli("detect", sheets / "0.jpg", "--out", Path(scratch, str(n)), *lines)
            for n in range(3)
        ]
    with torch.inference_mode():
        generator, image = Generator(64).eval(), torch.rand(1, 1, *SHAPE)
        forward = measure_cpu_seconds(lambda: generator(image))
    benchmark = f"chain lines, file to sidecar, each of {COUNT} images (CPU, with start-up)"
    print_comparison(
        benchmark, batch.cpu_seconds / COUNT, "one pass of the paper's generator", forward
    )
    bare = min(run_process(sys.executable, "-c", "import torch").wall_seconds for _ in range(3))
    print_comparison(
        "`detect`, as a process", min(cost.wall_seconds for cost in single), "`import torch`", bare
    )
    floor = "import typer, rich.console, rich.table"
    bare = min(run_process(sys.executable, "-c", floor).wall_seconds for _ in range(5))
    help_seconds = min(run_cli("--help").wall_seconds for _ in range(5))
    print_comparison("`--help`", help_seconds, "importing typer and rich", bare)


if __name__ == "__main__":
    main()
