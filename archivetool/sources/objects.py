"""From what a user names to listings and entries, and from an entry to an opened object."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from archivetool.errors import ArchiveToolError, UnavailableError, UsageError
from archivetool.interfaces import Entry
from archivetool.records.ruler import MM_PER_INCH
from archivetool.records.sidecar import Sidecar, Source
from archivetool.sources import cubes, iiif
from archivetool.sources.directories import DirectoryListing, create_file_entry
from archivetool.sources.files import get_file_identity
from archivetool.sources.listing import Listing, Selection
from archivetool.sources.masters import get_master
from archivetool.tables.object_names import format_page_id
from archivetool.uris import convert_uri_to_path


def create_listing(
    source: str | Path, name: str | None, selection: Selection, out: Path, access: iiif.Access
) -> Listing:
    if source == "":  # an unset shell variable, which as a path would be the current directory
        raise UsageError("a source is empty; give a directory, or a IIIF manifest or collection")
    if iiif.is_iiif_source(source):
        return iiif.create_iiif_listing(source, name, selection, access)
    return DirectoryListing(Path(source), name, selection, out)


def create_entry(source: str | Path, name: str | None, access: iiif.Access | None = None) -> Entry:
    if iiif.is_url(source):
        return iiif.create_iiif_entry(source, name, access or iiif.Access(iiif.IiifOptions(), None))
    return create_file_entry(Path(source), name)


def create_entry_from_uri(object_id: str, uri: str, page: int) -> Entry:
    """Return the entry of a local master that a sidecar names."""
    if not (path := convert_uri_to_path(uri)):
        raise UnavailableError("it is on a server; scan it together with this object")
    return create_file_entry(path)._replace(id=object_id, page=page)


def holds_stamp(path: Path, stamp: str | None) -> bool:
    """Return whether the master at `path` is the file that had `stamp`, of this or any release."""
    with suppress(ArchiveToolError):
        current_stamp = create_file_entry(path, cube=path.is_dir()).stamp
        return f"{current_stamp}:".startswith(f"{get_file_identity(stamp or '')}:")
    return False


def list_objects(entry: Entry, previous: Sidecar | None = None) -> list[Entry]:
    """Return the objects in `entry`: an image, a cube, or several pages."""
    if entry.kind != "file":
        return [entry]
    if (
        previous
        and previous.source.stamp == entry.stamp
        and previous.provenance
        and not previous.layers
    ):
        return [entry._replace(kind="image")]
    from archivetool.sources.images import count_pages

    if cubes.is_cube(path := Path(entry.location)):
        return [entry._replace(kind="cube")]
    if (page_count := count_pages(path)) == 1:
        return [entry._replace(kind="image")]
    whole = entry._replace(kind="image", sha256=get_master(entry).compute_sha256())
    return [
        whole._replace(id=format_page_id(entry.id, page), page=page)
        for page in range(1, page_count + 1)
    ]


def add_content_hash(entry: Entry, previous: Sidecar | None) -> Entry:
    """Return `entry` with `sha256` set, reusing `previous`'s if the stamp and the URI match."""
    master = get_master(entry)
    if previous and (previous.source.stamp, previous.source.uri) == (entry.stamp, master.get_uri()):
        return entry._replace(sha256=previous.source.sha256)
    if entry.kind == "image" and not entry.sha256:
        open_object(entry).close()  # one past the limits is refused before gigabytes are hashed
    return entry._replace(sha256=master.compute_sha256())


def open_object(entry: Entry, scratch: Path | None = None) -> Any:
    return get_master(entry).open(scratch)


def describe_source(entry: Entry, opened: Any) -> Source:
    resolution, master = opened.resolution_metadata, get_master(entry)
    source = Source(
        uri=master.get_uri(),
        sha256=entry.sha256,
        stamp=entry.stamp,
        width=opened.width,
        height=opened.height,
        tag_px_per_mm=resolution.tag_dpi / MM_PER_INCH if resolution.tag_dpi else None,
        has_exposure_data=resolution.has_exposure_data,
        iiif_px_per_mm=resolution.iiif_px_per_mm,
        stored_size=resolution.stored_size,
        orientation=opened.orientation,
    )
    master.annotate(source, opened)
    return source


def may_have_higher_tier(entry: Entry, source: Source) -> bool:
    """Return whether the server of `entry` may now give a larger image than `source` records."""
    return entry.kind == "iiif" and iiif.RemoteMaster(entry).may_have_higher_tier(source)


def check_unchanged(entry: Entry) -> None:
    if get_master(entry).read_stamp() != entry.stamp:
        raise UnavailableError("the file changed while it was read; the next scan will take it")


def update_location(source: Source, entry: Entry) -> None:
    """Record in `source` that its content is now the master of `entry`."""
    master = get_master(entry)
    source.uri, source.stamp, source.missing = master.get_uri(), entry.stamp, False
    source.moved_to = source.error = None
    master.annotate(source)
