import numpy as np
import pytest
from PIL import Image

from archivetool.simulation.paper.mould import Mould
from tests.sheets import simulate_sheet

MOULDS = [Mould.random(np.random.default_rng(seed)) for seed in (5, 8)]


def shade_middle(pixels, x, depth, width_px):
    distances = np.abs(np.arange(pixels.shape[1]) - x)
    return (pixels * (1 - depth * np.exp(-distances / width_px))).astype(np.uint8)


@pytest.mark.parametrize("orientation", ["vertical", "horizontal"])
@pytest.mark.parametrize("seam", ["gutter", "crease"])
def test_each_leaf_of_an_opening_is_measured_by_itself(detect_sidecar, tmp_path, orientation, seam):
    step = 1 if orientation == "vertical" else -1
    leaves = [
        simulate_sheet(index, (600, width)[::step], mould=mould).pixels
        for index, (mould, width) in enumerate(zip(MOULDS, (480, 600), strict=True))
    ]
    pixels = np.hstack([leaf if step == 1 else leaf.T for leaf in leaves])
    pixels = shade_middle(pixels, 480, *{"gutter": (0.7, 10), "crease": (0.3, 2)}[seam])
    record = detect_sidecar(pixels, dpi=100).chain_lines
    assert len(record.leaves) == 2
    for leaf, mould, (left, right) in zip(
        record.leaves, MOULDS[::-1], [(480, 1080), (0, 480)], strict=True
    ):
        assert leaf.orientation == orientation
        assert np.median(leaf.intervals_mm) == pytest.approx(mould.spacing_mm, rel=0.05)
        assert leaf.laid_lines.per_20mm == pytest.approx(20 / mould.laid_period_mm, rel=0.03)
        assert all(left - 8 <= x <= right + 8 for line in leaf.lines for x, _ in line.points)
        assert leaf.fingerprint
    mask = np.asarray(Image.open(tmp_path / "results" / record.mask))
    assert mask[:, :450].any() and mask[:, 510:].any()


@pytest.mark.parametrize("is_fold_parallel", [True, False])
def test_an_unfolded_sheet_is_one_leaf(detect_sidecar, is_fold_parallel):
    sheet = simulate_sheet(3, (800, 800), mould=MOULDS[0])
    fold_x = np.mean([line[:, 0].mean() for line in sheet.lines[3:5]])
    pixels = shade_middle(sheet.pixels if is_fold_parallel else sheet.pixels.T, fold_x, 0.3, 2)
    record = detect_sidecar(pixels).chain_lines
    assert record.other_leaves == []
    assert len(record.lines) >= 6
