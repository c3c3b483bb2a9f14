"""Fetches the parts that a document gives by reference: annotation pages, scales, stylesheets."""

from functools import lru_cache

from archivetool.errors import ArchiveToolError, UnreadableError
from archivetool.sources.iiif.client import MEGABYTE, Client, StatusError
from archivetool.sources.iiif.documents import (
    Document,
    Node,
    NotIiifError,
    get_id,
    get_nodes,
    load_document,
    resolve_url,
)
from archivetool.sources.iiif.urls import RefusedError

MAX_REFERENCE_BYTES = 10 * MEGABYTE
CACHE_SIZE = 16


class ReferenceResolver:
    """Resolves the references in one document. Fetches obey that document's address guard."""

    def __init__(self, client: Client, document: Document) -> None:
        self._client, self._document = client, document
        self._load_document = lru_cache(CACHE_SIZE)(self._fetch_document)
        self.private = document.private
        """Whether every annotation page resolved so far may name private addresses."""
        self.errors: list[ArchiveToolError] = []
        """The failures that left a canvas unresolved."""

    def resolve_annotation_page(self, page: Node) -> Node:
        if "items" in page or not get_id(page):
            return page
        document = self._load_document(get_id(page))
        self.private &= document.private
        return document.root

    def resolve_physical_dimensions(self, node: Node) -> Node:
        """Return `node` with its physical dimensions service inlined.

        A broken link leaves the scale unknown. A temporary failure raises, so that it is retried.
        """
        for service in get_nodes(node, "service"):
            labels = (str(service.get(key)).lower() for key in ("profile", "@context", "type"))
            is_physical = any("physdim" in text or "physicaldim" in text for text in labels)
            if is_physical and "physicalScale" not in service and get_id(service):
                try:
                    fetched = self._load_document(get_id(service)).root
                except (NotIiifError, RefusedError, UnreadableError):
                    continue
                except StatusError as error:
                    if error.status >= 500:
                        raise
                    continue
                return node | {"service": [fetched, *get_nodes(node, "service")]}
        return node

    def read_stylesheet(self, stylesheet: Node) -> str:
        """Return the CSS text of `stylesheet`, which is embedded or given by its URL."""
        if (text := stylesheet.get("chars") or stylesheet.get("value")) or not get_id(stylesheet):
            return str(text)
        url, private = resolve_url(get_id(stylesheet), self._document), self.private
        content = self._client.fetch_url(url, MAX_REFERENCE_BYTES, private=private).content
        return content.decode(errors="replace")

    def _fetch_document(self, url: str) -> Document:
        url, private = resolve_url(url, self._document), self.private
        return load_document(url, self._client, private=private, max_bytes=MAX_REFERENCE_BYTES)
