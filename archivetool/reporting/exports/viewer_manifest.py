"""Builds a manifest of the analysed canvases with their annotations embedded.

A viewer finds annotations only through a manifest, and the library's own does not list these.
"""

from collections.abc import Sequence

from archivetool.records.iiif import CanvasBox, IiifOrigin
from archivetool.records.sidecar import Sidecar, Source
from archivetool.reporting.exports.annotations import (
    CONTEXT,
    Json,
    build_annotation_page,
    compute_visible_bounds,
    get_canvas_id,
)
from archivetool.sources.iiif.credentials import append_path

FULL_IMAGE_PATHS = {
    1: "/full/full/0/native.jpg",
    2: "/full/full/0/default.jpg",
    3: "/full/max/0/default.jpg",
}


def build_viewer_manifest(sidecars: Sequence[Sidecar]) -> Json:
    """Return the manifest for `sidecars`, which all come from one source manifest."""
    sidecars_by_canvas: dict[str, list[Sidecar]] = {}
    for sidecar in sorted(sidecars, key=_get_sort_key):
        sidecars_by_canvas.setdefault(get_canvas_id(sidecar), []).append(sidecar)
    canvases = []
    for canvas_sidecars in map(_rescale_canvas_to_pixels, sidecars_by_canvas.values()):
        canvases.append(canvas := _build_canvas(canvas_sidecars[0]))
        for sidecar in canvas_sidecars:
            if page := build_annotation_page(sidecar):
                del page["@context"]
                canvas["items"][0]["items"].append(_build_painting_annotation(sidecar, page["id"]))
                canvas["annotations"].append(page)
    origin = _get_origin(sidecars[0])
    return {
        "@context": CONTEXT,
        "id": append_path(origin.manifest or next(iter(sidecars_by_canvas)), "/archivetool"),
        "type": "Manifest",
        "label": {"none": [origin.manifest_label or "Untitled"]},
        "items": canvases,
    }


def _get_origin(sidecar: Sidecar) -> IiifOrigin:
    assert sidecar.source.iiif
    return sidecar.source.iiif


def _get_sort_key(sidecar: Sidecar) -> tuple[int, float]:
    """Sort by canvas, then by decreasing width, so that details are painted over the whole."""
    left, _, right, _ = compute_visible_bounds(sidecar.source)
    return _get_origin(sidecar).canvas_number or 0, left - right


def _rescale_canvas_to_pixels(sidecars: list[Sidecar]) -> list[Sidecar]:
    """Return `sidecars` on a canvas in pixels of the first image, as Mirador 4.0 assumes."""
    source, origin = sidecars[0].source, _get_origin(sidecars[0])
    width_px = source.height if origin.quarter_turns % 2 else source.width
    if not origin.target or not origin.canvas_size or origin.target[2] == width_px:
        return sidecars
    factor = width_px / origin.target[2]

    def scale_box(box: CanvasBox) -> CanvasBox:
        return box[0] * factor, box[1] * factor, box[2] * factor, box[3] * factor

    copies = [sidecar.model_copy(deep=True) for sidecar in sidecars]
    for copy in map(_get_origin, copies):
        copy.canvas = f"{get_canvas_id(sidecars[0])}/in-pixels"
        copy.canvas_size = (origin.canvas_size[0] * factor, origin.canvas_size[1] * factor)
        copy.target = scale_box(copy.target or origin.target)
        copy.visible_box = copy.visible_box and scale_box(copy.visible_box)
    return copies


def _build_canvas(sidecar: Sidecar) -> Json:
    source, origin, canvas_id = sidecar.source, _get_origin(sidecar), get_canvas_id(sidecar)
    width, height = origin.canvas_size or (source.width, source.height)
    canvas = {
        "id": canvas_id,
        "type": "Canvas",
        "label": {"none": [origin.label or str(origin.canvas_number)]},
        "width": max(round(width), 1),
        "height": max(round(height), 1),
        "items": [{"id": f"{canvas_id}/archivetool", "type": "AnnotationPage", "items": []}],
        "annotations": [],
    }
    if terms := list(filter(None, (origin.attribution, origin.rights))):
        canvas["requiredStatement"] = {"label": {"en": ["Attribution"]}, "value": {"none": terms}}
    return canvas


def _build_painting_annotation(sidecar: Sidecar, page_id: str) -> Json:
    source, origin, target = sidecar.source, _get_origin(sidecar), get_canvas_id(sidecar)
    url = source.uri.partition("#")[0]
    body: Json = {"id": url, "type": "Image", "width": source.width, "height": source.height}
    if origin.image_label:
        body["label"] = {"none": [origin.image_label]}
    if info := origin.service_info:
        prefix = "" if info.version == 3 else "@"
        service = {f"{prefix}id": url, f"{prefix}type": f"ImageService{info.version}"}
        body["id"] = append_path(url, FULL_IMAGE_PATHS[info.version])
        body["service"] = [service | {"profile": f"level{info.level}"}]
    selector = {}
    if (region := _compute_visible_region(source)) != (0, 0, source.width, source.height):
        selector["region"] = ",".join(map(str, region))
    if origin.quarter_turns or origin.mirrored:
        selector["rotation"] = f"{'!' * origin.mirrored}{90 * origin.quarter_turns}"
    if selector:
        selector["type"] = "ImageApiSelector"
        body = {"type": "SpecificResource", "source": body, "selector": selector}
    left, top, right, bottom = map(round, compute_visible_bounds(source))
    canvas_size = origin.canvas_size or (source.width, source.height)
    if (left, top, right, bottom) != (0, 0, *map(round, canvas_size)):
        target += f"#xywh={left},{top},{max(right - left, 1)},{max(bottom - top, 1)}"
    return {
        "id": f"{page_id}/image",
        "type": "Annotation",
        "motivation": "painting",
        "body": body,
        "target": target,
    }


def _compute_visible_region(source: Source) -> tuple[int, int, int, int]:
    """Return x, y, width and height of the pixels that the canvas shows."""
    origin = source.iiif or IiifOrigin()
    x, y, width, height = origin.target or (0, 0, source.width, source.height)
    left, top, right, bottom = compute_visible_bounds(source)
    # A mirrored rotation is its own inverse.
    quarter_turns = origin.quarter_turns if origin.mirrored else -origin.quarter_turns % 4
    inverse = IiifOrigin(mirrored=origin.mirrored, quarter_turns=quarter_turns)
    corners = [
        inverse.rotate_unit_point(((corner_x - x) / width, (corner_y - y) / height))
        for corner_x, corner_y in ((left, top), (right, bottom))
    ]
    x0, x1 = sorted(max(round(corner[0] * source.width), 0) for corner in corners)
    y0, y1 = sorted(max(round(corner[1] * source.height), 0) for corner in corners)
    return x0, y0, max(x1 - x0, 1), max(y1 - y0, 1)
