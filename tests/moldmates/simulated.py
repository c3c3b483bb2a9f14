"""Simulated collections whose moulds are known, for the tests and the benchmarks."""

import numpy as np
from PIL import Image

from archivetool.analyses.chain_lines.geometry import fit_segment
from archivetool.simulation.paper.light_table import render_backlit_sheet
from archivetool.simulation.paper.structure import View, WireAppearance
from archivetool.tables import format_csv

CHAIN_WIRE_COUNT = 18
LAID_WIRE_COUNT = 320


def simulate_measurements(
    seed, sheets, moulds=0, copies=2, lines=(7, 10), scale=True, unevenness_mm=0.6
):
    """Rows of id, intervals and laid density. The first `moulds` moulds made `copies` sheets each.

    An id is its mould's number and its copy's. Spacing and density follow the traced Faust sheets;
    noise, shrinkage and the share of missed lines are assumed.
    """
    rng = np.random.default_rng(seed)
    planted = moulds * copies
    mould = np.r_[np.arange(planted) // copies, moulds + np.arange(sheets - planted)]
    count = mould[-1] + 1
    spread = rng.lognormal(np.log(unevenness_mm), 0.45, (count, 1))
    wires = rng.normal(rng.normal(25.2, 1.7, (count, 1)), spread, (count, CHAIN_WIRE_COUNT)).cumsum(
        axis=1
    )
    laid = rng.normal(15.6, 1.3, count)[mould] * rng.normal(1, 0.02, sheets)
    line_counts = rng.integers(lines[0], lines[1] + 1, sheets)
    first = rng.integers(0, CHAIN_WIRE_COUNT - lines[1] - 1, count)[mould] + rng.integers(
        0, 3, sheets
    )
    positions_mm = wires[mould] * rng.normal(1, 0.004, (sheets, 1)) + rng.normal(
        0, 0.12, (sheets, CHAIN_WIRE_COUNT)
    )
    scale_factor = np.ones(sheets) if scale else rng.uniform(2, 12, sheets)
    missed, is_reversed, counted = (
        rng.random(sheets) < probability for probability in (0.1, 0.5, 0.85)
    )
    for row in range(sheets):
        positions = positions_mm[row, first[row] : first[row] + line_counts[row]]
        if missed[row] and len(positions) > 4:
            positions = np.delete(positions, rng.integers(1, len(positions) - 1))
        intervals = (np.diff(positions) * scale_factor[row]).tolist()[
            :: -1 if is_reversed[row] else 1
        ]
        density = laid[row] if scale else 20 / laid[row] * scale_factor[row]
        yield (
            f"m{mould[row]:07}-{row % copies if row < planted else 0}",
            " ".join(f"{interval:.2f}" for interval in intervals),
            f"{density:.2f}" if counted[row] else "",
        )


def write_measurements(path, *arguments, scale=True, **keywords):
    columns = ("intervals_mm", "laid_per_20mm") if scale else ("intervals_px", "laid_period_px")
    rows = simulate_measurements(*arguments, scale=scale, **keywords)
    path.write_text(format_csv(("id", *columns), rows), newline="")
    return path


def get_mould_id(object_id):
    return object_id.rpartition("/")[2].partition("-")[0]


def simulate_laid_wires(rng):
    """A mould's traits by trait and wire."""
    return rng.standard_normal((3, LAID_WIRE_COUNT))


def observe_traits(rng, wires, noise=1.0, count=200, bands=6):
    """What a picture shows of them, by band, from some wire on."""
    first = rng.integers(LAID_WIRE_COUNT - count + 1)
    return wires[:, first : first + count] + rng.normal(0, noise, (bands, 3, count))


def write_photograph(rng, mould, path, least_mm=(120, 125), keystone_degrees=2.0):
    """Any crop near the watermark, resolution, ink and flip. Opposite edges of the picture
    converge by up to `keystone_degrees`. Gives the rows of its true lines."""
    dpi, size_mm = rng.uniform(90, 135), least_mm + rng.uniform(0, (50, 40))
    px_per_mm = dpi / 25.4
    keystone = np.radians(rng.uniform(-1, 1, 2) * keystone_degrees) / size_mm[::-1]
    shape = tuple(int(side) for side in size_mm * px_per_mm)
    view = View(shape, px_per_mm, rng.normal(0, 1.5), rng.uniform(-25, 25, 2), keystone)
    look = WireAppearance(
        rng.uniform(1.2, 2.2), 1.0, rng.uniform(0.2, 0.8), rng.uniform(0.4, 1), 2.2
    )
    sheet = render_backlit_sheet(rng, mould, view, look, ink=rng.uniform(0.3, 0.9))
    pixels = sheet.pixels
    ends = np.array([fit_segment(line) for line in sheet.lines if len(line) > shape[0] / 10])
    for axis in np.flatnonzero(rng.integers(2, size=2)):
        pixels = np.flip(pixels, axis)
        ends[..., 1 - axis] = shape[axis] - 1 - ends[..., 1 - axis]
    if rng.integers(2):
        pixels, ends = pixels.T, ends[..., ::-1]
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=88, dpi=(dpi, dpi))
    return [(path.name, *line) for line in ends.reshape(-1, 4).round(1).tolist()]


def write_lines(path, rows):
    """As corrections, which spare a scan the detector."""
    path.write_text(format_csv(("file", "x0", "y0", "x1", "y1"), rows), newline="")
    return path
