import os

import pytest
from PIL import Image

from archivetool.errors import UnavailableError, UsageError
from archivetool.sources.directories import DirectoryListing
from archivetool.sources.listing import Globs, ListingFailure, Selection


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"x")
    return root


def list_ids(root, out="elsewhere", **globs):
    selection = Selection(**{key: Globs(value) for key, value in globs.items()})
    listing = DirectoryListing(root, None, selection, root.parent / out)
    return listing, sorted(item.id.removeprefix("prints/") for item in listing.iter_entries())


def test_real_images_are_found_once_and_the_rest_is_counted(tmp_path):
    images = ["A.TIF", "déjà vu.jpeg", "sub/b.jp2", "x" * 250 + ".png"]
    root = create_files(
        tmp_path / "prints", *images, "._A.TIF", "Thumbs.db", "c.XMP", "d.xmp", "@eaDir/t.jpg"
    )
    (root / "loop").symlink_to(root)
    (root / "above").symlink_to(tmp_path)
    (root / "alias.tif").symlink_to(root / "A.TIF")
    (root / "linked").symlink_to(create_files(tmp_path / "far", "e.png"))
    (root / "twice").symlink_to(tmp_path / "far")
    os.mkfifo(root / "pipe.tif")
    listing, ids = list_ids(root)
    assert ids == sorted([*images, "linked/e.png"])
    assert listing.skipped_counts == {".xmp": 2, ".db": 1, ".tif": 1}


def test_hidden_images_are_counted_and_new_formats_are_listed(tmp_path):
    images = ["a.pdf", "b.HEIC", "c.NEF", "d.dng", "e.bmp"]
    root = create_files(tmp_path / "prints", *images, ".f.tif", ".g.JPG", "._a.pdf", ".DS_Store")
    listing, ids = list_ids(root)
    assert ids == images
    assert listing.skipped_counts == {"images whose names start with a dot": 2}


def test_a_source_that_does_not_exist_is_not_called_unmounted(tmp_path):
    with pytest.raises(UnavailableError, match=r"prints: no such file or directory$"):
        list_ids(tmp_path / "prints")


def test_labels_beside_a_cube_are_not_masters(tmp_path):
    root = create_files(tmp_path / "prints", "cube.raw", "broken.png")
    (root / "cube.hdr").write_text("ENVI\nsamples = 30\nlines = 20\n")
    Image.new("L", (30, 20)).save(root / "strokes.png")
    Image.new("L", (20, 30)).save(root / "verso.png")
    listing, ids = list_ids(root)
    assert ids == ["broken.png", "cube.hdr", "verso.png"]
    assert listing.skipped_counts == {".png of a cube's size": 1}


def test_results_within_the_source_are_skipped(tmp_path):
    root = create_files(tmp_path / "prints", "a.tif", "out/prints/a.tif.ink.png")
    create_files(
        root / "beside", ".archivetool/lock", "b.tif", "b.tif.json", "b.tif.ink.png", "report/c.jpg"
    )
    assert list_ids(root, "prints/out")[1] == ["a.tif", "beside/b.tif"]
    with pytest.raises(UsageError, match="results directory"):
        list_ids(root, ".")


def test_globs_match_names_paths_and_directories_in_any_case(tmp_path):
    root = create_files(tmp_path / "prints", "a.TIF", "b.jpg", "box/c.tif", "box/old/d.tif")
    assert list_ids(root, include=["*.tif"], exclude=["old"])[1] == ["a.TIF", "box/c.tif"]
    assert list_ids(root, include=["box\\old\\"])[1] == ["box/old/d.tif"]


def test_an_empty_mount_point_is_no_mass_deletion(tmp_path):
    root = create_files(tmp_path / "prints", "a.tif")
    (root / "share").mkdir()
    (root / "dangling").symlink_to(tmp_path / "unmounted")
    listing, ids = list_ids(root)
    assert ids == ["a.tif", "dangling"]
    missing_id, failure = listing.filter_missing(["prints/b.tif", "prints/share/box/c.tif"])
    assert missing_id == "prints/b.tif"
    assert isinstance(failure, ListingFailure)
    assert failure.id == "prints/share"


def test_ids_whole_paths_and_brackets_work_as_globs(tmp_path):
    root = create_files(tmp_path / "prints", "a [2].tif", "box/c.tif", "old/d.tif")
    assert list_ids(root, exclude=["prints/box", str(root / "old")])[1] == ["a [2].tif"]
    assert list_ids(root, include=["a [2].tif"])[1] == ["a [2].tif"]
