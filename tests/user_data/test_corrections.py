import pytest

from archivetool.analyses.chain_lines import ChainLineAnalysis
from archivetool.api.export import export_table
from tests.user_data.collection import analyse_cheaply


@pytest.fixture
def stored_table(collection):
    return collection.store.state / "corrections.csv"


def list_note_codes(collection, name):
    return [note.code for note in collection.read(name).chain_lines.needs_review]


def test_a_new_master_under_an_old_name_has_its_own_correction(collection):
    collection.write_master("a.png", 4)
    collection.scan(corrections=collection.write_corrections("c.csv", a=50))
    collection.rename("a.png", "b.png")
    collection.write_master("a.png", 5)
    collection.scan()
    assert (collection.get_corrected_x("a.png"), list_note_codes(collection, "a.png")) == (None, [])
    collection.scan(corrections=collection.write_corrections("c.csv", a=60))
    assert [collection.get_corrected_x(name) for name in ("a.png", "b.png")] == [60, 50]


def test_the_newest_correction_wins_and_can_be_withdrawn(collection, stored_table):
    collection.write_master("scan_1.png", 4)
    collection.scan(corrections=(first := collection.write_corrections("1.csv", scan_1=50)))
    collection.rename("scan_1.png", "K7.png")
    collection.scan()
    collection.scan(corrections=collection.write_corrections("2.csv", K7=60))
    collection.rename("K7.png", "K7r.png")
    collection.scan(corrections=first)  # as a standing option would
    assert collection.get_corrected_x("K7r.png") == 60
    header, row = stored_table.read_text().splitlines()
    assert row.startswith("prints/K7r.png,60.0,")
    stored_table.write_text(f"{header}\n")
    collection.scan()
    assert collection.get_corrected_x("K7r.png") is None


@pytest.mark.parametrize("is_scanned_between", [True, False])
def test_exported_lines_never_reach_another_capture(collection, is_scanned_between):
    collection.scan()
    exported = export_table(collection.store.root, "corrections", ["1.png"])
    collection.write_master("1.png", 9)
    if is_scanned_between:
        collection.scan()
    collection.scan(corrections=collection.write_table("c.csv", exported))
    assert collection.get_corrected_x("1.png") is None
    assert list_note_codes(collection, "1.png") == ["correction_outdated"]


def test_an_edit_of_the_stored_table_during_a_scan_is_kept(collection, stored_table, monkeypatch):
    collection.scan(corrections=collection.write_corrections("c.csv", **{"1": 50}))

    def edit_and_analyse(*arguments):
        stored_table.write_text(stored_table.read_text().replace("50.0", "55.0"))
        return analyse_cheaply(*arguments)

    monkeypatch.setattr(ChainLineAnalysis, "analyse", edit_and_analyse)
    collection.write_master("a.png", 4)
    collection.scan(corrections=collection.write_corrections("c.csv", a=60))
    assert [collection.get_corrected_x(name) for name in ("1.png", "a.png")] == [55, 60]
    assert [row.split(",")[1] for row in stored_table.read_text().splitlines()] == [
        "x0",
        "55.0",
        "60.0",
    ]


def test_a_deleted_stored_table_is_written_again(collection, stored_table):
    collection.scan(corrections=collection.write_corrections("c.csv", **{"1": 50}))
    text = stored_table.read_text()
    stored_table.unlink()
    assert collection.scan().unchanged == 3
    assert stored_table.read_text() == text


def test_a_standing_table_stays_with_its_sheet_among_namesakes(collection):
    collection.write_master("box1/a.png", 4)
    table = collection.write_corrections("c.csv", a=50)
    collection.scan(corrections=table)
    collection.write_master("box2/a.png", 5)
    assert not collection.scan(corrections=table).failures
    collection.rename("box1/a.png", "box1/b.png")
    collection.directory = collection.directory.rename(collection.root / "drawings")
    collection.scan(corrections=table)
    assert [collection.get_corrected_x(name) for name in ("box1/b.png", "box2/a.png")] == [50, None]


def test_a_standing_table_never_reaches_a_new_capture_under_another_id(collection):
    collection.write_master("box/a.png", 4)
    collection.scan(corrections=(table := collection.write_corrections("c.csv", a=50)))
    collection.write_master("box/a.png", 5)
    collection.rename("box", "case")
    collection.scan(corrections=table)
    assert collection.get_corrected_x("case/a.png") is None
    assert not collection.detect("case/a.png", corrections=table).chain_lines.corrected


def test_saving_an_older_version_of_the_stored_table_keeps_later_corrections(
    collection, stored_table
):
    collection.scan(corrections=collection.write_corrections("c.csv", **{"1": 50, "2": 60}))
    opened_text = stored_table.read_text()
    collection.scan(corrections=collection.write_corrections("c.csv", **{"2": 65, "3": 70}))
    stored_table.write_text(opened_text.replace("50.0", "55.0"))
    collection.scan()
    assert [collection.get_corrected_x(f"{number}.png") for number in (1, 2, 3)] == [55, 65, 70]
