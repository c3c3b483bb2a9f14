"""The registered analyses, and the selection that the options make among them."""

from collections.abc import Iterator

from archivetool.analyses.base import Analysis
from archivetool.analyses.chain_lines import ChainLineAnalysis
from archivetool.analyses.layers import LayerAnalysis
from archivetool.analyses.presenter import Presenter
from archivetool.analyses.scale_detection import ScaleDetection
from archivetool.analyses.segmentation import SegmentationAnalysis
from archivetool.analyses.thumbnails import ThumbnailAnalysis
from archivetool.analyses.watermarks import WatermarkAnalysis
from archivetool.errors import UsageError
from archivetool.inference.weights import read_weights
from archivetool.options import Options
from archivetool.records.sidecar import RECORD_TYPES, Sidecar

ANALYSIS_TYPES: dict[str, type[Analysis]] = {}
"""By name, in execution order."""


def register_analysis(analysis_type: type[Analysis]) -> None:
    """Add `analysis_type`, whose dependencies must be registered already."""
    assert ANALYSIS_TYPES.keys() >= set(analysis_type.dependencies)
    ANALYSIS_TYPES[analysis_type.name] = analysis_type
    RECORD_TYPES[analysis_type.get_key()] = analysis_type.record_type


register_analysis(ScaleDetection)
register_analysis(ChainLineAnalysis)
register_analysis(WatermarkAnalysis)
register_analysis(SegmentationAnalysis)
register_analysis(LayerAnalysis)
register_analysis(ThumbnailAnalysis)


def create_analyses(options: Options) -> list[Analysis]:
    """Return every analysis, in execution order.

    Independent ones that read full-size pixels come first, so that an image is decoded only once.
    """
    analyses = [analysis_type(options) for analysis_type in ANALYSIS_TYPES.values()]
    return sorted(
        analyses, key=lambda item: bool(item.dependencies) or not item.reads_full_resolution
    )


def select_analysis_names(options: Options) -> set[str]:
    """Return the names in `options.only` and their dependencies, after validating `options`."""
    selectable = {name: item for name, item in ANALYSIS_TYPES.items() if not item.is_auxiliary}
    names = [name.replace("_", "-") for name in options.only]
    names = names or [name for name, item in selectable.items() if item.is_default]
    for name in names:  # the list grows as dependencies are found
        if name not in selectable:
            raise UsageError(f"--only {name}: the analyses are {', '.join(selectable)}")
        names += (set(selectable[name].dependencies) & selectable.keys()) - set(names)
    _check_methods(options)
    models = {model for item in selectable.values() for model in item.models}
    for weights in map(read_weights, options.weights):
        if weights.model not in models:
            raise UsageError(f"{weights.path}: no analysis uses the model {weights.model}")
    return set(names)


def _check_methods(options: Options) -> None:
    methods = [method for item in ANALYSIS_TYPES.values() for method in item.methods]
    if unknown := [method for method in options.method if method not in methods]:
        raise UsageError(f"--method {unknown[0]}: the methods are {', '.join(methods)}")
    for item in ANALYSIS_TYPES.values():
        if len(requested := [method for method in item.methods if method in options.method]) > 1:
            raise UsageError(f"--method {requested[0]} and {requested[1]} are both for {item.name}")


def iter_presenters(sidecar: Sidecar) -> Iterator[Presenter]:
    """Yield a presenter for each record in `sidecar`, starting with the photograph."""
    for analysis_type in sorted(ANALYSIS_TYPES.values(), key=lambda item: not item.is_auxiliary):
        if analysis_type.presenter_type and (record := analysis_type.get_record(sidecar)):
            yield analysis_type.presenter_type(record, sidecar.source)
