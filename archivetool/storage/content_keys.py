"""Content keys: a master's hash, followed by the page suffix in a multi-page file."""

from archivetool.interfaces import Entry
from archivetool.records.sidecar import Sidecar
from archivetool.tables.object_names import get_file_id


def format_content_key(object_id: str, digest: str) -> str:
    return digest.lower() + object_id.removeprefix(get_file_id(object_id))


def get_content_key(sidecar: Sidecar) -> str:
    return format_content_key(sidecar.id, sidecar.source.content or "")


def get_entry_content(entry: Entry) -> str:
    """Return the content key of a hashed `entry`. An image on a server has its stamp instead."""
    return format_content_key(entry.id, entry.sha256 or entry.stamp)
