import archivetool
from tests.sheets import save_sheet


def test_an_export_replaces_nothing_but_an_earlier_export(cli, tmp_path):
    save_sheet(master := tmp_path / "a.png", shape=(200, 300))
    archivetool.detect(master, tmp_path / "out", only="chain-lines")
    before = master.read_bytes()
    assert "is there already" in cli("export", tmp_path / "out", "--out", master, expect=2).stderr
    assert master.read_bytes() == before
    assert "name it .csv" in cli("export", tmp_path / "out", "--out", "a.xlsx", expect=2).stderr
    for _ in range(2):
        cli("export", tmp_path / "out", "--out", tmp_path / "sheets.csv")
