"""What identifies a master on disk: its stamp and its hash."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from archivetool.errors import UnavailableError


def decode_file_name(name: str) -> str:
    """Return `name` as storable text, even if its bytes are not UTF-8."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def read_stamp(path: os.DirEntry | Path) -> str:
    """Return size, modification time, inode and change time, with colons between.

    For a store of many files, they are the total size and the latest times.
    """
    status = path.stat()
    if not stat.S_ISDIR(status.st_mode):
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ino}:{status.st_ctime_ns}"
    parts = [part.stat() for part in _list_store_files(Path(path))]
    modified_ns = max((part.st_mtime_ns for part in parts), default=0)
    changed_ns = max((part.st_ctime_ns for part in parts), default=0)
    return f"{sum(part.st_size for part in parts)}:{modified_ns}:{status.st_ino}:{changed_ns}"


def get_file_identity(stamp: str) -> str:
    """Return the part of `stamp` that a rename preserves."""
    return ":".join(stamp.split(":")[:3])


def get_size_and_time(stamp: str) -> str:
    """Return the part of `stamp` that a move to another file system preserves."""
    return ":".join(stamp.split(":")[:2])


def compute_sha256(path: Path) -> str:
    if path.is_dir():
        listing = (
            f"{compute_sha256(part)} {part.relative_to(path).as_posix()}\n"
            for part in _list_store_files(path)
        )
        return hashlib.sha256(os.fsencode("".join(listing))).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _list_store_files(store: Path) -> list[Path]:
    return sorted(part for part in store.rglob("*") if part.is_file())


@contextmanager
def convert_os_errors(name: object = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        prefix = f"{name}: " if name else ""
        raise UnavailableError(f"{prefix}cannot be read: {error.strerror}") from error
