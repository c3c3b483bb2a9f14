"""The nightly batch against its floors: python benchmarks/batch.py [rescan cores gigapixels]"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import tifffile
from common import get_reference_data, print_comparison, run_cli, run_process
from PIL import Image

import archivetool
from archivetool.batch.scan_state import get_results_stamp, open_scan_state
from archivetool.interfaces import Entry
from archivetool.options import Options
from archivetool.pipeline.user_data.coordinator import Coordinator, TableOptions
from archivetool.pipeline.user_data.listed_objects import ListedObjects
from archivetool.simulation.paper.light_table import render_backlit_sheet
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.structure import View
from archivetool.sources.files import read_stamp
from archivetool.storage.result_store import ResultStore
from archivetool.storage.user_data import open_user_data

BOX_COUNT, FILES_PER_BOX = 200, 500
CHAIN_LINES = ["--only", "chain-lines"]
WALK = "import os,sys\nfor d,_,names in os.walk(sys.argv[1]):\n for n in names: os.stat(d+'/'+n)"


def simulate_sheet(seed, shape, px_per_mm):
    rng = np.random.default_rng([6, seed])
    return render_backlit_sheet(
        rng, Mould.random(rng), View(shape, px_per_mm, 0.7), margin_mm=8
    ).pixels


def time_rescan(scratch):
    """One file is scanned. The others are links to it, recorded as done, with one image each."""
    (source := scratch / "masters").mkdir()
    Image.new("L", (10, 10)).save(first := source / "first.png")
    run_cli("scan", source, "--out", scratch / "out", *CHAIN_LINES)
    store, paths = ResultStore(scratch / "out"), {}
    for box_index in range(BOX_COUNT):
        for root in (source, store.root / "masters"):
            (root / str(box_index)).mkdir()
        master = shutil.copy(first, source / f"{box_index}/0.png")
        for file_index in range(FILES_PER_BOX):
            path = paths[f"masters/{box_index}/{file_index}.png"] = (
                source / f"{box_index}/{file_index}.png"
            )
            if file_index:
                os.link(master, path)
    rows = (f"{object_id},K {index},300\n" for index, object_id in enumerate(paths))
    (table := scratch / "catalogue.csv").write_text("id,shelfmark,dpi\n" + "".join(rows))
    entries = {key: Entry(key, str(path), read_stamp(path)) for key, path in paths.items()}
    with open_scan_state(store) as scan_state, open_user_data(store) as user_data:
        state = scan_state.read_entries("masters")["masters/first.png"]
        coordinator = Coordinator(store, ListedObjects(user_data, entries), Options())
        coordinator.import_tables(TableOptions(metadata=table))
        for index, entry in enumerate(entries.values()):
            # Links share an inode, by which an unbound row finds its file, so bind it here.
            content = f"{index:064x}"
            (fact,) = user_data.find_facts("object_id = ?", entry.id)
            user_data.rebind_fact(fact, content=content)
            item = coordinator.prepare_item(
                entry._replace(sha256=content), paths[entry.id].as_uri()
            )
            coordinator.record_success(item, content)
            Path(store.get_sidecar_path(entry.id)).touch()
            (image := store.get_image_path(entry.id, f"{index}.mask.png")).touch()
            scan_state.set_image_names(store, entry.id, [image.name])
            results_stamp = get_results_stamp(store, [entry.id])
            scan_state.set_entry(
                entry.id, state._replace(stamp=entry.stamp, results_stamp=results_stamp)
            )
        user_data.commit()
        scan_state.commit()
    summary = archivetool.scan(source, store.root, metadata=table, only="chain-lines")
    assert summary.unchanged == len(paths) + 1
    arguments = ["scan", source, "--out", store.root, "--metadata", table, *CHAIN_LINES]
    seconds = min(run_cli(*arguments).cpu_seconds for _ in range(3))
    floor = min(run_process(sys.executable, "-c", WALK, source).cpu_seconds for _ in range(3))
    job = f"a rescan of {len(paths):,} unchanged files, each with a metadata row (CPU)"
    print_comparison(job, seconds, "a walk with `stat`", floor)


def time_cores(scratch):
    (source := scratch / "sheets").mkdir()
    for seed in range(8):
        Image.fromarray(simulate_sheet(seed, (2000, 1540), 7.5)).save(
            source / f"{seed}.jpg", quality=90
        )
    for number in range(8, 200):
        os.link(source / f"{number % 8}.jpg", source / f"{number}.jpg")
    seconds = []
    for core_list in ("0", "0,1"):
        command = [
            sys.executable,
            "-m",
            "archivetool",
            "scan",
            source,
            "--out",
            scratch / core_list,
        ]
        seconds.append(run_process("taskset", "-c", core_list, *command, *CHAIN_LINES).wall_seconds)
    print_comparison("200 images on 2 cores", seconds[1], "on 1 core", seconds[0])


def time_gigapixels(scratch):
    (path,) = (get_reference_data() / "chain-lines/traced/images").glob("*1393*detail*")
    small = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    zoom = int(np.sqrt(1.6e9 / small.size)) + 1
    height, width = np.multiply(small.shape, zoom).tolist()

    def generate_tiles():
        for y, x in np.ndindex(-(-height // 512), -(-width // 512)):
            matrix = np.array([[1, 0, x * 512 + 0.5], [0, 1, y * 512 + 0.5]]) / zoom - [0, 0, 0.5]
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            yield cv2.warpAffine(
                small, matrix, (512, 512), flags=flags, borderMode=cv2.BORDER_REPLICATE
            )

    tiled = {"tile": (512, 512), "compression": "zstd", "compressionargs": {"level": 1}}
    tifffile.imwrite(
        scratch / "large.tif",
        generate_tiles(),
        shape=(height, width),
        dtype="u1",
        bigtiff=True,
        **tiled,
    )
    cost = run_cli("detect", scratch / "large.tif", "--out", scratch / "out", *CHAIN_LINES)
    large = ResultStore(scratch / "out").read("large.tif").chain_lines
    original = archivetool.detect(path, scratch / "out", only="chain-lines").chain_lines
    assert len(large.lines) == len(original.lines)
    worst_mm = np.abs(np.divide(large.intervals_px, zoom) - original.intervals_px).max() / 3.937
    print(
        f"{height * width / 1e9:.2f} gigapixels: the same {len(large.lines)} lines, "
        f"intervals within {worst_mm:.2f} mm, {cost.wall_seconds:.0f} s, {cost.peak_mb:.0f} MB"
    )


if __name__ == "__main__":
    for job in sys.argv[1:] or ["rescan", "cores", "gigapixels"]:
        with tempfile.TemporaryDirectory() as directory:
            globals()[f"time_{job}"](Path(directory))
