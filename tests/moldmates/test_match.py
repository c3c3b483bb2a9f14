import csv
import io
import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import archivetool
from archivetool.errors import UsageError
from archivetool.reporting.aligned_papers import load_aligned_papers
from archivetool.storage.result_store import ResultStore


def test_json_by_id_needs_no_torch(scanned, cli, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    process = cli("match", scanned, "sheets/a-0.jpg", "c-0", "blank.jpg", "--json", "--top", "3")
    assert (
        "numpy" in process.stderr and "torch" not in process.stderr and "cv2" not in process.stderr
    )
    matched, unmatched, blank = map(json.loads, process.stdout.splitlines())
    assert [answer["verdict"] for answer in (matched, unmatched, blank)] == [
        "candidates",
        "no_match",
        "no_lines",
    ]
    assert [answer["same_sheet"] for answer in matched["matches"]] == [True, False, False]
    assert matched["message"].startswith("2 of 5 sheet(s)")
    assert (unmatched["query"], blank["matches"]) == ("sheets/c-0.jpg", [])
    assert blank["coverage"] == {
        "objects": 9,
        "with_lines": 8,
        "with_scale": 8,
        "with_fingerprint": 8,
        "with_watermark": 0,
        "tracings": 0,
    }


def test_another_view_of_the_sheet_is_no_moldmate(scanned, cli):
    first, _, best, *_ = cli("match", scanned, "d-recto.jpg").stdout.splitlines()
    assert "No moldmate found" in first
    assert "d-verso.jpg" in best and "same_sheet" in best


def test_an_image_is_matched_and_drawn_and_nothing_else_is_written(scanned, tmp_path, cli):
    archivetool.match(scanned, "a-0")
    before = {path: path.stat().st_mtime_ns for path in scanned.rglob("*")}
    shutil.copy(scanned.parent / "sheets" / "a-1.jpg", tmp_path / "new $1$.jpg")
    process = cli("match", scanned, "new $1$.jpg", "--json", "--plot", "plot.png", cwd=tmp_path)
    best, second = json.loads(process.stdout)["matches"][:2]
    assert (best["id"], best["same_sheet"], best["flip"]) == ("sheets/a-1.jpg", True, "none")
    assert second["id"].startswith("sheets/a-") and not second["same_sheet"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new $1$.jpg", "plot.png"]
    assert {path: path.stat().st_mtime_ns for path in scanned.rglob("*")} == before


def test_paper_images_are_laid_on_each_other(scanned):
    (answer,) = archivetool.match(scanned, "a-1", top=3)
    papers = load_aligned_papers(
        ResultStore(scanned), answer.query, [(m.id, m) for m in answer.matches]
    )
    assert {match.flip for match in answer.matches} != {"none"}
    # Each sheet has its own fibres, so only the brightest marks, the wires, are compared.
    wires = [
        (cv2.GaussianBlur(np.where(paper == 255, 128, paper), (0, 0), 2) - np.float32(155)).clip(0)
        for paper in papers
    ]
    radius_px = 160  # more than an interval
    for other in wires[1:]:
        fits = cv2.matchTemplate(np.pad(wires[0], radius_px), other, cv2.TM_CCORR_NORMED)
        assert np.abs(np.subtract(cv2.minMaxLoc(fits)[3], radius_px)).max() <= 4  # under 1 mm


def test_one_collection_against_another(scanned, tmp_path, added, cli):
    results = shutil.copytree(scanned, tmp_path / "results")
    intervals = ResultStore(results).read("sheets/c-0.jpg").chain_lines.intervals_mm
    added(f"id,intervals_mm\n=c,{' '.join(map(str, intervals))}\nx,25 24\n", name="notes.csv")
    process = cli("match", results, "--from", "notes", "--against", "sheets", "--csv", "--top", "1")
    rows = list(csv.DictReader(io.StringIO(process.stdout)))
    assert [row["query"] for row in rows] == ["'=c", "x"]
    assert (rows[0]["id"], rows[0]["searched_with_lines"]) == ("sheets/c-0.jpg", "8")
    assert "2 object(s): 2 with usable chain lines" in process.stderr
    cli("match", results, "=c", "--plot", tmp_path / "plot.png")
    assert Image.open(tmp_path / "plot.png").width > 1000
    with pytest.raises(UsageError, match="known: notes, sheets"):
        archivetool.match(results, against="prints")


def test_wrong_queries_and_plots_are_refused(scanned, tmp_path, cli):
    for query in ("nothing", "elsewhere/sheets/a-0.jpg"):
        with pytest.raises(UsageError, match="neither an id"):
            archivetool.match(scanned, query)
    Image.new("L", (4, 4)).save(master := tmp_path / "master.png")
    assert "not an earlier plot" in cli("match", scanned, "a-0", "--plot", master, expect=2).stderr
    assert "--all" in cli("match", scanned, expect=2).stderr


def test_a_dpi_is_used_or_refused(scanned, monkeypatch):
    for queries in (["sheets/a-1.jpg"], []):
        with pytest.raises(UsageError, match="--dpi applies to image files"):
            archivetool.match(scanned, *queries, dpi=300)
    monkeypatch.chdir(scanned.parent)  # where the id is also the master's path
    dpi = ResultStore(scanned).read("sheets/a-1.jpg").source.px_per_mm * 25.4
    (answer,) = archivetool.match(scanned, "sheets/a-1.jpg", dpi=dpi * 1.1)
    assert answer.matches[0].size_ratio == pytest.approx(1.1, abs=0.01)
