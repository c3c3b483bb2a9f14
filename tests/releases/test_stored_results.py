"""Each archive is the results directory that a release wrote for the sample letters.

The scan had `--dpi 151`, a shelfmark for the first letter and corrected lines for the second, and
the measured sheet K 1 was added. That of 0.2.0 also holds a third letter, which had a row and a
correction under the name scan_3.jpg and was then renamed, and a layer map made from labels.
"""

import shutil
from pathlib import Path

import pytest

import archivetool
from archivetool.storage.result_store import ResultStore

DIRECTORY = Path(__file__).parent
SAMPLES = DIRECTORY.parent.parent / "sample_data"
LETTERS = ["sheets/letter-1.jpg", "sheets/letter-2.jpg", "sheets/letter-3.jpg"]


def unpack_release(archive, directory):
    shutil.unpack_archive(archive, directory, filter="data")
    (directory / "sheets").mkdir()
    store = ResultStore(directory / "results")
    for name in filter(store.read, LETTERS):
        shutil.copy(SAMPLES / name, directory / name)
    return store


def check_user_data(store, first_id=LETTERS[0]):
    first, second = store.read(first_id), store.read(LETTERS[1])
    assert first.metadata == {"shelfmark": "MS 1"}
    assert first.source.px_per_mm == pytest.approx(151 / 25.4, abs=0.01)
    assert (second.chain_lines.corrected, second.chain_lines.intervals_px) == (True, [150, 155])
    (answer,) = archivetool.match(store.root, first_id)
    assert answer.matches[0].id == LETTERS[1]
    assert archivetool.match(store.root, "K 1")[0].query.endswith("K 1")


@pytest.mark.parametrize("archive", sorted(DIRECTORY.glob("*.tar.xz")), ids=lambda path: path.name)
def test_results_of_a_release_open_whole_and_survive_a_new_scan(cli, tmp_path, archive):
    store = unpack_release(archive, tmp_path)
    check_user_data(store)
    assert LETTERS[1] in cli("groups", store.root).stdout
    assert "MS 1" in cli("export", store.root).stdout
    assert "0 failed" in cli("status", store.root).stdout
    cli("report", store.root)
    (tmp_path / LETTERS[0]).rename(tmp_path / "sheets/renamed.jpg")
    cli("scan", tmp_path / "sheets", "--out", store.root, "--only", "chain-lines", "--workers", 1)
    assert store.read(LETTERS[1]).provenance["chain_lines"].archivetool == archivetool.__version__
    check_user_data(store, "sheets/renamed.jpg")


def test_a_renamed_master_and_a_labelled_map_of_0_2_0_are_kept(tmp_path):
    store = unpack_release(DIRECTORY / "0.2.0.tar.xz", tmp_path)
    labelled = store.read("drawing.hdr")
    assert [item.name for item in labelled.layers.classes][:2] == ["paper", "red chalk"]
    table = tmp_path / "catalogue.csv"
    table.write_text("file,shelfmark,dpi\nletter-1.jpg,MS 1,\nscan_3.jpg,MS 3,152\n")
    options = {"only": "chain-lines", "include": ["letter-3.jpg"], "workers": 1}
    assert not archivetool.scan(tmp_path / "sheets", store.root, metadata=table, **options).failures
    renamed = store.read(LETTERS[2])
    assert (renamed.metadata, renamed.chain_lines.intervals_px) == ({"shelfmark": "MS 3"}, [160])
    assert renamed.source.px_per_mm == pytest.approx(152 / 25.4)
    assert archivetool.detect(SAMPLES / "cubes/drawing.hdr", store.root).layers == labelled.layers
    assert store.has_all_images(labelled, "layers")
