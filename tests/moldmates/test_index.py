import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import archivetool
from archivetool.api.groups import find_moldmate_groups
from archivetool.api.index import update_index
from archivetool.errors import UsageError
from archivetool.storage.result_store import ResultStore

QUERY = "sheets/a-1.jpg"


@pytest.fixture
def results(scanned, tmp_path):
    return shutil.copytree(scanned, tmp_path / "results")


def list_match_ids(results):
    return [match.id for match in archivetool.match(results, QUERY)[0].matches]


def remove_chain_lines(results, object_id):
    store = ResultStore(results)
    store.write(store.read(object_id).model_copy(update={"chain_lines": None}))


def test_refresh_after_a_scan_does_not_import_numpy(scanned):
    assert ResultStore(scanned).get_pending_changes() == set()
    code = (
        "import sys; from archivetool.moldmates import index as i;"
        "i.refresh_index(i.ResultStore(sys.argv[1])); assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, scanned], check=True)


def test_match_catches_up_and_agrees_with_a_rebuild(results):
    assert "sheets/a-2.jpg" in list_match_ids(results)
    remove_chain_lines(results, "sheets/a-2.jpg")
    caught_up = archivetool.match(results)
    assert "sheets/a-2.jpg" not in list_match_ids(results)
    update_index(results)
    assert archivetool.match(results) == caught_up


@pytest.mark.parametrize("pattern", ["index.sqlite", "index-arrays/*/wires.npy"])
def test_a_damaged_index_is_built_again(results, pattern):
    before = list_match_ids(results)
    (damaged,) = (results / ".archivetool").glob(pattern)
    damaged.write_bytes(b"torn" * 100)
    assert list_match_ids(results) == before


def test_read_only_store_is_searched(results):
    remove_chain_lines(results, "sheets/a-2.jpg")
    for path in (results, *results.rglob("*")):
        path.chmod(0o555)
    command = [sys.executable, "-m", "archivetool", "match", results, QUERY]
    if os.geteuid() == 0:  # who could write all the same
        command = ["setpriv", "--bounding-set=-dac_override", *command]
    process = subprocess.run(command, capture_output=True, text=True)
    assert "a-0.jpg" in process.stdout and "a-2.jpg" not in process.stdout, process.stderr
    assert ResultStore(results).get_pending_changes() == {"sheets/a-2.jpg"}


def test_export_imports_elsewhere_and_is_skipped_in_its_own_store(results, tmp_path, cli):
    (table := tmp_path / "export.csv").write_text(cli("export", results, "--format", "csv").stdout)
    assert update_index(results, table).added == (0, 0, 1, 8)
    assert "8 sheet(s) added" in cli("index", tmp_path / "other", "--add", table).stdout
    best = archivetool.match(tmp_path / "other", "sheets/d-recto.jpg")[0].matches[0]
    assert (best.id, best.same_sheet) == ("sheets/d-verso.jpg", True)
    update_index(tmp_path / "other")
    best = archivetool.match(tmp_path / "other", "sheets/a-0.jpg")[0].matches[0]
    assert (best.id, best.same_sheet) == ("sheets/a-copy.jpg", True)


def test_vanished_masters_are_marked_and_a_renamed_one_counts_once(results, cli):
    store = ResultStore(results)
    for name in ("a-0.jpg", "a-2.jpg"):  # the first lives on as a-copy.jpg
        sidecar = store.read(f"sheets/{name}")
        sidecar.source.missing = True
        store.write(sidecar)
    missing_by_id = {
        item.id: item.missing for item in archivetool.match(results, QUERY, top=2)[0].matches
    }
    assert missing_by_id == {"sheets/a-copy.jpg": False, "sheets/a-2.jpg": True}
    members = find_moldmate_groups(results).groups[0].members
    assert {item.id: item.missing for item in members} == missing_by_id | {QUERY: False}
    rows = cli("match", results, QUERY).stdout.splitlines()
    assert [row.split()[0] for row in rows if row.endswith("missing")] == ["sheets/a-2.jpg"]


def test_added_sheets_of_the_first_release_open(tmp_path):
    (state := tmp_path / ".archivetool").mkdir()
    (state / "added-sheets.csv").write_text(
        "id,intervals_mm,laid_per_20mm,intervals_px,laid_period_px,sheet,needs_review,collection\n"
        "a,25.3 23.9 26.8,16.0,,,,,ruler\nb,,,598.1 601.0,31.2,,,ruler\n"
    )
    with closing(sqlite3.connect(state / "index.sqlite")) as old:
        old.executescript("CREATE TABLE state (generation, stamp); PRAGMA user_version = 1")
    assert [item.id for item in archivetool.match(tmp_path, "a")[0].matches] == ["b"]


def test_a_ruler_stands_in_where_an_image_shows_no_lines(results, added):
    added("id,intervals_mm\nsheets/blank.jpg,25 24.2 26.1\n")
    coverage = update_index(results).coverage
    assert (coverage.objects, coverage.with_lines) == (9, 9)


def test_empty_index_and_invalid_directory(tmp_path):
    assert update_index(tmp_path / "new").coverage.objects == 0
    assert (
        archivetool.match(tmp_path / "new") == find_moldmate_groups(tmp_path / "new").groups == []
    )
    (tmp_path / "masters").mkdir()
    (tmp_path / "masters" / "a.tif").touch()
    (tmp_path / "t.csv").write_text("id,intervals_mm\na,25 24\n")
    for table in (None, tmp_path / "t.csv"):
        with pytest.raises(UsageError, match="not a results directory"):
            update_index(tmp_path / "masters", table)
