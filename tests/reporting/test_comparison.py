"""Nearest matches, the comparison page, and the watermark and volume pages, in Chromium."""

import pytest

from archivetool.api.match import match
from archivetool.api.report import write_report
from archivetool.moldmates.index_reader import load_index
from archivetool.records.watermarks import Watermarks
from archivetool.reporting.match_wording import list_evidence
from archivetool.reporting.site.pages import get_page_path
from archivetool.storage.result_store import ResultStore
from tests.reporting.sidecar_factories import (
    MARKUP_TEXT,
    MOULD_INTERVALS_MM,
    make_sheet_sidecar,
    make_watermark,
    write_paper_sidecar,
)

LINE_POSITIONS_SCRIPT = """(use) => {
    const path = document.querySelector(use.getAttribute("href")).getAttribute("d");
    const starts = path.split("M").slice(1).map((line) => line.split(" ").map(Number));
    return starts.map(([x, y]) => new DOMPoint(x, y).matrixTransform(use.getScreenCTM()).x);
}"""


@pytest.fixture
def mates(tmp_path):
    """`b.tif` is the mirror image of `a.tif`, with one more interval."""
    store = ResultStore(tmp_path)
    write_paper_sidecar(store, "a.tif", MOULD_INTERVALS_MM)
    write_paper_sidecar(store, "b.tif", (*MOULD_INTERVALS_MM, 26.1)[::-1])
    write_paper_sidecar(store, "unrelated.tif", (21, 30, 20, 31))
    store.write(make_sheet_sidecar("wove.tif", ()))
    return store


def follow_link(page, selector):
    with page.expect_navigation(wait_until="load"):
        page.click(selector)


def get_line_positions(page, role):
    use = page.locator(f".pair:visible .query-pane .{role} .chain-lines")
    return sorted(use.evaluate(LINE_POSITIONS_SCRIPT))


def test_a_comparison_aligns_the_lines_and_explains_the_evidence(page, mates):
    report = write_report(mates.root).parent
    page.goto((report / get_page_path("wove.tif")).as_uri())
    assert "no chain intervals or watermark" in page.inner_text("#matches")
    page.goto((report / get_page_path("a.tif")).as_uri())
    assert page.locator("#matches a").all_inner_texts() == ["b.tif", "unrelated.tif"]
    follow_link(page, "#matches .candidate a")

    positions = get_line_positions(page, "query")
    assert get_line_positions(page, "other")[:-1] == pytest.approx(positions, abs=0.5)
    rows = page.locator(".pair:visible .intervals tr")
    expected = [f"{interval:.1f}" for interval in MOULD_INTERVALS_MM]
    assert [rows.nth(row).locator("b").all_inner_texts() for row in (0, 1)] == [expected] * 2
    evidence = page.inner_text(".pair:visible .evidence")
    for text in ("Chain lines: agree", "Laid wires: not compared", "fits nearly as well"):
        assert text in evidence

    page.click("[aria-label='Zoom in']")
    zoomed = get_line_positions(page, "query")
    assert zoomed[1] - zoomed[0] == pytest.approx(1.6 * (positions[1] - positions[0]), rel=0.01)
    panes = page.locator(".pair:visible .panes svg").all()
    assert panes[0].get_attribute("viewBox") == panes[1].get_attribute("viewBox")
    page.click(".tabs a:has-text('unrelated.tif')")
    page.wait_for_selector(".pair:visible .evidence .inconclusive")


def test_evidence_that_disagrees_is_told_from_evidence_that_was_not_compared(mates):
    best, index = match(mates.root, "a.tif")[0].matches[0], load_index(mates)
    best.fingerprint_score = -2.5
    rows = list_evidence(best, index.find_sheet("a.tif"), index.find_sheet("b.tif"))
    assert [row.outcome for row in rows] == ["agree", "disagree", "not compared"]
    assert sum(row.score or 0 for row in rows) == pytest.approx(best.score)


def test_intervals_alone_leave_the_direction_along_the_lines_open(mates):
    best = match(mates.root, "a.tif")[0].matches[0]
    assert {best.flip, *best.other_flips} == {"across", "both"}


@pytest.mark.parametrize("excluded_id", ["a.tif", "b.tif"])
def test_no_page_names_an_excluded_or_renamed_object(mates, monkeypatch, excluded_id):
    write_paper_sidecar(mates, "c.tif", MOULD_INTERVALS_MM[1:])
    renamed = make_sheet_sidecar("old-name.tif", ())
    renamed.source.missing, renamed.source.moved_to = True, "c.tif"
    mates.write(renamed)
    write_report(mates.root)
    monkeypatch.setattr("archivetool.api.report.list_excluded_ids", lambda _: {excluded_id})
    report = write_report(mates.root).parent
    text = "".join(path.read_text() for glob in ("*.html", "*.js") for path in report.rglob(glob))
    assert "c.tif" in text and "unrelated.tif" in text
    assert excluded_id not in text and "old-name.tif" not in text and "/masters/" not in text


def test_the_watermark_gallery_and_a_volumes_stocks(page, tmp_path):
    store = ResultStore(tmp_path)
    for number in range(1, 13):
        sidecar = make_sheet_sidecar(f"book/{number}r.tif", (25,), laid=16 if number < 7 else 23)
        sidecar.chain_lines.laid_lines.orientation = "horizontal"
        if number == 2:
            sidecar.watermarks = Watermarks(marks=[make_watermark()])
            sidecar.metadata["note"] = MARKUP_TEXT
        store.write(sidecar)
    page.goto(write_report(tmp_path, groups=False).as_uri())
    follow_link(page, "nav >> text=Watermarks")
    assert page.locator(".card b").all_inner_texts() == ["2r.tif"]
    assert "30 mm high, 20 mm wide\n2.6 and 4.2 mm from the chain lines" in page.inner_text(".card")
    follow_link(page, "nav >> text=Volumes")
    assert "2 paper stocks" in page.inner_text(".card")
    follow_link(page, ".card")
    assert page.locator(".leaves a").count() == 12
    assert "A changes to B at" in (text := page.inner_text("main")) and "7 (7r.tif)" in text
