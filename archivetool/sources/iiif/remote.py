"""Opens one image on a server, which is either an image service or a plain file."""

import hashlib
from urllib.parse import unquote

from archivetool.errors import ArchiveToolError, TooLargeError, UsageError
from archivetool.interfaces import Entry, Image
from archivetool.sources.iiif.access import Access
from archivetool.sources.iiif.client import MEGABYTE, StatusError, get_client
from archivetool.sources.iiif.credentials import redact_secrets, split_credentials
from archivetool.sources.iiif.documents import NotIiifError
from archivetool.sources.iiif.listing import create_remote_entry
from archivetool.sources.iiif.placement import Painting, RemoteReference
from archivetool.sources.iiif.service import INFO_SUFFIX, Service, fetch_service, get_base_url
from archivetool.sources.iiif.urls import (
    MAX_SLUG_LENGTH,
    RefusedError,
    compute_digest,
    slugify_text,
)

MAX_FILE_BYTES = 1000 * MEGABYTE


def probe_url(url: str, source_name: str | None, access: Access) -> Entry:
    """Return the entry for `url`. A service's URL can end like a file's, so the server is asked."""
    try:
        remote = _probe_service(url, access) or _download_file(url, access)
    except RefusedError as error:
        raise UsageError(str(error)) from error
    except UsageError:
        raise
    except ArchiveToolError as error:
        name = redact_secrets(url)
        raise (error if name in str(error) else type(error)(f"{name}: {error}")) from None
    image_url = remote.painting.url
    slug = slugify_text(unquote(image_url.partition("?")[0].rpartition("/")[2]))[:MAX_SLUG_LENGTH]
    name = f"{slug or 'image'}-{compute_digest(image_url, length=8)}"
    entry = create_remote_entry(f"{source_name}/{name}" if source_name else name, remote)
    if isinstance(remote.prefetched, bytes):
        return entry._replace(stamp=hashlib.sha256(remote.prefetched).hexdigest())
    return entry


def _probe_service(url: str, access: Access) -> RemoteReference | None:
    base = get_base_url({"id": url})
    try:
        service = fetch_service(base, get_client(access), private=True)
    except (StatusError, NotIiifError, TooLargeError) as error:
        is_info_url = split_credentials(url)[0].endswith(INFO_SUFFIX)
        if is_info_url or (isinstance(error, StatusError) and error.status == 401):
            raise
        return None
    painting = Painting(base, is_service=True, size=(service.width, service.height))
    return RemoteReference(painting, True, access, service)


def _download_file(url: str, access: Access) -> RemoteReference:
    content = get_client(access).fetch_url(url, MAX_FILE_BYTES, private=True).content
    if content[:100].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        raise UsageError(
            f"{redact_secrets(url)}: is not an image; a manifest or a collection is for `scan`"
        )
    return RemoteReference(Painting(url, is_service=False), True, access, content)


def open_remote(remote: RemoteReference) -> Image:
    painting, private, access, prefetched = remote
    client = get_client(access)
    if not painting.is_service:
        from archivetool.sources.iiif.download import DownloadedImage

        content = (
            prefetched or client.fetch_url(painting.url, MAX_FILE_BYTES, private=private).content
        )
        return DownloadedImage(content, access.state_directory)
    from archivetool.sources.iiif.image import ServiceImage

    service: Service = prefetched or fetch_service(painting.url, client, private=private)
    return ServiceImage(service, client, private=private)
