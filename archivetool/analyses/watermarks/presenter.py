"""Watermarks as the terminal, the report and the CSV export show them."""

from collections.abc import Iterator, Mapping

from archivetool.analyses.presenter import MASK_VALUE, Field, MaskOverlay, Presenter, View
from archivetool.records.watermarks import Watermark, Watermarks

WIRE_COLOUR = "#cc79a7"


class WatermarkPresenter(Presenter[Watermarks]):
    title = "Watermarks"

    def list_fields(self) -> Iterator[Field]:
        if not self.record.marks:
            yield Field("Watermark", "None found")
        for number, mark in enumerate(self.record.marks, 1):
            yield Field(f"Watermark {number}", _describe_mark(mark))

    def list_masks(self) -> Iterator[MaskOverlay]:
        if self.record.mask:
            yield MaskOverlay("Watermark", self.record.mask, {MASK_VALUE: WIRE_COLOUR})

    def list_figures(self) -> Iterator[View]:
        for number, mark in enumerate(self.record.marks, 1):
            yield View(f"Watermark {number}", mark.image)
            yield View(f"Tracing of watermark {number}", mark.tracing)

    def get_csv_cells(self) -> Mapping[str, object]:
        mark = next(iter(self.record.marks), None)
        return {
            "watermarks": len(self.record.marks),
            "watermark_width_mm": mark and mark.width_mm,
            "watermark_height_mm": mark and mark.height_mm,
        }


def _describe_mark(mark: Watermark) -> str:
    if mark.width_mm is None:
        size, distances, unit = (mark.width_px, mark.height_px), mark.chain_line_distances_px, "px"
    else:
        size, distances, unit = (
            (mark.width_mm, mark.height_mm or 0),
            mark.chain_line_distances_mm,
            "mm",
        )
    parts = [f"{size[0]:.1f} x {size[1]:.1f} {unit}"]
    if distances and distances != (None, None):
        sides = " and ".join("-" if value is None else f"{value:.1f}" for value in distances)
        parts.append(f"{sides} {unit} from the next chain lines")
    return ", ".join([*parts, f"confidence {mark.confidence:.2f}"])
