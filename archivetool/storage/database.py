"""Open the SQLite databases of a results directory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from archivetool.errors import ResultsError

LOCK_TIMEOUT_SECONDS = 30


class _Connection(sqlite3.Connection):
    """Converts SQLite's errors where they occur, so that each names the right database."""

    path: Path
    repair_hint: str

    def execute(self, *arguments: object) -> sqlite3.Cursor:
        try:
            return super().execute(*arguments)  # type: ignore[arg-type]
        except sqlite3.DatabaseError as error:
            raise _convert_error(error, self.path, self.repair_hint) from error

    def commit(self) -> None:
        if self.in_transaction:
            self.execute("COMMIT")


@contextmanager
def open_database(path: Path, *, in_memory: bool, repair_hint: str) -> Iterator[sqlite3.Connection]:
    """Yield a connection to `path`, or with `in_memory` to a copy of it. Nothing is committed.

    The default rollback journal is used, because WAL fails on network shares. `repair_hint` tells
    the user what to do if the file is corrupt.
    """
    try:
        connection = sqlite3.connect(
            ":memory:" if in_memory else path,
            timeout=LOCK_TIMEOUT_SECONDS,
            factory=_Connection,
            isolation_level="IMMEDIATE",
        )
        connection.path, connection.repair_hint = path, repair_hint
        with closing(connection):
            if in_memory and path.exists():
                with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as stored:
                    stored.execute("BEGIN")  # backup() would wait for a lock without a timeout
                    stored.execute("SELECT 1 FROM sqlite_master")
                    stored.backup(connection)
            yield connection
    except sqlite3.DatabaseError as error:
        raise _convert_error(error, path, repair_hint) from error


def _convert_error(error: sqlite3.DatabaseError, path: Path, repair_hint: str) -> ResultsError:
    hints = {
        sqlite3.SQLITE_BUSY: "another program has it open; close that program, and run again",
        sqlite3.SQLITE_FULL: "free some space",
        sqlite3.SQLITE_CORRUPT: repair_hint,
        sqlite3.SQLITE_NOTADB: repair_hint,
    }
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return ResultsError(
        f"{path}: {error}; {hints.get(primary_code, 'check its permissions and disk')}"
    )
