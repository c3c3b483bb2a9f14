"""One interface to a master in a file, in a cube's several files, or on a server."""

import os
from pathlib import Path
from typing import Any, Protocol

from archivetool.interfaces import Entry
from archivetool.records.sidecar import Source
from archivetool.sources import cubes
from archivetool.sources.cubes import discovery
from archivetool.sources.files import (
    compute_sha256,
    convert_os_errors,
    decode_file_name,
    read_stamp,
)
from archivetool.sources.iiif import RemoteMaster
from archivetool.sources.suffixes import IMAGE_SUFFIXES


class Master(Protocol):
    def get_uri(self) -> str: ...

    def read_stamp(self) -> str:
        """Return the current stamp, which may differ from the entry's."""

    def compute_sha256(self) -> str | None:
        """Return the content's hash, or None if that would take a download."""

    def get_revision(self) -> str:
        """Return a digest of everything besides the pixels that the source declares."""

    def open(self, scratch: Path | None) -> Any: ...

    def annotate(self, source: Source, opened: Any = None) -> None:
        """Write into `source` the data that `get_revision` covers."""

    def list_siblings(self) -> dict[str, Entry]:
        """Return the images in the same directory, by id."""


class FileMaster:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    @property
    def _path(self) -> Path:
        return Path(self._entry.location)

    def get_uri(self) -> str:
        return self._path.as_uri()

    def read_stamp(self) -> str:
        with convert_os_errors():
            return read_stamp(self._path)

    def compute_sha256(self) -> str:
        with convert_os_errors():
            return self._entry.sha256 or compute_sha256(self._path)

    def get_revision(self) -> str:
        return ""

    def open(self, scratch: Path | None) -> Any:
        from archivetool.sources.images import open_image

        return open_image(self._path, self._entry.page)

    def annotate(self, source: Source, opened: Any = None) -> None:
        pass

    def list_siblings(self) -> dict[str, Entry]:
        prefix = "".join(self._entry.id.rpartition("/")[:2])
        with convert_os_errors(self._path), os.scandir(self._path.parent) as children:
            entries = [
                Entry(prefix + decode_file_name(child.name), child.path, read_stamp(child))
                for child in children
                if discovery.get_suffix(child.name) in IMAGE_SUFFIXES and child.is_file()
            ]
        return {entry.id: entry for entry in entries}


class CubeMaster(FileMaster):
    def read_stamp(self) -> str:
        with convert_os_errors():
            return discovery.get_cube_stamp(self._path)

    def compute_sha256(self) -> str:
        with convert_os_errors():
            return self._entry.sha256 or discovery.compute_cube_hash(self._path)

    def open(self, scratch: Path | None) -> Any:
        return cubes.open_cube(self._path, scratch)


def get_master(entry: Entry) -> Master:
    if entry.kind == "iiif":
        return RemoteMaster(entry)
    return CubeMaster(entry) if entry.kind == "cube" else FileMaster(entry)
