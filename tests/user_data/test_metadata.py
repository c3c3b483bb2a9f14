import os
import shutil

import pytest

from archivetool.api.status import get_status
from archivetool.errors import UsageError


def list_values(collection, *names):
    return [(collection.get_shelfmark(name), collection.get_dpi(name)) for name in names]


@pytest.mark.parametrize("is_table_repeated", [True, False])
def test_rows_follow_renumbered_masters(collection, table, is_table_repeated):
    collection.get_path("3.png").unlink()
    collection.scan(metadata=table)
    collection.rename("2.png", "3.png")
    collection.rename("1.png", "2.png")
    collection.write_master("1.png", 9)
    summary = collection.scan(metadata=table if is_table_repeated else None)
    expected = [(None, None), ("A", 100), ("B", 133)]
    assert list_values(collection, "1.png", "2.png", "3.png") == expected
    assert collection.read("3.png").chain_lines.intervals_mm == [21.58]
    assert (summary.analysed, summary.updated) == (1, 2)
    reported_ids = ["prints/1.png", "prints/2.png"]
    assert sorted(failure.id for failure in summary.failures) == reported_ids * is_table_repeated
    review = get_status(collection.store.root).review
    assert sorted(item.id for item in review if item.code == "row_not_applied") == reported_ids


def test_an_updated_table_resolves_the_report(collection, table):
    collection.scan(metadata=table)
    collection.rename("1.png", "4.png")
    collection.write_master("1.png", 9)
    assert collection.scan(metadata=table).failures[0].code == "row_not_applied"
    repeated = collection.scan(metadata=table)
    assert (repeated.failures, len(repeated.unapplied_rows)) == ([], 1)
    table.write_text(table.read_text().replace("1.png,A,100", "1.png,C,120"))
    summary = collection.scan(metadata=table)
    assert (summary.failures, summary.unapplied_rows) == ([], [])
    assert list_values(collection, "1.png", "4.png") == [("C", 120), ("A", 100)]


def test_a_new_column_or_a_copy_of_the_table_does_not_move_rows(collection, table):
    collection.scan(metadata=table)
    collection.rename("1.png", "4.png")
    collection.write_master("1.png", 9)
    collection.scan(metadata=shutil.copy(table, collection.root / "copy.csv"))
    collection.write_table("box.csv", "file,shelfmark,dpi,year", "1.png,A,100,1650")
    collection.scan(metadata=table)
    assert collection.read("1.png").metadata == {}
    assert collection.read("4.png").metadata == {"shelfmark": "A", "year": "1650"}


@pytest.mark.parametrize(
    ("table_name", "lines"),
    [
        ("box.csv", ["file,Call number,dpi", "1.png,A,100", "2.png,B,133"]),
        ("box.csv", ["file,dpi", "1.png,100", "2.png,133"]),
        ("box.csv", ["file,shelfmark,dpi", "prints/1.png,A,100", "prints/2.png,B,133"]),
        ("copy.csv", ["file,shelfmark,dpi,year", "1.png,A,100,1650", "2.png,B,133,1651"]),
    ],
)
def test_a_reformatted_table_does_not_move_rows(collection, table, table_name, lines):
    collection.scan(metadata=table)
    for old_name, new_name in (("1.png", "x"), ("2.png", "1.png"), ("x", "2.png")):
        collection.rename(old_name, new_name)
    collection.scan(metadata=table)
    summary = collection.scan(metadata=collection.write_table(table_name, *lines))
    assert [collection.get_dpi(name) for name in ("1.png", "2.png")] == [133, 100]
    assert len(summary.failures + summary.unapplied_rows) == 2


@pytest.mark.parametrize("is_edited_first", [True, False])
def test_a_dropped_row_is_withdrawn_from_a_file_that_was_saved_again(
    collection, table, is_edited_first
):
    collection.scan(metadata=table)
    collection.write_master("1.png", 1, comment="Catalogued")
    if is_edited_first:
        table.write_text(table.read_text().replace("A,100", "C,120"))
        collection.scan(metadata=table)
    collection.scan(metadata=collection.write_table("box.csv", "file,shelfmark,dpi", "2.png,B,133"))
    assert list_values(collection, "1.png") == [(None, None)]


def test_an_edited_row_of_a_standing_table_stays_with_its_own_source(collection, table):
    collection.scan(metadata=table)
    collection.directory = collection.root / "drawings"
    collection.write_master("1.png", 9)
    table.write_text(table.read_text().replace("A,100", "A 1,100"))
    collection.scan(metadata=table)
    assert collection.get_shelfmark("1.png") is None
    collection.directory = collection.root / "prints"
    collection.scan()
    assert collection.get_shelfmark("1.png") == "A 1"


def test_rebinding_applies_a_row_to_a_new_capture(collection, table):
    collection.scan(metadata=table)
    collection.write_master("1.png", 9)
    assert "--rebind-metadata" in collection.scan(metadata=table).failures[0].message
    assert not collection.scan(metadata=table, rebind_metadata=True).failures
    assert list_values(collection, "1.png") == [("A", 100)]


def test_rows_follow_pages_when_the_first_is_removed(collection):
    collection.write_master("book.tif", 4, 5, 6)
    rows = [f"book.tif.p000{page},P{page},{100 + page}" for page in (1, 2, 3)]
    collection.scan(
        metadata=(table := collection.write_table("t.csv", "file,shelfmark,dpi", *rows))
    )
    collection.write_master("book.tif", 5, 6)
    assert collection.scan(metadata=table).missing == ["prints/book.tif.p0003"]
    assert list_values(collection, "book.tif.p0001", "book.tif.p0002") == [("P2", 102), ("P3", 103)]


def test_a_row_for_a_file_holds_for_pages_without_their_own(collection):
    collection.write_master("book.tif", 4, 5)
    table = collection.write_table("t.csv", "file,shelfmark", "book.tif,F", "book.tif.p0002,P")
    collection.scan(metadata=table)
    assert [collection.get_shelfmark(f"book.tif.p000{page}") for page in (1, 2)] == ["F", "P"]
    collection.write_table("t.csv", "file,shelfmark", "book.tif,G")
    assert collection.scan(metadata=table).updated == 2
    assert [collection.get_shelfmark(f"book.tif.p000{page}") for page in (1, 2)] == ["G", "G"]


def test_a_table_replaces_only_its_own_rows(collection, table):
    collection.scan(metadata=table)
    collection.scan(
        metadata=collection.write_table("2.csv", "file,shelfmark,year", "3,C,", "1,,1650")
    )
    assert collection.read("1.png").metadata == {"shelfmark": "A", "year": "1650"}
    assert list_values(collection, "2.png", "3.png") == [("B", 133), ("C", None)]
    collection.write_table("box.csv", "file,shelfmark,dpi", "1.png,A,100")
    assert collection.scan(metadata=table).updated == 1
    assert list_values(collection, "2.png", "3.png") == [(None, None), ("C", None)]


def test_editing_an_older_table_does_not_renew_its_other_values(collection, table):
    collection.scan(metadata=table)
    collection.scan(metadata=collection.write_table("measured.csv", "file,dpi", "1.png,120"))
    table.write_text(table.read_text().replace("A,100", "C,100"))
    collection.scan(metadata=table)
    assert list_values(collection, "1.png") == [("C", 120)]


def delete_the_sidecar(collection):
    os.remove(collection.store.get_sidecar_path("prints/1.png"))
    return "1.png"


def copy_and_later_delete_the_original(collection):
    shutil.copy(collection.get_path("1.png"), collection.get_path("copy.png"))
    collection.scan()
    collection.get_path("1.png").unlink()
    return "copy.png"


def rename_the_top_directory(collection):
    collection.directory = collection.directory.rename(collection.root / "drawings")
    return "1.png"


def embed_a_comment(collection):
    return collection.write_master("1.png", 1, comment="Catalogued").name


def detect_the_file(collection):
    assert collection.detect("1.png").source.px_per_mm == collection.read("1.png").source.px_per_mm
    collection.detect("1.png", name="prints")
    return "1.png"


@pytest.mark.parametrize(
    "change",
    [
        delete_the_sidecar,
        copy_and_later_delete_the_original,
        rename_the_top_directory,
        embed_a_comment,
        detect_the_file,
    ],
)
def test_housekeeping_keeps_metadata_scale_and_corrections(collection, change):
    table = collection.write_table("box.csv", "file,shelfmark", "1.png,A")
    collection.scan(
        metadata=table, dpi=110, corrections=collection.write_corrections("c.csv", **{"1": 50})
    )
    name = change(collection)
    summary = collection.scan(metadata=table)
    assert (summary.failures, summary.lost_scale) == ([], 0)
    assert (*list_values(collection, name), collection.get_corrected_x(name)) == (("A", 110), 50)


def test_a_standing_row_stays_when_a_namesake_arrives(collection):
    collection.write_master("box1/0001.png", 4)
    table = collection.write_table("t.csv", "file,shelfmark", "0001.png,A")
    collection.scan(metadata=table)
    collection.write_master("box2/0001.png", 5)
    assert not collection.scan(metadata=table).failures
    offline_path = collection.get_path("box1/0001.png").rename(collection.root / "offline.png")
    table.write_text("file,shelfmark\n0001.png,A 1\n")
    assert [failure.id for failure in collection.scan(metadata=table).failures] == ["prints/box1"]
    offline_path.rename(collection.get_path("box1/0001.png"))
    collection.scan(metadata=table)
    assert [collection.get_shelfmark(f"box{box}/0001.png") for box in (1, 2)] == ["A 1", None]


def test_a_table_written_anew_for_each_source_leaves_the_others(collection):
    collection.scan(metadata=collection.write_table("t.csv", "file,shelfmark", "1.png,A"))
    collection.directory = collection.root / "drawings"
    collection.write_master("1.png", 9)
    collection.scan(metadata=collection.write_table("t.csv", "file,shelfmark", "1.png,B"))
    assert collection.get_shelfmark("1.png") == "B"
    collection.directory = collection.root / "prints"
    collection.scan()
    assert collection.get_shelfmark("1.png") == "A"


def test_a_row_follows_a_file_that_was_renamed_before_its_turn(collection, table):
    collection.scan(metadata=table, limit=1)
    collection.rename("2.png", "4.png")
    collection.write_master("2.png", 9)
    collection.scan()
    assert [collection.get_shelfmark(name) for name in ("2.png", "4.png")] == [None, "B"]


def test_a_row_waits_for_a_sound_copy_of_a_file_that_was_never_readable(collection, table):
    path = collection.get_path("1.png")
    path.write_bytes(path.read_bytes()[:2000])
    assert collection.scan(metadata=table).failures[0].code == "unreadable"
    collection.write_master("1.png", 1)
    assert not collection.scan(metadata=table).failures
    assert collection.get_shelfmark("1.png") == "A"


def test_identical_files_keep_their_own_rows(collection, table):
    collection.write_master("2.png", 1)
    collection.scan(metadata=table)
    assert list_values(collection, "1.png", "2.png") == [("A", 100), ("B", 133)]


def test_identical_files_keep_their_own_dpi_but_a_renamed_one_takes_the_newest(collection):
    collection.write_master("2.png", 1)
    collection.scan(dpi=110)
    collection.scan(dpi=120, include=["2.png", "3.png"])
    collection.rename("3.png", "4.png")
    collection.scan(dpi=130, include=["4.png"])
    collection.rename("4.png", "3.png")
    collection.scan()
    assert [collection.get_dpi(f"{number}.png") for number in (1, 2, 3)] == [110, 120, 130]


def test_a_faulty_table_stores_nothing(collection, table):
    corrections = collection.write_table("c.csv", "file,x0,y0,x1,y1", "1.png,5,0,5")
    with pytest.raises(UsageError, match="needs all of"):
        collection.scan(metadata=table, corrections=corrections)
    collection.scan()
    assert collection.get_shelfmark("1.png") is None


def test_a_pair_of_views_survives_the_renaming_of_its_directory(collection):
    collection.write_master("box/back.png", 4)
    collection.write_master("box/front.png", 5)
    table = collection.write_table("t.csv", "file,sheet,light", "back,K,backlit", "front,K,normal")
    collection.scan(metadata=table)
    provenance = collection.read("box/back.png").provenance
    collection.rename("box", "case")
    assert not collection.scan().failures
    assert collection.read("case/back.png").source.reflected_view.id == "prints/case/front.png"
    assert collection.read("case/back.png").provenance == provenance
    collection.rename("case", "shelf")
    assert not collection.scan(force=True).failures
    assert collection.read("shelf/back.png").source.reflected_view.id == "prints/shelf/front.png"
