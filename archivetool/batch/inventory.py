"""List the sources of a scan, and find which of their known entries have disappeared."""

import hashlib
import math
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from archivetool.batch.scan_state import EntryState, ScanState, SourceState
from archivetool.batch.summary import ObjectFailure
from archivetool.errors import ArchiveToolError, UsageError
from archivetool.interfaces import Entry
from archivetool.sources.listing import Listing, ListingFailure
from archivetool.sources.masters import get_master
from archivetool.storage.result_store import ResultStore
from archivetool.tables.object_names import get_file_id, get_page_number

MOVE_SAMPLE_SIZE = 25
"""The number of files compared to tell a moved directory from another of the same name."""
MAX_NEW_REMOTE_ENTRIES = 200_000


@dataclass
class Inventory:
    max_new_remote_entries: int = MAX_NEW_REMOTE_ENTRIES
    listing_deadline: float = math.inf
    entries: dict[str, Entry] = field(default_factory=dict)
    previous_entries: dict[str, EntryState] = field(default_factory=dict)
    sources: dict[str, SourceState] = field(default_factory=dict)
    source_uris: dict[str, str] = field(default_factory=dict)
    disappeared_ids: list[str] = field(default_factory=list)
    """The entries whose masters are gone, and that are not yet marked as missing."""
    skipped_counts: Counter[str] = field(default_factory=Counter)
    is_truncated: bool = False
    """Whether a remote source holds more than was listed, because there was enough to do."""

    def add_listing(self, listing: Listing, scan_state: ScanState, store: ResultStore) -> None:
        if self.source_uris.setdefault(listing.name, listing.uri) != listing.uri:
            raise UsageError(
                f"{listing.uri} and {self.source_uris[listing.name]} are both named "
                f"{listing.name}; scan one of them on its own, with --name"
            )
        previous = scan_state.read_entries(listing.name) or _read_sidecars(listing.name, store)
        previous_uri = scan_state.read_sources().get(listing.name, SourceState()).uri
        entries, failures = self._read_listing(listing, previous)
        if entries and previous and previous_uri != listing.uri:
            _check_is_move(listing, entries, previous, store)
        if not entries and not failures:
            message = f"{listing.uri} holds nothing to analyse, or nothing that the globs allow"
            failures.append(ListingFailure(listing.name, message))
        unreadable_prefixes = tuple(f"{failure.id}/" for failure in failures)
        absent_ids = [
            entry_id
            for entry_id in previous.keys() - entries.keys()
            if previous[entry_id].status != "missing"
            and not f"{entry_id}/".startswith(unreadable_prefixes)
        ]
        for entry_id in absent_ids:
            if previous[entry_id].status != "excluded" and listing.is_excluded(entry_id):
                scan_state.set_entry(entry_id, previous[entry_id]._replace(status="excluded"))
        for item in listing.filter_missing(sorted(absent_ids)):
            if isinstance(item, ListingFailure):
                failures.append(item)
            else:
                self.disappeared_ids.append(item)
        self.sources[listing.name] = SourceState(listing.uri if entries else previous_uri)
        for failure in failures:
            self.add_failure(listing.name, failure)
        self.skipped_counts += listing.skipped_counts
        self.entries |= entries
        self.previous_entries |= previous

    def add_failure(self, source_name: str, failure: ListingFailure) -> None:
        state = self.sources[source_name]
        record = ObjectFailure(id=failure.id, code="unavailable", message=failure.message)
        self.sources[source_name] = state._replace(
            listing_failures=(*state.listing_failures, record)
        )

    def _read_listing(
        self, listing: Listing, previous: Mapping[str, EntryState]
    ) -> tuple[dict[str, Entry], list[ListingFailure]]:
        entries, failures, new_count = {}, [], 0
        for item in listing.iter_entries():
            is_failure = isinstance(item, ListingFailure)
            if isinstance(item, ListingFailure):
                failures.append(item)
            if listing.is_lazy and (is_failure or item.id not in previous):
                new_count += not is_failure
                is_late = time.monotonic() > self.listing_deadline and (is_failure or new_count > 1)
                if is_late or new_count > self.max_new_remote_entries:
                    self.is_truncated = True
                    break
            if isinstance(item, Entry):
                entries[item.id] = item
        return entries, failures


def _read_sidecars(source_name: str, store: ResultStore) -> dict[str, EntryState]:
    """Return the entry states that the sidecars imply, for a source with no scan state."""
    entries: dict[str, EntryState] = {}
    for sidecar in store.iter_sidecars(source_name):
        file_id = get_file_id(sidecar.id)
        if file_id not in entries or not sidecar.source.missing:
            entries[file_id] = EntryState(
                stamp=sidecar.source.stamp or "",
                status="missing" if sidecar.source.missing else "done",
                page_count=get_page_number(sidecar.id) if file_id != sidecar.id else 0,
            )
    return entries


def _check_is_move(
    listing: Listing,
    entries: Mapping[str, Entry],
    previous: Mapping[str, EntryState],
    store: ResultStore,
) -> None:
    """Refuse a known source name at a new URI, unless most of the shared files are equal."""
    shared_ids = sorted(
        entries.keys() & previous.keys(), key=lambda text: hashlib.sha256(text.encode()).digest()
    )
    sidecars = (store.read(previous[key].list_object_ids(key)[0]) for key in shared_ids)
    votes = []
    for sidecar in islice(filter(None, sidecars), MOVE_SAMPLE_SIZE):
        entry = entries.get(sidecar.id) or entries[get_file_id(sidecar.id)]
        source, master = sidecar.source, get_master(entry)
        with suppress(ArchiveToolError):
            votes.append(
                source.uri == master.get_uri()
                or source.content == (master.compute_sha256() or entry.stamp)
            )
    example = next(store.iter_sidecars(listing.name), None)
    if example and sum(votes) * 2 <= len(votes) and not listing.is_origin_of(example):
        raise UsageError(
            f"{listing.uri}: {store.root} already holds another source named {listing.name} "
            f"(with {example.source.uri}); give this one a --name"
        )
