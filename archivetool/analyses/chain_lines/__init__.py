"""The chain-line analysis: it finds chain lines in an image, and measures them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from archivetool.analyses.base import Analysis, AnalysisContext
from archivetool.analyses.chain_lines.presenter import ChainLinePresenter
from archivetool.errors import ArchiveToolError, UnavailableError
from archivetool.inference.weights import find_user_weights, select_weights
from archivetool.interfaces import AnalysisResult, Image, TiledRaster
from archivetool.options import Options
from archivetool.records.base import Note
from archivetool.records.chain_lines import ChainLines
from archivetool.records.sidecar import Recipe, Sidecar

if TYPE_CHECKING:
    from archivetool.analyses.chain_lines.analysis import Method
    from archivetool.analyses.chain_lines.prediction import Forward

COMPACT, CHAINLINENET = "compact", "chainlinenet"
MODEL, CLASSIFIER = "chain-lines", "chain-line-classifier"
OUTDATED_CORRECTION = Note(
    code="correction_outdated",
    message="The master has changed since its lines were corrected, so these are the detector's. "
    "Check them, and correct them again if need be.",
)

type Detector = Callable[..., AnalysisResult[ChainLines]]


class ChainLineAnalysis(Analysis[Image, ChainLines]):
    name = "chain-lines"
    version = 4
    record_type = ChainLines
    presenter_type = ChainLinePresenter
    dependencies = ("scale-detection",)
    methods = (COMPACT, CHAINLINENET)
    models = (MODEL, CLASSIFIER, CHAINLINENET)

    def create_recipe(self) -> Recipe:
        model = _select_model(self.options)
        names = (MODEL, CLASSIFIER) if model == MODEL else (model,)
        return Recipe(
            version=self.version,
            method=COMPACT if model == MODEL else model,
            weights={name: select_weights(name, self.options.weights).sha256 for name in names},
        )

    def get_object_recipe(self, context: AnalysisContext) -> Recipe:
        recipe = self.recipe
        if context.corrected_lines is not None:
            digest = hashlib.sha256(repr(context.corrected_lines).encode()).hexdigest()
            recipe = Recipe(version=self.version, method="corrected", options={"lines": digest})
        if view := context.sidecar.source.reflected_view:
            options = recipe.options | {"reflected_view": view.stamp}
            recipe = recipe.model_copy(update={"options": options})
        return recipe

    def analyse(self, subject: Image, context: AnalysisContext) -> AnalysisResult[ChainLines]:
        detect = partial(self._select_detector(context), ruler=context.sidecar.source.ruler)
        view = context.sidecar.source.reflected_view
        if not view or not context.open_reflected_view:
            return detect(subject)
        from archivetool.analyses.chain_lines.ink_removal import InkFreeImage

        try:
            with closing(context.open_reflected_view()) as reflected_image:
                ink_free_image = InkFreeImage(subject, reflected_image)
        except UnavailableError as error:
            raise UnavailableError(f"its reflected view {view.id}: {error}") from error
        except ArchiveToolError as error:
            result = detect(subject)
            message = f"The ink was not removed with {view.id}: {error}."
            result.record.needs_review.append(Note(code="reflected_view_unused", message=message))
            return result
        return detect(ink_free_image)

    def _select_detector(self, context: AnalysisContext) -> Detector:
        if context.corrected_lines is None:
            return self.get_model(load_detector)
        from archivetool.analyses.chain_lines.analysis import analyse_image, measure_corrected_lines

        segments = context.corrected_lines
        return partial(
            analyse_image,
            method=lambda image, ruler: measure_corrected_lines(image, segments, ruler),
            options=self.options,
        )

    def finalize(self, record: ChainLines, context: AnalysisContext) -> None:
        notes = [note for note in record.needs_review if note.code != OUTDATED_CORRECTION.code]
        record.needs_review = [OUTDATED_CORRECTION] * context.is_correction_outdated + notes
        if not record.paper:
            return
        result, previous_sidecar = context.results.get(self.get_key()), context.previous_sidecar
        if result:
            paper_image = result.images[record.paper]
        elif previous_sidecar and _get_drawn_values(previous_sidecar) == _get_drawn_values(
            context.sidecar
        ):
            return
        elif stored_image := context.read_stored_image(record.paper):
            paper_image = stored_image  # a new scale does not need the master
            result = context.results[self.get_key()] = AnalysisResult(record)
        else:
            return
        from archivetool.analyses.chain_lines.rendering import PAPER, PREVIEW, render_scaled_images

        assert not isinstance(paper_image, TiledRaster)
        result.images |= render_scaled_images(paper_image, record, context.sidecar.source)
        record.paper, record.preview = PAPER, PREVIEW


def _get_drawn_values(sidecar: Sidecar) -> tuple:
    """Return the values that the preview shows and that can change without a new analysis."""
    record = sidecar.chain_lines
    return (
        sidecar.source.px_per_mm,
        sidecar.source.ruler,
        record and [leaf.needs_review for leaf in record.leaves],
    )


def _select_model(options: Options) -> str:
    """Return the model's name. ChainLineNet weights in `options` imply that method."""
    is_implied = COMPACT not in options.method and find_user_weights(CHAINLINENET, options.weights)
    return CHAINLINENET if is_implied or CHAINLINENET in options.method else MODEL


def load_detector(options: Options) -> Detector:
    """Return a function of an image and an optional ruler, with its models loaded."""
    from archivetool.analyses.chain_lines.analysis import analyse_image

    return partial(analyse_image, method=_load_method(options), options=options)


def load_predictor(options: Options) -> Forward:
    """Return the forward function of the compact network."""
    from archivetool.analyses.chain_lines.network import COARSEST_CELL_PX, ChainLineNetwork
    from archivetool.inference.predictor import Predictor, load_weights

    network = load_weights(ChainLineNetwork(), select_weights(MODEL, options.weights))
    return Predictor(network, options, alignment_px=COARSEST_CELL_PX)


def _load_method(options: Options) -> Method:
    if _select_model(options) == CHAINLINENET:
        from archivetool.analyses.chain_lines.analysis import measure_lines
        from archivetool.analyses.chain_lines.chainlinenet.method import ChainLineNet

        chainlinenet = ChainLineNet(select_weights(CHAINLINENET, options.weights), options)
        return lambda image, ruler: measure_lines(image, chainlinenet(image), ruler)
    from archivetool.analyses.chain_lines.classification import Classifier
    from archivetool.analyses.chain_lines.detection import CompactDetector

    classifier = Classifier(select_weights(CLASSIFIER, options.weights))
    return CompactDetector(load_predictor(options), classifier)
