"""What happens to results when masters, results or the machine change between scans."""

import os
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

import archivetool
from archivetool.analyses.chain_lines import ChainLineAnalysis
from archivetool.api.report import write_report
from archivetool.api.status import get_status, list_excluded_ids
from archivetool.errors import ResultsError, UnreadableError
from tests.user_data.collection import analyse_cheaply

SAMPLE_CUBES = Path(__file__).parents[2] / "sample_data" / "cubes"


def read_mask(collection, name):
    sidecar = collection.read(name)
    return collection.store.get_image_path(sidecar.id, sidecar.chain_lines.mask).read_bytes()


def test_files_of_equal_size_and_time_that_swap_names_are_noticed(collection):
    for name in ("1.png", "2.png"):
        os.utime(collection.get_path(name), ns=(10**18, 10**18))
    assert len({collection.get_path(name).stat().st_size for name in ("1.png", "2.png")}) == 1
    collection.scan()
    masks = read_mask(collection, "1.png"), read_mask(collection, "2.png")
    for old_name, new_name in (("1.png", "x"), ("2.png", "1.png"), ("x", "2.png")):
        collection.rename(old_name, new_name)
    summary = collection.scan()
    assert (summary.analysed, summary.updated) == (0, 2)
    assert (read_mask(collection, "2.png"), read_mask(collection, "1.png")) == masks


def test_an_emptied_master_marks_its_results_until_it_is_restored(collection):
    collection.scan()
    collection.get_path("1.png").write_bytes(b"")
    assert collection.scan().failures[0].id == "prints/1.png"
    assert collection.read("1.png").source.error.code == "unreadable"
    collection.write_master("1.png", 1)
    assert collection.scan().updated == 1
    assert collection.read("1.png").source.error is None


def test_a_deleted_image_is_made_again(collection):
    collection.scan()
    mask = read_mask(collection, "1.png")
    os.utime(collection.store.root / "prints", (0, 0))  # old enough to be trusted
    collection.scan()
    (collection.store.root / "prints/1.png.chain-lines.png").unlink()
    assert collection.scan().analysed == 1
    assert read_mask(collection, "1.png") == mask


def test_an_unmounted_directory_with_system_files_marks_nothing(collection):
    path = collection.write_master("share/4.png", 4)
    collection.scan()
    path.rename(path.with_name(".DS_Store"))
    summary = collection.scan()
    assert (summary.missing, [failure.id for failure in summary.failures]) == ([], ["prints/share"])


def test_an_excluded_object_is_known_until_it_is_scanned_again(collection):
    collection.scan()
    collection.scan(exclude=["1.png"])
    collection.scan(include=["2.png"])
    assert list_excluded_ids(collection.store) == {"prints/1.png"}
    assert collection.scan().unchanged == 3
    assert not list_excluded_ids(collection.store)


def test_a_mass_disappearance_needs_consent_but_a_mass_move_does_not(collection):
    for seed in range(4, 10):
        collection.write_master(f"box/{seed}.png", seed)
    collection.scan()
    collection.rename("box", "case")
    assert not collection.scan(limit=1).failures
    assert not collection.scan().failures
    shutil.rmtree(collection.get_path("case"))
    summary = collection.scan()
    assert summary.missing == [] and "6 of 9 files" in summary.failures[0].message
    assert not collection.read("case/4.png").source.missing
    assert len(collection.scan(accept_missing=True).missing) == 6


@pytest.mark.parametrize("is_top_directory", [True, False])
def test_a_moved_directory_does_not_double_the_images(collection, is_top_directory):
    collection.write_master("box/4.png", 4)
    collection.scan()
    if is_top_directory:
        collection.directory = collection.directory.rename(collection.root / "drawings")
    else:
        collection.rename("box", "case")
    assert collection.scan().analysed == 0
    assert len(list(collection.store.root.rglob("*.chain-lines.png"))) == 4
    moved_to = collection.store.read("prints/box/4.png").source.moved_to
    assert moved_to == ("drawings/box/4.png" if is_top_directory else "prints/case/4.png")
    assert get_status(collection.store.root).objects == 4


@pytest.mark.parametrize("is_in_decoder", [True, False])
def test_a_redo_without_memory_keeps_the_results_and_is_retried(
    collection, monkeypatch, is_in_decoder
):
    def exhaust_memory(*arguments):
        if is_in_decoder:
            raise UnreadableError("the image is damaged") from MemoryError()
        raise MemoryError

    collection.scan()
    record = collection.read("1.png").chain_lines
    monkeypatch.setattr(ChainLineAnalysis, "analyse", exhaust_memory)
    assert {failure.code for failure in collection.scan(force=True).failures} == {"out_of_memory"}
    assert collection.read("1.png").chain_lines == record and read_mask(collection, "1.png")
    monkeypatch.setattr(ChainLineAnalysis, "analyse", analyse_cheaply)
    summary = collection.scan()
    assert (summary.failures, summary.known_failures, collection.read("1.png").errors) == (
        [],
        [],
        [],
    )


@pytest.mark.parametrize(("file_mode", "directory_mode"), [(0o600, 0o755), (0o644, 0o700)])
def test_results_are_as_private_as_their_master(collection, file_mode, directory_mode):
    def is_private(path):
        return not stat.S_IMODE(path.stat().st_mode) & 0o077

    collection.scan(previews=True)
    write_report(root := collection.store.root, groups=False)
    assert not any(map(is_private, [*root.glob("prints/1.png.*"), root / "report"]))
    collection.write_master("sealed/4.png", 4).chmod(file_mode)
    collection.get_path("sealed").chmod(directory_mode)
    collection.get_path("2.png").chmod(0o600)
    collection.scan(previews=True)
    private_paths = [*root.glob("prints/sealed/4.png.*"), *root.glob("prints/2.png.*")]
    assert len(private_paths) == 8
    assert all(map(is_private, [*private_paths, root / "report", collection.store.state]))
    assert is_private(root / "prints/sealed") == (directory_mode == 0o700)
    assert not any(map(is_private, root.glob("prints/1.png.*")))


def test_a_scan_and_a_detect_can_overlap(collection, monkeypatch):
    from archivetool.storage import image_encoding

    write_image, summaries = image_encoding.write_image, []

    def write_and_scan(image, path):
        write_image(image, path)
        monkeypatch.setattr(image_encoding, "write_image", write_image)
        summaries.append(collection.scan())

    monkeypatch.setattr(image_encoding, "write_image", write_and_scan)
    assert collection.store.has_all_images(collection.detect("1.png"), "chain_lines")
    assert summaries[0].analysed == 3
    with collection.store.acquire_lock():
        assert collection.detect("2.png").chain_lines


@pytest.mark.parametrize("pattern", ["scan-state*.sqlite", "user-data/facts.sqlite"])
def test_a_locked_database_is_named_as_locked(collection, monkeypatch, pattern):
    collection.scan()
    monkeypatch.setattr("archivetool.storage.database.LOCK_TIMEOUT_SECONDS", 0.01)
    (path,) = collection.store.state.glob(pattern)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        with pytest.raises(ResultsError, match=f"{path.name}: database is locked; another program"):
            collection.scan()


def restore_from_backup(store):
    """Delete everything but the documented backup."""
    backup = store.root.with_name("backup")
    shutil.copytree(store.user_data_directory, backup / ".archivetool/user-data")
    for path in store.state.glob("*.csv"):
        shutil.copy(path, backup / ".archivetool")
    shutil.rmtree(store.root)
    backup.rename(store.root)


def test_the_backup_restores_the_same_sidecars(collection, table):
    collection.write_master("book.tif", 4, 5)
    collection.scan(
        metadata=table,
        dpi=110,
        corrections=collection.write_corrections("c.csv", **{"2": 50, "3": 60}),
    )
    collection.rename("2.png", "K2.png")
    collection.write_master("1.png", 1, comment="Catalogued")
    collection.write_master("3.png", 9)
    collection.scan()
    expected = collection.dump_present_sidecars()
    restore_from_backup(collection.store)
    assert not collection.scan().failures
    assert collection.dump_present_sidecars() == expected


def test_the_backup_restores_a_labelled_layer_map(collection):
    samples = shutil.copytree(SAMPLE_CUBES, collection.root / "samples")
    collection.directory = collection.root / "cubes"
    for path in samples.glob("*drawing.*"):
        path.rename(collection.get_path(path.name))
    inputs = {"labels": samples / "labels.png", "classes": samples / "classes.csv"}
    archivetool.separate_layers(
        collection.get_path("drawing.hdr"), collection.store.root, name="cubes", **inputs
    )
    expected = collection.dump_present_sidecars()
    shutil.rmtree(samples)
    restore_from_backup(collection.store)
    assert not collection.scan(only="layers", previews=True).failures
    assert collection.dump_present_sidecars() == expected
