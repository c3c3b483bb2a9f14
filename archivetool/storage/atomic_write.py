"""Replace a file or a directory in one step, so that no reader sees it partly written."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replace_atomically(
    target: Path, staging_directory: Path | None = None, *, sync: bool = True
) -> Iterator[Path]:
    """Yield a path to write. It replaces `target` on success, and is removed on failure.

    `staging_directory` must be on `target`'s file system, and defaults to `target`'s directory.
    `sync=False` skips the flush to disk, for files that are cheap to derive again.
    """
    directory = staging_directory or target.parent
    directory.mkdir(parents=True, exist_ok=True)
    staged_path = directory / f".{uuid.uuid4().hex}{target.suffix[:16]}"
    try:
        yield staged_path
        if staged_path.is_dir():
            shutil.rmtree(target, ignore_errors=True)
        elif sync:
            with staged_path.open("rb+") as file:
                os.fsync(file.fileno())
        target.parent.mkdir(parents=True, exist_ok=True)
        staged_path.replace(target)
    except BaseException:
        if staged_path.is_dir():
            shutil.rmtree(staged_path, ignore_errors=True)
        else:
            staged_path.unlink(missing_ok=True)
        raise


def write_atomically(
    target: Path, content: bytes, staging_directory: Path | None = None, *, sync: bool = True
) -> None:
    with replace_atomically(target, staging_directory, sync=sync) as path:
        path.write_bytes(content)
