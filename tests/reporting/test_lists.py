"""Search, filters and wording of the report's lists, in Chromium."""

import pytest

from archivetool.api.report import write_report
from archivetool.reporting.site.pages import hide_paths
from archivetool.storage.result_store import ResultStore
from tests.reporting.sidecar_factories import make_sheet_sidecar


def list_titles(page):
    return page.locator(".card b").all_inner_texts()


def test_search_sources_and_plot_points_find_the_right_objects(page, tmp_path):
    store = ResultStore(tmp_path)
    store.write(make_sheet_sidecar("box/GSA_25-W_1377.jpg"))
    store.write(make_sheet_sidecar("inbox/<b>&.jpg", (31, 20), metadata={"town": "Łódź"}))
    page.goto(write_report(tmp_path, groups=False).as_uri())
    assert set(page.locator(".plot a title").all_text_contents()) == {
        "GSA_25-W_1377.jpg",
        "<b>&.jpg",
    }
    with page.expect_navigation(wait_until="load"):
        page.click("a:text-is('box')")
    assert list_titles(page) == ["GSA_25-W_1377.jpg"]
    page.click("#clear-source")
    assert len(list_titles(page)) == 2
    for query, expected in (("GSA 25/W 1377", "GSA_25-W_1377.jpg"), ("lodz", "<b>&.jpg")):
        page.fill("[name=q]", query)
        assert list_titles(page) == [expected]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("/mnt/My Masters/a.tif: it is empty", "a.tif: it is empty"),
        ("cannot open '/srv/x/b.hdr' (no data file)", "cannot open 'b.hdr' (no data file)"),
        ("file:///srv/x/c.tif is gone", "c.tif is gone"),
        ("https://example.org/a/b: HTTP 404", "https://example.org/a/b: HTTP 404"),
        ("box/a/1.tif has 3 px/mm / 2", "box/a/1.tif has 3 px/mm / 2"),
    ],
)
def test_messages_lose_their_absolute_directories(message, expected):
    assert hide_paths(message) == expected
