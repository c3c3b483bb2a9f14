"""The objects that a table can name in one run, and the binding of facts to their content."""

from collections.abc import Collection, Mapping
from functools import cached_property

from archivetool.interfaces import Entry
from archivetool.sources.files import get_file_identity, get_size_and_time
from archivetool.sources.masters import get_master
from archivetool.storage.content_keys import get_entry_content
from archivetool.storage.user_data import NO_TABLE, Fact, UserDataStore
from archivetool.tables import ObjectNames
from archivetool.tables.object_names import format_page_id, get_file_id, get_page_number


def get_source_name(object_id: str) -> str:
    """Return the first part of `object_id`, which is empty for a file given to `detect`."""
    return object_id.partition("/")[0] if "/" in object_id else ""


class ListedObjects:
    def __init__(
        self,
        user_data: UserDataStore,
        entries: Mapping[str, Entry],
        unlisted_ids: Collection[str] = (),
        missing_ids: Collection[str] = (),
    ) -> None:
        """`unlisted_ids` are known files of the same sources; `missing_ids` are surely gone."""
        self.user_data, self.entries = user_data, entries
        self.unlisted_ids, self.missing_ids = unlisted_ids, missing_ids

    @cached_property
    def names(self) -> ObjectNames:
        paths = {object_id: entry.location for object_id, entry in self.entries.items()}
        return ObjectNames([*self.entries, *self.unlisted_ids], paths)

    @cached_property
    def source_names(self) -> set[str]:
        return set(map(get_source_name, self.entries))

    @cached_property
    def file_identities(self) -> set[str]:
        return {get_file_identity(entry.stamp) for entry in self.entries.values()}

    def get_entry(self, object_id: str) -> Entry | None:
        """Return the entry of `object_id`, which may be a page of a listed file."""
        if entry := self.entries.get(object_id):
            return entry
        file = self.entries.get(get_file_id(object_id))
        return file._replace(id=object_id, page=get_page_number(object_id)) if file else None

    def find_content(self, object_id: str) -> str | None:
        """Return the content key of `object_id`, or None if its master has to be hashed first."""
        entry, location = self.get_entry(object_id), self.user_data.get_location(object_id)
        first_page = self.user_data.get_location(format_page_id(object_id, 1))
        for item in filter(None, (location, first_page)):
            if not entry or entry.stamp == item.stamp:
                return item.content if item is location else get_file_id(item.content)
        return None

    def attach(self, fact: Fact) -> Fact:
        """Return `fact` bound to its object's content, or marked so that it can be bound later."""
        object_id = fact.object_id or ""
        fact = fact._replace(content=fact.content or self.find_content(object_id))
        if not (entry := self.get_entry(object_id)):
            return fact
        identity = get_file_identity(entry.stamp)
        return fact._replace(uri=get_master(entry).get_uri(), file_identity=identity)

    def bind_facts(self, entry: Entry) -> None:
        """Bind the unbound facts that were given for the file of `entry`, which is now hashed."""
        identity, file_id = get_file_identity(entry.stamp), get_file_id(entry.id)
        facts = self.user_data.find_facts("content IS NULL AND file_identity = ?", identity)
        facts += [
            fact
            for fact in self.user_data.find_facts("object_id IN (?, ?)", entry.id, file_id)
            # A file that was renamed before it was hashed takes its facts along.
            if not fact.content and fact.file_identity not in self.file_identities
        ]
        for fact in facts:
            object_id = fact.object_id or ""
            is_for_one_page = object_id != get_file_id(object_id)
            if is_for_one_page and get_page_number(object_id) != entry.page:
                continue
            content = (
                get_entry_content(entry)
                if is_for_one_page
                else get_file_id(get_entry_content(entry))
            )
            self.withdraw_superseded_facts(self.user_data.rebind_fact(fact, content=content))

    def settle_dropped_rows(self, entry: Entry) -> None:
        """Withdraw the rows that were dropped for `entry`, unless they describe other content."""
        keys = self.user_data.list_fact_keys(get_entry_content(entry))
        condition = "object_id IN (?, ?) AND +kind = 'metadata' AND +name IS NULL"
        for fact in self.user_data.find_facts(condition, entry.id, get_file_id(entry.id)):
            if fact.content in keys and fact.file_identity == get_file_identity(entry.stamp):
                self.user_data.withdraw_fact(fact)
            else:
                self.user_data.rebind_fact(fact, object_id=None)

    def unbind_facts(self, entry: Entry) -> None:
        """Release what names `entry`, which was never readable, for the file that replaces it."""
        for fact in self.user_data.find_facts("object_id = ?", entry.id):
            if fact.content == get_entry_content(entry) and fact.file_identity and fact.name:
                self.user_data.rebind_fact(fact, content=None)

    def withdraw_superseded_facts(self, fact: Fact) -> None:
        """Withdraw the older facts about the content of `fact` that no table still states."""
        contents = self.user_data.list_equivalent_contents(fact.content) if fact.content else ()
        for other in self.user_data.find_content_facts(contents):
            if other.kind != fact.kind or 0 < fact.sequence <= other.sequence:
                continue
            is_orphan = other.origin == fact.origin and not other.name
            is_migrated = other.origin == NO_TABLE and (
                other.object_id == fact.object_id or other.object_id not in self.entries
            )
            if fact.kind == "correction" or is_orphan or is_migrated:
                self.user_data.withdraw_fact(other)

    @cached_property
    def sizes_and_times(self) -> set[str]:
        return {get_size_and_time(entry.stamp) for entry in self.entries.values()}
