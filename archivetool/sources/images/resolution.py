"""Parses the resolution that a file declares, and the camera data that qualifies it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from archivetool.records.ruler import MM_PER_INCH

NO_UNIT, INCH, CENTIMETRE = 1, 2, 3
DPI_PER_RESOLUTION_UNIT = {INCH: 1, CENTIMETRE: MM_PER_INCH / 10}
"""Keyed by TIFF's ResolutionUnit. `NO_UNIT` gives only the pixel aspect ratio."""
SQUARE_PIXEL_TOLERANCE = 1.005
MAX_PIXEL_ASPECT = 8
"""A larger ratio between the axes is a corrupt tag, not a scanner's mode."""
PLACEHOLDER_DPI = (1, 72, 96)
"""Software writes these values when it does not know the resolution."""
EXPOSURE_TAGS = ("ExposureTime", "FNumber", "ISOSpeedRatings", "FocalLength")


class Resolution(NamedTuple):
    dpi: float | None = None
    """The resolution of the finer axis."""
    pixel_aspect: float = 1
    """A stored pixel's height divided by its width."""


class CameraData(NamedTuple):
    has_exposure_data: bool = False
    focal_length_35mm: float | None = None


def parse_resolution_tags(x: Any, y: Any, unit: Any = INCH) -> Resolution:
    """Return the resolution for `x` and `y` pixels per `unit`, a TIFF ResolutionUnit."""
    if not (x := _parse_positive_number(x)):
        return Resolution()
    y = _parse_positive_number(y) or x
    ratio, factor = max(x / y, y / x), DPI_PER_RESOLUTION_UNIT.get(INCH if unit is None else unit)
    if ratio < SQUARE_PIXEL_TOLERANCE:
        return Resolution(factor and (x + y) / 2 * factor)
    if ratio > MAX_PIXEL_ASPECT:
        return Resolution()
    return Resolution(factor and max(x, y) * factor, x / y)


def parse_exif_resolution(tags: Mapping[str, Any]) -> Resolution:
    """Return the resolution in TIFF or EXIF `tags`, which are keyed by name."""
    return parse_resolution_tags(*map(tags.get, ("XResolution", "YResolution", "ResolutionUnit")))


def select_resolution(*candidates: Resolution) -> Resolution:
    """Return the first of `candidates` that is not a placeholder, else the first that is set."""

    def get_rank(candidate: Resolution) -> tuple[bool, bool, bool]:
        dpi = candidate.dpi
        is_placeholder = not dpi or any(abs(dpi - value) < 1 for value in PLACEHOLDER_DPI)
        return is_placeholder, candidate.pixel_aspect == 1 and is_placeholder, not dpi

    return min(candidates, key=get_rank, default=Resolution())


def parse_camera_data(tags: Mapping[str, Any]) -> CameraData:
    """Return the camera data in the EXIF `tags`, which are keyed by name."""
    focal_length = _parse_positive_number(tags.get("FocalLengthIn35mmFilm"))
    return CameraData(any(name in tags for name in EXPOSURE_TAGS), focal_length)


def _parse_positive_number(value: Any) -> float | None:
    """Return a number or a (numerator, denominator) pair as a float; None if it is invalid."""
    try:
        number = value[0] / value[1] if isinstance(value, tuple) else float(value)
    except (TypeError, ValueError, IndexError, ZeroDivisionError):
        return None
    return number if 0 < number < math.inf else None
