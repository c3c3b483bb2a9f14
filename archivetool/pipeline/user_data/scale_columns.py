"""The columns of a metadata table that give a scale."""

import math

from archivetool.records.base import Point
from archivetool.records.ruler import MM_PER_INCH, GivenScale
from archivetool.tables import Row

MM_PER_UNIT = {"mm": 1, "cm": 10}
TWO_POINT_COLUMNS = ("x0", "y0", "x1", "y1", "distance_mm")
SIZE_COLUMNS = ("sheet", "sheet_height", "sheet_width", "height", "width")
SCALE_COLUMNS = frozenset({"dpi", "px_per_mm", *TWO_POINT_COLUMNS}).union(
    f"{column}_{unit}" for column in SIZE_COLUMNS for unit in MM_PER_UNIT
)
UNITLESS_COLUMNS = frozenset({"resolution", "scale", "height", "width", "size", "dimensions"})
"""These may be meant as a scale, but say no unit."""


def parse_given_scale(row: Row) -> GivenScale:
    dpi = row.parse_number("dpi", unit="dpi", positive=True)
    px_per_mm = row.parse_number("px_per_mm", positive=True)
    if dpi and px_per_mm and not math.isclose(dpi / MM_PER_INCH, px_per_mm, rel_tol=0.01):
        raise row.create_error(f"{dpi:g} dpi is not {px_per_mm:g} px per mm. Keep one of the two")
    sheet_mm = _parse_sheet_mm(row)
    two_points, two_points_px_per_mm = _parse_two_point_scale(row) or (None, None)
    return GivenScale(
        px_per_mm=dpi / MM_PER_INCH if dpi else px_per_mm,
        sheet_mm=sheet_mm,
        two_points_px_per_mm=two_points_px_per_mm,
        two_points=two_points,
    )


def _parse_sheet_mm(row: Row) -> tuple[float, float] | None:
    for unit, factor in MM_PER_UNIT.items():
        if text := row.get_text(key := f"sheet_{unit}"):
            sides = row.parse_numbers(key, unit=unit)
            if len(sides) != 2 or min(sides) <= 0:
                raise row.create_error(
                    f"{key} is {text!r}. Give the height and width, with an x between"
                )
            return sides[0] * factor, sides[1] * factor
        for prefix in ("sheet_", ""):
            columns = (f"{prefix}height_{unit}", f"{prefix}width_{unit}")
            height, width = (row.parse_number(key, unit=unit, positive=True) for key in columns)
            if height and width:
                return height * factor, width * factor
            if height or width:
                raise row.create_error(f"a sheet's size needs both {' and '.join(columns)}")
    return None


def _parse_two_point_scale(row: Row) -> tuple[tuple[Point, Point], float] | None:
    """Return the two points of `row` and the scale between them, or None if it has none."""
    coordinates = [row.parse_number(key, unit="px") for key in TWO_POINT_COLUMNS[:4]]
    values = [number for number in coordinates if number is not None]
    distance_mm = row.parse_number("distance_mm", unit="mm", positive=True)
    if not values and distance_mm is None:
        return None
    if len(values) < 4 or distance_mm is None:
        raise row.create_error(
            f"a scale from two points needs all of {', '.join(TWO_POINT_COLUMNS)}"
        )
    if values[:2] == values[2:]:
        raise row.create_error("the two points are the same. Give two that lie far apart")
    x0, y0, x1, y1 = values
    return ((x0, y0), (x1, y1)), math.hypot(x1 - x0, y1 - y0) / distance_mm
