"""Simulated sheets, and comparison with their ground truth."""

import numpy as np
from PIL import Image

from archivetool.simulation.paper.light_table import HIGH_CONTRAST_APPEARANCE, render_backlit_sheet
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.structure import View


def simulate_sheet(
    seed=0,
    shape=(520, 600),
    dpi=100,
    look=HIGH_CONTRAST_APPEARANCE,
    mould=None,
    margin_mm=0,
    **view,
):
    rng = np.random.default_rng(seed)
    mould = mould or Mould.random(rng)
    return render_backlit_sheet(
        rng, mould, View(shape, dpi / 25.4, **view), look, margin_mm=margin_mm
    )


def save_sheet(path, seed=0, dpi=100, **keywords):
    sheet = simulate_sheet(seed, dpi=dpi, **keywords)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(sheet.pixels).save(path, dpi=(dpi, dpi))
    return sheet


def compute_max_offset_px(record, expected_lines):
    """Return the largest mean distance from a vertical expected line to its nearest prediction."""
    predicted = [np.array(line.points) for line in record.lines]
    return max(
        min(
            np.abs(np.interp(expected[:, 1], *points.T[::-1]) - expected[:, 0]).mean()
            for points in predicted
        )
        for expected in expected_lines
    )
