"""The report, opened from disk in Chromium. Every test also fails on an error or a request."""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from archivetool.api.index import update_index
from archivetool.api.report import write_report
from archivetool.batch.summary import ObjectFailure, Summary
from archivetool.records.base import Note
from archivetool.records.layers import LayerClass, Layers
from archivetool.records.watermarks import Watermark, Watermarks
from archivetool.reporting.site import overview
from archivetool.reporting.site.pages import get_page_path
from archivetool.storage.result_store import ResultStore
from tests.reporting.corrections import read_corrections
from tests.reporting.sidecar_factories import MARKUP_TEXT, make_sheet_sidecar

SAMPLES = Path(__file__).parents[2] / "sample_data" / "sheets"


def open_object(page, store, object_id):
    page.goto((store.root / "report" / get_page_path(object_id)).as_uri())


def follow_link(page, link):
    with page.expect_navigation(wait_until="load"):
        page.click(link)


def get_screen_point(page, x, y):
    script = "([x, y]) => new DOMPoint(x, y).matrixTransform(viewer.getScreenCTM()).toJSON()"
    point = page.evaluate(script, [float(x), float(y)])
    return point["x"], point["y"]


def read_colour(page, x, y):
    left, top = get_screen_point(page, x, y)
    screenshot = page.screenshot(clip={"x": left, "y": top, "width": 1, "height": 1})
    return Image.open(io.BytesIO(screenshot)).getpixel((0, 0))[:3]


def drag_pointer(page, start, end):
    page.mouse.move(*get_screen_point(page, *start))
    page.mouse.down()
    page.mouse.move(*get_screen_point(page, *end), steps=2)
    page.mouse.up()


def download_corrections(page, path):
    page.click("#edit-count")
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(path)
    page.click("#edit-count")
    return path


def test_every_page_shows_user_text_unchanged(page, store):
    flagged = make_sheet_sidecar("prints/doubtful.tif", (24, 49, 25))
    flagged.chain_lines.needs_review = [Note(code="line_missing", message="<b>A gap</b>")]
    mark = {"box": (10, 10, 90, 90), "confidence": 0.9, "width_px": 80, "height_px": 80}
    marks = [Watermark(**mark, wires="M10 10 90 90", wire_confidences=[0.9])]
    flagged.watermarks = Watermarks(marks=marks)
    store.write(flagged)
    failure = ObjectFailure(id="prints/<img src=x>.tif", code="unreadable", message="It is empty")
    last_run = Summary(started="2026-01-02T03:04:05+00:00", failures=[failure])
    (store.state / "last-run.json").write_text(last_run.model_dump_json())
    page.goto(write_report(store.root).as_uri())
    tiles = [" ".join(text.split()) for text in page.locator(".tiles a").all_inner_texts()]
    assert {"5 objects", "4 with chain lines", "2 to review", "1 failed"} <= set(tiles)
    assert failure.id in page.inner_text("main") and page.locator(".plot svg a").count() == 3

    follow_link(page, "nav >> text=To review")
    assert page.locator(".concern").all_inner_texts() == ["<b>A gap</b>", "It is empty"]
    page.select_option("[name=only]", "failed")
    assert page.locator(".card b").all_inner_texts() == [failure.id]

    follow_link(page, "nav >> text=Gallery")
    assert {MARKUP_TEXT, "=1+1, é?.tif"} <= set(page.locator(".card b").all_inner_texts())
    page.fill("[name=q]", "durer BOOK")
    follow_link(page, ".card")
    assert page.inner_text("h1") == MARKUP_TEXT and page.title().startswith(MARKUP_TEXT)
    assert {"=1+1", "Dürer\\x1b[31m"} <= set(page.locator("dd").all_inner_texts())
    assert not page.locator("a[href^=javascript]").count()
    follow_link(page, "text=Back to the list")
    assert page.inner_text("#count") == "1 of 5"
    page.fill("[name=q]", "")
    page.select_option("[name=only]", "watermarks")
    assert page.locator(".card b").all_inner_texts() == ["doubtful.tif"]
    follow_link(page, "nav >> text=Moldmates")
    assert "No two sheets agree" in page.inner_text("main")


def test_overlays_toggle_and_the_image_zooms(page, store):
    write_report(store.root, groups=False)
    open_object(page, store, "book/a/1")
    for overlay in ("lines", "pages", "ornaments"):
        assert page.is_visible(f"#{overlay}")
        page.uncheck(f"[data-overlay={overlay}]")
        assert not page.is_visible(f"#{overlay}")
    blank = read_colour(page, 450, 400)
    page.check("text=Ink")
    samples = (read_colour(page, 450, 400) for _ in range(50))  # until the mask has loaded
    assert any(blue > red + 80 for red, _, blue in samples)
    assert read_colour(page, 350, 400) == blank
    anchor, other = get_screen_point(page, 200, 200), get_screen_point(page, 300, 200)
    page.mouse.move(*anchor)
    page.mouse.wheel(0, -120)
    page.wait_for_function("() => zoom > 1")
    assert get_screen_point(page, 200, 200) == pytest.approx(anchor, abs=1)
    assert get_screen_point(page, 300, 200)[0] > other[0] + 20


def test_a_cubes_classes_are_shown_in_their_colours(page, store):
    cube = make_sheet_sidecar("cubes/drawing.hdr")
    classes = [LayerClass(id=1, name="paper", colour="#ffffff")]
    classes.append(LayerClass(id=2, name="<chalk>", colour="#d53c00", share=0.5))
    cube.chain_lines, cube.layers = None, Layers(classes=classes, map="layers.png")
    ids = np.tile(np.repeat(np.uint8([1, 2]), 500), (800, 1))
    store.write(cube, {"layers": {"layers.png": Image.fromarray(ids).save}})
    write_report(store.root, groups=False)
    open_object(page, store, cube.id)
    page.check("text=All classes")
    samples = (read_colour(page, 750, 400) for _ in range(50))
    assert any(red > blue + 150 for red, _, blue in samples)
    assert min(read_colour(page, 250, 400)) > 240 and "<chalk>" in page.inner_text("aside")


def test_a_long_gallery_is_paginated_sorted_and_updated(page, tmp_path, monkeypatch):
    monkeypatch.setattr(overview, "MAX_SCATTER_POINTS", 100)
    store = ResultStore(tmp_path)
    for number in range(1, 131):
        sidecar = make_sheet_sidecar(f"{number}.tif", (35 - number / 10,), laid=10 + number % 9)
        Path(store.get_sidecar_path(sidecar.id)).write_text(sidecar.model_dump_json())
    gallery = write_report(tmp_path, groups=False).with_name("gallery.html").as_uri()
    page.goto(gallery)
    page.click("#next")
    assert page.locator(".card").count() == 60 and page.inner_text(".card b") == "61.tif"
    page.select_option("[name=sort]", "spacing")
    follow_link(page, ".card")
    follow_link(page, "text=Next ›")  # noqa: RUF001
    assert page.inner_text("h1") == "129.tif"
    unchanged_page, removed_page = (
        tmp_path / "report" / get_page_path(name) for name in ("1.tif", "2.tif")
    )
    modified_ns = unchanged_page.stat().st_mtime_ns
    (tmp_path / "2.tif.json").unlink()
    store.write(make_sheet_sidecar("3.tif", (33.3,)))
    write_report(tmp_path, groups=False)
    assert unchanged_page.stat().st_mtime_ns == modified_ns and not removed_page.exists()
    assert "33.3 mm" in (tmp_path / "report" / get_page_path("3.tif")).read_text()


def test_a_new_moldmate_updates_the_pages_of_unchanged_objects(page, tmp_path):
    intervals = (25.3, 22.9, 27.8, 25.1, 23.2, 27.0, 24.6)
    (store := ResultStore(tmp_path / "results")).write(make_sheet_sidecar("a.tif", intervals))
    write_report(store.root)
    (table := tmp_path / "t.csv").write_text(f"id,intervals_mm\nb,{' '.join(map(str, intervals))}")
    update_index(store.root, table)
    write_report(store.root)
    open_object(page, store, "a.tif")
    follow_link(page, "text=Group 1")
    assert page.inner_text("main").count("25.3 22.9 27.8") == 2


def test_edits_to_several_objects_download_as_one_table(page, store, tmp_path):
    write_report(store.root, groups=False)
    open_object(page, store, "=1+1, é?.tif")
    page.click("#edit")
    for x in (99.5, 263.5, 511.5, 719.5):
        page.mouse.click(*get_screen_point(page, x, 300))
        page.keyboard.press("Delete")
    page.frame(url=re.compile("edits.html")).wait_for_function(
        "() => readEdits()[0]?.lines.length === 0"
    )
    page.reload()
    page.wait_for_selector("#editor")
    assert not page.locator("[data-line]").count()

    open_object(page, store, "book/a/1")
    page.click("#edit")
    drag_pointer(page, (99.5, 300), (299.5, 300))
    assert "lie on each other" in page.inner_text("#problem")
    page.click("#undo")
    drag_pointer(page, (99.5, 749.5), (120, 700))
    page.mouse.click(*get_screen_point(page, 299.5, 300))
    page.keyboard.press("Shift+ArrowRight")
    page.click("#add")
    page.mouse.click(*get_screen_point(page, 900, 400))
    read = read_corrections(store, download_corrections(page, tmp_path / "table.csv"))
    with (tmp_path / "table.csv").open(encoding="utf-8") as table:
        hashes = {row["sha256"] for row in csv.DictReader(table)}
    assert hashes == {store.read(object_id).source.sha256 for object_id in read}
    assert read.keys() == {"=1+1, é?.tif", "book/a/1"} and read["=1+1, é?.tif"] == ()
    expected = [(99.5, 49.5, 120, 700), *((x, 49.5, x, 749.5) for x in (309.5, 519.5, 713.5, 900))]
    assert np.array(read["book/a/1"]) == pytest.approx(np.array(expected), abs=1.5)


def test_a_correction_reaches_the_sidecar_and_match_and_survives_force(page, cli, tmp_path):
    def find_best_match():
        answer = json.loads(cli("match", store.root, "letters/<b>1 #?.jpg", "--json").stdout)
        return answer["matches"][0]

    (tmp_path / "letters").mkdir()
    shutil.copy(SAMPLES / "letter-1.jpg", tmp_path / "letters" / "<b>1 #?.jpg")
    shutil.copy(SAMPLES / "letter-2.jpg", tmp_path / "letters" / "2.jpg")
    store = ResultStore(tmp_path / "out")
    scan = ["scan", tmp_path / "letters", "--out", store.root, "--only", "chain-lines"]
    cli(*scan, "--workers", 1)
    before, detected = find_best_match(), store.read("letters/2.jpg").chain_lines
    page.goto(Path(cli("report", store.root).stdout.strip()).as_uri())
    follow_link(page, ".tiles >> text=moldmate group")
    follow_link(page, ".card")
    sizes = page.evaluate(
        "[...document.images].map((image) => [image.naturalWidth, image.naturalHeight])"
    )
    assert len(sizes) == 4 and sizes[0] == sizes[1] and min(sizes[0]) > 300
    follow_link(page, "figcaption >> text=2.jpg")
    page.select_option("#view", label="Paper only")

    page.click("#edit")
    midpoints = [np.add(line.start, line.end) / 2 for line in detected.lines]
    drag_pointer(page, midpoints[2], midpoints[2] + (20, 0))
    page.mouse.click(*get_screen_point(page, *midpoints[-1]))
    page.click("#delete")
    page.click("#add")
    drag_pointer(
        page, *(np.add(end, (-50, 0)) for end in (detected.lines[-1].start, detected.lines[-1].end))
    )
    displayed_intervals = page.locator("#lines text:not(.ordinal)").all_text_contents()
    cli(
        *scan,
        "--workers",
        1,
        "--corrections",
        download_corrections(page, tmp_path / "corrections.csv"),
    )

    corrected = store.read("letters/2.jpg").chain_lines
    interval_changes = np.subtract(corrected.intervals_px, detected.intervals_px)
    assert corrected.corrected and interval_changes == pytest.approx([0, 20, -20, 0, -50], abs=3)
    assert corrected.intervals_mm == pytest.approx(
        [float(label.strip("~ m")) for label in displayed_intervals], abs=0.11
    )
    assert (after := find_best_match())["score"] < before["score"] - 3
    cli(*scan, "--workers", 1, "--force", "--include", "2.jpg")
    assert store.read("letters/2.jpg").chain_lines == corrected and find_best_match() == after
