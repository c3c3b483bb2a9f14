"""Every format gives the millimetres of the plain file, through a whole scan."""

import json

import cv2
import numpy as np
import pytest
import tifffile
import zarr

from archivetool.storage.result_store import ResultStore
from tests.sheets import simulate_sheet
from tests.sources.test_images import write_ome_zarr
from tests.sources.writers import build_scan_page, write_dng, write_heic, write_pdf


def test_formats_agree_and_a_rescan_analyses_nothing(cli, tmp_path):
    grey = simulate_sheet().pixels
    rgb, masters = np.dstack([grey] * 3), tmp_path / "masters"
    masters.mkdir()
    extra = np.dstack([rgb, grey * 0, grey * 0])
    squashed = cv2.resize(grey, None, fx=0.7, fy=1, interpolation=cv2.INTER_AREA)
    tifffile.imwrite(masters / "plain.tif", grey, resolution=(100, 100))
    tifffile.imwrite(masters / "non-square.tif", squashed, resolution=(70, 100))
    tifffile.imwrite(
        masters / "extra.tif", extra, photometric="rgb", extrasamples=[0, 0], resolution=(100, 100)
    )
    zarr.create_group(masters / "series.zarr").attrs["ome"] = {"bioformats2raw.layout": 3}
    write_ome_zarr(masters / "series.zarr/0", extra[..., :4] | 1, "channel", "inch", 0.01)
    write_heic(masters / "phone.heic", rgb, 100)
    write_dng(masters / "camera.dng", rgb)
    write_pdf(masters / "book.pdf", [build_scan_page(grey, 100, codec="DCTDecode")] * 2)
    (masters / "broken.pdf").write_bytes((masters / "book.pdf").read_bytes()[:9000])
    options = ["--out", tmp_path / "out", "--only", "chain-lines", "--workers", 1, "--json"]
    summary = json.loads(cli("scan", masters, *options, expect=3).stdout)
    assert [failure["id"] for failure in summary["failures"]] == ["masters/broken.pdf"]
    records = {
        sidecar.id.removeprefix("masters/"): sidecar.chain_lines
        for sidecar in ResultStore(tmp_path / "out").iter_sidecars()
    }
    plain, raw = records.pop("plain.tif"), records.pop("camera.dng")
    assert len(plain.intervals_mm) >= 3 and len(records) == 6 and "book.pdf.p0002" in records
    assert raw.intervals_px == pytest.approx(plain.intervals_px, abs=0.6) and not raw.intervals_mm
    for name, record in records.items():
        assert record.intervals_mm == pytest.approx(plain.intervals_mm, abs=0.15), name
    (masters / "broken.pdf").unlink()
    assert json.loads(cli("scan", masters, *options).stdout)["analysed"] == 0
