"""The line editor loses and misapplies nothing, in Chromium and in Firefox."""

import math
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

from archivetool.analyses.chain_lines.geometry import parse_user_segments
from archivetool.api.report import write_report
from archivetool.errors import ArchiveToolError
from archivetool.reporting.site.pages import get_page_path
from tests.batch.test_faults import wait_until
from tests.iiif.servers import NotInstalledError
from tests.reporting.browser import launch_chromium
from tests.reporting.firefox import FirefoxPage, launch_firefox
from tests.user_data.collection import DETECTED_XS, Collection, install_stand_ins

FIRST_X, SECOND_X = DETECTED_XS


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def create_page(request, tmp_path_factory):
    with ExitStack() as stack:
        try:
            if request.param == "firefox":
                yield stack.enter_context(launch_firefox(tmp_path_factory.mktemp("firefox")))
            else:
                browser = stack.enter_context(launch_chromium())
                yield stack.enter_context(browser.new_context()).new_page
        except NotInstalledError as error:
            pytest.skip(str(error))


class Editor:
    """One tab on the report at `url`."""

    def __init__(self, page, url):
        self.page, self.url = page, url

    def open(self, name):
        self.page.goto(f"{self.url}/{get_page_path(f'prints/{name}')}")
        self.wait_until("!document.getElementById('edit').disabled")
        if self.page.evaluate("document.getElementById('editor').hidden"):
            self.page.click("#edit")
        return self

    def wait_until(self, condition):
        self.page.wait_for_function(f"() => {condition}")

    def wait_for_count(self, text):
        self.wait_until(f"document.getElementById('edit-count').textContent === '{text} waiting'")

    def move_line(self, line_index, step_count):
        """Select the line with Tab, and move it right."""
        self.page.evaluate("document.getElementById('viewer').focus()")
        for key in ["Tab"] * (line_index + 1) + ["ArrowRight"] * step_count:
            self.page.keyboard.press(key)

    def wait_for_xs(self, *xs):
        shown = (
            "[...document.querySelectorAll('[data-line] .line')].map((line) => line.points[0].x)"
        )
        self.wait_until(f"{shown}.join() === '{','.join(map(str, xs))}'")

    def download(self, path):
        self.page.click("#edit-count")
        if isinstance(self.page, FirefoxPage):
            self.page.download("#download", path)
        else:
            with self.page.expect_download() as started:
                self.page.click("#download")
            started.value.save_as(path)
        self.page.click("#edit-count")
        return path


@pytest.fixture
def collection(tmp_path, monkeypatch):
    install_stand_ins(monkeypatch)
    collection = Collection(tmp_path)
    for seed, name in enumerate(["a.png", "b.png"]):
        collection.write_master(name, seed)
    update_report(collection)
    return collection


def update_report(collection, **options):
    collection.scan(previews=True, **options)
    write_report(collection.store.root, groups=False)


@pytest.fixture
def open_editor(create_page, collection):
    with ExitStack() as stack:

        def open_tab(name, url=None):
            stack.callback((page := create_page()).close)
            return Editor(page, url or (collection.store.root / "report").as_uri()).open(name)

        yield open_tab


def list_xs(collection, name):
    record = collection.read(name).chain_lines
    return [line.start[0] for line in record.lines] if record and record.corrected else None


def test_edits_outlast_downloads_until_a_report_shows_them_applied(open_editor, collection):
    editor = open_editor("a.png")
    editor.move_line(0, 2)
    first_table = editor.download(collection.root / "1.csv")
    editor.open("a.png").move_line(1, 3)
    editor.wait_for_xs(FIRST_X + 2, SECOND_X + 3)
    second_table = editor.download(collection.root / "2.csv")
    editor.page.goto(f"{editor.url}/gallery.html")
    editor.wait_for_count("1 edit")
    for table in (second_table, first_table):  # in the wrong order
        update_report(collection, corrections=table)
    assert list_xs(collection, "a.png") == [FIRST_X + 2, SECOND_X + 3]
    editor.open("b.png").wait_for_count("0 edits")


def test_only_an_edit_or_a_confirmation_marks_a_sheet(open_editor, collection):
    editor = open_editor("a.png")
    editor.move_line(0, 1)
    editor.wait_for_count("1 edit")
    editor.open("b.png").move_line(0, 0)
    collection.scan(corrections=editor.download(collection.root / "1.csv"))
    assert (list_xs(collection, "a.png"), list_xs(collection, "b.png")) == (
        [FIRST_X + 1, SECOND_X],
        None,
    )
    editor.page.click("#confirm")
    editor.wait_for_count("2 edits")
    collection.scan(corrections=editor.download(collection.root / "2.csv"))
    assert list_xs(collection, "b.png") == [FIRST_X, SECOND_X]


def test_an_edit_never_reaches_a_replaced_master(open_editor, collection):
    editor = open_editor("a.png")
    editor.move_line(0, 1)
    editor.wait_for_count("1 edit")
    collection.write_master("a.png", 9)
    update_report(collection)
    editor.open("a.png").wait_until("!document.getElementById('outdated-edit').hidden")
    editor.wait_for_xs(FIRST_X, SECOND_X)
    collection.scan(corrections=editor.open("b.png").download(collection.root / "1.csv"))
    assert list_xs(collection, "a.png") is None


def test_two_tabs_share_an_edit_and_an_invalid_one_is_kept(open_editor):
    first_tab, second_tab = open_editor("a.png"), open_editor("a.png")
    first_tab.move_line(0, 1)
    second_tab.wait_for_xs(FIRST_X + 1, SECOND_X)
    second_tab.move_line(1, 1)
    first_tab.wait_for_xs(FIRST_X + 1, SECOND_X + 1)
    first_tab.move_line(0, SECOND_X - FIRST_X - 2)
    second_tab.wait_for_xs(SECOND_X - 1, SECOND_X + 1)
    first_tab.open("a.png").wait_for_xs(SECOND_X - 1, SECOND_X + 1)
    assert "lie on each other" in first_tab.page.evaluate(
        "document.getElementById('edit-list').textContent"
    )
    assert first_tab.page.evaluate("document.getElementById('download').disabled")


def test_the_page_refuses_the_angles_that_scan_refuses(open_editor):
    page, verdicts = open_editor("a.png").page, []
    for degrees in (15, 19, 21, 25):
        lines = [[x, 0, x, 1000] for x in (100, 300, 500)]
        lines.append([700, 400, 700 + 100 * math.tan(math.radians(degrees)), 500])
        try:
            is_accepted = bool(parse_user_segments(lines, 1000, 1000))
        except ArchiveToolError:
            is_accepted = False
        assert (page.evaluate(f"window.findProblem({lines})") == "") == is_accepted
        verdicts.append(is_accepted)
    assert verdicts == [True, True, False, False]


def test_controls_match_the_image_after_next_and_back(open_editor):
    editor = open_editor("a.png")
    editor.page.click("[data-overlay=lines]")
    editor.page.click("#neighbours a:last-child")  # this page was opened directly
    editor.wait_until("document.title.startsWith('b.png') && document.readyState === 'complete'")
    is_hidden = "document.getElementById('lines').matches('.off')"
    is_checked = "document.querySelector('[data-overlay=lines]').checked"
    assert editor.page.evaluate(f"[{is_hidden}, {is_checked}]") == [True, False]
    editor.page.click("[data-overlay=lines]")
    editor.page.evaluate("history.back()")
    editor.wait_until(
        f"document.querySelector('h1')?.textContent === 'a.png' && !{is_checked} && {is_hidden}"
    )


@pytest.fixture
def review_url(collection):
    command = [sys.executable, "-m", "archivetool", "review", collection.store.root, "--no-groups"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip().removesuffix("/index.html")
        finally:
            process.terminate()


def test_review_saves_each_correction_into_the_store(open_editor, collection, review_url):
    editor = open_editor("a.png", review_url)
    editor.move_line(0, 1)
    editor.wait_until("!document.getElementById('saved').hidden")
    editor.wait_for_count("0 edits")
    stored_table = collection.store.state / "corrections.csv"
    assert f"prints/a.png,{FIRST_X + 1}.0," in stored_table.read_text()
    wait_until(lambda: list_xs(collection, "a.png") == [FIRST_X + 1, SECOND_X])
    editor.page.click("#reset")
    wait_until(lambda: "a.png" not in stored_table.read_text())


def test_review_serves_nothing_without_the_token_or_outside_the_results(collection, review_url):
    root_url, origin = review_url.removesuffix("/report"), "/".join(review_url.split("/")[:3])
    assert origin.startswith("http://127.0.0.1:")
    (collection.store.root / "link.png").symlink_to(collection.get_path("a.png"))
    content = collection.read("a.png").source.sha256
    correction = {"id": "prints/a.png", "content": content, "lines": [[5, 0, 5, 30]]}
    with httpx.Client(trust_env=False) as client:
        assert client.get(f"{root_url}/prints/a.png.thumbnail.jpg").status_code == 200
        assert client.get(f"{origin}/report/index.html").status_code == 403
        assert client.post(f"{origin}/corrections", json=correction).status_code == 403
        for path in (
            ".archivetool/user-data/facts.sqlite",
            "prints/",
            "link.png",
            "%2e%2e/box.csv",
            "%00",
        ):
            assert client.get(f"{root_url}/{path}").status_code == 404
        for change, message in (
            ({"content": "0" * 64}, "master has changed"),
            ({"id": "../a.png"}, "master has changed"),
            ({"lines": [[9000, 0, 9000, 30]]}, "outside the image"),
            ({"lines": [[5, 0, 5, 0]]}, "same point"),
            ({"lines": [[1, 2]]}, "validation error"),
        ):
            response = client.post(f"{root_url}/corrections", json=correction | change)
            assert response.status_code == 400 and message in response.text
    assert not (collection.store.state / "corrections.csv").exists()
