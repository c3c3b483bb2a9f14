"""A whole analysis: its record, its presenter, its class and one line of registration."""

from typing import Annotated

from archivetool.analyses.base import Analysis
from archivetool.analyses.presenter import Field, Presenter, View
from archivetool.analyses.registry import register_analysis
from archivetool.interfaces import AnalysisResult
from archivetool.records.base import IMAGE_FILE, Record


class LineCount(Record):
    count: int
    negative: Annotated[str, IMAGE_FILE]


class LineCountPresenter(Presenter):
    title = "Line count"

    def list_fields(self):
        return [Field("Counted lines", str(self.record.count))]

    def list_views(self):
        return [View("Negative", self.record.negative)]

    def get_csv_cells(self):
        return {"line_count": self.record.count}


class LineCountAnalysis(Analysis):
    name = "line-count"
    version = 1
    record_type = LineCount
    presenter_type = LineCountPresenter
    dependencies = ("chain-lines",)

    def analyse(self, subject, context):
        record = LineCount(count=len(context.sidecar.chain_lines.lines), negative="negative.png")
        return AnalysisResult(record, {record.negative: ~subject.read(grey=True)})


register_analysis(LineCountAnalysis)
