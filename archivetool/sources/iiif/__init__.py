"""IIIF manifests, collections and image services as sources."""

from __future__ import annotations

import hashlib
from binascii import crc_hqx
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from archivetool.sources.iiif.access import Access, IiifOptions, parse_token
from archivetool.sources.iiif.placement import place_on_canvas

if TYPE_CHECKING:
    from archivetool.interfaces import Entry, Image
    from archivetool.records.sidecar import Source
    from archivetool.sources.listing import Listing, Selection

__all__ = [
    "Access",
    "IiifOptions",
    "RemoteMaster",
    "create_iiif_entry",
    "create_iiif_listing",
    "is_iiif_source",
    "is_url",
]


def is_url(source: str | Path) -> bool:
    return str(source).strip().lower().startswith(("http://", "https://"))


def is_iiif_source(source: str | Path) -> bool:
    path = Path(source)
    return is_url(source) or (path.suffix.lower() in (".json", ".jsonld") and not path.is_dir())


def create_iiif_listing(
    source: str | Path, name: str | None, selection: Selection, access: Access
) -> Listing:
    from archivetool.sources.iiif.listing import IiifListing

    location = str(source).strip() if is_url(source) else Path(source).absolute()
    return IiifListing(location, name, selection, access)


def create_iiif_entry(url: str | Path, name: str | None, access: Access) -> Entry:
    from archivetool.sources.iiif.remote import probe_url

    return probe_url(str(url).strip(), name, access)


class RemoteMaster:
    """The `Master` of an image on a server."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    def get_uri(self) -> str:
        return self._entry.location

    def read_stamp(self) -> str:
        return self._entry.stamp

    def compute_sha256(self) -> None:
        return None

    def get_revision(self) -> str:
        # A new token may unlock a higher tier. Its 16-bit checksum is too short to reveal it.
        checksums = [crc_hqx(secret.encode(), 0) for secret in self._list_secrets()]
        declared = ascii((self._entry.detail.painting, checksums))
        return hashlib.sha256(declared.encode()).hexdigest()[:16]

    def may_have_higher_tier(self, source: Source) -> bool:
        """Return whether `source` came from a redirect, which a token might now avoid."""
        info = source.iiif.service_info if source.iiif else None
        return bool(info and info.redirected and self._list_secrets())

    def open(self, scratch: Path | None = None) -> Image:
        from archivetool.sources.iiif.remote import open_remote

        return open_remote(self._entry.detail)

    def annotate(self, source: Source, opened: Any = None) -> None:
        place_on_canvas(source, self._entry.detail.painting, opened)

    def list_siblings(self) -> dict[str, Entry]:
        return {}

    def _list_secrets(self) -> list[str]:
        """Return the tokens that the user gave for this image's host."""
        tokens = map(parse_token, self._entry.detail.access.options.token)
        url = self._entry.location
        return [token.secret for token in tokens if token.host == urlsplit(url).hostname]
