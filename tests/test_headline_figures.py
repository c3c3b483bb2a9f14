"""The README's accuracy figures, measured again on the reference data with its own scorer."""

import json
import re
import subprocess
import sys
from pathlib import Path

import archivetool
from archivetool.training.reference import list_layout_pages

README = (Path(__file__).parent.parent / "README.md").read_text()
F1_MARGIN = 0.5
"""In points of F1 or FM. It covers the rounding and the precision of another CPU."""
INTERVAL_MARGIN_MM = 0.02
IOU_MARGIN = 0.005


def read_figure(pattern):
    return float(re.search(pattern, README)[1])


def scan_and_score(reference_data, directory, kind, analysis, output_directory):
    options = {"only": analysis, "previews": False, "workers": 1}
    assert not archivetool.scan(directory / "images", output_directory, **options).failures
    scorer = reference_data.parent / "tools/score.py"
    command = [sys.executable, scorer, kind, directory, output_directory / "images"]
    return json.loads(subprocess.check_output(command))


def test_chain_line_f1_and_interval_error(reference_data, tmp_path):
    directory = reference_data / "chain-lines/traced"
    scores = scan_and_score(reference_data, directory, "chain-lines", "chain-lines", tmp_path)
    assert scores["f1"] >= read_figure(r"backlit images \| F1 ([\d.]+)") - F1_MARGIN
    documented_error_mm = read_figure(r"mean interval error of ([\d.]+) mm")
    assert scores["interval_error_mm"] <= documented_error_mm + INTERVAL_MARGIN_MM


def test_false_chain_lines(reference_data, tmp_path):
    directory = reference_data / "chain-lines/none"
    scores = scan_and_score(reference_data, directory, "chain-lines", "chain-lines", tmp_path)
    assert scores["images_with_lines"] <= read_figure(r"that have none \| On (\d+)")


def test_ink_fm(reference_data, tmp_path):
    directory = reference_data / "ink/dibco2016"
    scores = scan_and_score(reference_data, directory, "ink", "segmentation", tmp_path)
    assert scores["fm"] >= read_figure(r"H-DIBCO 2016 \| FM ([\d.]+)") - F1_MARGIN


def test_page_iou(reference_data, tmp_path):
    for subdirectory in ("images", "truth"):
        (tmp_path / subdirectory).mkdir()
    for index, (path, labels) in enumerate(list_layout_pages(reference_data)):
        if labels["page"] and labels["page_labels"] == "public":
            (tmp_path / f"images/{index}.jpg").write_bytes(path.read_bytes())
            (tmp_path / f"truth/{index}.json").write_text(json.dumps(labels))
    scores = scan_and_score(reference_data, tmp_path, "layout", "segmentation", tmp_path / "out")
    assert scores["page_iou_public"] >= read_figure(r"\| IoU ([\d.]+)") - IOU_MARGIN
