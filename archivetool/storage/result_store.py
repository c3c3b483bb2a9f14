"""The results directory: the paths of sidecars and images, and their atomic replacement."""

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from archivetool.errors import ArchiveToolError, IdCollisionError, ResultsError, UsageError
from archivetool.records.sidecar import Sidecar
from archivetool.storage.atomic_write import replace_atomically, write_atomically
from archivetool.storage.image_references import list_image_names, replace_image_names
from archivetool.storage.permissions import (
    ALL_PERMISSIONS,
    compute_result_masks,
    restrict_permissions,
)

log = logging.getLogger(__name__)

STATE_DIRECTORY = ".archivetool"
REPORT_DIRECTORY = "report"
DEFAULT_OUTPUT_DIRECTORY = Path("results")
CALIBRATED_ZARR_SUFFIX = ".calibrated.zarr"
MAX_PART_BYTES = 200
"""File systems allow 255, and an image's name is the object's with a suffix."""
LOCK_WAIT_SECONDS = 0.5
"""`status` holds the lock for an instant; only a scan holds it longer."""
ABANDONED_AFTER_SECONDS = 86_400
"""A younger staged file may belong to a `detect` or `layers` that is still running."""


def shorten_path_part(part: str) -> str:
    encoded = part.encode()
    if len(encoded) <= MAX_PART_BYTES:
        return part
    digest = hashlib.sha256(encoded).hexdigest()[:12]
    return f"{encoded[: MAX_PART_BYTES - 13].decode(errors='ignore')}~{digest}"


def check_name(name: str) -> str:
    if name.casefold() in (STATE_DIRECTORY, REPORT_DIRECTORY):
        raise UsageError(f"{name}: the results directory keeps that name for itself; use --name")
    if name.strip() in ("", ".", "..") or set(name) & set("/\\\0"):
        raise UsageError(f"{name!r} cannot name a source; give --name a word without slashes")
    return name


class ResultStore:
    def __init__(self, root: Path | str | None) -> None:
        self.root = Path(root or DEFAULT_OUTPUT_DIRECTORY).absolute()
        self.state = self.root / STATE_DIRECTORY
        self.staging_directory = self.state / "partial"
        self.user_data_directory = self.state / "user-data"
        if not root and (
            bags := [parent for parent in self.root.parents if (parent / "bagit.txt").exists()]
        ):
            raise UsageError(
                f"{bags[0]} is a BagIt bag, which results would invalidate; give --out"
            )

    @classmethod
    def open_existing(cls, root: Path | str) -> "ResultStore":
        store = cls(root)
        if not store.root.is_dir() or not (store.state.is_dir() or any(store.iter_sidecars())):
            raise UsageError(f"{root}: not a results directory; give the --out of a scan")
        return store

    def get_sidecar_path(self, object_id: str) -> str:
        """Return a string, which is several times faster to create than a `Path`."""
        if len(object_id) * 4 > MAX_PART_BYTES:
            object_id = "/".join(map(shorten_path_part, object_id.split("/")))
        return f"{self.root}/{object_id}.json"

    def get_image_path(self, object_id: str, name: str) -> Path:
        """Return the path of the image `name` in the object's sidecar."""
        return Path(self.get_sidecar_path(object_id)).with_name(name)

    def read(self, object_id: str) -> Sidecar | None:
        path = Path(self.get_sidecar_path(object_id))
        sidecar = _parse_sidecar(path) if path.is_file() else None
        if sidecar and sidecar.id != object_id:  # names can differ by case alone
            raise IdCollisionError(f"its results would overwrite those of {sidecar.id}; use --name")
        return sidecar

    def iter_sidecars(
        self, source_name: str = "", on_invalid: Callable[[Path], None] | None = None
    ) -> Iterator[Sidecar]:
        """Yield the sidecars in path order. `on_invalid` is called for each unparsable one."""
        for directory, subdirectories, files in os.walk(self.root / shorten_path_part(source_name)):
            at_root = Path(directory) == self.root
            subdirectories[:] = sorted(
                name
                for name in subdirectories
                if not (at_root and name in (STATE_DIRECTORY, REPORT_DIRECTORY))
                and not name.endswith(CALIBRATED_ZARR_SUFFIX)
            )
            for path in (Path(directory, name) for name in sorted(files) if name.endswith(".json")):
                if not (sidecar := _parse_sidecar(path)):
                    if on_invalid:
                        on_invalid(path)
                elif Path(self.get_sidecar_path(sidecar.id)) == path:  # and not a copy of one
                    yield sidecar

    def has_all_images(self, sidecar: Sidecar, key: str) -> bool:
        names = list_image_names(getattr(sidecar, key, None))
        return all(self.get_image_path(sidecar.id, name).exists() for name in names)

    def write(
        self, sidecar: Sidecar, writers: Mapping[str, Mapping[str, Callable[[Path], Any]]] = {}
    ) -> Sidecar:
        """Store `sidecar`, with the new images that `writers` holds by sidecar key and suffix.

        Images are staged first. The records that they replace are dropped from the stored sidecar
        before they are moved, so that no sidecar ever names an image of another run.
        """
        path, previous = Path(self.get_sidecar_path(sidecar.id)), self.read(sidecar.id)
        with self.convert_write_errors(), ExitStack() as stack:
            # Targets are replaced in reverse order of entry, so the sidecar comes last.
            staged_sidecar = stack.enter_context(replace_atomically(path, self.staging_directory))
            staged_paths, mask = [staged_sidecar], self._restrict_shared_directories(sidecar, path)
            for key, image_writers in writers.items():
                names = {suffix: f"{path.stem}.{suffix}" for suffix in image_writers}
                record = replace_image_names(getattr(sidecar, key), names)
                sidecar = sidecar.model_copy(update={key: record})
                for suffix, write_image in image_writers.items():
                    target = path.with_name(names[suffix])
                    staged_paths.append(
                        stack.enter_context(replace_atomically(target, self.staging_directory))
                    )
                    write_image(staged_paths[-1])
            staged_sidecar.write_bytes(sidecar.model_dump_json().encode() + b"\n")
            for file in (
                (*staged_paths, *self.list_files(sidecar)) if mask != ALL_PERMISSIONS else ()
            ):
                restrict_permissions(file, mask)
            self._mark_changed(sidecar.id)
            if previous and (keys := [key for key in writers if getattr(previous, key, None)]):
                provenance = {k: v for k, v in previous.provenance.items() if k not in keys}
                stripped = previous.model_copy(
                    update=dict.fromkeys(keys) | {"provenance": provenance}
                )
                self.write_text(path, stripped.model_dump_json())
        with self.convert_write_errors():
            self._mark_changed(sidecar.id)
            for name in list_image_names(previous) - list_image_names(sidecar):
                path.with_name(name).unlink(missing_ok=True)
        return sidecar

    def list_files(self, sidecar: Sidecar) -> list[Path]:
        """Return the paths of the images and the calibrated cube that `sidecar` names."""
        paths = [
            self.get_image_path(sidecar.id, name) for name in sorted(list_image_names(sidecar))
        ]
        if sidecar.layers and sidecar.layers.calibrated_cube:
            cube = self.get_image_path(sidecar.id, sidecar.layers.calibrated_cube)
            paths += [cube, cube.with_suffix(".img")] if cube.suffix == ".hdr" else [cube]
        return paths

    def delete(self, sidecar: Sidecar) -> None:
        """Delete `sidecar`, then the files that it names, then any directories left empty."""
        path = Path(self.get_sidecar_path(sidecar.id))
        with self.convert_write_errors():
            self._mark_changed(sidecar.id)
            path.unlink(missing_ok=True)
            for file in self.list_files(sidecar):
                _remove_path(file)
        with suppress(OSError):
            os.removedirs(path.parent)  # it stops at the root, which holds the state directory

    def restrict_aggregate(self, path: Path) -> None:
        """Make `path`, which is derived from many objects, as private as the most private one."""
        mode = self.state.stat().st_mode if self.state.exists() else ALL_PERMISSIONS
        hidden_classes = (bits for bits in (0o070, 0o007) if not mode & bits)
        restrict_permissions(path, ALL_PERMISSIONS & ~sum(hidden_classes))

    def _restrict_shared_directories(self, sidecar: Sidecar, path: Path) -> int:
        """Return the permission mask of `sidecar`'s files, after applying it to the aggregates."""
        group_id = self.staging_directory.stat().st_gid
        mask, directory_mask = compute_result_masks(sidecar.source, path, self.root, group_id)
        if mask != ALL_PERMISSIONS:
            restrict_permissions(self.state, mask)
            restrict_permissions(self.root / REPORT_DIRECTORY, mask)
        if directory_mask != ALL_PERMISSIONS:
            path.parent.mkdir(parents=True, exist_ok=True)
            restrict_permissions(path.parent, directory_mask)
        return mask

    def write_text(self, path: Path, text: str) -> None:
        with self.convert_write_errors():
            write_atomically(path, text.encode(), self.staging_directory)

    @contextmanager
    def convert_write_errors(self) -> Iterator[None]:
        try:
            yield
        except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            raise ArchiveToolError(
                f"{error.filename2 or error.filename} is in the way of the results"
            ) from error
        except OSError as error:
            raise ResultsError(
                f"{self.root}: cannot write there ({error.strerror or error}); "
                "free some space, or give another --out"
            ) from error

    @contextmanager
    def acquire_lock(
        self, name: str = "scan", wait_seconds: float = LOCK_WAIT_SECONDS
    ) -> Iterator[None]:
        """Hold the lock `name`, which the system releases if this process dies."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.state / f"{name}.lock", timeout=wait_seconds)
        with self.convert_write_errors():
            self.state.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout as error:
                raise ResultsError(
                    f"{self.root}: busy, as another {name} is running; wait for it to end"
                ) from error
        try:
            yield
        finally:
            lock.release()

    def is_locked(self, name: str = "scan") -> bool:
        from filelock import FileLock, Timeout

        try:
            with FileLock(self.state / f"{name}.lock", timeout=0):
                return False
        except (Timeout, PermissionError):
            return True

    def remove_abandoned_files(self) -> None:
        for path in self.staging_directory.glob("*"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                    _remove_path(path)

    def _mark_changed(self, object_id: str) -> None:
        """Called before a write in case of a kill, and after it in case of a concurrent reader."""
        (self.state / "changed").mkdir(parents=True, exist_ok=True)
        name = hashlib.sha256(object_id.encode()).hexdigest()[:32]
        # Never truncated, or a reader that is just taking it would find it empty.
        marker = os.open(self.state / "changed" / name, os.O_WRONLY | os.O_CREAT, 0o666)
        with open(marker, "wb") as file:
            file.write(object_id.encode())

    def get_pending_changes(self) -> set[str]:
        """Return the ids that `consume_changes` would yield, without writing anything."""
        object_ids = set()
        for marker in (self.state / "changed").rglob("*"):
            with suppress(FileNotFoundError, IsADirectoryError):
                object_ids.add(marker.read_bytes().decode())
        return object_ids - {""}

    @contextmanager
    def consume_changes(self) -> Iterator[set[str]]:
        """Yield the ids written since this block last succeeded, for the index to update."""
        taken = self.state / "changed" / "taken"
        if (self.state / "changed").is_dir():
            with self.convert_write_errors():
                for marker in taken.parent.iterdir():
                    if marker.is_file() and marker.stat().st_size:
                        taken.mkdir(exist_ok=True)
                        marker.replace(taken / marker.name)
        markers = list(taken.glob("*"))
        yield {marker.read_bytes().decode() for marker in markers} - {""}
        for marker in markers:
            with suppress(FileNotFoundError):
                marker.unlink()


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _parse_sidecar(path: Path) -> Sidecar | None:
    try:
        return Sidecar.model_validate_json(path.read_bytes())
    except ValidationError as error:
        for detail in error.errors():
            if detail["loc"] == ("format",) and isinstance(detail["input"], int):
                raise ResultsError(
                    f"{path}: written in format {detail['input']} by a later archivetool; upgrade"
                ) from error
        log.warning("%s is not a readable sidecar, and is skipped", path)
        return None
