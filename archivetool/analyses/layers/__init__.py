"""The layer analysis: it maps the materials of a cube, and separates its layers.

Start at `analysis`. It calls `capture`, `sheet`, `labels`, `learning` and `output`, in that order;
`emap_forest` replaces the classifier when `--method` selects the published method.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from pydantic import JsonValue

from archivetool.analyses.base import Analysis, AnalysisContext
from archivetool.analyses.layers.presenter import LayerPresenter
from archivetool.errors import UsageError
from archivetool.inference.weights import find_user_weights
from archivetool.interfaces import AnalysisResult
from archivetool.options import Options
from archivetool.records.layers import Layers
from archivetool.records.sidecar import Recipe

if TYPE_CHECKING:
    from archivetool.analyses.layers import analysis
    from archivetool.analyses.layers.cube import Capture, Cube, LayerInputs

MODEL = "layers"
FOREST = "emap-forest"
METHODS = ("adaptive", "sheet", "regions", FOREST)


class LayerRequest(NamedTuple):
    """The labels, scans and references that a user gave for one cube."""

    recipe_options: dict[str, JsonValue]
    read_inputs: Callable[[], LayerInputs]
    save_cube: Callable[[Cube, Layers], str] | None
    """Writes the calibrated cube, and returns its file name."""


class LayerAnalysis(Analysis["Capture", Layers]):
    name = "layers"
    version = 3
    record_type = Layers
    presenter_type = LayerPresenter
    object_kind = "cube"
    methods = METHODS
    models = (MODEL,)

    def create_recipe(self) -> Recipe:
        weights, method = find_user_weights(MODEL, self.options.weights), _get_method(self.options)
        if weights and method != METHODS[0]:
            raise UsageError(f"{weights.path} is a trained classifier; omit --method {method}")
        return Recipe(
            version=self.version, method=method, weights={MODEL: weights.sha256} if weights else {}
        )

    def get_object_recipe(self, context: AnalysisContext) -> Recipe:
        options = context.layer_request.recipe_options if context.layer_request else {}
        return self.recipe.model_copy(update={"options": options})

    def is_stale(self, context: AnalysisContext) -> bool:
        """A map that was made from a user's inputs is never replaced by one made without them."""
        provenance = context.sidecar.provenance.get(self.get_key())
        if provenance and provenance.options and not context.layer_request:
            return False
        return super().is_stale(context)

    def check_inputs(self, subject: Capture, context: AnalysisContext) -> None:
        self.get_model(load_separator).check(subject, _read_inputs(context))

    def analyse(self, subject: Capture, context: AnalysisContext) -> AnalysisResult[Layers]:
        self.check_inputs(subject, context)
        result, cube = self.get_model(load_separator).separate(subject, _read_inputs(context))
        if context.layer_request and context.layer_request.save_cube:
            result.record.calibrated_cube = context.layer_request.save_cube(cube, result.record)
        return result


def _get_method(options: Options) -> str:
    return next((method for method in METHODS if method in options.method), METHODS[0])


def _read_inputs(context: AnalysisContext) -> LayerInputs:
    from archivetool.analyses.layers.cube import LayerInputs

    return context.layer_request.read_inputs() if context.layer_request else LayerInputs()


def load_separator(options: Options) -> analysis.LayerSeparator:
    from archivetool.analyses.layers import analysis
    from archivetool.analyses.layers.learning.serialization import read_model

    weights = find_user_weights(MODEL, options.weights)
    model = read_model(weights) if weights else None
    device = None
    if options.device not in ("auto", "cpu"):
        from archivetool.inference.device import select_device

        device = select_device(options.device)
    return analysis.LayerSeparator(_get_method(options), model, options.previews, device)
