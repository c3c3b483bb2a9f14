"""Pages, ornaments and ink as the terminal and the report show them."""

from collections.abc import Iterable

from archivetool.analyses.presenter import (
    DEFAULT_MASK_COLOUR,
    MASK_VALUE,
    Field,
    MaskOverlay,
    Presenter,
)
from archivetool.records.base import Note
from archivetool.records.segmentation import Segmentation


class SegmentationPresenter(Presenter[Segmentation]):
    title = "Layout"

    def list_fields(self) -> Iterable[Field]:
        return [
            Field("Pages", str(len(self.record.pages))),
            Field("Ornaments", str(len(self.record.ornaments))),
        ]

    def list_review_notes(self) -> Iterable[Note]:
        return self.record.needs_review

    def list_masks(self) -> Iterable[MaskOverlay]:
        name = self.record.masks.get("ink")
        return [MaskOverlay("Ink", name, {MASK_VALUE: DEFAULT_MASK_COLOUR})] if name else []
