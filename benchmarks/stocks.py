"""Changes of paper stock found in simulated books of 100 leaves, one page a leaf.

python benchmarks/stocks.py [BOOK_COUNT [CONTRAST...]]

Each page goes through a JPEG file and the laid-line measurement; the chain-line network is skipped.
"""

import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from archivetool.analyses.chain_lines.laid_spectrum import add_laid_lines
from archivetool.records.chain_lines import ChainLines
from archivetool.records.sidecar import Sidecar, Source
from archivetool.simulation.books import PX_PER_MM, generate_book, render_book
from archivetool.sources.images import open_image
from archivetool.stocks.pages import collect_volumes
from archivetool.stocks.volumes import analyse_volume

CONTRASTS = (0.0015, 0.0006)
"""The first gives peaks as significant as real library scans; the second needs pooling."""


def measure_page(pixels, object_id, directory):
    cv2.imwrite(str(path := directory / "page.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])
    with closing(open_image(path)) as image:
        add_laid_lines(record := ChainLines(lines=[]), image)
    size = {"width": image.width, "height": image.height}
    source = Source(uri=path.as_uri(), sha256=None, px_per_mm=PX_PER_MM, **size)
    return Sidecar(id=object_id, source=source, chain_lines=record)


def score_book(book, volume):
    offsets = [
        [abs(change.leaf - 1 - index) for change in volume.changes] for index in book.change_indices
    ]
    found_count = sum(min(row, default=2) <= 1 for row in offsets)
    is_cancel_found = book.cancel_index + 1 in volume.odd_leaves
    return Counter(leaf.evidence for leaf in volume.leaves) + Counter(
        changes=len(book.change_indices),
        within_one_leaf=found_count,
        false_changes=len(volume.changes) - found_count,
        cancels_found=is_cancel_found,
        false_odd_leaves=len(volume.odd_leaves) - is_cancel_found,
    )


def measure_book(seed, contrast, directory):
    rng = np.random.default_rng(seed)
    book = generate_book(rng)
    pages = enumerate(render_book(rng, book, contrast))
    return book, [measure_page(pixels, f"book/{n}.jpg", directory) for n, pixels in pages]


def main(book_count="5", *contrasts):
    with tempfile.TemporaryDirectory() as directory:
        for contrast in map(float, contrasts or CONTRASTS):
            totals = Counter()
            for seed in range(int(book_count)):
                book, sidecars = measure_book(seed, contrast, Path(directory))
                totals += score_book(book, analyse_volume(*collect_volumes(sidecars)))
            print(f"{book_count} books, contrast {contrast:.2%}: {dict(totals)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
