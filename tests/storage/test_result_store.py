import errno
from pathlib import Path

import pytest

from archivetool.errors import ResultsError, UsageError
from archivetool.records.chain_lines import ChainLines
from archivetool.records.sidecar import Sidecar, Source
from archivetool.storage.result_store import ResultStore


def write_sidecar(store, object_id="box/a.tif", content=b"mask", suffix="mask.png", writer=None):
    source = Source(uri="file:///a.tif", sha256="0", width=9, height=9)
    sidecar = Sidecar(id=object_id, source=source, chain_lines=ChainLines(lines=[], mask=suffix))
    writers = {suffix: writer or (lambda path: path.write_bytes(content))}
    return store.write(sidecar, {"chain_lines": writers})


def test_images_are_written_beside_their_sidecar_and_old_ones_are_deleted(tmp_path):
    store = ResultStore(tmp_path)
    assert write_sidecar(store).chain_lines.mask == "a.tif.mask.png"
    second = write_sidecar(store, suffix="mask.tif")
    assert store.read("box/a.tif") == second
    assert sorted(p.name for p in (tmp_path / "box").iterdir()) == ["a.tif.json", "a.tif.mask.tif"]


def test_long_names_are_cut_but_stay_apart(tmp_path):
    store, ids = ResultStore(tmp_path), ["é" * 124 + f"{n}.tif" for n in range(2)]
    for object_id in ids:
        write_sidecar(store, object_id)
    assert sorted(sidecar.id for sidecar in store.iter_sidecars()) == ids


def test_a_full_disk_leaves_the_old_results_whole(tmp_path):
    def raise_disk_full(path):
        path.write_bytes(b"ha")
        raise OSError(errno.ENOSPC, "No space left on device")

    store = ResultStore(tmp_path)
    old = write_sidecar(store)
    with pytest.raises(ResultsError, match="No space left"):
        write_sidecar(store, writer=raise_disk_full)
    assert store.read(old.id) == old
    assert store.get_image_path(old.id, old.chain_lines.mask).read_bytes() == b"mask"
    assert not list((store.state / "partial").iterdir())


def test_a_sidecar_never_names_an_image_of_a_later_run(tmp_path, monkeypatch):
    store = ResultStore(tmp_path)
    write_sidecar(store)
    replace = Path.replace

    def interrupt_before_the_last_step(path, target):
        if b"chain_lines" in path.read_bytes():
            raise KeyboardInterrupt
        replace(path, target)

    monkeypatch.setattr(Path, "replace", interrupt_before_the_last_step)
    with pytest.raises(KeyboardInterrupt):
        write_sidecar(store, content=b"newer")
    assert store.read("box/a.tif").chain_lines is None


def test_changes_are_kept_until_they_are_consumed(tmp_path):
    store = ResultStore(tmp_path)
    write_sidecar(store)
    with pytest.raises(KeyboardInterrupt), store.consume_changes():
        raise KeyboardInterrupt
    with store.consume_changes() as first:
        write_sidecar(store, "b.tif")
    with store.consume_changes() as second:
        assert (first, second) == ({"box/a.tif"}, {"b.tif"})


def test_a_later_format_is_never_overwritten(tmp_path):
    (tmp_path / "a.tif.json").write_text('{"format": 2}')
    with pytest.raises(ResultsError, match="upgrade"):
        write_sidecar(ResultStore(tmp_path), "a.tif")


def test_the_default_directory_is_refused_in_a_bag(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "bagit.txt").touch()
    monkeypatch.chdir(tmp_path / "data")
    with pytest.raises(UsageError, match="BagIt"):
        ResultStore(None)
