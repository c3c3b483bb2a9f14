"""Run a chain-line method on an image, and attach its images to the record."""

from collections.abc import Callable, Sequence

from archivetool.analyses.chain_lines.geometry import Polyline, parse_user_segments
from archivetool.analyses.chain_lines.laid_spectrum import add_laid_lines
from archivetool.analyses.chain_lines.measurement import build_leaf, measure_geometry
from archivetool.analyses.chain_lines.paper_image import render_paper_image
from archivetool.analyses.chain_lines.rendering import MASK, PAPER, render_line_mask
from archivetool.interfaces import AnalysisResult, Image
from archivetool.options import Options
from archivetool.records.chain_lines import CURLED_LEAF, ChainLines
from archivetool.records.ruler import Ruler

Method = Callable[[Image, Ruler | None], ChainLines]


def measure_lines(
    image: Image, polylines: Sequence[Polyline], ruler: Ruler | None = None
) -> ChainLines:
    """Return the record for `polylines` as one leaf, without classifying them."""
    if not polylines:
        return ChainLines(lines=[])
    geometry = measure_geometry(image, polylines, ruler) if len(polylines) > 1 else None
    return ChainLines(**dict(build_leaf(polylines, geometry)))


def measure_corrected_lines(
    image: Image, segments: Sequence[Sequence[float]], ruler: Ruler | None = None
) -> ChainLines:
    """Return the record for user-supplied `segments`, each as x0, y0, x1, y1."""
    record = measure_lines(image, parse_user_segments(segments, image.width, image.height), ruler)
    record.corrected = True
    record.needs_review = [note for note in record.needs_review if note.code == CURLED_LEAF]
    return record


def analyse_image(
    image: Image, ruler: Ruler | None = None, *, method: Method, options: Options
) -> AnalysisResult[ChainLines]:
    """Return the record that `method` gives, with the line mask and the paper image."""
    record = method(image, ruler)
    if not record.lines:
        add_laid_lines(record, image)
    record.mask = MASK
    result = AnalysisResult(record, {MASK: render_line_mask(record, image.width, image.height)})
    if options.previews:
        record.paper, result.images[PAPER] = (
            PAPER,
            render_paper_image(image, record),
        )
    return result
