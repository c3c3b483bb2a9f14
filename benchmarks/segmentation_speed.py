"""Segmentation against kraken's nlbin, and its memory on a 400-megapixel TIFF.

kraken is not a dependency: `pip install --no-deps --target DIR kraken`, and put DIR on PYTHONPATH.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import tifffile
import torch
from common import get_reference_data, measure_cpu_seconds, print_comparison, run_cli
from PIL import Image

from archivetool.analyses import segmentation
from archivetool.analyses.segmentation.analysis import OVERVIEW_PX
from archivetool.analyses.segmentation.ink.segmenter import InkSegmenter
from archivetool.imaging.resample import choose_reduction
from archivetool.options import Options
from archivetool.sources.images import open_image

MASTER_SIZE = (4900, 6530)
HUGE_SIDE_PX, TILE_PX = 20_000, 512


def decode_image(path):
    image = open_image(path)
    return image, Image.fromarray(image.read())


def benchmark_ink(nlbin, paths):
    method, seconds, nlbin_seconds, megapixels = InkSegmenter(Options(device="cpu")), 0, 0, 0
    for image, pil_image in map(decode_image, paths):

        def segment_ink(image=image):
            overview = image.read(reduction=choose_reduction(image, OVERVIEW_PX))
            return method.segment(image, overview, [])

        seconds += measure_cpu_seconds(segment_ink)
        nlbin_seconds += measure_cpu_seconds(lambda pil_image=pil_image: nlbin(pil_image))
        megapixels += image.width * image.height / 1e6
    print_comparison(
        "ink, a megapixel of the contests",
        seconds / megapixels,
        "nlbin",
        nlbin_seconds / megapixels,
    )


def benchmark_masters(nlbin, source, directory):
    """Time a master with the strokes of a 600 dpi capture, and one too fine to downsample."""
    analyse, rgb = segmentation.load(Options(device="cpu")), open_image(source).read()
    for name, zoom in (("600 dpi strokes", 2), ("300 dpi strokes", 1)):
        tile = cv2.resize(rgb, None, None, zoom, zoom, cv2.INTER_CUBIC)
        padding = [
            (0, side - tile_side)
            for side, tile_side in zip(MASTER_SIZE[::-1], tile.shape, strict=False)
        ]
        tifffile.imwrite(directory / "master.tif", np.pad(tile, [*padding, (0, 0)], "wrap"))
        image, pil_image = decode_image(directory / "master.tif")
        seconds = measure_cpu_seconds(lambda image=image: analyse(image))
        nlbin_seconds = measure_cpu_seconds(lambda pil_image=pil_image: nlbin(pil_image))
        print_comparison(f"three masks of 32 megapixels, {name}", seconds, "nlbin", nlbin_seconds)


def benchmark_huge_image(source, directory):
    tile = cv2.resize(open_image(source).read()[:256, :256], (TILE_PX, TILE_PX))
    tiles = (tile for _ in range((-(-HUGE_SIDE_PX // TILE_PX)) ** 2))
    shape, path = (HUGE_SIDE_PX, HUGE_SIDE_PX, 3), directory / "huge.tif"
    tifffile.imwrite(path, tiles, shape=shape, dtype=np.uint8, tile=(TILE_PX, TILE_PX))
    cost = run_cli("detect", path, "--only", "segmentation", "--out", directory / "results")
    print(f"400 megapixels: {cost.cpu_seconds:.0f} s, {cost.peak_mb:.0f} MB at most")


def main(parts):
    from kraken.binarization import nlbin

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    data = get_reference_data() / "ink"
    source = sorted((data / "dibco2014" / "images").iterdir())[0]
    with tempfile.TemporaryDirectory() as directory:
        if "huge" in parts:  # first, as a child's peak starts from its parent's
            benchmark_huge_image(source, Path(directory))
        if "ink" in parts:
            benchmark_ink(nlbin, sorted(data.glob("dibco201[69]*/images/*")))
        if "masters" in parts:
            benchmark_masters(nlbin, source, Path(directory))


if __name__ == "__main__":
    main(sys.argv[1:] or ["huge", "ink", "masters"])
