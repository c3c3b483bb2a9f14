"""Detection of what gives a scale within the image: a ruler, and the sheet's outline."""

from archivetool.analyses.base import Analysis, AnalysisContext
from archivetool.interfaces import AnalysisResult, Image
from archivetool.records.base import Point, Record
from archivetool.records.ruler import GivenScale, Ruler
from archivetool.records.sidecar import Sidecar, Source


class ScaleFeatures(Record):
    """The fields that this analysis sets in the sidecar's `source`."""

    ruler: Ruler | None
    sheet_outline: list[Point] | None


class ScaleDetection(Analysis[Image, ScaleFeatures]):
    name = "scale-detection"
    version = 2
    record_type = ScaleFeatures
    is_auxiliary = True

    def is_stale(self, context: AnalysisContext) -> bool:
        source = context.sidecar.source
        lacks_outline = source.sheet_outline is None and _needs_outline(source)
        return self._needs_ruler_search(source) or lacks_outline

    def analyse(self, subject: Image, context: AnalysisContext) -> AnalysisResult[ScaleFeatures]:
        from archivetool.analyses.scale_detection.outline import find_sheet_outline
        from archivetool.analyses.scale_detection.ruler import read_ruler

        source = context.sidecar.source
        ruler = read_ruler(subject) if self._needs_ruler_search(source) else source.ruler
        outline = find_sheet_outline(subject) if _needs_outline(source) else None
        return AnalysisResult(ScaleFeatures(ruler=ruler, sheet_outline=outline))

    def set_record(self, sidecar: Sidecar, record: ScaleFeatures) -> None:
        sidecar.source = sidecar.source.model_copy(
            update={**dict(record), "surveyed": self.version}
        )

    def _needs_ruler_search(self, source: Source) -> bool:
        return self.options.force or source.surveyed != self.version


def _needs_outline(source: Source) -> bool:
    """Return whether the user gave the sheet's size, and no resolution in the metadata."""
    table_scale = source.given_scale or GivenScale()
    option_scale = source.option_scale or GivenScale()
    return not table_scale.px_per_mm and bool(table_scale.sheet_mm or option_scale.sheet_mm)
