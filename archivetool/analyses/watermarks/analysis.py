"""Build the watermark record and images of one image, in pixel units."""

from archivetool.analyses.watermarks.measurement import measure_mark
from archivetool.analyses.watermarks.prediction import WirePredictor
from archivetool.analyses.watermarks.rendering import render_crop, render_wire_mask
from archivetool.analyses.watermarks.search import find_marks
from archivetool.imaging.formation import extract_formation
from archivetool.interfaces import AnalysisResult, Image
from archivetool.records.chain_lines import ChainLines
from archivetool.records.watermarks import Watermarks

MASK = "watermarks.png"


def analyse_image(
    image: Image, chain_lines: ChainLines | None, predictor: WirePredictor
) -> AnalysisResult[Watermarks]:
    record = Watermarks(marks=[])
    result = AnalysisResult(record)
    if not (detection := find_marks(image, chain_lines, predictor)):
        return result
    view = detection.wire_view.view
    if detection.faint_mark:
        record.faint_mark = measure_mark(detection.faint_mark, view, chain_lines)
        return result
    record.marks = [measure_mark(group, view, chain_lines) for group in detection.marks]
    record.wires, record.mask = detection.wire_view.polarity, MASK
    result.images[MASK] = render_wire_mask(record.marks, image, view.step_px)
    for number, mark in enumerate(record.marks, 1):
        mark.image = f"watermark-{number}.png"
        result.images[mark.image], mark.image_box = render_crop(mark, image, detection.wire_view)
    if not (chain_lines and chain_lines.intervals_px):
        record.formation = extract_formation(image)
    return result
