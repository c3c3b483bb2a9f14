import contextlib
import csv
import io
import zipfile

import openpyxl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from archivetool.errors import UsageError
from archivetool.pipeline.user_data.metadata import group_metadata, read_rows
from archivetool.tables import ObjectNames, format_csv, read_table, read_text, reader

NAMES = ObjectNames(["prints/a.tif", "prints/box/Dürer 2.tif", "prints/c.tif", "prints/c.jpg"])
CLEAN = "file,dpi,shelfmark\na.tif,300.5,K 1\nDürer 2.tif,600,Müller \u2013 2\n"
CSV_VARIANTS = {
    "windows-1252": CLEAN.encode("cp1252"),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";").replace("300.5", "300,5").encode(),
    "other case": CLEAN.replace("file,dpi,shelfmark", "File Name , DPI,Shelfmark").encode(),
    "title and blanks": f"Prints, box 3\n\n,,\n{CLEAN}\n,,\n".encode(),
    "units and stems": CLEAN.replace("600", "600 dpi").replace("a.tif", "A").encode(),
    "no-break spaces": CLEAN.replace("Dürer 2", "Dürer\u00a02").encode(),
    "old line ends": CLEAN.replace("\n", "\r").encode(),
    "windows paths": CLEAN.replace("Dürer", "D:\\scans\\prints\\box\\Du\u0308rer").encode(),
}


def read_metadata(path, names):
    return {key: values for key, (_, values) in group_metadata(read_rows(path), names).items()}


def read_csv_metadata(tmp_path, content):
    (tmp_path / "table.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_metadata(tmp_path / "table.csv", NAMES)


@pytest.mark.parametrize("form", CSV_VARIANTS)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, form):
    clean = read_csv_metadata(tmp_path, CLEAN)
    assert clean["prints/a.tif"].scale.px_per_mm == pytest.approx(300.5 / 25.4)
    assert read_csv_metadata(tmp_path, CSV_VARIANTS[form]) == clean


def test_a_workbook_reads_like_the_clean_table(tmp_path):
    excel_workbook = openpyxl.Workbook()
    rows = [["Prints"], [], ["File", "dpi", "shelfmark"], ["a.tif", 300.5, "K 1"]]
    for row in [*rows, ["Dürer 2.tif", 600, "Müller \u2013 2"]]:
        excel_workbook.active.append(row)
    excel_workbook.save(tmp_path / "table.xlsx")
    assert read_metadata(tmp_path / "table.xlsx", NAMES) == read_csv_metadata(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file;dpi\na.tif;1.200\n", r"row 2: dpi is '1.200', which may mean 1.2 or 1200"),
        ('file,dpi\na.tif,"1,200"\n', "may mean"),
        ("file,dpi\na.tif,300,5\n", "row 2: it has a cell under no column name"),
        ("file,dpi\na.tif,high\n", "row 2: dpi is 'high'"),
        ("file,dpi\na.tif,0\n", "above zero"),
        ("file,dpi\nc,300\n", "could mean prints/c.jpg or prints/c.tif"),
        ("file,dpi\na,300\na.tif,400\n", "row 3: row 2 describes"),
        ("file,dpi\nz.tif,300\n", "no row names an object"),
        ("file,dpi\na,300\n,300\n", "row 3: it names no object"),
        ("file,dpi\n", "no rows"),
        ("name,dpi\na.tif,300\n", "no header row"),
        ('file,note\na.tif,"open\nc.tif,x\n', "quote"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        read_csv_metadata(tmp_path, content)


def test_unmatched_rows_are_counted(tmp_path, caplog):
    assert list(read_csv_metadata(tmp_path, "id,dpi\nprints/a.tif,300\ny,1\nz,1\n")) == [
        "prints/a.tif"
    ]
    assert "2 row(s) name no object" in caplog.text


@given(st.text("=+-@'\",; aé1", min_size=1).map(str.strip).filter(bool))
def test_written_text_is_never_a_formula_and_reads_back(tmp_path_factory, text):
    written = format_csv(["id", "n"], [[text, -1.5]])
    assert list(csv.reader(written.splitlines()))[1][0][0] not in "=+-@"
    (path := tmp_path_factory.getbasetemp() / "written.csv").write_bytes(written.encode())
    (row,) = read_table(path, ["id"])
    assert (row.get_text("id"), row.parse_number("n")) == (text, -1.5)


@example("\u0431", "utf-8")
@given(st.text("°§½·„†üßł\u0431№AB12. "), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_windows_1252(tmp_path_factory, name, encoding):
    text, path = f"id,intervals_mm\n{name},25.1 24\n", tmp_path_factory.getbasetemp() / "text.csv"
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.binary(max_size=4)), max_size=5))
def test_a_damaged_table_gives_rows_or_a_message(tmp_path_factory, edits):
    content = CLEAN.encode()
    for offset, replacement in edits:
        content = content[:offset] + replacement + content[offset + 1 :]
    with contextlib.suppress(UsageError):
        assert set(read_csv_metadata(tmp_path_factory.getbasetemp(), content)) <= NAMES.ids


def build_workbook(rows, **cells):
    excel_workbook, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        excel_workbook.active.append(row)
    for coordinate, value in cells.items():
        excel_workbook.active[coordinate] = value
    excel_workbook.save(content)
    return content.getvalue()


WORKBOOK_BYTES = build_workbook([["file", "dpi"], ["a.tif", 300.5], ["Dürer 2.tif", 600]])


@given(st.integers(0, 20), st.floats(0, 1), st.binary(max_size=4))
def test_a_damaged_workbook_gives_rows_or_a_message(tmp_path_factory, part, fraction, replacement):
    """The damage is in one of its parts or, past their number, in the archive."""

    def damage_bytes(content):
        offset = int(fraction * len(content))
        return content[:offset] + replacement + content[offset + 1 :]

    path, excel_workbook = (
        tmp_path_factory.getbasetemp() / "damaged.xlsx",
        zipfile.ZipFile(io.BytesIO(WORKBOOK_BYTES)),
    )
    path.write_bytes(damage_bytes(WORKBOOK_BYTES))
    if part < len(excel_workbook.namelist()):
        with zipfile.ZipFile(path, "w") as archive:
            for number, name in enumerate(excel_workbook.namelist()):
                archive.writestr(
                    name,
                    damage_bytes(excel_workbook.read(name))
                    if number == part
                    else excel_workbook.read(name),
                )
    with contextlib.suppress(UsageError):
        assert set(read_metadata(path, NAMES)) <= NAMES.ids


def test_a_formula_that_failed_is_not_an_empty_cell(tmp_path):
    (path := tmp_path / "t.xlsx").write_bytes(
        build_workbook([["file", "dpi"], ["a.tif", "#DIV/0!"]])
    )
    with pytest.raises(UsageError, match="row 2: dpi is '#DIV/0!'"):
        read_metadata(path, NAMES)


@pytest.mark.parametrize("text", ["1,580.5", "1.580,5", "1\u202f580,5"])
def test_thousands_beside_a_decimal_mark_are_plain(tmp_path, text):
    (path := tmp_path / "t.csv").write_text(f"id;y\na;{text}\n", encoding="utf-8")
    assert read_table(path, ["id"])[0].parse_number("y") == 1580.5


def test_tables_past_the_limits_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_CELLS", 1000)
    with pytest.raises(UsageError, match="1,000 cells"):
        read_csv_metadata(tmp_path, CLEAN + "," * 1000)
    (path := tmp_path / "t.xlsx").write_bytes(build_workbook([["file"], ["a.tif"]], Z100="stray"))
    with pytest.raises(UsageError, match=r"2,600 cells .* stray cell"):
        read_table(path, ["file"])
    monkeypatch.setattr(reader, "MAX_TABLE_BYTES", path.stat().st_size)
    with pytest.raises(UsageError, match="MB; split it"):  # once it is unpacked
        read_table(path, ["file"])


def test_a_path_in_a_row_must_lead_to_the_master():
    names = ObjectNames(["K722.jpg"], {"K722.jpg": "/masters/Box 2/K722.jpg"})
    for name in ("Box 2/K722.jpg", "masters/box 2/k722", "D:\\scans\\Box 2\\K722.jpg"):
        assert names.find(name) == ["K722.jpg"]
    assert names.find("Box 1/K722.jpg") == []


def test_sizes_in_centimetres_are_converted(tmp_path):
    metadata = read_csv_metadata(tmp_path, "file;Height (cm);Width (cm)\na;31;20,5\n")
    assert metadata["prints/a.tif"].scale.sheet_mm == (310, 205)
