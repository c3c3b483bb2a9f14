import json

import numpy as np
import pytest
from PIL import Image

from archivetool.records.sidecar import Sidecar
from tests.sheets import compute_max_offset_px, save_sheet


def test_detect_measures_a_sheet_and_writes_its_images(cli, tmp_path):
    sheet = save_sheet(tmp_path / "sheet.png", seed=3, margin_mm=8)
    before = (tmp_path / "sheet.png").read_bytes()
    output = cli("detect", "sheet.png", "--only", "chain-lines", cwd=tmp_path).stdout
    sidecar = Sidecar.model_validate_json((tmp_path / "results/sheet.png.json").read_bytes())
    record = sidecar.chain_lines
    assert len(record.lines) == len(sheet.lines)
    assert compute_max_offset_px(record, sheet.lines) < 1
    expected_mm = np.diff([line[:, 0].mean() for line in sheet.lines]) / (100 / 25.4)
    assert record.intervals_mm == pytest.approx(expected_mm, abs=0.25)
    assert f"{record.intervals_mm[0]:.2f}" in output
    assert Image.open(tmp_path / "results" / record.mask).size == (600, 520)
    assert Image.open(tmp_path / "results" / record.preview).mode == "RGB"
    assert (tmp_path / "sheet.png").read_bytes() == before
    second_output = cli(
        "detect", "sheet.png", "--only", "chain-lines", "--json", cwd=tmp_path
    ).stdout
    assert json.loads(second_output) == json.loads(sidecar.model_dump_json())
    assert "segmentation" not in json.loads(second_output)


@pytest.mark.parametrize("content", [b"", b"not a picture", None])
def test_an_unreadable_file_gets_one_line(cli, tmp_path, content):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    process = cli("detect", "bad.jpg", cwd=tmp_path, expect=1)
    assert process.stderr.startswith("error: bad.jpg: ")
    assert process.stderr.count("\n") == 1
    assert not list(tmp_path.rglob("*.json"))
