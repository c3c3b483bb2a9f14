"""Write simulated sheets with their ground truth."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from archivetool.analyses.chain_lines.geometry import fit_segment
from archivetool.imaging.polylines import draw_polylines
from archivetool.progress import track_progress
from archivetool.records.ruler import MM_PER_INCH
from archivetool.simulation.paper.light_table import render_backlit_sheet
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.structure import View, WireAppearance, project_watermark
from archivetool.simulation.paper.watermark_designs import generate_watermark
from archivetool.storage.corrections import COORDINATES
from archivetool.tables import format_csv

SHEET_MM = (250, 190)
MASK_WIRE_WIDTH_MM = 0.5


def write_sheets(
    output_directory: Path,
    count: int,
    seed: int,
    dpi: float,
    mould_count: int | None,
    watermark_fraction: float,
) -> None:
    """Write `images/`, the wire masks in `watermarks/`, `lines.csv` and `sheets.csv`.

    Each mould has a watermark with the probability `watermark_fraction`.
    """
    for name in ("images", "watermarks"):
        (output_directory / name).mkdir(parents=True)
    px_per_mm, lines, sheets = dpi / MM_PER_INCH, [], []
    height, width = (round(side * px_per_mm) for side in SHEET_MM)
    with track_progress("sheets") as report_progress:
        for index in range(count):
            rng, mould_index = np.random.default_rng([seed, index]), index % (mould_count or count)
            mould = _create_mould(np.random.default_rng([seed, mould_index, 1]), watermark_fraction)
            view = View((height, width), px_per_mm, rng.normal(0, 2), tuple(rng.normal(0, 10, 2)))
            appearance = WireAppearance.random(rng)
            amplitude = max(appearance.wire, 1) * rng.uniform(1.1, 2) if mould.watermark else 0
            sheet = render_backlit_sheet(
                rng, mould, view, replace(appearance, watermark=amplitude), margin_mm=10
            )
            name = f"sheet-{index:04}.png"
            Image.fromarray(sheet.pixels).save(
                output_directory / "images" / name, dpi=(dpi, dpi), compress_level=1
            )
            thickness = max(round(MASK_WIRE_WIDTH_MM * px_per_mm), 1)
            wires = [wire - 0.5 for wire in project_watermark(mould, view)]
            mask = (draw_polylines(wires, view.shape, thickness) > 0) & sheet.paper
            Image.fromarray(mask).save(output_directory / "watermarks" / name)
            lines += [(name, *fit_segment(line).ravel().round(2)) for line in sheet.lines]
            laid_period_px = round(mould.laid_period_mm * px_per_mm, 3)
            sheets.append((name, mould_index, round(px_per_mm, 4), laid_period_px))
            report_progress(index + 1, count)
    (output_directory / "lines.csv").write_bytes(format_csv(["file", *COORDINATES], lines).encode())
    header = ["file", "mould", "px_per_mm", "laid_period_px"]
    (output_directory / "sheets.csv").write_bytes(format_csv(header, sheets).encode())


def _create_mould(rng: np.random.Generator, watermark_fraction: float) -> Mould:
    mould = Mould.random(rng)
    return replace(
        mould, watermark=generate_watermark(rng) if rng.random() < watermark_fraction else []
    )
