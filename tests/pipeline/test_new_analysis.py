"""An analysis that is registered from outside runs everywhere, with no other edit."""

import json
import os
from pathlib import Path

from tests.sheets import save_sheet

SEARCH_PATHS = [Path(__file__).parent / "toy_analysis", Path(__file__).parents[2]]
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, SEARCH_PATHS))}


def test_a_registered_analysis_reaches_every_command(cli, tmp_path):
    save_sheet(master := tmp_path / "prints/a.png", shape=(300, 420))
    options = ["--out", tmp_path / "out", "--only", "line-count"]
    printed = cli("detect", master, *options, env=ENVIRONMENT).stdout
    detected = json.loads((tmp_path / "out/a.png.json").read_text())
    line_count = len(detected["chain_lines"]["lines"])  # its dependency ran as well
    assert line_count > 1 and f"Counted lines: {line_count}" in printed
    assert "segmentation" not in detected

    (table := tmp_path / "c.csv").write_text("file,x0,y0,x1,y1\nprints/a.png,50,0,50,290\n")
    for extra_options, expected_count in (([], line_count), (["--corrections", table], 1)):
        cli("scan", master.parent, *options, *extra_options, "--workers", 1, env=ENVIRONMENT)
        record = json.loads((tmp_path / "out/prints/a.png.json").read_text())["line_count"]
        assert record == {"count": expected_count, "negative": "a.png.negative.png"}
    assert (tmp_path / "out/prints/a.png.negative.png").is_file()

    cli("report", tmp_path / "out", "--no-groups", env=ENVIRONMENT)
    pages = list((tmp_path / "out/report/objects").rglob("*.html"))
    assert len(pages) == 2
    for page in pages:
        assert all(text in page.read_text() for text in ("Counted lines", "a.png.negative.png"))
    header, *rows = cli("export", tmp_path / "out", env=ENVIRONMENT).stdout.splitlines()
    column_index = header.split(",").index("line_count")
    assert [row.split(",")[column_index] for row in rows] == [str(line_count), "1"]
