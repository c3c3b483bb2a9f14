"""A manifest or a collection as a source, with one entry for each painted image."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from archivetool.errors import UnavailableError, UnreadableError, UsageError
from archivetool.interfaces import Entry
from archivetool.records.sidecar import Sidecar
from archivetool.sources.iiif.access import Access
from archivetool.sources.iiif.client import get_client
from archivetool.sources.iiif.collection import CollectionWalker, Member, is_collection
from archivetool.sources.iiif.credentials import redact_secrets
from archivetool.sources.iiif.documents import (
    Document,
    get_id,
    get_size,
    get_type,
    load_document,
    resolve_url,
)
from archivetool.sources.iiif.manifest import get_canvases, iterate_paintings
from archivetool.sources.iiif.placement import Painting, RemoteReference
from archivetool.sources.iiif.references import ReferenceResolver
from archivetool.sources.iiif.service import get_base_url, is_image_service
from archivetool.sources.iiif.urls import (
    RefusedError,
    compute_digest,
    parse_http_url,
    slugify_text,
    slugify_url,
)
from archivetool.sources.listing import ListingFailure, Selection

GENERIC_STEMS = ("manifest", "collection", "index", "info", "")
MAX_LABELS_SHOWN = 12


def create_remote_entry(object_id: str, remote: RemoteReference) -> Entry:
    painting = remote.painting
    stamp = compute_digest(painting.url, painting.size)
    return Entry(object_id, redact_secrets(painting.url), stamp, "iiif", detail=remote)


class IiifListing:
    is_lazy = True
    """A collection may be practically endless, so a scan may stop before the listing does."""

    def __init__(
        self, location: str | Path, name: str | None, selection: Selection, access: Access
    ) -> None:
        self.name, self.uri = name or _derive_source_name(location), redact_secrets(str(location))
        self.skipped_counts: Counter[str] = Counter()
        self._location, self._access = location, access
        self._selection = Selection(*(globs.strip_prefixes(self.name) for globs in selection))
        self._choices = [label.casefold() for label in access.options.choice]
        self._is_complete = False
        self._listed_prefixes: set[str] = set()
        """The id prefixes of the manifests that were read to their end."""
        self._failed_prefixes: set[str] = set()
        self._unselected_ids: set[str] = set()
        self._excluded_ids: set[str] = set()
        self._is_chosen_by_label: dict[str, bool] = {}

    def iter_entries(self) -> Iterator[Entry | ListingFailure]:
        is_complete = True
        for url, content, is_manifest in self._iterate_members():
            prefix = f"{self.name}/{compute_digest(url, length=12)}"
            if isinstance(content, Document):
                yield from self._iterate_manifest_entries(content, prefix)
            else:
                is_complete &= is_manifest
                self._failed_prefixes.add(prefix)
                name = redact_secrets(url)
                message = str(content) if name in str(content) else f"{name}: {content}"
                yield ListingFailure(prefix if url != str(self._location) else self.name, message)
        self._is_complete = is_complete
        if self._is_chosen_by_label and not any(self._is_chosen_by_label.values()):
            labels = "; ".join(list(self._is_chosen_by_label)[:MAX_LABELS_SHOWN])
            message = f"--choice matches no alternative. Their labels are: {labels}"
            yield ListingFailure(self.name, message)

    def is_excluded(self, entry_id: str) -> bool:
        return entry_id in self._excluded_ids

    def filter_missing(self, ids: Iterable[str]) -> Iterator[str | ListingFailure]:
        has_all_manifests = self._is_complete and self._listed_prefixes
        for object_id in ids:
            prefix = object_id.rpartition("/")[0]
            is_dropped = has_all_manifests and prefix not in self._failed_prefixes
            if (
                prefix in self._listed_prefixes or is_dropped
            ) and object_id not in self._unselected_ids:
                yield object_id

    def is_origin_of(self, sidecar: Sidecar) -> bool:
        """Return whether `sidecar` came from this location.

        Ids are hashes of URLs, so two IIIF sources of one name cannot overwrite each other. But
        each would mark the other's objects as missing, so a name must derive from the URL to count.
        """
        if not (origin := sidecar.source.iiif):
            return False
        is_same_manifest = redact_secrets(origin.manifest or "") == self.uri
        return is_same_manifest or self.name == slugify_url(str(self._location))

    def _iterate_members(self) -> Iterator[Member]:
        client = get_client(self._access)
        try:
            document = load_document(self._location, client, private=True)
        except (UnavailableError, UnreadableError) as error:
            yield Member(str(self._location), error, is_manifest=False)
            return
        if is_collection(document.root):
            yield from CollectionWalker(client).iterate_members(document)
        else:
            yield Member(get_id(document.root) or str(self._location), document)

    def _iterate_manifest_entries(
        self, document: Document, prefix: str
    ) -> Iterator[Entry | ListingFailure]:
        root, occurrence_counts = document.root, Counter[tuple]()
        resolver = ReferenceResolver(get_client(self._access), document)
        paintings: Iterable[Painting] = []
        if is_image_service(root) and get_size(root):
            paintings = [Painting(get_base_url({"id": document.url or get_id(root)}), True)]
        elif get_type(root) == "manifest" or get_canvases(root):
            paintings = iterate_paintings(root, self.skipped_counts, resolver)
        else:
            name = redact_secrets(document.url) or self.uri
            yield ListingFailure(prefix, f"{name} is not a IIIF manifest or collection")
        for painting in paintings:
            painting = replace(painting, url=resolve_url(painting.url, document))
            key = (painting.origin_fields.get("canvas"), painting.url)
            occurrence_counts[key] += 1  # a canvas may show two crops of one image
            object_id = f"{prefix}/{compute_digest(*key, occurrence_counts[key])}"
            if not self._is_selected(object_id, painting):
                self._unselected_ids.add(object_id)
                continue
            try:
                parse_http_url(painting.url)
            except RefusedError as error:
                yield ListingFailure(object_id, str(error))
            else:
                remote = RemoteReference(painting, resolver.private, self._access)
                yield create_remote_entry(object_id, remote)
        if errors := resolver.errors:
            message = f"{len(errors)} canvas(es) refer to a document that failed: {errors[0]}"
            yield ListingFailure(prefix, message)
        # A manifest that has lost all its images is more likely broken than emptied.
        is_listed = occurrence_counts and not errors
        (self._listed_prefixes if is_listed else self._failed_prefixes).add(prefix)

    def _is_selected(self, object_id: str, painting: Painting) -> bool:
        if self._choices and painting.choice_labels is not None:
            labels = "\n".join(painting.choice_labels).casefold()
            is_chosen = any(choice in labels for choice in self._choices)
            self._is_chosen_by_label[", ".join(painting.choice_labels) or "(none)"] = is_chosen
            if not is_chosen:
                self.skipped_counts["other alternatives"] += 1
                return False
        path_labels = map(painting.origin_fields.get, ("manifest_label", "label", "image_label"))
        names = (object_id.partition("/")[2], "/".join(filter(None, path_labels)))
        include, exclude = self._selection.include, self._selection.exclude
        is_included = not include or any(map(include.matches, names))
        if any(map(exclude.matches, names)):
            self._excluded_ids.add(object_id)
        return is_included and object_id not in self._excluded_ids


def _derive_source_name(location: str | Path) -> str:
    if isinstance(location, Path):
        stem = slugify_text(location.stem)
        if stem in GENERIC_STEMS:
            return slugify_text(f"{location.parent.name} {stem}") or "iiif"
        return stem
    try:
        parse_http_url(location)
    except RefusedError as error:
        raise UsageError(str(error)) from error
    return slugify_url(location)
