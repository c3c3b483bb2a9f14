"""Parses an image service's description (info.json), and builds its request URLs."""

import math
import re
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import unquote

from archivetool.interfaces import Region
from archivetool.sources.iiif.client import MEGABYTE, Client
from archivetool.sources.iiif.credentials import append_path, redact_secrets, split_credentials
from archivetool.sources.iiif.documents import (
    Node,
    NotIiifError,
    ensure_list,
    get_id,
    get_mm_per_unit,
    get_nodes,
    get_size,
    load_document,
    parse_positive_number,
)
from archivetool.sources.iiif.references import ReferenceResolver

INFO_SUFFIX = "/info.json"
MAX_INFO_BYTES = 2 * MEGABYTE
TYPE_KEYS = ("type", "@type", "@context", "protocol", "profile", "dcterms:conformsTo")
IMAGE_API = re.compile(r"ImageService\d|iiif\.io/api/image|/iiif/image-api|^level\d$", re.I)
VERSION = re.compile(r"(?:ImageService|api/image/|image-api/)([123])")
LEVEL = re.compile(r"level([012])")
FORMATS = ("jpg", "png", "webp")


class Tiling(NamedTuple):
    width: int
    height: int
    reduction: int


@dataclass(frozen=True)
class Service:
    base: str
    version: int
    level: int
    width: int
    height: int
    tilings: tuple[Tiling, ...] = ()
    sizes: tuple[tuple[int, int], ...] = ()
    max_width: int | None = None
    max_height: int | None = None
    max_area: int | None = None
    format: str = "jpg"
    mm_per_px: float | None = None
    is_redirected: bool = False
    """Whether info.json redirected to another path, as it does to a lower access tier."""

    def allows_size(self, width: int, height: int) -> bool:
        return (
            width <= (self.max_width or math.inf)
            and height <= (self.max_height or self.max_width or math.inf)
            and width * height <= (self.max_area or math.inf)
        )

    def compute_max_size(self) -> tuple[int, int]:
        """Return the size of `full/max`: the whole image, scaled down to the declared limits."""
        scale = min(
            1,
            (self.max_width or math.inf) / self.width,
            (self.max_height or self.max_width or math.inf) / self.height,
            math.sqrt((self.max_area or math.inf) / (self.width * self.height)),
        )
        return max(int(self.width * scale + 1e-6), 1), max(int(self.height * scale + 1e-6), 1)

    def build_image_urls(self, region: Region, size: tuple[int, int]) -> list[str]:
        """Return the canonical URL and, for level 0, other names that a static file may have."""
        box, is_whole = ",".join(map(str, region)), region == (0, 0, self.width, self.height)
        by_width, by_both = f"{size[0]},", f"{size[0]},{size[1]}"
        size_parameters = [by_both, by_width] if self.version == 3 else [by_width, by_both]
        if size == region[2:]:
            size_parameters.insert(0 if is_whole else 2, "max" if self.version == 3 else "full")
        elif is_whole and not self.level and size == self.compute_max_size():
            size_parameters.insert(2 if size in self.sizes else 0, "max")
        quality = "native" if self.version == 1 else "default"
        urls = [
            append_path(
                self.base, f"/{region_parameter}/{size_parameter}/0/{quality}.{self.format}"
            )
            for size_parameter in size_parameters
            for region_parameter in (["full", box] if is_whole else [box])
        ]
        return urls[:1] if self.level else urls


def _get_type_strings(node: Node) -> list[str]:
    values = (value for key in TYPE_KEYS for value in ensure_list(node.get(key)))
    return [value for value in values if isinstance(value, str)]


def is_image_service(node: Node) -> bool:
    return any(map(IMAGE_API.search, _get_type_strings(node)))


def get_base_url(service: Node) -> str:
    url, credentials = split_credentials(get_id(service))
    return url.removesuffix(INFO_SUFFIX).rstrip("/") + credentials


def fetch_service(base: str, client: Client, *, private: bool) -> Service:
    info_url = append_path(base, INFO_SUFFIX)
    document = load_document(info_url, client, private=private, max_bytes=MAX_INFO_BYTES)
    info, final_base = document.root, get_base_url({"id": document.url})
    # The id in info.json is often stale, so it is used only where a redirect confirms it.
    is_confirmed = split_credentials(get_base_url(info))[0] == split_credentials(final_base)[0]
    service = parse_service(
        ReferenceResolver(client, document).resolve_physical_dimensions(info),
        final_base if is_confirmed else base,
    )
    return replace(service, is_redirected=_get_path(final_base) != _get_path(base))


def _get_path(url: str) -> str:
    return unquote(split_credentials(url)[0].partition("://")[2].partition("/")[2])


def parse_service(info: Node, base: str) -> Service:
    if not (size := get_size(info)) or min(size) < 1:
        info_url = redact_secrets(append_path(base, INFO_SUFFIX))
        raise NotIiifError(f"{info_url} has no width and height, so it is not an image service")
    types = " ".join(_get_type_strings(info))
    version, level = VERSION.search(types), LEVEL.search(types)
    implied_version = (
        1 if "image-api" in types or "identifier" in info else 2 if "@id" in info else 3
    )
    limits = {k: v for node in [*get_nodes(info, "profile"), info] for k, v in node.items()}
    is_static = level is not None and level[1] == "0"
    formats = [name for name in ensure_list(info.get("preferredFormats")) if name in FORMATS]
    sizes = filter(None, map(get_size, get_nodes(info, "sizes")))
    return Service(
        base,
        int(version[1]) if version else implied_version,
        int(level[1]) if level else 1,
        int(size[0]),
        int(size[1]),
        _parse_tilings(info),
        tuple((int(width), int(height)) for width, height in sizes if min(width, height) >= 1),
        max_width=_parse_positive_integer(limits.get("maxWidth")),
        max_height=_parse_positive_integer(limits.get("maxHeight")),
        max_area=_parse_positive_integer(limits.get("maxArea")),
        format=formats[0] if is_static and formats else "jpg",
        mm_per_px=get_mm_per_unit(info),
    )


def _parse_tilings(info: Node) -> tuple[Tiling, ...]:
    version_1_tiles = {
        "width": info.get("tile_width"),
        "height": info.get("tile_height"),
        "scaleFactors": info.get("scale_factors"),
    }
    return tuple(
        Tiling(width, _parse_positive_integer(tiles.get("height")) or width, reduction)
        for tiles in [*get_nodes(info, "tiles"), version_1_tiles]
        if (width := _parse_positive_integer(tiles.get("width")))
        for factor in ensure_list(tiles.get("scaleFactors") or 1)
        if (reduction := _parse_positive_integer(factor))
    )


def _parse_positive_integer(value: object) -> int | None:
    return int(parse_positive_number(value) or 0) or None
