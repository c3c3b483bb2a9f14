"""Lists the images that a manifest paints on its canvases, in Presentation API 1, 2 or 3."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from archivetool.errors import UnavailableError, UnreadableError
from archivetool.sources.iiif.credentials import split_credentials
from archivetool.sources.iiif.documents import (
    MAX_TEXT_LENGTH,
    Node,
    ensure_list,
    get_id,
    get_mm_per_unit,
    get_nodes,
    get_preferred_text,
    get_size,
    get_texts_by_language,
    get_type,
    strip_markup,
)
from archivetool.sources.iiif.placement import Painting
from archivetool.sources.iiif.references import ReferenceResolver
from archivetool.sources.iiif.selectors import (
    IMAGE_REQUEST,
    parse_box,
    parse_css_rotation,
    parse_rotation,
)
from archivetool.sources.iiif.service import get_base_url, is_image_service

MAX_NESTING_DEPTH = 8
"""The limit on Choices and SpecificResources around one image."""


def get_canvases(manifest: Node) -> list[Node]:
    """Return the canvases. Version 2's further sequences only reorder the first."""
    sequences = get_nodes(manifest, "sequences")
    return get_nodes(sequences[0], "canvases") if sequences else get_nodes(manifest, "items")


def iterate_paintings(
    manifest: Node, skipped: Counter[str], resolver: ReferenceResolver
) -> Iterator[Painting]:
    """Yield each painted image, and count other content in `skipped`.

    A canvas with a reference that cannot be fetched yields nothing, and adds to `resolver.errors`.
    """
    manifest_fields = _get_rights_fields(manifest) | {
        "manifest": get_id(manifest) or None,
        "manifest_label": get_preferred_text(manifest.get("label")),
    }
    for number, canvas in enumerate(get_canvases(manifest), 1):
        canvas_fields = _get_rights_fields(canvas) | {
            "canvas": get_id(canvas) or None,
            "canvas_number": number,
            "canvas_size": get_size(canvas),
            "label": get_preferred_text(canvas.get("label")),
        }
        try:
            mm_per_canvas_unit = get_mm_per_unit(resolver.resolve_physical_dimensions(canvas))
            paintings = [
                painting
                for annotation in _iterate_painting_annotations(canvas, resolver)
                for painting in _AnnotationParser(annotation, skipped, resolver).list_paintings()
            ]
        except (UnavailableError, UnreadableError) as error:
            resolver.errors.append(error)
            continue
        if not paintings:
            skipped["canvases without an image"] += 1
        for painting in paintings:
            fields = manifest_fields | canvas_fields | painting.origin_fields
            yield replace(painting, origin_fields=fields, mm_per_canvas_unit=mm_per_canvas_unit)


def _get_rights_fields(node: Node) -> Node:
    """Return the rights and attribution of `node`, which its descendants inherit."""
    statements = [statement.get("value") for statement in get_nodes(node, "requiredStatement")]
    licence_urls = filter(None, map(get_id, get_nodes(node, "rights", "license")))
    fields = {
        "rights": "; ".join(licence_urls)[:MAX_TEXT_LENGTH],
        "attribution": strip_markup(get_preferred_text(node.get("attribution") or statements)),
    }
    return {key: value for key, value in fields.items() if value}


def _iterate_painting_annotations(canvas: Node, resolver: ReferenceResolver) -> Iterator[Node]:
    yield from get_nodes(canvas, "images")
    for page in get_nodes(canvas, "items"):
        for annotation in get_nodes(resolver.resolve_annotation_page(page), "items"):
            motivations = ensure_list(annotation.get("motivation") or "painting")
            if any(str(motivation).endswith("painting") for motivation in motivations):
                yield annotation


class _AnnotationParser:
    """Finds the images in the body of one painting annotation."""

    def __init__(
        self, annotation: Node, skipped: Counter[str], resolver: ReferenceResolver
    ) -> None:
        self._annotation, self._skipped, self._resolver = annotation, skipped, resolver

    def list_paintings(self) -> list[Painting]:
        boxes = map(parse_box, get_nodes(self._annotation, "on", "target"))
        target = next(filter(None, boxes), None)
        return [
            replace(painting, target=target)
            for body in get_nodes(self._annotation, "resource", "body")
            for painting in self._iterate_images(body)
        ]

    def _iterate_images(self, body: Node, depth: int = 0) -> Iterator[Painting]:
        body_type = get_type(body)
        if depth > MAX_NESTING_DEPTH or get_id(body) == "rdf:nil":
            return
        if body_type == "choice":
            for option in get_nodes(body, "default", "item", "items"):
                labels = tuple(get_texts_by_language(option.get("label")).values())
                for painting in self._iterate_images(option, depth + 1):
                    yield replace(
                        painting, choice_labels=(*labels, *(painting.choice_labels or ()))
                    )
        elif body_type == "specificresource":
            for source in get_nodes(body, "source", "full"):
                for painting in self._iterate_images(_expand_source(source, body), depth + 1):
                    yield self._apply_selectors(painting, body)
        elif image := self._parse_image(body, body_type):
            yield image
        else:
            self._skipped["IIIF resources that are not images"] += 1

    def _apply_selectors(self, painting: Painting, resource: Node) -> Painting:
        painting = replace(painting, crop=parse_box(resource) or painting.crop)
        if rotation := parse_rotation(resource):
            fields = painting.origin_fields | {"mirrored": rotation.is_mirrored}
            painting = replace(painting, origin_fields=fields, degrees=rotation.degrees)
        stylesheets = map(self._resolver.read_stylesheet, get_nodes(self._annotation, "stylesheet"))
        if degrees := parse_css_rotation(resource, stylesheets):
            painting = replace(painting, degrees=painting.degrees + degrees, is_css_rotation=True)
        return painting

    def _parse_image(self, body: Node, body_type: str) -> Painting | None:
        if body_type != "image" and get_id(body) and is_image_service(body):
            body, body_type = {"service": body, "label": body.get("label")}, "image"
        url, services = get_id(body), [node for node in get_nodes(body, "service") if get_id(node)]
        service = next(filter(is_image_service, services), None)
        if body_type not in ("image", "") or not (service or url):
            return None
        # Some manifests give only the service's URL, which is a prefix of the image's.
        service = service or next((node for node in services if _is_request_to(node, url)), None)
        painting = Painting(
            get_base_url(service) if service else url,
            is_service=service is not None,
            origin_fields=_get_rights_fields(body)
            | {"image_label": get_preferred_text(body.get("label"))},
            size=get_size(service or {}) or get_size(body),
            crop=parse_box({"id": url}),
            mm_per_px=get_mm_per_unit(self._resolver.resolve_physical_dimensions(service or {})),
        )
        request = IMAGE_REQUEST.search(url) if service and _is_request_to(service, url) else None
        if request and (request["region"], request["rotation"]) != ("full", "0"):
            return self._apply_selectors(painting, {"selector": request.groupdict()})
        return painting


def _is_request_to(service: Node, url: str) -> bool:
    return url.startswith(f"{split_credentials(get_base_url(service))[0]}/")


def _expand_source(source: Node, resource: Node) -> Node:
    """Return `source`, marked as a service if it is a bare URL under an Image API selector."""
    selector_types = map(get_type, get_nodes(resource, "selector"))
    if set(source) <= {"id", "@id"} and "imageapiselector" in selector_types:
        return {"id": IMAGE_REQUEST.sub("", get_id(source)), "type": "ImageService2"}
    return source
