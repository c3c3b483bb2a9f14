"""Write derived files: whole or not at all, and only where they differ."""

import os
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from archivetool.errors import ResultsError
from archivetool.storage.atomic_write import write_atomically


@contextmanager
def convert_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ResultsError(f"{path}: cannot be written ({error.strerror})") from error


def write_if_changed(path: Path, content: str | bytes) -> None:
    """Write `content` unless `path` has it, so that a mirror copies only what changed."""
    content = content.encode() if isinstance(content, str) else content
    with convert_write_errors(path):
        if path.is_file() and path.read_bytes() == content:
            return
        write_atomically(path, content, sync=False)


def remove_unlisted_files(directory: Path, retained_paths: Container[str]) -> None:
    """Delete the files under `directory`, which holds only derived ones, that are not retained."""
    for parent, _, names in os.walk(directory):
        for name in names:
            if (path := os.path.join(parent, name)) not in retained_paths:
                os.remove(path)
