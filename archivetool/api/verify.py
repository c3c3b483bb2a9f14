"""Check masters against their hashes, and sidecars against their files."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import batched
from pathlib import Path

from archivetool.api.keywords import PathLike
from archivetool.batch.summary import ObjectFailure
from archivetool.errors import ArchiveToolError
from archivetool.progress import track_progress
from archivetool.records.base import Record
from archivetool.records.sidecar import Sidecar
from archivetool.sources.directories import create_file_entry
from archivetool.sources.files import get_size_and_time
from archivetool.sources.masters import get_master
from archivetool.storage.image_encoding import is_decodable
from archivetool.storage.result_store import ResultStore
from archivetool.storage.user_data import open_user_data
from archivetool.uris import convert_uri_to_path

THREAD_COUNT = 4
BATCH_SIZE = 256


class Verification(Record):
    objects: int = 0
    masters_checked: int = 0
    """Objects whose master was hashed. Masters on a server, or marked as missing, are not."""
    problems: list[ObjectFailure] = []


def verify_results(results: PathLike) -> Verification:
    """Hash every local master in the results directory `results`, and decode every result image."""
    store, verification = ResultStore.open_existing(results), Verification()
    with open_user_data(store, in_memory=True) as user_data:
        locations = user_data.find_locations("state = 'present' AND values_digest IS NOT NULL")
    unseen_ids, invalid_paths = {location.object_id for location in locations}, list[Path]()
    hash_master = lru_cache(BATCH_SIZE)(_hash_master)  # the pages of a file share their master

    def verify_object(sidecar: Sidecar) -> list[ObjectFailure]:
        problems = list(_check_files(store, sidecar))
        if path := _get_local_master(sidecar):
            problems += _check_master(sidecar, *hash_master(path, bool(sidecar.layers)))
        return [ObjectFailure(id=sidecar.id, code=code, message=text) for code, text in problems]

    with ThreadPoolExecutor(THREAD_COUNT) as pool, track_progress("objects") as report_progress:
        for sidecars in batched(store.iter_sidecars(on_invalid=invalid_paths.append), BATCH_SIZE):
            for sidecar, problems in zip(sidecars, pool.map(verify_object, sidecars), strict=True):
                unseen_ids.discard(sidecar.id)
                verification.objects += 1
                verification.masters_checked += bool(_get_local_master(sidecar))
                verification.problems += problems
                report_progress(verification.objects, max(verification.objects, len(locations)))
    invalid_ids = {
        str(path.relative_to(store.root)).removesuffix(".json") for path in invalid_paths
    }
    for object_id in sorted(unseen_ids | invalid_ids):
        state = "damaged" if object_id in invalid_ids else "missing"
        message = f"its sidecar is {state}; a scan makes it again"
        verification.problems.append(
            ObjectFailure(id=object_id, code=f"sidecar_{state}", message=message)
        )
    return verification


def _get_local_master(sidecar: Sidecar) -> Path | None:
    return None if sidecar.source.missing else convert_uri_to_path(sidecar.source.uri)


def _hash_master(path: Path, is_cube: bool) -> tuple[str | None, str]:
    """Return the hash and the stamp of `path`, or None and the reason why it cannot be read."""
    try:
        entry = create_file_entry(path, cube=is_cube or path.is_dir())
        return get_master(entry).compute_sha256(), entry.stamp
    except ArchiveToolError as error:
        return None, str(error)


def _check_master(sidecar: Sidecar, sha256: str | None, detail: str) -> Iterator[tuple[str, str]]:
    if not sha256:
        yield "master_unreadable", detail
    elif sha256 == sidecar.source.sha256:
        return
    elif get_size_and_time(detail) == get_size_and_time(sidecar.source.stamp or ""):
        yield (
            "master_corrupted",
            "its master's hash has changed, but not its size or modification time",
        )
    else:
        yield "master_changed", "its master has been modified since it was analysed"


def _check_files(store: ResultStore, sidecar: Sidecar) -> Iterator[tuple[str, str]]:
    for path in store.list_files(sidecar):
        if not path.exists():
            yield "file_missing", f"{path.name} is missing; a scan makes it again"
        elif not is_decodable(path):
            yield "file_damaged", f"{path.name} is damaged; delete it, and scan"
