"""Corrections, reflected views, the sheet's size and names, through the API."""

import shutil
from functools import partial

import cv2
import numpy as np
import pytest
from PIL import Image

import archivetool
from archivetool.errors import UsageError
from archivetool.simulation.paper.surface_marks import draw_hatching
from tests.rulers import KINDS, simulate_ruler_capture
from tests.sheets import compute_max_offset_px, save_sheet, simulate_sheet


@pytest.fixture
def detect(tmp_path):
    return partial(archivetool.detect, out=tmp_path / "out", only="chain-lines")


def test_a_correction_is_kept_until_the_master_changes(detect, tmp_path):
    save_sheet(master := tmp_path / "a.png")
    detected = detect(master).chain_lines
    (table := tmp_path / "c.csv").write_text("file,x0,y0,x1,y1\na,200,0,200,500\na,100,500,100,0\n")
    detect(master, corrections=table)
    kept = detect(master, force=True).chain_lines
    assert (kept.corrected, kept.intervals_px, kept.intervals_mm) == (True, [100], [25.4])
    assert kept.lines[0].start == (100, 0)

    assert detect(shutil.copy(master, tmp_path / "renamed.png")).chain_lines.lines == kept.lines
    (typo := tmp_path / "typo.csv").write_text("file,x0,y0,x1,y1\na,3000,0,300,500\n")
    with pytest.raises(
        UsageError, match=r"typo\.csv, the rows for a\.png: a given line lies outside"
    ):
        detect(master, corrections=typo)
    assert detect(master).chain_lines == kept

    save_sheet(master, seed=1)
    outdated = detect(master, corrections=table).chain_lines
    assert not outdated.corrected
    assert outdated.intervals_px != detected.intervals_px
    assert outdated.needs_review[0].code == "correction_outdated"

    table.write_text("file,x0,y0,x1,y1\na.png,,,,\n")
    none = detect(master, corrections=table).chain_lines
    assert (none.corrected, none.lines, none.needs_review) == (True, [], [])


def test_a_reflected_view_takes_the_ink_out(detect, tmp_path):
    sheet = simulate_sheet(2, margin_mm=0)
    clear = 1 - draw_hatching(np.random.default_rng(0), sheet.pixels.shape, 5) / 290
    Image.fromarray((sheet.pixels * clear**0.8).astype(np.uint8)).save(tmp_path / "through.png")
    moved = cv2.warpAffine(
        230 * clear, np.array([[1, 0.01, 7], [-0.01, 1, -4]]), (600, 520), borderValue=230
    )
    Image.fromarray(moved.astype(np.uint8)).save(tmp_path / "front.png")
    (table := tmp_path / "m.csv").write_text(
        "file,sheet,light\nthrough,1,Transmitted\nfront,1,reflected\n"
    )

    def ink_left(sidecar):
        paper = np.asarray(Image.open(tmp_path / "out" / sidecar.chain_lines.paper))
        return abs(np.corrcoef(paper.ravel(), clear.ravel())[0, 1])

    alone = ink_left(detect(tmp_path / "through.png"))
    paired = detect(tmp_path / "through.png", metadata=table)
    assert paired.source.reflected_view.id == "front.png"
    assert ink_left(paired) < 0.6 * alone
    assert compute_max_offset_px(paired.chain_lines, sheet.lines[1:-1]) < 1.5
    assert detect(tmp_path / "through.png") == paired

    Image.fromarray(simulate_sheet(9).pixels).save(tmp_path / "front.png")
    notes = detect(tmp_path / "through.png", metadata=table).chain_lines.needs_review
    assert notes[-1].code == "reflected_view_unused"


def test_a_ruler_or_the_sheets_size_gives_millimetres(detect, tmp_path):
    Image.fromarray(simulate_ruler_capture(1, KINDS["mm"], 5)).save(
        tmp_path / "camera.jpg", dpi=(72, 72)
    )
    source = detect(tmp_path / "camera.jpg").source
    assert (source.scale_from, source.px_per_mm) == ("ruler", pytest.approx(5, rel=0.005))

    Image.fromarray(simulate_sheet(margin_mm=10).pixels).save(master := tmp_path / "whole.png")
    first = detect(master)
    sized = detect(master, sheet_mm="132.4x112.1")
    assert (first.source.px_per_mm, sized.source.scale_from) == (None, "option")
    assert sized.source.px_per_mm == pytest.approx(100 / 25.4, rel=0.005)
    assert sized.provenance == first.provenance
    paper = Image.open(tmp_path / "out" / sized.chain_lines.paper)
    assert paper.info["dpi"] == pytest.approx((100, 100), abs=1)


def test_two_files_of_one_name_never_overwrite_each_other(detect, tmp_path):
    for seed, store in enumerate("ab"):
        save_sheet(tmp_path / store / "1.png", seed, shape=(200, 200))
    detect(tmp_path / "a/1.png")
    with pytest.raises(UsageError, match="--name"):
        detect(tmp_path / "b/1.png")
    assert detect(tmp_path / "b/1.png", name="b").id == "b/1.png"
    moved = (tmp_path / "a").rename(tmp_path / "c") / "1.png"
    assert detect(moved).source.uri == moved.as_uri()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": "bindings"}, "the analyses are"),
        ({"method": "hough"}, "the methods are"),
        ({"dpi": -3}, "--dpi"),
        ({"sheet_mm": "310"}, "310x205"),
        ({"device": "cuda:99"}, "--device"),
        ({"name": "report"}, "keeps that name"),
        ({"weights": __file__}, "safetensors"),
    ],
)
def test_wrong_options_are_named(detect, tmp_path, options, message):
    save_sheet(tmp_path / "a.png", shape=(200, 200))
    with pytest.raises(UsageError, match=message):
        detect(tmp_path / "a.png", **options)
