"""Settle an object's scale and fill in its millimetres, from records alone."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from archivetool.analyses.chain_lines.plausibility import describe_implausible_paper
from archivetool.analyses.chain_lines.units import (
    apply_scale,
    compute_depth_gradient,
    get_typical_interval_px,
    map_to_plane,
)
from archivetool.analyses.scale_detection.perspective import compute_scale_change
from archivetool.records.base import Note, Point
from archivetool.records.chain_lines import UNUSUAL_SPACING, Leaf
from archivetool.records.ruler import MM_PER_INCH, GivenScale, Ruler
from archivetool.records.sidecar import Sidecar, Source

SCREEN_DPI = (72, 96)
CAMERA_DPI = (180, 240, 300, 350)
TAG_ROUNDING_DPI = 1.0  # a tag in whole pixels per cm makes 72 dpi 71.1
CHAIN_SPACING_MM = (15, 60)
MAX_RELATIVE_DIFFERENCE = 0.02
MAX_TAG_TILT_DEGREES = 2
RESOLUTION_SIGMA, RULER_SIGMA, SHEET_SIZE_SIGMA = 0.001, 0.001, 0.003
"""The relative uncertainty of each kind of scale."""
POINT_SIGMA_PX = 1.5
RESOLUTION_POSITION_SIGMA = 0.05
"""On a tilted sheet, a resolution holds within this fraction of the diagonal from the centre."""
SCALE_HINT = "Give the scale with --dpi, --sheet-mm or --metadata."

Origin = Literal["metadata", "option", "ruler", "iiif", "file"]
ORIGIN_NAMES = {
    "metadata": "the metadata table",
    "option": "the options",
    "ruler": "the ruler",
    "iiif": "the IIIF physical dimensions",
    "file": "the file's tag",
}


class Scale(NamedTuple):
    px_per_mm: float | None
    origin: Origin | None
    relative_sigma: float | None = None
    """The uncertainty of a scale that was measured in the image. It is None for a resolution,
    which does not say where it holds on a tilted sheet."""
    segment: tuple[Point, Point] | None = None
    """The points between which `px_per_mm` was measured, if it is not yet on the leaf's plane."""

    def convert_to_plane(self, leaf: Leaf | None) -> float | None:
        """Return the pixels per millimetre on the plane of `leaf`."""
        if not (self.px_per_mm and self.segment and leaf and leaf.plane):
            return self.px_per_mm
        stretch = math.dist(*map_to_plane(leaf, self.segment)) / math.dist(*self.segment)
        return round(self.px_per_mm * stretch, 4)


UNKNOWN = Scale(None, None)
ScaleCandidates = Iterator[Scale | Note]
"""Scales, strongest first, interleaved with the reasons why others were rejected."""


def settle_scale(sidecar: Sidecar) -> Sidecar:
    """Return a copy of `sidecar` at the best known scale, independent of any earlier scale."""
    source, record = sidecar.source, sidecar.chain_lines
    scale, notes = _select_first_scale(_list_candidates(source, record))
    px_per_mm = scale.convert_to_plane(record)
    if scale.origin == "ruler" and px_per_mm and source.tag_px_per_mm:
        notes += _compare_ruler_with_tag(px_per_mm, source.tag_px_per_mm)
    if scale.origin == "metadata" and source.option_scale:
        message = (
            "The options' scale is not used, as the object's row of metadata gives one. "
            "To drop that, give --metadata with the cell empty."
        )
        notes.append(Note(code="option_overruled", message=message))
    source = source.model_copy(
        update={"px_per_mm": px_per_mm, "scale_from": scale.origin, "scale_notes": notes}
    )
    if record:
        record = _scale_leaf(record, scale, source)
        record.other_leaves = [_scale_leaf(leaf, scale, source) for leaf in record.other_leaves]
    return sidecar.model_copy(update={"source": source, "chain_lines": record})


def _scale_leaf[LeafT: Leaf](leaf: LeafT, scale: Scale, source: Source) -> LeafT:
    """Return a copy of `leaf` in millimetres, with a note if `scale` makes its spacing unusual."""
    position_sigma_px = RESOLUTION_POSITION_SIGMA * math.hypot(source.width, source.height)
    relative_sigma = scale.relative_sigma or math.hypot(
        RESOLUTION_SIGMA, compute_depth_gradient(leaf) * position_sigma_px
    )
    px_per_mm = scale.convert_to_plane(leaf)
    leaf = apply_scale(leaf, px_per_mm, relative_sigma)
    leaf.needs_review = [note for note in leaf.needs_review if note.code != UNUSUAL_SPACING]
    if scale.origin and (problem := _describe_unusual_spacing(leaf, px_per_mm)):
        message = f"The scale from {ORIGIN_NAMES[scale.origin]} {problem}. Check the scale."
        leaf.needs_review.append(Note(code=UNUSUAL_SPACING, message=message))
    return leaf


def _select_first_scale(candidates: ScaleCandidates) -> tuple[Scale, list[Note]]:
    notes: list[Note] = []
    for candidate in candidates:
        if isinstance(candidate, Scale):
            return candidate, notes
        notes.append(candidate)
    return UNKNOWN, notes


def _list_candidates(source: Source, leaf: Leaf | None) -> ScaleCandidates:
    outline = source.sheet_outline and map_to_plane(leaf, source.sheet_outline)
    yield from _list_user_candidates(source.given_scale or GivenScale(), "metadata", outline)
    yield from _list_user_candidates(source.option_scale or GivenScale(), "option", outline)
    if source.ruler:
        yield _validate_ruler(source.ruler, leaf)
    if source.iiif_px_per_mm:
        yield Scale(source.iiif_px_per_mm, "iiif")
    yield _validate_tag(source, leaf)


def _list_user_candidates(
    user_scale: GivenScale, origin: Origin, outline: list[Point] | None
) -> ScaleCandidates:
    if user_scale.px_per_mm:
        yield Scale(user_scale.px_per_mm, origin)
    if user_scale.sheet_mm:
        yield _compute_sheet_scale(user_scale.sheet_mm, origin, outline)
    if user_scale.two_points_px_per_mm:
        sigma = (
            POINT_SIGMA_PX / math.dist(*user_scale.two_points) if user_scale.two_points else None
        )
        yield Scale(user_scale.two_points_px_per_mm, origin, sigma, user_scale.two_points)
    if user_scale.sheet_mm and outline:
        # The sheet is not the one that the user described, so no weaker source may hide that.
        yield UNKNOWN


def _compute_sheet_scale(
    sheet_mm: tuple[float, float], origin: Origin, corners: list[Point] | None
) -> Scale | Note:
    size = f"{sheet_mm[0]:g} x {sheet_mm[1]:g} mm"
    fallback = "give two points and their distance in --metadata (x0, y0, x1, y1, distance_mm)."
    if not corners:
        return Note(
            code="no_sheet_outline",
            message=f"The size {size} was not used, as the sheet's four edges were not found in "
            f"the frame. Use a view of the whole sheet, or {fallback}",
        )
    edges = [math.dist(corners[i - 1], corners[i]) for i in range(4)]
    short_px, long_px = sorted([(edges[0] + edges[2]) / 2, (edges[1] + edges[3]) / 2])
    by_short, by_long = short_px / min(sheet_mm), long_px / max(sheet_mm)
    if (difference := _compute_relative_difference(by_short, by_long)) > MAX_RELATIVE_DIFFERENCE:
        return Note(
            code="sheet_size_disagrees",
            message=f"The size {size} does not fit the outline of {long_px:.0f} x {short_px:.0f} "
            f"px: its two sides disagree by {difference:.1%}. Check the size, or {fallback}",
        )
    return Scale(
        (short_px + long_px) / sum(sheet_mm), origin, math.hypot(SHEET_SIZE_SIGMA, difference / 2)
    )


def _validate_ruler(ruler: Ruler, leaf: Leaf | None) -> Scale | Note:
    scale = Scale(ruler.px_per_mm, "ruler", RULER_SIGMA, (ruler.start, ruler.end))
    if problem := _describe_unusual_spacing(leaf, scale.convert_to_plane(leaf)):
        problem = f"read as millimetres, it {problem}"
    elif ruler.middle:
        start, middle, end = map_to_plane(leaf, [ruler.start, ruler.middle, ruler.end])
        change = abs(compute_scale_change(start, middle, end))
        if change > MAX_RELATIVE_DIFFERENCE:
            problem = (
                f"its scale changes by {change:.1%} from end to end, so it is seen in perspective"
            )
    if problem:
        return Note(code="ruler_not_believed", message=f"The ruler is not believed: {problem}.")
    return scale


def _validate_tag(source: Source, leaf: Leaf | None) -> Scale | Note:
    if not (dpi := (source.tag_px_per_mm or 0) * MM_PER_INCH):
        return Note(code="no_scale", message=f"The file has no resolution tag. {SCALE_HINT}")
    if source.scale_tags == "ignore":
        message = f"The tag of {dpi:.0f} dpi is set aside by --scale-tags ignore. {SCALE_HINT}"
        return Note(code="tag_ignored", message=message)
    if source.scale_tags == "auto" and (problem := _find_tag_problem(dpi, source, leaf)):
        return Note(
            code="tag_not_believed",
            message=f"The tag of {dpi:.0f} dpi is not believed, as {problem}. {SCALE_HINT} "
            "If the tag is right, use --scale-tags trust.",
        )
    return Scale(dpi / MM_PER_INCH, "file")


def _find_tag_problem(dpi: float, source: Source, leaf: Leaf | None) -> str | None:
    def is_one_of(defaults: tuple[int, ...]) -> bool:
        return any(abs(dpi - default) < TAG_ROUNDING_DPI for default in defaults)

    if is_one_of(SCREEN_DPI):
        return "software writes that value when it knows none"
    if source.has_exposure_data and is_one_of(CAMERA_DPI):
        return "cameras write that value whatever the distance"
    if leaf and leaf.plane and leaf.plane.tilt_degrees > MAX_TAG_TILT_DEGREES:
        return f"the camera was tilted by about {leaf.plane.tilt_degrees:.0f} degrees"
    if measurements := describe_implausible_paper(leaf, dpi / MM_PER_INCH):
        return f"it implies unusual paper: {measurements}"
    return None


def _describe_unusual_spacing(leaf: Leaf | None, px_per_mm: float | None) -> str | None:
    spacing_px, (minimum, maximum) = get_typical_interval_px(leaf), CHAIN_SPACING_MM
    if not spacing_px or not px_per_mm or minimum <= (mm := spacing_px / px_per_mm) <= maximum:
        return None
    return f"puts the chain lines {mm:.1f} mm apart, outside the usual {minimum} to {maximum} mm"


def _compare_ruler_with_tag(ruler_px_per_mm: float, tag_px_per_mm: float) -> list[Note]:
    if _compute_relative_difference(ruler_px_per_mm, tag_px_per_mm) <= MAX_RELATIVE_DIFFERENCE:
        return []
    message = (
        f"The ruler in the frame gives {ruler_px_per_mm * MM_PER_INCH:.0f} dpi and contradicts "
        f"the file's tag of {tag_px_per_mm * MM_PER_INCH:.0f} dpi. The ruler is used."
    )
    return [Note(code="ruler_contradicts_tag", message=message)]


def _compute_relative_difference(first: float, second: float) -> float:
    return max(first, second) / min(first, second) - 1
