"""The segmentation analysis: it finds the pages, ornaments and ink in an image."""

from collections.abc import Callable
from functools import partial

from archivetool.analyses.base import Analysis, AnalysisContext
from archivetool.analyses.segmentation.presenter import SegmentationPresenter
from archivetool.inference.weights import select_weights
from archivetool.interfaces import AnalysisResult, Image
from archivetool.options import Options
from archivetool.records.segmentation import Segmentation
from archivetool.records.sidecar import Recipe

INK, LAYOUT = "ink", "layout"
TRAINED, UNSUPERVISED = "trained", "unsupervised"


class SegmentationAnalysis(Analysis[Image, Segmentation]):
    name = "segmentation"
    version = 3
    record_type = Segmentation
    presenter_type = SegmentationPresenter
    methods = (TRAINED, UNSUPERVISED)
    models = (INK, LAYOUT)
    reads_full_resolution = True

    def create_recipe(self) -> Recipe:
        options = self.options
        method = UNSUPERVISED if UNSUPERVISED in options.method else TRAINED
        models = self.models if method == TRAINED else ()
        return Recipe(
            version=self.version,
            method=method,
            weights={model: select_weights(model, options.weights).sha256 for model in models},
            options={"crops": True} if options.crops else {},
        )

    def analyse(self, subject: Image, context: AnalysisContext) -> AnalysisResult[Segmentation]:
        return self.get_model(load)(subject)


def load(options: Options) -> Callable[[Image], AnalysisResult[Segmentation]]:
    from archivetool.analyses.segmentation.analysis import Method, analyse

    method: Method
    if UNSUPERVISED in options.method:
        from archivetool.analyses.segmentation.unsupervised import UnsupervisedSegmenter

        method = UnsupervisedSegmenter(options)
    else:
        from archivetool.analyses.segmentation.supervised import SupervisedSegmenter

        method = SupervisedSegmenter(options)
    return partial(analyse, method=method, options=options)
