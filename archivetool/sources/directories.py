"""List the masters under a directory."""

import os
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from archivetool.errors import UnavailableError, UnreadableError, UsageError
from archivetool.interfaces import Entry
from archivetool.records.sidecar import Sidecar
from archivetool.sources.cubes import discovery
from archivetool.sources.cubes.envi_header import parse_header, read_header_text
from archivetool.sources.files import convert_os_errors, decode_file_name, read_stamp
from archivetool.sources.listing import ListingFailure, Selection
from archivetool.sources.suffixes import IMAGE_SUFFIXES

SYSTEM_DIRECTORIES = frozenset(
    {"__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
)
SYSTEM_FILES = frozenset({"thumbs.db", "desktop.ini"})
APPLE_DOUBLE_PREFIX = "._"
"""Starts the name of a file in which macOS keeps another file's attributes."""
RESULTS_MARKER = ".archivetool"
PNG_SIZE = struct.Struct(">16x2I")
"""Width and height, which every PNG gives first."""

Links = list[tuple[os.DirEntry, str, bool]]


def create_file_entry(path: Path, source_name: str | None = None, *, cube: bool = False) -> Entry:
    """Return the entry of the master `path`. An ENVI data file or capture stands for its header."""
    with convert_os_errors(path):
        path.stat()
        path = discovery.find_main_file(Path(os.path.abspath(path)))  # a link keeps its own name
        name = decode_file_name(path.name)
        cube = cube or discovery.get_suffix(name) in {"hdr", *discovery.HDF5_SUFFIXES}
        if path.is_dir() and not cube and not discovery.is_zarr(path):
            raise UsageError(f"{path} is a directory; use scan, or layers for a directory of bands")
        return _create_entry(f"{source_name}/{name}" if source_name else name, path, cube)


def _create_entry(object_id: str, master: os.DirEntry | Path, cube: bool) -> Entry:
    if cube:
        return Entry(object_id, os.fspath(master), discovery.get_cube_stamp(Path(master)), "cube")
    return Entry(object_id, os.fspath(master), read_stamp(master))


class DirectoryListing:
    is_lazy = False

    def __init__(self, root: Path, name: str | None, selection: Selection, out: Path) -> None:
        root = Path(os.path.abspath(root))  # a link keeps its own name
        is_band_directory = (
            root.is_dir() and selection.cube.matches(root.name) and _is_band_directory(root)
        )
        is_single_object = root.is_file() or discovery.is_zarr(root) or is_band_directory
        self.only = root if is_single_object else None
        self.root = root.parent if is_single_object else root
        self.name, self.uri = name or decode_file_name(self.root.name), str(self.root)
        self.selection = Selection(
            *(item.strip_prefixes(self.name, self.uri) for item in selection)
        )
        self.out = out.resolve()
        if not root.exists():
            raise UnavailableError(f"{root}: no such file or directory")
        if not is_single_object and self.root.resolve().is_relative_to(self.out):
            raise UsageError(f"{root} lies in the results directory; give an --out of its own")
        self.skipped_counts: Counter[str] = Counter()

    def iter_entries(self) -> Iterator[Entry | ListingFailure]:
        if self.only:
            yield create_file_entry(
                self.only, self.name, cube=self.selection.cube.matches(self.only.name)
            )
            return
        # Links come last, so that a master which is there twice is found under its real name.
        links: Links = []
        visited_paths = {self.root.resolve(), self.out}
        yield from self._walk(self.uri, "", links, among_results=False)
        while links:
            link, relative, cube = links.pop(0)
            target = Path(os.path.realpath(link.path))
            if visited_paths.isdisjoint([target, *target.parents]):
                is_ancestor = any(item.is_relative_to(target) for item in visited_paths)
                visited_paths.update([] if is_ancestor else [target])
                if not target.exists():
                    yield ListingFailure(
                        f"{self.name}/{relative}", f"the link's target {target} does not exist"
                    )
                elif not is_ancestor:
                    yield from self._visit(link, relative, cube, links, among_results=False)

    def _walk(
        self, directory: str, prefix: str, links: Links, among_results: bool
    ) -> Iterator[Entry | ListingFailure]:
        try:
            with os.scandir(directory) as listing:
                children = {child.name: child for child in listing}
        except OSError as error:
            yield ListingFailure(
                f"{self.name}/{prefix}".rstrip("/"),
                f"the directory cannot be read: {error.strerror}",
            )
            return
        if RESULTS_MARKER in children:
            among_results = True
            children.pop("report", None)
        cubes, cube_parts = discovery.classify_directory(directory, children)
        has_png = cubes and any(name.lower().endswith(".png") for name in children)
        cube_sizes = {_read_cube_size(children[name]) for name in cubes} - {None} if has_png else ()
        for name in sorted(children):
            relative = prefix + decode_file_name(name)
            if name in SYSTEM_DIRECTORIES or name in cube_parts:
                continue
            if self.selection.exclude.matches(relative):
                continue
            if name.startswith("."):
                is_image = discovery.get_suffix(name) in IMAGE_SUFFIXES
                if is_image and not name.startswith(APPLE_DOUBLE_PREFIX):
                    self.skipped_counts["images whose names start with a dot"] += 1
                continue
            if (
                cube_sizes
                and name.lower().endswith(".png")
                and _read_png_size(children[name]) in cube_sizes
            ):
                self.skipped_counts[".png of a cube's size"] += 1  # its labels, or a view of it
                continue
            if among_results and _is_result_file(name, children):
                continue
            if children[name].is_symlink():
                links.append((children[name], relative, name in cubes))
            else:
                yield from self._visit(
                    children[name], relative, name in cubes, links, among_results
                )

    def _visit(
        self, child: os.DirEntry, relative: str, cube: bool, links: Links, among_results: bool
    ) -> Iterator[Entry | ListingFailure]:
        stem, _, suffix = child.name.lower().rpartition(".")
        try:
            if child.is_dir():
                path = Path(child.path)
                cube = self.selection.cube.matches(relative) and _is_band_directory(path)
                if not cube and not discovery.is_zarr(path):
                    if path.resolve() != self.out:
                        yield from self._walk(child.path, relative + "/", links, among_results)
                    return
            elif not child.is_file() or not (cube or suffix in IMAGE_SUFFIXES):
                self.skipped_counts[f".{decode_file_name(suffix)}" if stem else "(none)"] += 1
                return
            elif suffix in discovery.TIFF_SUFFIXES:
                cube = self.selection.cube.matches(relative)
            if self.selection.includes(relative):
                yield _create_entry(f"{self.name}/{relative}", child, cube)
        except OSError as error:
            yield ListingFailure(f"{self.name}/{relative}", f"cannot be read: {error.strerror}")

    def is_origin_of(self, sidecar: Sidecar) -> bool:
        directory = (self.root / sidecar.id.partition("/")[2]).parent
        return sidecar.source.uri.rpartition("/")[0] == directory.as_uri()

    def is_excluded(self, entry_id: str) -> bool:
        return self.selection.exclude.matches(entry_id.partition("/")[2])

    def filter_missing(self, ids: Iterable[str]) -> Iterator[str | ListingFailure]:
        empty_counts: Counter[Path] = Counter()
        for object_id in () if self.only else ids:
            relative = object_id.partition("/")[2]
            path = self.root / relative
            if not self.selection.includes(relative):
                continue
            if is_deleted(path):
                yield object_id
            elif not os.path.lexists(path):
                empty_counts[_find_existing_parent(path)] += 1
            elif _is_empty(path):  # it is no longer recognised as a master
                yield ListingFailure(object_id, "the master has become empty")
        for directory, count in empty_counts.items():
            yield ListingFailure(
                f"{self.name}/{directory.relative_to(self.root).as_posix()}",
                f"the directory is empty, but held {count} object(s). Mount it again or, if they "
                "were deleted, remove it",
            )


def is_deleted(path: Path) -> bool:
    """Return whether `path` is gone. An unmounted share leaves an empty directory instead."""
    return not os.path.lexists(path) and not _is_empty(_find_existing_parent(path))


def _find_existing_parent(path: Path) -> Path:
    return next(parent for parent in path.parents if os.path.isdir(parent))


def _is_empty(path: Path) -> bool:
    """Return whether `path` has no bytes, or only entries that an operating system leaves."""
    with suppress(OSError):
        if not path.is_dir():
            return not path.stat().st_size
        with os.scandir(path) as children:
            return all(
                child.name.startswith(".")
                or child.name in SYSTEM_DIRECTORIES
                or child.name.lower() in SYSTEM_FILES
                for child in children
            )
    return True


def _read_cube_size(cube: os.DirEntry) -> tuple[int, ...] | None:
    with suppress(OSError, UnreadableError):  # it fails by name when it is opened
        if discovery.get_suffix(cube.name) == "hdr":
            header = parse_header(read_header_text(cube.path))
            return header.get_integer("samples"), header.get_integer("lines")
    return None


def _read_png_size(image: os.DirEntry) -> tuple[int, ...] | None:
    with suppress(OSError, struct.error):
        if image.is_file():
            with open(image, "rb") as file:
                return PNG_SIZE.unpack(file.read(PNG_SIZE.size))
    return None


def _is_band_directory(directory: Path) -> bool:
    return discovery.is_band_directory(os.listdir(directory))


def _is_result_file(name: str, siblings: dict[str, os.DirEntry]) -> bool:
    parts = name.split(".")
    stems = (".".join(parts[:count]) for count in range(1, len(parts) - 1))
    return name.endswith(".json") or any(f"{stem}.json" in siblings for stem in stems)
