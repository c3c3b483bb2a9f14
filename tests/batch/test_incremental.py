import json
import os
import shutil
import subprocess
import sys
from functools import partial

import pytest
import tifffile
from PIL import Image

import archivetool
from archivetool.errors import ResultsError, UsageError
from archivetool.storage.result_store import ResultStore
from tests.sheets import save_sheet, simulate_sheet


@pytest.fixture
def store(tmp_path):
    return ResultStore(tmp_path / "out")


@pytest.fixture
def scan(prints, store):
    return partial(archivetool.scan, sources=prints, out=store.root, only="chain-lines", workers=1)


def get_counts(summary):
    return summary.analysed, summary.updated, summary.unchanged


def test_a_night_does_only_what_is_new(scan, prints, store, tmp_path):
    assert get_counts(scan()) == (3, 0, 0)
    first = store.read("prints/a.png")
    assert get_counts(scan(device="cpu", batch_size=3)) == (0, 0, 3)

    save_sheet(prints / "b.tif", 7, shape=(300, 420))
    save_sheet(prints / "new.png", 8, shape=(300, 420))
    os.utime(prints / "a.png")
    (prints / "box/c.jpg").rename(prints / "box/notes.txt")
    planned = {item.id: item.reason for item in scan(dry_run=True).planned}
    assert list(planned.items()) == [
        ("prints/new.png", "new"),
        ("prints/a.png", "changed"),
        ("prints/b.tif", "changed"),
    ]
    summary = scan()
    assert (get_counts(summary), summary.missing) == ((2, 1, 0), ["prints/box/c.jpg"])
    assert summary.passed_over == {".txt": 1}
    assert store.read("prints/box/c.jpg").source.missing
    assert store.read("prints/a.png").provenance == first.provenance

    preview = store.get_image_path(first.id, first.chain_lines.preview).read_bytes()
    (table := tmp_path / "metadata.csv").write_text("file,Shelfmark,dpi\na,K 722,110\n")
    assert get_counts(scan(metadata=table)) == (0, 1, 2)
    scaled = store.read("prints/a.png")
    assert (scaled.metadata, scaled.source.scale_from) == ({"shelfmark": "K 722"}, "metadata")
    assert scaled.chain_lines.intervals_mm[0] == pytest.approx(
        first.chain_lines.intervals_mm[0] / 1.1, abs=0.02
    )
    assert scaled.provenance == first.provenance
    assert store.get_image_path(first.id, first.chain_lines.preview).read_bytes() != preview

    next(store.state.glob("scan-state*")).unlink()  # it is derived, and a table is not needed again
    assert get_counts(scan()) == (0, 0, 3)
    assert store.read("prints/a.png") == scaled


def test_results_and_metadata_follow_a_renamed_master(scan, prints, store, tmp_path, caplog):
    (table := tmp_path / "m.csv").write_text("file,shelfmark,dpi\na.png,K 722,110\n")
    scan(metadata=table)
    first = store.read("prints/a.png")
    (prints / "a.png").rename(prints / "box/K722.png")
    summary = scan(metadata=table)
    assert (get_counts(summary), summary.missing) == ((0, 1, 2), ["prints/a.png"])
    assert "such as prints/a.png. Was it renamed?" in caplog.text
    renamed = store.read("prints/box/K722.png")
    assert (renamed.metadata, renamed.provenance) == (first.metadata, first.provenance)
    assert renamed.chain_lines.intervals_mm == first.chain_lines.intervals_mm
    assert renamed.chain_lines.mask == "K722.png.chain-lines.png" and not renamed.source.missing
    assert store.has_all_images(renamed, "chain_lines") and store.has_all_images(
        renamed, "photograph"
    )

    table.write_text("file,shelfmark\nK722.png,K 723\n")
    scan(metadata=table)
    renamed = store.read(renamed.id)
    assert (renamed.metadata, renamed.source.scale_from) == ({"shelfmark": "K 723"}, "file")


def test_a_scale_option_holds_until_the_master_or_the_options_change(scan, prints, store):
    def scales():
        return [item.source.scale_from for item in store.iter_sidecars()]

    scan(dpi=110)
    sidecar = store.read("prints/a.png")
    sidecar.source.option_scale = None  # as release 0.1.0 wrote it
    store.write(sidecar)
    save_sheet(prints / "b.tif", 7, shape=(300, 420))
    assert (scan().lost_scale, scales()) == (1, ["option", "file", "option"])
    assert store.read("prints/a.png").chain_lines == sidecar.chain_lines
    assert (scan(scale_tags="auto").lost_scale, scales()) == (2, ["file"] * 3)


def test_a_rescan_loads_no_model_and_starts_no_worker(scan, prints, store):
    scan()
    code = (
        f"import archivetool, sys; print(archivetool.scan({str(prints)!r}, {str(store.root)!r}, "
        "only='chain-lines').unchanged, {'torch', 'distributed', 'cv2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "3 set()\n"
    os.remove(store.get_sidecar_path("prints/a.png"))
    assert [item.id for item in scan(dry_run=True).planned] == ["prints/a.png"]


def test_a_corrupt_file_fails_once_and_keeps_its_old_sidecar(cli, prints, store):
    run = partial(cli, "scan", prints, "--out", store.root, "--only", "chain-lines", "--workers", 1)
    pages = [simulate_sheet(seed, shape=(300, 420)).pixels for seed in (4, 5)]
    with tifffile.TiffWriter(prints / "book.tif") as book:
        for page in pages:
            book.write(page)
    Image.new("L", (10, 10)).save(prints / "tiny.png")
    Image.new("L", (900, 700), 255).save(prints / "blank.png")
    run()
    assert store.read("prints/book.tif.p0002").chain_lines.lines
    assert (
        store.read("prints/tiny.png").chain_lines.lines
        == store.read("prints/blank.png").chain_lines.lines
        == []
    )
    old = store.read("prints/a.png")
    (prints / "a.png").write_bytes((prints / "a.png").read_bytes()[:5000])
    assert "Failed: prints/a.png: the image is damaged" in run(expect=3).stdout
    (failure,) = json.loads((store.state / "last-run.json").read_text())["failures"]
    assert (failure["id"], failure["code"]) == ("prints/a.png", "unreadable")
    kept = store.read("prints/a.png")
    assert kept.source.error.message == failure["message"]
    kept.source.error = None
    assert kept == old
    assert "Known to be bad" in run().stdout
    run("--retry-failed", expect=3)


def test_a_namesake_is_refused_but_a_move_is_followed(scan, prints, store, tmp_path):
    scan(limit=2)
    save_sheet(tmp_path / "other/prints/a.png", 9)
    with pytest.raises(UsageError, match="--name"):
        scan(sources=tmp_path / "other/prints")
    moved = shutil.move(prints, tmp_path / "moved/prints")
    assert get_counts(scan(sources=moved, include=["a.png", "b.tif"])) == (0, 2, 0)
    assert store.read("prints/a.png").source.uri == (moved / "a.png").as_uri()
    shutil.rmtree(moved)
    moved.mkdir()  # as when a share is not mounted
    summary = scan(sources=moved)
    assert (summary.missing, summary.failures[0].code) == ([], "unavailable")


def test_a_time_limit_leaves_a_backlog(scan):
    summary = scan(max_time=1e-3)
    assert (summary.ended, summary.backlog, summary.failures) == ("time", 3, [])


def test_a_second_scan_of_a_busy_directory_stops_at_once(scan, store):
    with store.acquire_lock(), pytest.raises(ResultsError, match="busy"):
        scan()


def test_a_correction_reaches_a_master_under_each_of_its_ids(scan, prints, store, tmp_path):
    archivetool.detect(prints / "a.png", store.root, only="chain-lines")
    (table := tmp_path / "c.csv").write_text("file,x0,y0,x1,y1\na.png,50,0,50,290\n")
    assert not scan(include="a.png", corrections=table).failures
    assert archivetool.detect(
        prints / "a.png", store.root, only="chain-lines"
    ).chain_lines.corrected
    assert store.read("prints/a.png").chain_lines.corrected
