"""Pages, ornaments and ink."""

from typing import Annotated, Literal

from archivetool.records.base import IMAGE_FILE, Note, Point, Record


class Page(Record):
    polygon: list[Point]


class Ornament(Record):
    type: Literal["initial", "graphic"]
    polygon: list[Point]
    confidence: float
    crop: Annotated[str | None, IMAGE_FILE] = None


class Segmentation(Record):
    pages: list[Page]
    ornaments: list[Ornament]
    masks: Annotated[dict[Literal["page", "ornament", "ink"], str], IMAGE_FILE] = {}
    preview: Annotated[str | None, IMAGE_FILE] = None
    needs_review: list[Note] = []
    """Why a person should check the masks; empty if the models are confident."""
