"""Ink scores on the contest years that no shipped weights are trained on.

Arguments choose among `original`, `inverted`, `half`, `double` and `unsupervised`. With none, all
run. Resized pages are scored against masks that are resized in the same way.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import get_reference_data

import archivetool
from archivetool.storage.result_store import ResultStore
from archivetool.training.evaluation.segmentation import evaluate_ink
from archivetool.training.labels import list_files
from archivetool.training.reference import SCORED_INK_SETS

VARIANTS = ("original", "inverted", "half", "double", "unsupervised")
ZOOMS = {"half": (0.5, cv2.INTER_AREA), "double": (2, cv2.INTER_CUBIC)}


def score_ink_set(directory, **options):
    """Return the metrics of `directory`/images against `directory`/truth."""
    with tempfile.TemporaryDirectory() as out:
        for path in list_files(directory / "images"):
            archivetool.detect(path, out=out, only="segmentation", previews=False, **options)
        return evaluate_ink(ResultStore.open_existing(Path(out)), directory / "truth")


def write_variant(source_directory, output_directory, variant):
    for path in source_directory.glob("*/*"):
        pixels = cv2.imread(str(path))
        if variant in ZOOMS:
            zoom, method = ZOOMS[variant]
            pixels = cv2.resize(pixels, None, None, zoom, zoom, method)
        if path.parent.name == "truth":
            pixels = (pixels[..., 0] > 127) * np.uint8(255)
        elif variant == "inverted":
            pixels = ~pixels
        (directory := output_directory / path.parent.name).mkdir(exist_ok=True)
        cv2.imwrite(str(directory / f"{path.stem}.png"), pixels)


if __name__ == "__main__":
    for variant in sys.argv[1:] or VARIANTS:
        method = "unsupervised" if variant == "unsupervised" else "trained"
        for name in SCORED_INK_SETS:
            with tempfile.TemporaryDirectory() as scratch:
                write_variant(get_reference_data() / "ink" / name, Path(scratch), variant)
                print(name, variant, score_ink_set(Path(scratch), method=method), flush=True)
