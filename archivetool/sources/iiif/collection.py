"""Walks a collection to its manifests, fetching each page and member only when it is reached."""

from collections.abc import Iterator
from typing import NamedTuple

from archivetool.errors import ArchiveToolError, TooLargeError, UnavailableError, UnreadableError
from archivetool.sources.iiif.client import Client
from archivetool.sources.iiif.documents import (
    Document,
    Node,
    get_id,
    get_nodes,
    get_type,
    load_document,
    resolve_url,
)

MAX_DEPTH = 16
MAX_IDLE_PAGES = 20
"""After this many consecutive pages without a new member, the paging is treated as a loop."""
MEMBER_KEYS = ("manifests", "collections", "members", "items")


class Member(NamedTuple):
    url: str
    """The URL as the collection states it, before redirects."""
    content: Document | ArchiveToolError
    is_manifest: bool = True


def is_collection(node: Node) -> bool:
    node_type = get_type(node)
    return node_type == "collection" or (not node_type and any(k in node for k in MEMBER_KEYS[:3]))


class CollectionWalker:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._visited_urls: set[str] = set()
        self._depth_error_count = 0

    def iterate_members(self, collection: Document, depth: int = 1) -> Iterator[Member]:
        page, idle_page_count = collection, 0
        while idle_page_count < MAX_IDLE_PAGES:
            self._visited_urls |= {page.url, get_id(page.root)}
            members, next_url = _parse_collection_page(page)
            idle_page_count += 1
            for node in members:
                url = resolve_url(get_id(node), page)
                if url not in self._visited_urls and self._depth_error_count <= MAX_DEPTH:
                    self._visited_urls.add(url)
                    idle_page_count = 0
                    yield from self._expand_member(url, node, page, depth)
            if not next_url or next_url in self._visited_urls:
                return
            self._visited_urls.add(next_url)
            if not isinstance(content := self._fetch_document(next_url, page), Document):
                yield Member(next_url, content, is_manifest=False)
                return
            page = content
        error = UnavailableError(f"{MAX_IDLE_PAGES} consecutive pages have no new member")
        yield Member(next_url, error, is_manifest=False)

    def _expand_member(self, url: str, node: Node, page: Document, depth: int) -> Iterator[Member]:
        is_embedded = any(get_nodes(node, key) for key in (*MEMBER_KEYS, "sequences"))
        content = page._replace(root=node) if is_embedded else self._fetch_document(url, page)
        if not isinstance(content, Document):
            yield Member(url, content, is_manifest=get_type(node) == "manifest")
        elif not is_collection(content.root):
            yield Member(url, content)
        elif depth < MAX_DEPTH:
            yield from self.iterate_members(content, depth + 1)
        else:
            self._depth_error_count += 1  # bounds the walk of a tree that branches endlessly
            error = TooLargeError(f"collections are nested past {MAX_DEPTH}; scan it on its own")
            yield Member(url, error, is_manifest=False)

    def _fetch_document(self, url: str, page: Document) -> Document | ArchiveToolError:
        try:
            return load_document(url, self._client, private=page.private)
        except (UnavailableError, UnreadableError) as error:
            return error


def _parse_collection_page(page: Document) -> tuple[list[Node], str]:
    """Return the members of `page`, and the URL of the next page or an empty string."""
    members = [node for node in get_nodes(page.root, *MEMBER_KEYS) if get_id(node)]
    links = get_nodes(page.root, "next") or ([] if members else get_nodes(page.root, "first"))
    # Version 3 has no paging, so servers list the next page as a last member collection.
    if not links and members and is_collection(members[-1]):
        path, _, query = get_id(members[-1]).partition("?")
        if query and path == (page.url or get_id(page.root)).partition("?")[0]:
            links = [members.pop()]
    return members, resolve_url(get_id(links[0]), page) if links and get_id(links[0]) else ""
