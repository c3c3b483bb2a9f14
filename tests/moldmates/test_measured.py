import pytest

import archivetool
from archivetool.api.index import update_index
from archivetool.errors import ResultsError, UsageError
from archivetool.moldmates import measurements
from archivetool.moldmates.index_reader import load_index
from archivetool.storage.result_store import ResultStore

HEADER = "id,intervals_mm,laid_per_20mm\n"


def load_sheets(results):
    index_reader = load_index(ResultStore(results))
    return {item.id: item for item in map(index_reader.get_sheet, range(len(index_reader)))}


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "007,25.1 24.3 26,16\n",
        "Our sheets\n\nID;Intervals (mm);Laid per 20 mm\n007;25,1 24,3 26;16\n",
        'id,intervals_mm,Laid lines / 20 mm\n007,"25.1,24.3,26",16\n',
        "id,interval_10,interval_2,interval_1,interval_11,laid_per_20mm\n007,26,24.3,25.1,,16\n",
        "id,Interval 1 (mm),Interval 2 (mm),Interval 3 (mm),laid_per_20mm\n007,25.1,24.3,26,16\n",
    ],
)
def test_table_layouts_parse_to_the_same_sheet(added, text):
    sheet = load_sheets(added(text))["007"]
    assert sheet.intervals == pytest.approx([25.1, 24.3, 26])
    assert (sheet.has_scale, sheet.laid_period, sheet.collection) == (True, 1.25, "ruler")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b,25 2o 24,", "not a number"),
        ('b,"25,24",', "one number or two"),
        ("b,25 -24,", "an interval is -24"),
        ("b,2.5 2.4 2.6,", "its unit"),
        ("b,25.1 253 24.9,", "widest interval"),
        ("b,25 50 75 101,", "positions"),
        ("b,25 24,160", "laid_per_20mm"),
        (",25 24,", "no id"),
        ("a,25 26,", "row 2 gives a other measurements"),
        (f"b,{'25 ' * 64},", "limit of 63"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(added, row, cause):
    results = added(HEADER + "old,25 26 27,\n")
    with pytest.raises(UsageError, match=f"row 3: .*{cause}"):
        added(f"{HEADER}a,25 24,\n{row}\n")
    assert list(load_sheets(results)) == ["old"]


def test_one_interval_with_a_decimal_comma_needs_the_table_to_show_it(added):
    results = added("id;intervals_mm\na;25,24\nb;25,1 24,3\n")
    assert load_sheets(results)["a"].intervals == pytest.approx([25.24])
    with pytest.raises(UsageError, match=r"row 2: .*Write 25\.24 for one"):
        added("id;intervals_mm\na;25,24\nb;26,25\n")


def test_a_dash_is_not_the_name_of_a_sheet(added):
    results = added("id,intervals_mm,sheet\na,25 24 27,-\nb,25 24 27,-\n")
    assert not archivetool.match(results, "a")[0].matches[0].same_sheet


def test_a_laid_column_that_is_not_read_is_named(added, caplog):
    added("id,intervals_mm,Laid per cm\na,25 24 27,8\n")
    assert "Laid per cm is not read" in caplog.text


def test_invalid_tables_are_refused(added):
    with pytest.raises(UsageError, match="row 2: an interval between others is empty"):
        added("id,1,2,3\na,25,,24\n")
    with pytest.raises(UsageError, match="no column named intervals_mm"):
        added("id,distances\na,25 24\n")
    with pytest.raises(UsageError, match="no row has any intervals"):
        added(HEADER + "a,,\n")


def test_ids_stay_as_typed_through_a_rebuild(added):
    ids = ["=SUM(A1)", "../up", "1e3", "Kk 5,12", "NA", "kk 5,12", "Ærø 🜂"]
    results = added(HEADER + "".join(f'"{name}",25.125 24.5 26.25,\n' for name in ids))
    update_index(results)
    assert sorted(load_sheets(results)) == sorted(ids)
    for answer, name in zip(archivetool.match(results, *ids), ids, strict=True):
        assert (answer.query, len(answer.matches)) == (name, len(ids) - 1)


def test_rows_replace_their_ids_and_can_be_deleted_by_hand(added, tmp_path):
    results = added(HEADER + "a,25 24,\nb,25 26,\n")
    (tmp_path / "more.csv").write_text(HEADER + "b,30 31,\nc,22 23,\nd,,\n")
    assert update_index(results, tmp_path / "more.csv", "ruler").added == (1, 1, 1, 0)
    assert load_sheets(results)["b"].intervals.tolist() == [30, 31]
    stored = results / ".archivetool" / "added-sheets.csv"
    remaining_lines = [
        line for line in stored.read_text().splitlines() if not line.startswith("a,")
    ]
    stored.write_text("\n".join(remaining_lines))
    assert list(load_sheets(results)) == ["b", "c"]


def test_whole_millimetres_count_for_less(added):
    rows = "a,25 23 27 24 26,\nb,25 23 27 24 26,\n"
    results = added(HEADER + rows + rows.replace("a", "c").replace("b", "d").replace("3", "3.1"))
    coarse, fine = (item.matches[0] for item in archivetool.match(results, "a", "c"))
    assert coarse.score < fine.score - 0.5


def test_two_collections_keep_an_equal_id_and_their_free_columns(added):
    added("id,intervals_mm,Shelfmark\n1,25 24 27,K 7\n", name="berlin.csv")
    results = added("id,intervals_mm,Date,Shelfmark\n1,25 24 27.1,1502,=B 2\n", name="vienna.csv")
    for _ in range(2):
        (match,) = archivetool.match(results, "berlin/1")[0].matches
        assert (match.id, match.metadata) == ("vienna/1", {"Shelfmark": "=B 2", "Date": "1502"})
        assert archivetool.match(results, "vienna/1")[0].matches[0].metadata == {"Shelfmark": "K 7"}
        update_index(results)


def test_edits_of_the_stored_table_survive_an_import(added):
    stored = added(HEADER + "a,25 24,\nb,25 26,\n") / ".archivetool" / "added-sheets.csv"
    header, first, second = stored.read_text().splitlines()
    rows = [f"{header},Note", f"{first.replace('24.0', '24.5')},remeasured", f"{second},torn"]
    stored.write_text("\n".join([*rows, "c,,,,,,,ruler,,still to measure"]))
    sheets = load_sheets(added(HEADER + "b,25 26.5,\n"))
    assert [sheets[name].intervals[1] for name in "ab"] == [24.5, 26.5]
    assert all(note in stored.read_text() for note in ("remeasured", "torn", "still to measure"))


def test_an_edit_during_an_import_is_not_overwritten(added, monkeypatch):
    stored = added(HEADER + "a,25 24,\n") / ".archivetool" / "added-sheets.csv"
    format_measurements = measurements.format_measurements

    def edit_and_format(rows):
        stored.write_text(stored.read_text().replace("24.0", "24.25"))
        return format_measurements(rows)

    monkeypatch.setattr(measurements, "format_measurements", edit_and_format)
    with pytest.raises(ResultsError, match="edited during the import"):
        added(HEADER + "b,25 26,\n")
    assert "24.25" in stored.read_text()
