"""Chain lines as the terminal, the report and the CSV export show them."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from statistics import median

from archivetool.analyses.presenter import Field, Presenter, Table, View
from archivetool.records.base import Note
from archivetool.records.chain_lines import ChainLines, Leaf

INFORMATIONAL_SCALE_NOTES = ("no_scale", "tag_ignored")
"""The codes of scale notes that require no decision."""


def get_median_interval_mm(leaf: Leaf | None) -> float | None:
    intervals = [interval for interval in (leaf and leaf.intervals_mm) or () if interval]
    return round(median(intervals), 2) if intervals else None


def get_laid_per_20mm(leaf: Leaf | None) -> float | None:
    return leaf.laid_lines.per_20mm if leaf and leaf.laid_lines else None


def format_values(values: Iterable[float | None] | None, decimals: int) -> list[str]:
    """Return `values` as text, with a dash for each null."""
    return ["-" if value is None else f"{value:.{decimals}f}" for value in values or ()]


class ChainLinePresenter(Presenter[ChainLines]):
    title = "Chain lines"

    def _list_leaves(self) -> Iterator[tuple[str, Leaf]]:
        """Yield each leaf with the prefix of its labels, which is empty for a single leaf."""
        for number, leaf in enumerate(self.record.leaves, 1):
            yield f"Leaf {number}: " if self.record.other_leaves else "", leaf

    def list_fields(self) -> Iterator[Field]:
        for prefix, leaf in self._list_leaves():
            for label, value in self._describe_leaf(leaf):
                yield Field(prefix + label, value)

    def _describe_leaf(self, leaf: Leaf) -> Iterator[tuple[str, str]]:
        parts = [len(leaf.lines) or "None", leaf.orientation, "corrected" * self.record.corrected]
        yield "Lines", ", ".join(map(str, filter(None, parts)))
        if leaf.intervals_px:
            unit = "mm" if leaf.intervals_mm else "px"
            yield (
                f"Intervals ({unit})",
                " ".join(format_values(leaf.intervals_mm or leaf.intervals_px, 1)),
            )
        if leaf.interval_uncertainty_mm:
            yield "Uncertainty (mm)", " ".join(format_values(leaf.interval_uncertainty_mm, 2))
        if median_mm := get_median_interval_mm(leaf):
            yield "Median", f"{median_mm:.1f} mm"
        if leaf.plane:
            yield "Camera tilt", f"About {leaf.plane.tilt_degrees:.0f} degrees, corrected"
        if (laid_lines := leaf.laid_lines) and laid_lines.per_20mm:
            yield "Laid lines", f"{laid_lines.per_20mm:.1f} per 20 mm"
        elif laid_lines:
            yield "Laid lines", f"{laid_lines.period_px:.1f} px apart"
        elif leaf.intervals_px:
            yield "Laid lines", "Not resolved"

    def format_terminal_output(self) -> Iterator[str | Table]:
        for prefix, leaf in self._list_leaves():
            if leaf.lines:
                suffix = ", corrected" if self.record.corrected else ""
                yield f"{prefix}{len(leaf.lines)} {leaf.orientation} chain lines{suffix}"
                yield _create_line_table(leaf)
            else:
                yield "No chain lines"
            if leaf.plane:
                yield f"Corrected for a camera tilt of about {leaf.plane.tilt_degrees:.0f} degrees"
            if laid_lines := leaf.laid_lines:
                density = f", {laid_lines.per_20mm:.1f} per 20 mm" if laid_lines.per_20mm else ""
                yield f"Laid lines: every {laid_lines.period_px:.2f} px{density}"
            elif leaf.lines:
                yield "Laid lines: not resolved"
            yield from (f"Review: {note.message}" for note in leaf.needs_review)
        if self.record.lines or self.record.laid_lines:
            yield from (f"Scale: {note.message}" for note in self.source.scale_notes)

    def list_review_notes(self) -> Iterator[Note]:
        for prefix, leaf in self._list_leaves():
            yield from (
                Note(code=note.code, message=prefix + note.message) for note in leaf.needs_review
            )
        for note in self.source.scale_notes if self.record.lines else ():
            if note.code not in INFORMATIONAL_SCALE_NOTES:
                yield note

    def list_views(self) -> Iterable[View]:
        return [View("Paper only", self.record.paper)]

    def get_csv_cells(self) -> Mapping[str, object]:
        record = self.record
        codes = (note.code for leaf in record.leaves for note in leaf.needs_review)
        return {
            "chain_lines": len(record.lines),
            "intervals_mm": " ".join(format_values(record.intervals_mm, 2)),
            "median_interval_mm": get_median_interval_mm(record),
            "laid_per_20mm": get_laid_per_20mm(record),
            "orientation": record.orientation,
            "intervals_px": " ".join(format_values(record.intervals_px, 2)),
            "laid_period_px": record.laid_lines and record.laid_lines.period_px,
            "corrected": "yes" if record.corrected else "no",
            "needs_review": " ".join(dict.fromkeys(codes)),
            "interval_uncertainty_mm": " ".join(format_values(record.interval_uncertainty_mm, 2)),
            "paper_type": record.paper_type,
            "laid_orientation": record.laid_lines and record.laid_lines.orientation,
            "leaves_with_lines": sum(bool(leaf.lines) for leaf in record.leaves),
        }


def _create_line_table(leaf: Leaf) -> Table:
    axis, nulls = int(leaf.orientation == "horizontal"), [None] * len(leaf.intervals_px)
    columns = [
        [str(number) for number in range(1, len(leaf.lines) + 1)],
        format_values([(line.start[axis] + line.end[axis]) / 2 for line in leaf.lines], 1),
        format_values([line.confidence for line in leaf.lines], 2),
        format_values(leaf.intervals_px, 1),
        format_values(leaf.intervals_mm or nulls, 2),
        format_values(leaf.interval_uncertainty_mm or nulls, 2),
    ]
    header = ["line", f"{'xy'[axis]} (px)", "confidence", "to next (px)", "to next (mm)", "± (mm)"]
    return Table(header, list(zip_longest(*columns, fillvalue="")))
