"""Let results follow their master to another id, so that no model runs for a rename."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from archivetool.records.base import Record
from archivetool.records.sidecar import Sidecar
from archivetool.storage.content_keys import get_content_key
from archivetool.storage.image_references import list_image_names, replace_image_names
from archivetool.storage.result_store import ResultStore


def _get_displaced_store(store: ResultStore) -> ResultStore:
    """Return the store of results whose id was taken by other content, keyed by content."""
    return ResultStore(store.state / "displaced")


def keep_displaced_results(store: ResultStore, sidecar: Sidecar) -> None:
    """Copy the results in `sidecar` aside, for a master that this scan will find elsewhere."""
    with suppress(_ResultsChangedError):
        _copy_results(store, sidecar, _get_displaced_store(store), get_content_key(sidecar))


def clear_displaced_results(store: ResultStore) -> None:
    shutil.rmtree(_get_displaced_store(store).root, ignore_errors=True)


def inherit_results(
    store: ResultStore, object_id: str, content: str, former_ids: Iterable[str]
) -> Sidecar | None:
    """Store under `object_id` the results that `content` has under one of `former_ids`."""
    candidates = [(store, former_id) for former_id in former_ids]
    for source_store, former_id in (*candidates, (_get_displaced_store(store), content)):
        sidecar = source_store.read(former_id)
        has_content = sidecar and content in (sidecar.id, get_content_key(sidecar))
        if sidecar and has_content and sidecar.provenance:
            with suppress(_ResultsChangedError):
                return _copy_results(source_store, sidecar, store, object_id)
    return None


def retire_results(store: ResultStore, sidecar: Sidecar, successor: Sidecar) -> bool:
    """Reduce `sidecar` to a pointer at `successor`, if that holds all of its results."""
    for key, provenance in sidecar.provenance.items():
        inherited = successor.provenance.get(key)
        is_from_labels = key == "layers" and provenance.options
        if not inherited or (is_from_labels and inherited.options != provenance.options):
            return False
    if sidecar.layers and sidecar.layers.calibrated_cube:  # only this sidecar names it
        return False
    source = sidecar.source.model_copy(update={"missing": True, "moved_to": successor.id})
    store.write(Sidecar(id=sidecar.id, source=source, metadata=sidecar.metadata))
    return True


class _ResultsChangedError(Exception):
    """Another worker replaced the results while they were being copied."""


def _copy_results(
    source_store: ResultStore, sidecar: Sidecar, target_store: ResultStore, object_id: str
) -> Sidecar:
    def copy_image(name: str, target: Path) -> None:
        with suppress(FileNotFoundError):
            shutil.copyfile(source_store.get_image_path(sidecar.id, name), target)
        if not target.exists() or source_store.read(sidecar.id) != sidecar:
            raise _ResultsChangedError

    stem = Path(source_store.get_sidecar_path(sidecar.id)).stem
    suffixes = {name: name.removeprefix(f"{stem}.") for name in list_image_names(sidecar)}
    copy = replace_image_names(sidecar, suffixes)
    copy.id, writers = object_id, {}
    for key, record in sidecar:
        if not isinstance(record, Record) or not (names := list_image_names(record)):
            continue
        if source_store.has_all_images(sidecar, key):
            writers[key] = {suffixes[name]: partial(copy_image, name) for name in names}
        else:
            setattr(copy, key, None)
            copy.provenance = {k: v for k, v in copy.provenance.items() if k != key}
    if copy.layers:  # it is as large as the master, so it stays where it is
        copy.layers.calibrated_cube = None
    return target_store.write(copy, writers)
