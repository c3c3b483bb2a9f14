"""Evidence of scale: a ruler that was read in the frame, and what a user says."""

from pydantic import ConfigDict

from archivetool.records.base import Point, Record

MM_PER_INCH = 25.4


class Ruler(Record):
    start: Point
    """The first tick that was read."""
    end: Point
    """The last tick that was read."""
    px_per_mm: float
    """The mean scale between `start` and `end`."""
    middle: Point | None = None
    """The point that is halfway on the ruler. Perspective moves it towards the far end."""


class GivenScale(Record):
    """What one metadata row, or the options of a run, say of the scale, strongest first."""

    model_config = ConfigDict(frozen=True)

    px_per_mm: float | None = None
    sheet_mm: tuple[float, float] | None = None
    two_points_px_per_mm: float | None = None
    two_points: tuple[Point, Point] | None = None
    """Where `two_points_px_per_mm` was measured, which matters under a tilted camera."""

    def needs_outline(self, run_wide_sheet_mm: tuple[float, float] | None) -> bool:
        return self.px_per_mm is None and (self.sheet_mm or run_wide_sheet_mm) is not None
