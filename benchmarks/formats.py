"""Image formats: accuracy through PDF and HEIC, the memory for a long PDF, and decoding speed.

python benchmarks/formats.py [accuracy] [long-pdf] [speed]
"""

import json
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from common import get_reference_data, measure_cpu_seconds, print_comparison, run_cli, run_process
from PIL import Image

from archivetool.sources.images import open_image
from archivetool.storage.result_store import ResultStore

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.sources.writers import build_scan_page, write_heic, write_pdf

SCAN_OPTIONS = ("--only", "chain-lines", "--no-previews", "--workers", 1)
LONG_PDF_PAGES = 2000
READ_PAGES = """
import sys, pathlib
from archivetool.sources.images import count_pages, open_image
path = pathlib.Path(sys.argv[1])
for page in range(1, count_pages(path) + 1):
    open_image(path, page).read()
"""


def build_jpeg_page(path):
    """Return a PDF page that embeds the JPEG file `path` unchanged."""
    with Image.open(path) as image:
        pixels, dpi = np.asarray(image), image.info["dpi"][0]
    return build_scan_page(pixels, dpi, codec="DCTDecode", edit_stream=lambda _: path.read_bytes())


def measure_accuracy(directory):
    data = get_reference_data() / "chain-lines/traced"
    paths, masters = sorted((data / "images").iterdir()), directory / "masters"
    masters.mkdir()
    write_pdf(masters / "all.pdf", list(map(build_jpeg_page, paths)))
    for path in paths:
        (masters / path.name).symlink_to(path)
        with Image.open(path) as image:
            write_heic(masters / f"{path.stem}.heic", np.asarray(image), image.info["dpi"][0])
    run_cli("scan", masters, "--out", directory / "out", *SCAN_OPTIONS)
    store = ResultStore(directory / "out")
    names_by_format = {
        "files": [path.name for path in paths],
        "PDF": [f"all.pdf.p{page:04}" for page in range(1, len(paths) + 1)],
        "HEIC": [f"{path.stem}.heic" for path in paths],
    }
    for format_name, names in names_by_format.items():
        (results := directory / format_name).mkdir()
        for path, name in zip(paths, names, strict=True):
            sidecar = store.read(f"masters/{name}")
            (results / f"{path.name}.json").write_text(sidecar.model_dump_json())
        scorer = data.parents[2] / "tools/score.py"
        output = subprocess.check_output([sys.executable, scorer, "chain-lines", data, results])
        print(format_name, json.loads(output), flush=True)


def measure_long_pdf(directory):
    """Decode every page of a large PDF. Then scan one of tiny pages twice."""
    page = build_jpeg_page(min((get_reference_data() / "chain-lines/traced/images").iterdir()))
    for page_count in (1, LONG_PDF_PAGES):
        path = write_pdf(directory / f"{page_count}.pdf", [page] * page_count)
        cost = run_process(sys.executable, "-c", READ_PAGES, path)
        print(
            f"decoding {page_count} page(s), {path.stat().st_size / 1e6:.0f} MB:", cost, flush=True
        )
    page = build_scan_page(np.full((10, 10), 200, np.uint8), 100)
    for page_count in (1, LONG_PDF_PAGES):
        path = write_pdf(directory / f"tiny-{page_count}.pdf", [page] * page_count)
        for name in ("scan", "rescan"):
            cost = run_cli("scan", path, "--out", directory / f"out-{page_count}", *SCAN_OPTIONS)
            print(f"{name} of {page_count} tiny page(s):", cost, flush=True)


def measure_speed(directory):
    """Time a 12-megapixel colour image against its library's plain decoding."""
    source = min((get_reference_data() / "laid-paper/images").glob("bpt*"))
    pixels = cv2.resize(cv2.imread(str(source)), (3000, 4000))
    Image.fromarray(pixels).save(jpeg := directory / "x.jpg", quality=90)
    for compression in ("lzw", "jpeg"):
        tifffile.imwrite(
            directory / f"{compression}.tif", pixels, compression=compression, tile=(512, 512)
        )
    profile, srgb = imagecodecs.cms_profile("adobergb"), imagecodecs.cms_profile("srgb")
    for bit_depth, samples in ((8, pixels), (16, pixels * np.uint16(257))):
        tifffile.imwrite(directory / f"{bit_depth}.tif", samples, iccprofile=profile)
    write_pdf(directory / "x.pdf", [build_scan_page(pixels, 300, codec="DCTDecode")])

    def decode_with_pillow(_):
        return np.asarray(Image.open(jpeg))

    def convert_with_little_cms(path):
        return imagecodecs.cms_transform(tifffile.imread(path), profile, srgb)

    def read_image(path):
        with closing(open_image(path)) as image:
            return image.read()

    for job, name, peer, read_with_peer in (
        ("JPEG", "x.jpg", "Pillow", decode_with_pillow),
        ("LZW TIFF", "lzw.tif", "tifffile", tifffile.imread),
        ("JPEG TIFF", "jpeg.tif", "tifffile", tifffile.imread),
        ("Adobe RGB TIFF, 8 bits", "8.tif", "tifffile and Little CMS", convert_with_little_cms),
        ("Adobe RGB TIFF, 16 bits", "16.tif", "tifffile and Little CMS", convert_with_little_cms),
        ("PDF page", "x.pdf", "Pillow, on a JPEG file", decode_with_pillow),
    ):
        seconds, peer_seconds = (
            measure_cpu_seconds(partial(read, directory / name), 3)
            for read in (read_image, read_with_peer)
        )
        print_comparison(job, seconds, peer, peer_seconds)


if __name__ == "__main__":
    parts = {"accuracy": measure_accuracy, "long-pdf": measure_long_pdf, "speed": measure_speed}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary_directory:
            parts[part](Path(temporary_directory))
