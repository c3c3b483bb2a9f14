"""Watermarks, their wires and their measurements."""

from typing import Annotated, Literal

from archivetool.records.base import IMAGE_FILE, Record
from archivetool.records.formation import Formation


class Watermark(Record):
    """One mark, countermark or fragment."""

    box: tuple[float, float, float, float]
    """x0, y0, x1 and y1 of the wires, in pixels of the full-size image."""
    confidence: float
    """The mean probability of the wires, from 0 to 1."""
    width_px: float
    """The extent across the chain lines, or along x on a sheet without them."""
    height_px: float
    """The extent along the chain lines, or along y on a sheet without them."""
    width_mm: float | None = None
    """Null without a scale."""
    height_mm: float | None = None
    chain_line_distances_px: tuple[float | None, float | None] | None = None
    """From each side to the next chain line outside the mark, in the order of `chain_lines.lines`.
    A side with no line beyond it is null; the pair is null on a sheet without chain lines."""
    chain_line_distances_mm: tuple[float | None, float | None] | None = None
    wires: str
    """The centre lines of the wires as SVG path data, in pixels of the full-size image."""
    wire_confidences: list[float]
    """The mean probability of each subpath of `wires`. The mask and the tracing leave out the
    doubtful subpaths."""
    image: Annotated[str | None, IMAGE_FILE] = None
    """The enhanced crop, with bright wires. Its dpi tag is true where the scale is known."""
    image_box: tuple[int, int, int, int] | None = None
    """The pixels that `image` and `tracing` cover: x0, y0, and the exclusive x1 and y1."""
    tracing: Annotated[str | None, IMAGE_FILE] = None
    """The SVG tracing, in millimetres where the scale is known."""


class Watermarks(Record):
    marks: list[Watermark]
    """Ordered by decreasing length of confident wire; empty when the image shows no mark."""
    faint_mark: Watermark | None = None
    """Where `marks` is empty, the best rejected candidate. It is no finding, and only serves as a
    query for `match --by watermark`."""
    wires: Literal["bright", "dark"] | None = None
    """The polarity of the wires against the paper; null when there is no mark."""
    mask: Annotated[str | None, IMAGE_FILE] = None
    """The wires, white, at the image's size; null when there is no mark."""
    formation: Formation | None = None
    """The leaf's pulp pattern, where it has a mark but no chain-line record that holds one."""
