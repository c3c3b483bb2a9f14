"""Regenerate the simulated sample sheets: python sample_data/make_sheets.py"""

from pathlib import Path

import numpy as np
from PIL import Image

from archivetool.records.ruler import MM_PER_INCH
from archivetool.simulation.paper.light_table import render_backlit_sheet
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.structure import View

SHEET_MM = np.array([270, 200])


def main():
    rng = np.random.default_rng(7)
    first_mould, second_mould = Mould.random(rng), Mould.random(rng)
    # Three letters are of one mould, and the fourth is of its twin.
    sheets = [
        ("letter-1", first_mould, 150, None),
        ("letter-2", first_mould, 120, Image.Transpose.FLIP_LEFT_RIGHT),
        ("letter-3", first_mould, 130, Image.Transpose.ROTATE_90),
        ("letter-4", first_mould.create_twin(rng), 120, None),
        ("account", second_mould, 120, None),
        ("wove", None, 100, None),
    ]
    for name, mould, dpi, transposition in sheets:
        px_per_mm = dpi / MM_PER_INCH
        shape = tuple(int(side) for side in SHEET_MM * px_per_mm)
        view = View(shape, px_per_mm, rng.normal(0, 1), tuple(rng.normal(0, 8, 2)))
        image = Image.fromarray(render_backlit_sheet(rng, mould, view, margin_mm=10).pixels)
        image = image if transposition is None else image.transpose(transposition)
        image.save(Path(__file__).parent / "sheets" / f"{name}.jpg", quality=82, dpi=(dpi, dpi))


if __name__ == "__main__":
    main()
