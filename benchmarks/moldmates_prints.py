"""Impressions of one real woodcut or page of type on simulated papers: is ink taken for wires?

python benchmarks/moldmates_prints.py [FOLDER]    FOLDER keeps the scans for another run
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from common import get_reference_data
from PIL import Image

import archivetool
from archivetool.analyses.chain_lines.geometry import fit_segment
from archivetool.moldmates.search import MAX_CANDIDATE_EXPECTED_COUNT, MIN_CANDIDATE_SCORE
from archivetool.simulation.paper.light_table import render_backlit_sheet
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.structure import View
from tests.moldmates.simulated import get_mould_id, write_lines

MOULDS, SIZE_MM = 6, np.array([170, 140])


def list_ink_images():
    """Each with its kind, and its height in mm."""
    woodcuts = sorted((get_reference_data() / "woodcuts").glob("*.jpg"))
    pages = sorted((get_reference_data() / "layout/images/gallicorpora-imprime-16e").rglob("*.jpg"))
    yield from (("woodcut", path, 280) for path in woodcuts)
    yield from (("type", path, 210) for path in pages[:: len(pages) // 3][:3])


def simulate_impressions(rng, directory, ink, height_mm):
    """Two sheets each of moulds so alike that the print falls on as many wires."""
    directory.mkdir(parents=True)
    first, lines = Mould.random(rng), []
    clear = (ink / np.quantile(ink, 0.8)).clip(0, 1).astype(np.float32)
    for number, mould in enumerate(first.create_twin(rng) for _ in range(MOULDS)):
        for name in (f"{number}-0.jpg", f"{number}-1.jpg"):
            px_per_mm = rng.uniform(4.3, 5.1)
            shape = tuple((SIZE_MM * px_per_mm).astype(int))
            view = View(shape, px_per_mm, rng.normal(0, 0.7), rng.uniform(-20, 20, 2))
            sheet = render_backlit_sheet(rng, mould, view, ink=0)
            zoom, centre = height_mm * px_per_mm / len(ink), np.divide(ink.shape[::-1], 2)
            matrix = cv2.getRotationMatrix2D(tuple(centre), rng.normal(0, 0.6), zoom)
            matrix[:, 2] += np.divide(shape[::-1], 2) - centre + rng.uniform(-8, 8, 2) * px_per_mm
            blurred = cv2.GaussianBlur(clear, (0, 0), 0.5 / zoom)
            light = 0.08 + 0.92 * cv2.warpAffine(blurred, matrix, shape[::-1], borderValue=1) ** 1.3
            picture = Image.fromarray((sheet.pixels * light).astype(np.uint8))
            picture.save(directory / name, quality=92, dpi=(25.4 * px_per_mm,) * 2)
            whole = (line for line in sheet.lines if len(line) > shape[0] / 10)
            lines += [(name, *fit_segment(line).ravel().tolist()) for line in whole]
    return write_lines(directory.parent / "lines.csv", lines)


def main(directory):
    rng, pairs, candidates = np.random.default_rng(21), Counter(), Counter()
    for number, (kind, path, height_mm) in enumerate(list_ink_images()):
        sheets, results = directory / f"{number}/sheets", directory / f"{number}/results"
        if not results.exists():
            lines = simulate_impressions(
                rng, sheets, cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), height_mm
            )
            options = {"only": ["chain-lines"], "previews": False, "workers": 1}
            archivetool.scan(sheets, results, corrections=lines, **options)
        for answer in archivetool.match(results, top=2 * MOULDS):
            for match in answer.matches:
                mates = get_mould_id(match.id) == get_mould_id(answer.query)
                passes = (
                    match.score >= MIN_CANDIDATE_SCORE
                    and match.expected_by_chance <= MAX_CANDIDATE_EXPECTED_COUNT
                )
                pairs[kind, mates] += 1
                candidates[kind, mates] += passes
    for kind, mates in sorted(pairs):
        result = f"{candidates[kind, mates]} of {pairs[kind, mates]}"
        print(
            f"{kind} on {'one mould' if mates else 'two moulds'}: {result} matches are candidates"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
