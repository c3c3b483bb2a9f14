"""Score the watermark analysis on the reference sets, count false marks, and compare its time.

python benchmarks/watermarks_accuracy.py [SET...] [--weights FILE]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from common import get_reference_data, run_cli
from PIL import Image

from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.photograph import simulate_photograph
from archivetool.simulation.paper.structure import View
from archivetool.storage.result_store import ResultStore

POSITIVE_SETS = ("traced", "inked", "enlarged")
NEGATIVE_SETS = {"none": "chain-lines/none", "ordinary": "ordinary", "layout": "layout"}
SIMULATED_COUNT = 500
ENLARGEMENT = 3


def write_enlarged_set(data, directory):
    """Write the traced photographs inverted and enlarged."""
    directory.mkdir()
    for mask_path in (data / "watermarks/faust/masks").iterdir():
        name = f"{mask_path.stem}.jpg"
        pixels = cv2.imread(str(data / "chain-lines/traced/images" / name), cv2.IMREAD_GRAYSCALE)
        enlarged = cv2.resize(~pixels, None, None, ENLARGEMENT, ENLARGEMENT, cv2.INTER_CUBIC)
        cv2.imwrite(str(directory / name), enlarged)


def reduce_results(store):
    """Bring the boxes and masks of the enlarged set back to the size of the ground truth."""
    for sidecar in store.iter_sidecars():
        for mark in sidecar.watermarks.marks:
            mark.box = tuple((value + 0.5) / ENLARGEMENT - 0.5 for value in mark.box)
        if sidecar.watermarks.mask:
            path = store.get_image_path(sidecar.id, sidecar.watermarks.mask)
            Image.open(path).convert("L").reduce(ENLARGEMENT).save(path)
        Path(store.get_sidecar_path(sidecar.id)).write_text(sidecar.model_dump_json())


def write_unmarked_sheets(directory):
    """Write laid and wove sheets in both polarities, with ink, ruling, folds and show-through."""
    directory.mkdir()
    for seed in range(SIMULATED_COUNT):
        rng = np.random.default_rng([seed, 18])
        mould = Mould.random(rng) if rng.random() < 0.7 else None
        view = View((900, 700), rng.uniform(3.2, 4.8), rng.normal(0, 2))
        sheet = simulate_photograph(rng, mould, view, has_watermark=False)
        cv2.imwrite(str(directory / f"{seed}.png"), sheet.pixels)


def score_set(name, scratch, options):
    data, images, store = get_reference_data(), scratch / "images", ResultStore(scratch / "out")
    if name == "enlarged":
        write_enlarged_set(data, images)
    elif name == "simulated":
        write_unmarked_sheets(images)
    else:
        images = data / NEGATIVE_SETS.get(name, f"chain-lines/{name}") / "images"
    run_cli("scan", images, "--out", scratch / "out", "--only", "watermarks", *options)
    sidecars = list(store.iter_sidecars())
    for key in ("chain_lines", "watermarks"):
        print(f"{name}: {key} {median(item.provenance[key].seconds for item in sidecars):.3f} s")
    if name not in POSITIVE_SETS:
        marked_ids = [sidecar.id for sidecar in sidecars if sidecar.watermarks.marks]
        print(f"{name}: marks on {len(marked_ids)} of {len(sidecars)}", *marked_ids, flush=True)
        return
    if name == "enlarged":
        reduce_results(store)
    scorer = [sys.executable, data.parent / "tools/score_paper.py", "watermarks"]
    command = [*scorer, data / "watermarks/faust", scratch / "out/images"]
    print(f"{name}: {subprocess.check_output(command, text=True)}", end="", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*POSITIVE_SETS, *NEGATIVE_SETS, "simulated"])
    arguments, options = parser.parse_known_args()
    for name in arguments.sets:
        with tempfile.TemporaryDirectory() as scratch:
            score_set(name, Path(scratch), options)


if __name__ == "__main__":
    main()
