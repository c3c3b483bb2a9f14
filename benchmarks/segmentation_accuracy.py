"""Scores of pages and ornaments on the reference data that no shipped model was trained on.

The arguments choose among `trained`, `unsupervised` and `letters`; with none, all run.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from common import get_reference_data

import archivetool
from archivetool.storage.result_store import ResultStore
from archivetool.training.evaluation.segmentation import evaluate_layout
from archivetool.training.labels import list_files
from archivetool.training.reference import is_held_out, list_layout_pages

LAYOUT_SETS = {
    "public outlines": lambda path, labels: labels["page_labels"] == "public",
    "model-labelled outlines": lambda path, labels: labels["page_labels"] == "model",
    "held-out books": lambda path, labels: is_held_out(path.parent.name),
}
SETS_WITHOUT_ORNAMENTS = ("chain-lines/traced", "chain-lines/other", "ink/dibco2016")


def score_layout(data_directory, method):
    for name, is_member in LAYOUT_SETS.items():
        with tempfile.TemporaryDirectory() as scratch:
            results, labels_directory = Path(scratch, "results"), Path(scratch, "labels")
            labels_directory.mkdir()
            for index, (path, labels) in enumerate(list_layout_pages(data_directory)):
                if is_member(path, labels):
                    relative_path = path.relative_to(data_directory / "layout/images")
                    label_path = (
                        data_directory / "layout/truth" / relative_path.with_suffix(".json")
                    )
                    shutil.copy(label_path, labels_directory / f"{index}.json")
                    image_path = shutil.copy(path, Path(scratch, f"{index}.jpg"))
                    archivetool.detect(
                        image_path, results, only="segmentation", previews=False, method=method
                    )
            print(
                method, name, evaluate_layout(ResultStore.open_existing(results), labels_directory)
            )


def count_false_ornaments(data_directory):
    """Print the real letters and bare sheets on which an ornament is reported."""
    paths = [
        path
        for name in SETS_WITHOUT_ORNAMENTS
        for path in list_files(data_directory / name / "images")
    ]
    with tempfile.TemporaryDirectory() as results:
        sidecars = [archivetool.detect(path, results, only="segmentation") for path in paths]
    ids = [sidecar.id for sidecar in sidecars if sidecar.segmentation.ornaments]
    print(f"ornaments on {len(ids)} of {len(paths)} letters and bare sheets:", *ids)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["trained", "letters", "unsupervised"]:
        if part == "letters":
            count_false_ornaments(get_reference_data())
        else:
            score_layout(get_reference_data(), part)
