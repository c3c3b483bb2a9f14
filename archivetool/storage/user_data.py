"""The store of everything that users have given, keyed by the content of the masters.

A fact is one statement by a user. It is bound to a *content key*: the master's hash, followed by
the page suffix in a multi-page file. Two keys are equivalent if their pixels are equal. Facts are
withdrawn but never deleted, so the table is also their history.
"""

import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from archivetool.errors import ResultsError
from archivetool.storage.database import open_database
from archivetool.storage.result_store import ResultStore
from archivetool.tables.object_names import get_file_id

VERSION = 1
SCHEMA = (
    """CREATE TABLE facts (
        kind TEXT NOT NULL, value TEXT NOT NULL, object_id TEXT, content TEXT,
        origin TEXT NOT NULL, name TEXT, partner TEXT, uri TEXT, file_identity TEXT,
        created TEXT NOT NULL, sequence INTEGER PRIMARY KEY, withdrawn TEXT)""",
    "CREATE INDEX facts_by_content ON facts (content)",
    "CREATE INDEX facts_by_object ON facts (object_id)",
    "CREATE INDEX facts_by_name ON facts (origin, name)",
    "CREATE INDEX facts_by_partner ON facts (partner) WHERE partner IS NOT NULL",
    "CREATE INDEX unbound_facts ON facts (file_identity) WHERE content IS NULL",
    "CREATE INDEX corrections ON facts (withdrawn) WHERE kind = 'correction'",
    """CREATE TABLE locations (
        object_id TEXT NOT NULL UNIQUE, content TEXT NOT NULL, uri TEXT NOT NULL, stamp TEXT,
        state TEXT NOT NULL, values_digest TEXT, unapplied_table TEXT,
        is_flagged INTEGER NOT NULL)""",
    "CREATE INDEX locations_by_content ON locations (content)",
    "CREATE INDEX flagged_locations ON locations (object_id) WHERE is_flagged",
    "CREATE INDEX missing_locations ON locations (content) WHERE state = 'missing'",
    "CREATE TABLE pixel_digests (content TEXT PRIMARY KEY, digest TEXT NOT NULL) WITHOUT ROWID",
    "CREATE INDEX contents_by_digest ON pixel_digests (digest)",
    "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    f"PRAGMA user_version = {VERSION}",
)
NO_TABLE = ""
"""The origin of facts that came from an option, an edit, or a sidecar of an earlier release."""

type FactKind = Literal["metadata", "scale", "correction", "layers"]


class Fact(NamedTuple):
    kind: FactKind
    value: Any
    object_id: str | None
    """The id that the user named. None once that name stands for something else."""
    content: str | None
    """None until the master has been hashed."""
    origin: str = NO_TABLE
    """The absolute path of the table that stated it."""
    name: str | None = None
    """The text by which the table's row names the object."""
    partner: str | None = None
    """The `name` of the row for this sheet's reflected view."""
    uri: str | None = None
    file_identity: str | None = None
    """Recognises the master after a rename while `content` is None."""
    created: str = ""
    sequence: int = 0


class Location(NamedTuple):
    """The content that was last seen under an id."""

    object_id: str
    content: str
    uri: str
    stamp: str | None
    state: Literal["present", "missing", "moved"] = "present"
    values_digest: str | None = None
    """The digest of the user values in its sidecar."""
    unapplied_table: str | None = None
    """The origin of a metadata row that names this id, but describes other content."""
    is_flagged: bool = False
    """Whether a fact has changed that may alter its user values."""


class UserDataStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def commit(self) -> None:
        self._connection.commit()

    def create_schema(self) -> bool:
        """Return whether the store is new. It then stays locked until the next `commit`."""
        if not self._read_version():
            self._connection.execute("BEGIN IMMEDIATE")
            if not self._read_version():  # another process may have created it meanwhile
                for statement in SCHEMA:
                    self._connection.execute(statement)
                return True
        return False

    def _read_version(self) -> int:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise ResultsError(f"the user data has version {version}, from a later archivetool")
        return version

    def find_facts(
        self, condition: str, *parameters: object, in_history: bool = False
    ) -> list[Fact]:
        """Return the facts that satisfy the SQL `condition`, oldest first."""
        query = f"SELECT * FROM facts WHERE ({condition})"
        query += "" if in_history else " AND withdrawn IS NULL"
        rows = self._connection.execute(query, parameters)
        facts = (Fact(row[0], json.loads(row[1]), *row[2:-1]) for row in rows)
        return sorted(facts, key=lambda fact: fact.sequence)

    def find_content_facts(self, contents: Collection[str]) -> list[Fact]:
        return self.find_facts(f"content IN ({_format_placeholders(contents)})", *contents)

    def add_fact(self, fact: Fact) -> None:
        row = fact._replace(value=json.dumps(fact.value), created=fact.created or _format_now())
        self._connection.execute(
            f"INSERT INTO facts VALUES ({_format_placeholders(row[:-1])}, NULL, NULL)", row[:-1]
        )
        self._flag_affected_locations(fact)

    def withdraw_fact(self, fact: Fact) -> None:
        query = "UPDATE facts SET withdrawn = ? WHERE sequence = ?"
        self._connection.execute(query, (_format_now(), fact.sequence))
        self._flag_affected_locations(fact)

    def rebind_fact(self, fact: Fact, **columns: str | None) -> Fact:
        """Change what `fact` is attached to. Its value and its precedence stay."""
        assignments = ", ".join(f"{column} = ?" for column in columns)
        query = f"UPDATE facts SET {assignments} WHERE sequence = ?"
        self._connection.execute(query, (*columns.values(), fact.sequence))
        rebound_fact = fact._replace(**columns)  # type: ignore[arg-type]
        self._flag_affected_locations(fact)
        self._flag_affected_locations(rebound_fact)
        return rebound_fact

    def list_equivalent_contents(self, content: str) -> set[str]:
        """Return `content`, and every other key with the same pixels."""
        query = """SELECT content FROM pixel_digests
            WHERE digest = (SELECT digest FROM pixel_digests WHERE content = ?)"""
        return {content, *(row[0] for row in self._connection.execute(query, [content]))}

    def list_fact_keys(self, content: str) -> set[str]:
        """Return the keys whose facts hold for `content`: its equivalents, and their files."""
        contents = self.list_equivalent_contents(content)
        return contents | set(map(get_file_id, contents))

    def set_pixel_digest(self, content: str, digest: str) -> None:
        query = "SELECT digest FROM pixel_digests WHERE content = ?"
        row = self._connection.execute(query, [content]).fetchone()
        if row == (digest,):
            return
        if row:  # a new decoder gives other pixels, for the equivalent keys too
            query = "UPDATE pixel_digests SET digest = ? WHERE digest = ?"
            self._connection.execute(query, (digest, row[0]))
        else:
            self._connection.execute("INSERT INTO pixel_digests VALUES (?, ?)", (content, digest))
        if len(self.list_equivalent_contents(content)) > 1:
            self._flag_content(content)

    def find_locations(self, condition: str, *parameters: object) -> list[Location]:
        """Return the locations that satisfy the SQL `condition`, least recently seen first."""
        query = f"SELECT rowid, * FROM locations WHERE {condition}"
        rows = sorted(self._connection.execute(query, parameters))
        return [Location._make(row[1:]) for row in rows]

    def get_location(self, object_id: str) -> Location | None:
        return next(iter(self.find_locations("object_id = ?", object_id)), None)

    def set_location(self, location: Location) -> None:
        previous = self.get_location(location.object_id)
        if previous == location:
            return
        query = f"REPLACE INTO locations VALUES ({_format_placeholders(location)})"
        self._connection.execute(query, location)
        if not previous or previous[:5] != location[:5]:  # it may be another's reflected view
            for content in {location.content, (previous or location).content}:
                for fact in self.find_content_facts(self.list_fact_keys(content)):
                    self._flag_backlit_views(fact)

    def delete_location(self, object_id: str) -> None:
        if location := self.get_location(object_id):
            self.set_location(location._replace(state="moved"))
            self._connection.execute("DELETE FROM locations WHERE object_id = ?", [object_id])

    def get_setting(self, key: str) -> Any:
        row = self._connection.execute("SELECT value FROM settings WHERE key = ?", [key]).fetchone()
        return json.loads(row[0]) if row else None

    def set_setting(self, key: str, value: Any) -> None:
        if self.get_setting(key) != value:
            self._connection.execute(
                "REPLACE INTO settings VALUES (?, ?)", (key, json.dumps(value))
            )

    def _flag_affected_locations(self, fact: Fact) -> None:
        self._flag_object(fact)
        self._flag_backlit_views(fact)

    def _flag_object(self, fact: Fact) -> None:
        if fact.object_id:
            self._flag_range("object_id", fact.object_id)
        if fact.content:
            self._flag_content(fact.content)

    def _flag_backlit_views(self, fact: Fact) -> None:
        if fact.name:
            for backlit in self.find_facts("partner = ? AND +origin = ?", fact.name, fact.origin):
                self._flag_object(backlit)

    def _flag_content(self, content: str) -> None:
        self._flag_range("content", content)
        query = """UPDATE locations SET is_flagged = 1 WHERE content IN
            (SELECT content FROM pixel_digests WHERE digest IN (SELECT digest FROM pixel_digests
             WHERE content = ? OR content BETWEEN ? AND ?))"""
        self._connection.execute(query, (content, f"{content}.p0", f"{content}.p:"))

    def _flag_range(self, column: str, key: str) -> None:
        """Flag the locations whose `column` is `key`, or a page of `key`."""
        query = (
            f"UPDATE locations SET is_flagged = 1 WHERE {column} = ? OR {column} BETWEEN ? AND ?"
        )
        self._connection.execute(query, (key, f"{key}.p0", f"{key}.p:"))


@contextmanager
def open_user_data(store: ResultStore, *, in_memory: bool = False) -> Iterator[UserDataStore]:
    """Yield the user data of `store`. What is not committed is rolled back."""
    from archivetool.storage.migration import import_sidecars

    if not in_memory:
        with store.convert_write_errors():
            store.user_data_directory.mkdir(parents=True, exist_ok=True)
    path, hint = store.user_data_directory / "facts.sqlite", "restore it from your backup"
    with open_database(path, in_memory=in_memory, repair_hint=hint) as connection:
        user_data = UserDataStore(connection)
        if user_data.create_schema():
            import_sidecars(store, user_data)
        user_data.commit()
        yield user_data


def _format_placeholders(values: Collection) -> str:
    return ", ".join("?" * len(values))


def _format_now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
