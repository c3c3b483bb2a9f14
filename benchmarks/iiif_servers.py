"""Chain lines through real IIIF servers: accuracy against the local files, and bytes fetched.

python benchmarks/iiif_servers.py [accuracy] [bytes]        (after .ci/install-servers)
"""

import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np
from common import get_reference_data

from archivetool import detect
from archivetool.sources.iiif.client import Client
from archivetool.training.chain_lines.labels import read_line_labels
from archivetool.training.metrics.lines import (
    TOLERANCE_MM,
    compute_f_measure,
    estimate_px_per_mm,
    match_lines,
)

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.iiif import servers
from tests.iiif.mock_server import open_url
from tests.sheets import simulate_sheet

SHAPE_32_MP = (6532, 4899)


def start_servers(stack, images, work_directory):
    strict = stack.enter_context(servers.start_strict_server(images, work_directory / "strict"))
    static = stack.enter_context(servers.start_static_server(work_directory / "static"))
    return {
        "iiif, API 1.1": lambda image: strict(image, "1.1"),
        "iiif, API 2.1": lambda image: strict(image, "2.1"),
        "iiif, API 3.0": lambda image: strict(image, "3.0"),
        "libvips, level 0, API 2": lambda image: static(image, "iiif"),
        "libvips, level 0, API 3": lambda image: static(image, "iiif3"),
        "IIPImage, which shrinks": stack.enter_context(
            servers.start_downscaling_server(work_directory / "iip")
        ),
    }


def measure_accuracy(stack, work_directory):
    data = get_reference_data() / "chain-lines" / "traced"
    images = sorted((data / "images").iterdir())
    labels = read_line_labels(data / "lines.csv", [image.name for image in images])

    def count_matches(path, source):
        sidecar = detect(source, work_directory / "out", only="chain-lines", pace=1000)
        ends = np.reshape(
            [(line.start, line.end) for line in sidecar.chain_lines.lines], (-1, 2, 2)
        )
        tolerance_px = TOLERANCE_MM * estimate_px_per_mm(labels[path.name])
        return match_lines(labels[path.name], ends, tolerance_px, tolerance_px)[:3]

    sources = {"local files": Path} | start_servers(stack, data / "images", work_directory)
    for name, get_source in sources.items():
        totals = np.sum([count_matches(path, get_source(path)) for path in images], axis=0)
        f1 = compute_f_measure(*totals)
        print(f"| {name} | F1 {f1:.1f} | found, false, missed {totals} |", flush=True)


def measure_bytes_fetched(stack, work_directory):
    """Against the full-size JPEG from the same server, which is far smaller than a master."""
    sizes, fetch_url = [], Client.fetch_url

    def fetch_and_count(*arguments, **keywords):
        sizes.append(len((result := fetch_url(*arguments, **keywords)).content))
        return result

    Client.fetch_url = fetch_and_count
    (images := work_directory / "images").mkdir()
    for dpi in (600, 400, 300):
        cv2.imwrite(str(images / f"{dpi}.tif"), simulate_sheet(shape=SHAPE_32_MP, dpi=dpi).pixels)
    services = start_servers(stack, images, work_directory)
    for path in sorted(images.iterdir()):
        for name in ("iiif, API 3.0", "libvips, level 0, API 3", "IIPImage, which shrinks"):
            url = services[name](path)
            sizes.clear()
            sidecar = detect(url, work_directory / "out", only="chain-lines", pace=1000)
            fetched, requests = sum(sizes), len(sizes)
            sizes.clear()
            with closing(open_url(url)) as image:
                image.read()
            print(
                f"| {path.stem} dpi | {name} | {len(sidecar.chain_lines.lines)} lines | "
                f"{requests} requests | {fetched / sum(sizes):.1%} of {sum(sizes) / 1e6:.1f} MB |",
                flush=True,
            )


if __name__ == "__main__":
    parts = {"accuracy": measure_accuracy, "bytes": measure_bytes_fetched}
    for part in sys.argv[1:] or parts:
        with ExitStack() as stack:
            parts[part](stack, Path(stack.enter_context(tempfile.TemporaryDirectory())))
