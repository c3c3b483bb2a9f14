"""Turn hashed entries into work items, and record their results, in the process that owns a run.

Workers never open the user-data store. What an item needs is committed before it is submitted.
"""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from archivetool.errors import UsageError
from archivetool.interfaces import Entry
from archivetool.options import Options, ValidatedOptions
from archivetool.pipeline.user_data.layer_jobs import save_layer_job
from archivetool.pipeline.user_data.listed_objects import ListedObjects, get_source_name
from archivetool.pipeline.user_data.resolution import resolve_user_values
from archivetool.pipeline.user_data.unapplied_rows import get_origin
from archivetool.pipeline.work_items import LayerJob, UserValues, WorkItem
from archivetool.records.ruler import MM_PER_INCH, GivenScale
from archivetool.sources.directories import is_deleted
from archivetool.sources.files import get_size_and_time
from archivetool.sources.objects import holds_stamp
from archivetool.storage.content_keys import get_entry_content
from archivetool.storage.corrections import import_edits, list_corrections
from archivetool.storage.moves import retire_results
from archivetool.storage.result_store import ResultStore
from archivetool.storage.user_data import Fact, FactKind, Location
from archivetool.tables.object_names import get_file_id
from archivetool.uris import convert_uri_to_path

MAX_FORMER_IDS = 3
MAX_CHECKED_COPIES = 20
"""Bounds the work for each of very many identical files."""


class TableOptions(ValidatedOptions):
    metadata: Path | None = None
    rebind_metadata: bool = False
    corrections: Path | None = None


def create_option_values(options: Options) -> UserValues:
    """Return the user values that `options` give by themselves."""
    scale = GivenScale(
        px_per_mm=options.dpi and options.dpi / MM_PER_INCH, sheet_mm=options.sheet_mm
    )
    return UserValues(
        option_scale=None if scale == GivenScale() else scale,
        scale_tags=options.scale_tags or "auto",
    )


class Coordinator:
    def __init__(self, store: ResultStore, listed: ListedObjects, options: Options) -> None:
        self._store, self._listed, self._options = store, listed, options
        self.user_data = listed.user_data

    def import_tables(self, tables: TableOptions, only_file_id: str | None = None) -> None:
        """Import the edits of `corrections.csv` and `tables`. The caller commits."""
        import_edits(self._store, self.user_data)
        if tables.metadata:
            from archivetool.pipeline.user_data.metadata_import import import_metadata

            import_metadata(
                tables.metadata,
                self._listed,
                rebind=tables.rebind_metadata,
                only_file_id=only_file_id,
            )
        if tables.corrections:
            from archivetool.pipeline.user_data.correction_import import import_corrections

            import_corrections(tables.corrections, self._store, self._listed)

    def check_has_row(self, table: Path, entries: Sequence[Entry]) -> None:
        """Raise `UsageError` unless a row of `table` names or describes one of `entries`."""
        for entry in entries:
            facts = self.user_data.find_facts(
                "object_id IN (?, ?)", entry.id, get_file_id(entry.id)
            )
            facts += self.user_data.find_content_facts(
                self.user_data.list_fact_keys(get_entry_content(entry))
            )
            if any(fact.origin == get_origin(table) and fact.name for fact in facts):
                return
        raise UsageError(
            f"{table}: no row names {get_file_id(entries[0].id)}. If its row was given for another "
            "file of that name, use --rebind-metadata"
        )

    def set_layer_job(self, entry: Entry, job: LayerJob | None) -> None:
        self._replace_fact("layers", entry, job and save_layer_job(self._store, job))

    def prepare_item(self, entry: Entry, uri: str) -> WorkItem:
        """Record that the hashed `entry` is at `uri`, bind its facts, and return its work item."""
        previous = self.user_data.get_location(entry.id)
        location = Location(entry.id, get_entry_content(entry), uri, entry.stamp, is_flagged=True)
        self.user_data.set_location(location)
        self._listed.bind_facts(entry)
        self._store_scale_options(entry)
        self._move_corrections(entry)
        user_values, _ = self._resolve(location)
        view = user_values.reflected_view
        is_displaced = (
            previous
            and previous.content != get_entry_content(entry)
            and (
                entry.kind == "cube"
                or get_size_and_time(previous.stamp or "") in self._listed.sizes_and_times
            )
        )
        former_ids = [item.object_id for item in self._iter_vacated_locations(entry)]
        return WorkItem(
            entry,
            user_values,
            reflected_entry=self._listed.get_entry(view.id) if view else None,
            former_ids=tuple(former_ids[-MAX_FORMER_IDS:]),
            keep_displaced_results=bool(is_displaced),
        )

    def record_success(self, item: WorkItem, pixel_digest: str | None) -> bool:
        """Record that the sidecar of `item` is written. Return whether its values are current."""
        entry = item.entry
        if pixel_digest:
            self.user_data.set_pixel_digest(get_entry_content(entry), pixel_digest)
            self._move_corrections(entry)
        self._listed.settle_dropped_rows(entry)
        for location in self._iter_vacated_locations(entry):
            is_unlisted = get_source_name(location.object_id) not in self._listed.source_names
            path = convert_uri_to_path(location.uri)
            if location.state == "present" and is_unlisted and path and is_deleted(path):
                self.mark_missing(location.object_id)  # no scan of its old source will come
        if not (own_location := self.user_data.get_location(entry.id)):
            return True
        return self._check_values(own_location._replace(values_digest=_hash(item.user_values)))

    def record_failure(self, entry: Entry) -> None:
        sidecar = self._store.read(entry.id)
        if not sidecar or sidecar.source.content != (entry.sha256 or entry.stamp):
            self._listed.unbind_facts(entry)

    def list_outdated_ids(self) -> list[str]:
        """Return the listed objects whose sidecars do not hold their current user values."""
        return [
            location.object_id
            for location in self.user_data.find_locations("is_flagged")
            if location.state == "present"
            and self._listed.get_entry(location.object_id)
            and not self._check_values(location)
        ]

    def mark_missing(self, object_id: str) -> bool:
        """Return whether the object has a sidecar."""
        if location := self.user_data.get_location(object_id):
            self.user_data.set_location(location._replace(state="missing", unapplied_table=None))
        if (sidecar := self._store.read(object_id)) and not sidecar.source.missing:
            sidecar.source.missing, sidecar.source.error = True, None
            self._store.write(sidecar)
        return bool(sidecar)

    def retire_moved_objects(self) -> None:
        """Remove the results of missing masters whose content has its results under a new id."""
        for location in self.user_data.find_locations("state = 'missing'"):
            condition = "content = ? AND +state = 'present' AND values_digest IS NOT NULL"
            if not (successors := self.user_data.find_locations(condition, location.content)):
                continue
            sidecar = self._store.read(location.object_id)
            successor = self._store.read(successors[-1].object_id)
            if not sidecar or (successor and retire_results(self._store, sidecar, successor)):
                self.user_data.set_location(location._replace(state="moved"))

    def _resolve(self, location: Location) -> tuple[UserValues, str | None]:
        return resolve_user_values(
            self._store, self.user_data, location.object_id, location.content
        )

    def _check_values(self, location: Location) -> bool:
        user_values, unapplied_table = self._resolve(location)
        is_current = location.values_digest == _hash(user_values)
        self.user_data.set_location(
            location._replace(unapplied_table=unapplied_table, is_flagged=not is_current)
        )
        return is_current

    def _store_scale_options(self, entry: Entry) -> None:
        """Any of the three scale options replaces all that an earlier run gave for the content."""
        options = self._options
        if not (options.dpi or options.sheet_mm or options.scale_tags):
            return
        values = create_option_values(options)
        scale = values.option_scale and values.option_scale.model_dump(mode="json")
        self._replace_fact("scale", entry, {"scale": scale, "tags": values.scale_tags})

    def _replace_fact(self, kind: FactKind, entry: Entry, value: object) -> None:
        """Make `value` the fact of `kind` about `entry`. Existing copies of it keep their own."""
        contents = self.user_data.list_equivalent_contents(get_entry_content(entry))
        facts = [fact for fact in self.user_data.find_content_facts(contents) if fact.kind == kind]
        replaced = [fact for fact in facts if not self._is_held_by_a_copy(fact, entry, contents)]
        if [(fact.object_id, fact.value) for fact in replaced] != [(entry.id, value)]:
            for fact in replaced:
                self.user_data.withdraw_fact(fact)
            self.user_data.add_fact(Fact(kind, value, entry.id, get_entry_content(entry)))

    def _is_held_by_a_copy(self, fact: Fact, entry: Entry, contents: set[str]) -> bool:
        """Return whether `fact` names an id, other than `entry.id`, that has one of `contents`."""
        holder = self.user_data.get_location(fact.object_id or "")
        if not holder or holder.object_id == entry.id:
            return False
        return holder.content in contents and not _is_vacated(holder)

    def _move_corrections(self, entry: Entry) -> None:
        """Put the corrections of this content under its new id, if the old id no longer has it."""
        if not (facts := list_corrections(self.user_data, entry.id, get_entry_content(entry))):
            return
        *superseded, newest = sorted(facts, key=lambda fact: fact.created)
        for fact in superseded:
            self.user_data.withdraw_fact(fact)
        if (newest.object_id, newest.content) == (entry.id, get_entry_content(entry)):
            return
        contents = self.user_data.list_equivalent_contents(get_entry_content(entry))
        if self._is_held_by_a_copy(newest, entry, contents):
            return
        self.user_data.withdraw_fact(newest)
        self.user_data.add_fact(
            newest._replace(object_id=entry.id, content=get_entry_content(entry))
        )

    def _iter_vacated_locations(self, entry: Entry) -> Iterator[Location]:
        """Yield the other ids under which this content was seen, and where it no longer is."""
        condition = "content = ? AND +state != 'moved' AND object_id != ?"
        locations = self.user_data.find_locations(condition, get_entry_content(entry), entry.id)
        return filter(_is_vacated, locations[-MAX_CHECKED_COPIES:])


def _is_vacated(location: Location) -> bool:
    path = convert_uri_to_path(location.uri)
    return location.state != "present" or bool(path and not holds_stamp(path, location.stamp))


def _hash(user_values: UserValues) -> str:
    return hashlib.sha256(ascii(user_values).encode()).hexdigest()[:16]
