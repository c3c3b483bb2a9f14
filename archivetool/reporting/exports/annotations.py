"""Exports lines, watermarks, pages and ornaments as W3C Web Annotations, in canvas units."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from archivetool.records.base import Point
from archivetool.records.iiif import IiifOrigin
from archivetool.records.sidecar import Sidecar, Source
from archivetool.reporting.exports.clipping import Bounds, clip_path
from archivetool.reporting.summary_fields import get_title

Json = dict[str, Any]
CONTEXT = "http://iiif.io/api/presentation/3/context.json"
COLOURS = {
    "chain line": "#d53c00",
    "page": "#009e73",
    "initial": "#cc79a7",
    "graphic": "#f0aa00",
    "watermark": "#0072b2",
}


class Shape(NamedTuple):
    kind: str
    text: str
    points: Sequence[Point]

    @property
    def is_closed(self) -> bool:
        return self.kind != "chain line"


def get_canvas_id(sidecar: Sidecar) -> str:
    """Return the canvas's id. An image without a canvas is its own target, in pixel units."""
    origin = sidecar.source.iiif
    return ((origin and origin.canvas) or sidecar.source.uri).partition("#")[0]


def compute_visible_bounds(source: Source) -> Bounds:
    """Return the part of the canvas in which the image is shown."""
    origin = source.iiif or IiifOrigin()
    x, y, width, height = origin.visible_box or origin.target or (0, 0, source.width, source.height)
    canvas_width, canvas_height = origin.canvas_size or (x + width, y + height)
    return max(0, x), max(0, y), min(x + width, canvas_width), min(y + height, canvas_height)


def build_annotation_page(sidecar: Sidecar) -> Json | None:
    if not (sidecar.chain_lines or sidecar.watermarks or sidecar.segmentation):
        return None
    source, canvas_id = sidecar.source, get_canvas_id(sidecar)
    origin, bounds = source.iiif or IiifOrigin(), compute_visible_bounds(source)
    if origin.canvas_size and not origin.target:  # rotated by other than a right angle
        return None
    page_id = f"{canvas_id}/archivetool/{hashlib.sha256(sidecar.id.encode()).hexdigest()[:16]}"
    items = []
    for number, shape in enumerate(_iterate_shapes(sidecar), 1):
        points = [
            origin.map_to_canvas(point, source.width, source.height) for point in shape.points
        ]
        points = clip_path(points, bounds, is_closed=shape.is_closed)
        if len(points) < 2:
            continue
        selector = {"type": "SvgSelector", "value": _format_svg(shape._replace(points=points))}
        items.append(
            {
                "id": f"{page_id}/{number}",
                "type": "Annotation",
                "motivation": "commenting",
                "body": {"type": "TextualBody", "format": "text/plain", "value": shape.text},
                "target": {"type": "SpecificResource", "source": canvas_id, "selector": selector},
            }
        )
    return {
        "@context": CONTEXT,
        "id": page_id,
        "type": "AnnotationPage",
        "label": {"none": [get_title(sidecar)]},
        "items": items,
    }


def _iterate_shapes(sidecar: Sidecar) -> Iterator[Shape]:
    if record := sidecar.chain_lines:
        for leaf_number, leaf in enumerate(record.leaves, 1):
            intervals = leaf.intervals_mm or leaf.intervals_px
            unit = "mm" if leaf.intervals_mm else "px"
            for index, line in enumerate(leaf.lines):
                text = f"Chain line {index + 1}" + " (corrected)" * record.corrected
                if record.other_leaves:
                    text += f" of leaf {leaf_number}"
                if index < len(intervals) and intervals[index] is not None:
                    text += f", {intervals[index]:.1f} {unit} to the next"
                yield Shape("chain line", text, line.points)
    for mark in sidecar.watermarks.marks if sidecar.watermarks else ():
        x0, y0, x1, y1 = mark.box
        size = f", {mark.width_mm:.0f} x {mark.height_mm:.0f} mm" if mark.width_mm else ""
        text = f"Watermark{size} (confidence {mark.confidence:.2f})"
        yield Shape("watermark", text, [(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    if segmentation := sidecar.segmentation:
        for page in segmentation.pages:
            yield Shape("page", "Page", page.polygon)
        for ornament in segmentation.ornaments:
            text = f"{ornament.type.capitalize()} (confidence {ornament.confidence:.2f})"
            yield Shape(ornament.type, text, ornament.polygon)


def _format_svg(shape: Shape) -> str:
    """Return `shape` as an SVG path, the only element that Mirador draws."""
    path = "M" + " L".join(f"{x:z.2f},{y:z.2f}" for x, y in shape.points) + " Z" * shape.is_closed
    return (
        '<svg xmlns="http://www.w3.org/2000/svg">'
        f'<path d="{path}" fill="none" stroke="{COLOURS[shape.kind]}" stroke-width="2"/></svg>'
    )
