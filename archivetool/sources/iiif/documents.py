"""Loads IIIF JSON and reads it leniently: any value may be absent, a list, or mistyped."""

import html
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin

from archivetool.errors import TooLargeError, UnavailableError, UsageError
from archivetool.sources.files import convert_os_errors
from archivetool.sources.iiif.client import MEGABYTE, Client
from archivetool.sources.iiif.credentials import redact_secrets
from archivetool.tables import read_text

Node = dict[str, Any]
MAX_DOCUMENT_BYTES = 100 * MEGABYTE
MAX_TEXT_LENGTH = 4000
MM_PER_UNIT = {"mm": 1, "cm": 10, "in": 25.4}
MIN_NUMBER, MAX_NUMBER = 1e-6, 1e12
"""The range of valid sizes and scales. Values outside it could overflow."""
TAG, LINE_BREAK = re.compile("<[^<>]*>"), re.compile(r"(?=<(?:br|p)\b)", re.I)


class NotIiifError(UnavailableError):
    """The response is not IIIF JSON. It is often a login or error page, so it is retried."""


class Document(NamedTuple):
    root: Node
    url: str
    """The final URL, after redirects; empty for a file."""
    private: bool
    """Whether the URLs in it may resolve to private addresses."""


def load_document(
    location: str | Path, client: Client, *, private: bool, max_bytes: int = MAX_DOCUMENT_BYTES
) -> Document:
    content: str | bytes
    name = redact_secrets(str(location))
    if isinstance(location, Path):
        content, url = _read_text_file(location, max_bytes), ""
    else:
        content, url, private = client.fetch_url(location, max_bytes, private=private)
    try:
        root = json.loads(content, strict=False)
    except (ValueError, RecursionError) as error:
        if isinstance(content, str) or content.lstrip().startswith(b"{"):
            raise NotIiifError(f"{name} is not valid JSON: {error}") from error
        root = None
    if not isinstance(root, dict):
        raise NotIiifError(f"{name} is not IIIF JSON; if it is a viewer's page, give its manifest")
    return Document(root, url, private)


def resolve_url(url: str, document: Document) -> str:
    """Return `url` resolved against that of `document`. An absolute URL is not normalised."""
    with suppress(ValueError):
        return url if "://" in url else urljoin(document.url, url)
    return url


def _read_text_file(path: Path, max_bytes: int) -> str:
    with convert_os_errors(path):
        if path.stat().st_size > max_bytes:
            raise TooLargeError(f"{path} is past the limit of {max_bytes // MEGABYTE} MB")
    try:
        return read_text(path)
    except UsageError as error:  # a UsageError would abort the scan of the other sources
        raise NotIiifError(str(error)) from error


def ensure_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def get_nodes(parent: Node, *keys: str) -> list[Node]:
    """Return the objects under `keys`. A bare string becomes a reference with that id."""
    values = (value for key in keys for value in ensure_list(parent.get(key)))
    return [
        {"id": item} if isinstance(item, str) else item
        for item in values
        if isinstance(item, str | dict)
    ]


def get_id(node: Node) -> str:
    value = node.get("id") or node.get("@id")
    return _replace_surrogates(value.strip()) if isinstance(value, str) else ""


def get_type(node: Node) -> str:
    """Return the type in lower case without its prefix: `sc:Manifest` gives `manifest`."""
    value = next(iter(ensure_list(node.get("type") or node.get("@type"))), "")
    return str(value).rpartition(":")[2].lower()


def parse_positive_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if MIN_NUMBER <= number <= MAX_NUMBER else None


def get_size(node: Node) -> tuple[float, float] | None:
    width, height = (
        parse_positive_number(node.get("width")),
        parse_positive_number(node.get("height")),
    )
    return (width, height) if width and height else None


def get_mm_per_unit(node: Node) -> float | None:
    """Return the scale in the physical dimensions service of `node`."""
    for service in get_nodes(node, "service"):
        scale, unit = (
            parse_positive_number(service.get("physicalScale")),
            str(service.get("physicalUnits")),
        )
        if scale and unit.lower() in MM_PER_UNIT:
            return scale * MM_PER_UNIT[unit.lower()]
    return None


def get_texts_by_language(value: Any) -> dict[str, str]:
    """Return a version 2 or 3 language map as one string per language."""
    parts: dict[str, list[str]] = {}
    for item in ensure_list(value):
        if isinstance(item, dict) and "@value" in item:
            item = {str(item.get("@language", "none")): item["@value"]}
        for language, texts in (item if isinstance(item, dict) else {"none": item}).items():
            parts.setdefault(language, []).extend(
                str(text).strip()
                for text in ensure_list(texts)
                if isinstance(text, str | int | float)
            )
    joined = {language: "; ".join(filter(None, texts)) for language, texts in parts.items()}
    return {
        language: _replace_surrogates(text[:MAX_TEXT_LENGTH])
        for language, text in joined.items()
        if text
    }


def get_preferred_text(value: Any) -> str | None:
    texts = get_texts_by_language(value)
    return texts.get("en") or texts.get("none") or next(iter(texts.values()), None)


def strip_markup(text: str | None) -> str | None:
    """Return `text` without HTML. Not for labels, which the specification defines as plain text."""
    if not text or not (text.startswith("<") and text.endswith(">")):
        return text
    plain_text = html.unescape(TAG.sub("", LINE_BREAK.sub(" ", text)))
    return " ".join(plain_text.split()) or text


def _replace_surrogates(text: str) -> str:
    """Replace unpaired surrogates, which JSON can express and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
