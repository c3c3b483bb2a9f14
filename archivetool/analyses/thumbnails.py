"""Reduced copies of the image, so that the report does not need the master."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from archivetool.analyses.base import Analysis, AnalysisContext
from archivetool.analyses.presenter import Presenter, View
from archivetool.interfaces import AnalysisResult, Image
from archivetool.records.photograph import Photograph

if TYPE_CHECKING:
    from numpy import ndarray

PHOTOGRAPH_NAME, THUMBNAIL_NAME = "photograph.jpg", "thumbnail.jpg"
PHOTOGRAPH_SIDE_PX = 1500
"""Equal to the chain-line overview's side, so that no finer level is decoded or fetched."""
THUMBNAIL_SIDE_PX = 320


class ThumbnailPresenter(Presenter[Photograph]):
    title = "Photograph"

    def list_views(self) -> Iterable[View]:
        return [View("Photograph", self.record.picture)]


class ThumbnailAnalysis(Analysis[Image, Photograph]):
    name = "photograph"
    version = 1
    record_type = Photograph
    presenter_type = ThumbnailPresenter
    is_auxiliary = True

    def is_stale(self, context: AnalysisContext) -> bool:
        return self.options.previews and (self.options.force or not context.sidecar.photograph)

    def analyse(self, subject: Image, context: AnalysisContext) -> AnalysisResult[Photograph]:
        from archivetool.imaging.resample import choose_reduction

        pixels = subject.read(reduction=choose_reduction(subject, PHOTOGRAPH_SIDE_PX))
        photograph = _shrink_to_fit(pixels, PHOTOGRAPH_SIDE_PX)
        thumbnail = _shrink_to_fit(photograph, THUMBNAIL_SIDE_PX)
        return AnalysisResult(
            Photograph(picture=PHOTOGRAPH_NAME, thumbnail=THUMBNAIL_NAME),
            {PHOTOGRAPH_NAME: photograph, THUMBNAIL_NAME: thumbnail},
        )


def _shrink_to_fit(pixels: ndarray, side_px: int) -> ndarray:
    from archivetool.imaging.resample import resize_by

    return resize_by(pixels, min(side_px / max(pixels.shape[:2]), 1))
