"""The watermark analysis: it finds each mark in an image, traces its wires and measures it."""

from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING

from archivetool.analyses.base import Analysis, AnalysisContext
from archivetool.analyses.watermarks.presenter import WatermarkPresenter
from archivetool.errors import ArchiveToolError, UnavailableError
from archivetool.inference.weights import select_weights
from archivetool.interfaces import AnalysisResult, Image, TiledRaster
from archivetool.options import Options
from archivetool.records.sidecar import Recipe
from archivetool.records.watermarks import Watermark, Watermarks

if TYPE_CHECKING:
    from archivetool.analyses.watermarks.prediction import WirePredictor

MODEL = "watermarks"


class WatermarkAnalysis(Analysis[Image, Watermarks]):
    name = "watermarks"
    version = 1
    record_type = Watermarks
    presenter_type = WatermarkPresenter
    dependencies = ("chain-lines",)
    models = (MODEL,)
    is_default = False

    def create_recipe(self) -> Recipe:
        weights = {MODEL: select_weights(MODEL, self.options.weights).sha256}
        return Recipe(version=self.version, method=self.name, weights=weights)

    def analyse(self, subject: Image, context: AnalysisContext) -> AnalysisResult[Watermarks]:
        from archivetool.analyses.watermarks.analysis import analyse_image

        image = _remove_ink(subject, context)
        return analyse_image(image, context.sidecar.chain_lines, self.get_model(load_predictor))

    def finalize(self, record: Watermarks, context: AnalysisContext) -> None:
        px_per_mm = context.sidecar.source.px_per_mm
        for mark in filter(None, [*record.marks, record.faint_mark]):
            _convert_to_millimetres(mark, px_per_mm)
        key, previous_sidecar = self.get_key(), context.previous_sidecar
        is_rescaled = not previous_sidecar or previous_sidecar.source.px_per_mm != px_per_mm
        if not record.marks or not (key in context.results or is_rescaled):
            return
        from archivetool.analyses.watermarks.rendering import encode_crop, render_tracing

        images = context.results.setdefault(key, AnalysisResult(record)).images
        for number, mark in enumerate(record.marks, 1):
            mark.tracing = f"watermark-{number}.svg"
            images[mark.tracing] = render_tracing(mark, px_per_mm)
            assert mark.image
            crop = (
                images[mark.image]
                if mark.image in images
                else context.read_stored_image(mark.image)
            )
            if crop is not None:
                assert not isinstance(crop, TiledRaster)
                mark.image = f"watermark-{number}.png"
                images[mark.image] = encode_crop(crop, mark, px_per_mm)


def load_predictor(options: Options) -> WirePredictor:
    from archivetool.analyses.watermarks.prediction import WirePredictor

    return WirePredictor(options)


def _remove_ink(image: Image, context: AnalysisContext) -> Image:
    """Return `image` without the ink of its reflected view, if it has one that registers."""
    if not context.sidecar.source.reflected_view or not context.open_reflected_view:
        return image
    from archivetool.analyses.chain_lines.ink_removal import InkFreeImage

    try:
        with closing(context.open_reflected_view()) as reflected_image:
            return InkFreeImage(image, reflected_image)
    except UnavailableError:
        raise
    except ArchiveToolError:  # the chain-line record already has a note with the cause
        return image


def _convert_to_millimetres(mark: Watermark, px_per_mm: float | None) -> None:
    def convert_length(length_px: float | None) -> float | None:
        return round(length_px / px_per_mm, 1) if px_per_mm and length_px is not None else None

    mark.width_mm, mark.height_mm = convert_length(mark.width_px), convert_length(mark.height_px)
    distances_px, mark.chain_line_distances_mm = mark.chain_line_distances_px, None
    if px_per_mm and distances_px:
        mark.chain_line_distances_mm = (
            convert_length(distances_px[0]),
            convert_length(distances_px[1]),
        )
