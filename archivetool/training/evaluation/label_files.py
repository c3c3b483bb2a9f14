"""Pair the files of a label directory with the stored objects that they label."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from archivetool.errors import UsageError
from archivetool.records.sidecar import Sidecar
from archivetool.storage.result_store import ResultStore
from archivetool.tables import ObjectNames
from archivetool.training.labels import list_files


def match_label_files(
    store: ResultStore,
    label_directory: Path,
    suffixes: Sequence[str],
    record_key: str,
    scan_suffix: str = "",
) -> Iterator[tuple[Sidecar, Path]]:
    """Yield each label file with the one sidecar that its name matches, or raise `UsageError`.

    Only sidecars with a `record_key` record count. A name may end in `scan_suffix`, as the masks
    of a scan do.
    """
    sidecars = {item.id: item for item in store.iter_sidecars() if getattr(item, record_key)}
    names = ObjectNames(sidecars)
    for label_path in list_files(label_directory, suffixes):
        name = label_path.relative_to(label_directory).with_suffix("").as_posix()
        matching_ids = names.find(name.removesuffix(scan_suffix))
        if len(matching_ids) != 1:
            raise UsageError(
                f"{label_path}: matches {len(matching_ids) or 'no'} objects with a "
                f"{record_key} result in {store.root}"
            )
        yield sidecars[matching_ids[0]], label_path
