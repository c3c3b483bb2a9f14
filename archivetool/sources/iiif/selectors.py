"""Parses the ways in which a manifest crops, rotates and positions an image."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from archivetool.sources.iiif.documents import Node, get_id, get_nodes, parse_positive_number
from archivetool.sources.iiif.placement import Box

NUMBER = r"\s*(-?\d{1,12}(?:\.\d*)?)\s*"
BOX = re.compile(rf"(?:pixel:|(pct:|percent:))?{NUMBER},{NUMBER},{NUMBER},{NUMBER}")
ROTATION = re.compile(rf"(!?){NUMBER}")
IMAGE_REQUEST = re.compile(r"/(?P<region>[^/]+)/[^/]+/(?P<rotation>!?[\d.]+)/\w+\.\w+(?:[?#].*)?$")
"""Matches the parameters that follow the service's base URL in an Image API request."""
CSS_ROTATION = re.compile(rf"rotatez?\({NUMBER}(deg|turn|grad|rad)\s*\)", re.I)
DEGREES_PER_UNIT = {"deg": 1, "turn": 360, "grad": 0.9, "rad": 57.29577951308232}


class Rotation(NamedTuple):
    degrees: float
    """Clockwise, applied after the mirroring."""
    is_mirrored: bool = False


def parse_box(resource: Node) -> Box | None:
    """Return the box in the `#xywh=` fragment of the id of `resource`, or in its selector."""
    selectors = get_nodes(resource, "selector")
    selectors += [option for choice in selectors for option in get_nodes(choice, "default", "item")]
    fragments = [get_id(resource).partition("#")[2], *(str(s.get("value")) for s in selectors)]
    texts = [fragment.partition("xywh=")[2] for fragment in fragments]
    for text in (*texts, *(str(selector.get("region")) for selector in selectors)):
        if match := BOX.match(text):
            x, y, width, height = map(float, match.groups()[1:])
            if parse_positive_number(width) and parse_positive_number(height):
                return Box(x, y, width, height, is_percent=bool(match[1]))
    return None


def parse_rotation(resource: Node) -> Rotation | None:
    """Return the rotation in the Image API selector of `resource`."""
    for selector in get_nodes(resource, "selector"):
        if match := ROTATION.fullmatch(str(selector.get("rotation"))):
            return Rotation(float(match[2]), is_mirrored=bool(match[1]))
    return None


def parse_css_rotation(resource: Node, stylesheets: Iterable[str]) -> float | None:
    """Return the degrees by which `stylesheets` rotate the style class of `resource`."""
    if not (class_names := str(resource.get("style") or resource.get("styleClass") or "").split()):
        return None
    for rule in (rule for stylesheet in stylesheets for rule in stylesheet.split("}")):
        selector, _, declarations = rule.rpartition("{")
        is_selected = not set(re.findall(r"\.([\w-]+)", selector)).isdisjoint(class_names)
        if is_selected and (match := CSS_ROTATION.search(declarations)):
            return round(float(match[1]) * DEGREES_PER_UNIT[match[2].lower()], 1)
    return None
