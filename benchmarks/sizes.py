"""Every command and the API on a small input, a usual one and one ten times as large.

python benchmarks/sizes.py [images cubes results]

A cell is the time, and how many times its floor's time that is.
"""

import json
import sys
import tempfile
import zlib
from base64 import b64decode, b64encode
from collections import defaultdict
from functools import partial
from itertools import count
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
import torch
from batch import simulate_sheet
from common import measure_cpu_seconds, run_cli, run_process

import archivetool
from archivetool.simulation.cubes.files import write_drawing
from archivetool.storage.image_encoding import encode_image
from archivetool.storage.result_store import ResultStore

sys.path.append(str(ROOT := Path(__file__).parent.parent))
from tests.segmentation.pages import draw_text

SHEETS = (((640, 480), 4), ((2000, 1540), 7.5), ((6500, 5000), 23.6))
CUBE_SIDES_PX, BANDS = (100, 320, 1012), 128
OBJECTS = (6, 600, 6000)
WRITERS = {
    "JPEG": lambda path, rgb: imagecodecs.imwrite(path, rgb, imagecodec="jpeg8", level=90),
    "PNG": lambda path, rgb: imagecodecs.imwrite(path, rgb, imagecodec="png", level=1),
    "WebP": lambda path, rgb: imagecodecs.imwrite(
        path, rgb, imagecodec="webp", level=75, lossless=False, method=2
    ),
    "LZW TIFF": lambda path, rgb: tifffile.imwrite(path, rgb, compression="lzw", predictor=True),
    "lossless JPEG 2000": lambda path, rgb: imagecodecs.imwrite(
        path, rgb, imagecodec="jpeg2k", reversible=True, numthreads=2
    ),
}
DECODERS = {
    "JPEG": lambda path: imagecodecs.jpeg8_decode(path.read_bytes()),
    "PNG": lambda path: imagecodecs.png_decode(path.read_bytes()),
    "WebP": lambda path: imagecodecs.webp_decode(path.read_bytes()),
    "LZW TIFF": lambda path: tifffile.imread(path, maxworkers=1),
    "lossless JPEG 2000": lambda path: imagecodecs.jpeg2k_decode(path.read_bytes(), numthreads=1),
}
ANALYSES = {
    "chain lines": "chain-lines",
    "masks": "segmentation",
    "both": "chain-lines,segmentation",
}
RUNS = count()


def create_output_path(scratch):
    return scratch / f"out-{next(RUNS)}"


def measure_encoding_seconds(out):
    """Only encoding the images that a run left."""
    paths = [path for path in out.iterdir() if path.suffix in (".png", ".jpg")]
    result_images = [(cv2.imread(str(path), cv2.IMREAD_UNCHANGED), path.suffix) for path in paths]
    result_images = [
        (item > 0 if np.isin(item[::9], (0, 255)).all() else item, suffix)
        for item, suffix in result_images
    ]
    return measure_cpu_seconds(lambda: [encode_image(*item) for item in result_images])


def measure_api_cost(call, reading_seconds, scratch):
    seconds = measure_cpu_seconds(lambda: call(create_output_path(scratch)), 2)
    call(out := create_output_path(scratch))
    return seconds, reading_seconds + measure_encoding_seconds(out)


def measure_import_seconds(imports):
    return min(run_process(sys.executable, "-c", imports).wall_seconds for _ in range(3))


def simulate_written_sheet(shape, px_per_mm):
    ink = draw_text(0, shape, px_per_mm / 7.5)
    grey = (simulate_sheet(0, shape, px_per_mm) * (1 - 0.75 * ink)).astype(np.uint8)
    noise = np.random.default_rng(0).integers(0, 5, (*shape, 3), np.uint8)
    return cv2.add(cv2.multiply(np.dstack([grey] * 3), (1.1, 1, 0.8)), noise)


def time_images(scratch):
    (masters := scratch / "masters").mkdir()
    path, import_seconds = masters / "master.tif", measure_import_seconds("import torch")
    for rgb in (simulate_written_sheet(*item) for item in SHEETS):
        for kind in WRITERS:
            WRITERS[kind](path, rgb)
            read_seconds = measure_cpu_seconds(partial(DECODERS[kind], path))
            for name, only in list(ANALYSES.items())[: 3 if kind == "JPEG" else 1]:
                detect = partial(archivetool.detect, path, only=only)
                seconds, floor = measure_api_cost(detect, read_seconds, scratch)
                yield f"API: {name}, {kind}", seconds, floor
                if kind == "JPEG":
                    cost = run_cli(
                        "detect", path, "--out", create_output_path(scratch), "--only", only
                    )
                    yield f"`detect`: {name}, JPEG", cost.wall_seconds, import_seconds + floor
            if kind == "JPEG":
                cost = run_cli("scan", masters, "--out", create_output_path(scratch))
                yield "`scan` of one file: both, JPEG", cost.wall_seconds, import_seconds + floor


def time_cubes(scratch):
    import_seconds = measure_import_seconds("import cv2, sklearn.neural_network")
    for side_px in CUBE_SIDES_PX:
        header = write_drawing(scratch / str(side_px), 0, side_px, BANDS, second_focus=False)
        labels, raw = header.with_name("labels.png"), header.with_suffix(".raw")
        read_seconds = measure_cpu_seconds(
            lambda raw=raw: np.fromfile(raw, np.uint16).astype(np.float32)
        )
        separate = partial(archivetool.separate_layers, header, labels=labels)
        seconds, floor = measure_api_cost(separate, read_seconds, scratch)
        yield "API: layers, ENVI", seconds, floor
        cost = run_cli("layers", header, "--labels", labels, "--out", create_output_path(scratch))
        yield "`layers`: ENVI", cost.wall_seconds, import_seconds + floor


def time_results(scratch):
    """The larger directories hold copies of the samples' results, with lines and wires shuffled."""
    archivetool.scan(ROOT / "sample_data/sheets", scratch)
    store, rng = ResultStore(scratch), np.random.default_rng(0)
    samples, import_seconds = (
        list(store.iter_sidecars()),
        measure_import_seconds("import numpy, pydantic, typer"),
    )
    for previous_count, object_count in zip((len(samples), *OBJECTS), OBJECTS, strict=False):
        for number in range(previous_count, object_count):
            copy = samples[number % len(samples)].model_copy(deep=True)
            copy.id, copy.source.sha256, lines = (
                f"sheets/{number}",
                f"{number:064}",
                copy.chain_lines,
            )
            factors = rng.lognormal(0, 0.1) * rng.lognormal(0, 0.04, len(lines.intervals_px))
            lines.intervals_px = (factors * lines.intervals_px).tolist()
            lines.intervals_mm = lines.intervals_mm and (factors * lines.intervals_mm).tolist()
            if wires := lines.fingerprint:
                values = np.frombuffer(zlib.decompress(b64decode(wires.profile)), np.int8)
                wires.profile = b64encode(zlib.compress(rng.permutation(values))).decode()
            store.write(copy)
        paths = list(scratch.glob("sheets/*.json"))
        read_seconds = measure_cpu_seconds(
            lambda paths=paths: all(json.loads(p.read_bytes()) for p in paths)
        )
        query = "sheets/letter-1.jpg"
        for command, *options in (["index"], ["match", query], ["groups"], ["export"], ["report"]):
            cost = run_cli(command, scratch, *options)
            yield f"`{command}`", cost.wall_seconds, import_seconds + read_seconds
        yield (
            "API: match",
            measure_cpu_seconds(partial(archivetool.match, scratch, query), 2),
            read_seconds,
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    print("\n| job | small | usual | large |\n|---|---|---|---|")
    for part in sys.argv[1:] or ["images", "cubes", "results"]:
        cells = defaultdict(list)
        with tempfile.TemporaryDirectory() as temporary:
            for job, seconds, floor in globals()[f"time_{part}"](Path(temporary)):
                cells[job].append(f"{seconds:.2g} s ({seconds / floor:.1f})")
        for job in sorted(cells, key=lambda job: job.startswith("API")):
            print(f"| {job} | {' | '.join(cells[job])} |", flush=True)
