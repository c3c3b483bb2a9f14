"""Chain lines, laid lines and their measurements."""

from typing import Annotated, Literal

from archivetool.records.base import IMAGE_FILE, Note, Point, Record
from archivetool.records.fingerprint import Fingerprint
from archivetool.records.formation import Formation
from archivetool.records.laid_candidate import LaidCandidate

UNUSUAL_SPACING = "unusual_spacing"
"""The code of the note for a given scale that implies an implausible chain spacing."""
CURLED_LEAF, UNCERTAIN_PLANE = "curled_leaf", "uncertain_plane"
"""The codes of the notes that explain a null element of `intervals_mm`."""

Orientation = Literal["vertical", "horizontal"]


class ChainLine(Record):
    start: Point
    """Top or left end of the best straight fit."""
    end: Point
    points: list[Point]
    """The line as a polyline that follows its bends, from start to end."""
    confidence: float


class LaidLines(Record):
    period_px: float
    per_20mm: float | None = None
    """Null without a scale."""
    orientation: Orientation | None = None
    """The image axis that is nearest to the direction in which the laid lines run."""


class SheetPlane(Record):
    """The plane of a leaf that was photographed with a tilted camera."""

    homography: list[list[float]]
    """The 3 by 3 matrix from image pixels to a frontal view. It preserves the position of the
    image centre, and the scale there along the axis of the tilt."""
    tilt_degrees: float


class Leaf(Record):
    """The measurements of one leaf."""

    lines: list[ChainLine]
    """Left to right, or top to bottom; empty when the leaf shows none."""
    orientation: Orientation | None = None
    intervals_px: list[float] = []
    """Between neighbours, perpendicular to the lines, at the middle of the leaf, on `plane`."""
    interval_uncertainty_px: list[float | None] = []
    """The standard uncertainty of each interval, apart from that of the scale. It is null for an
    interval on a curled part of the leaf."""
    intervals_mm: list[float | None] | None = None
    """Null without a scale. An element is null where `needs_review` says that the leaf is curled
    or that its plane is uncertain."""
    interval_uncertainty_mm: list[float | None] | None = None
    """The standard uncertainty (one sigma) of each of `intervals_mm`."""
    laid_lines: LaidLines | None = None
    """Null where the image does not resolve them."""
    laid_candidate: LaidCandidate | None = None
    """Weak evidence where `laid_lines` is null, which `stocks` pools over pages."""
    paper_type: Literal["laid", "wove", "unknown"] = "unknown"
    wires: Literal["bright", "dark"] | None = None
    """How the chain lines show against the paper."""
    fingerprint: Fingerprint | None = None
    formation: Formation | None = None
    plane: SheetPlane | None = None
    """Null if the view is frontal. Coordinates are in the image, and lengths on the plane."""
    outline: list[Point] | None = None
    """The polygon of the frame that contains this leaf; null if the frame was not split."""
    needs_review: list[Note] = []


class ChainLines(Leaf):
    """The measurements of the largest leaf, and those of any other leaf in the frame."""

    other_leaves: list[Leaf] = []
    corrected: bool = False
    """Whether the lines come from a corrections table instead of the detector."""
    mask: Annotated[str | None, IMAGE_FILE] = None
    paper: Annotated[str | None, IMAGE_FILE] = None
    """The sheet's structure without annotations: the whole frame, uniformly reduced."""
    preview: Annotated[str | None, IMAGE_FILE] = None

    @property
    def leaves(self) -> list[Leaf]:
        return [self, *self.other_leaves]
