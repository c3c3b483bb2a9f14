"""Write results in the formats of other tools."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from archivetool.api.groups import find_moldmate_groups
from archivetool.errors import ArchiveToolError, UsageError
from archivetool.records.sidecar import Sidecar
from archivetool.reporting import files
from archivetool.reporting.exports import catalogue, documents, spectra, tables
from archivetool.sources.listing import Globs
from archivetool.storage.result_store import (
    REPORT_DIRECTORY,
    STATE_DIRECTORY,
    ResultStore,
    shorten_path_part,
)

TABLES = {
    "csv": tables.format_measurements,
    "corrections": tables.format_corrections,
    "spectra": spectra.format_spectra,
}
DOCUMENTS = {
    "page-xml": documents.iterate_page_documents,
    "annotations": documents.iterate_annotation_documents,
}
REQUIRED_ANALYSES = {"page-xml": "segmentation", "annotations": "chain lines or segmentation"}


def export_table(results: str | Path, format: str = "csv", include: Sequence[str] = ()) -> str:
    """Return the text of the `csv`, `catalogue`, `corrections` or `spectra` table."""
    if format not in (formats := [*TABLES, "catalogue"]):
        raise UsageError(f"--format {format}: the formats are {', '.join([*formats, *DOCUMENTS])}")
    store = ResultStore.open_existing(results)
    sidecars = _select_sidecars(store, include)
    if format == "catalogue":
        return catalogue.format_catalogue(sidecars, store, find_moldmate_groups(results))
    return TABLES[format](sidecars)


def write_table(results: str | Path, text: str, path: Path) -> None:
    """Write the exported `text` with a byte order mark, without which Excel garbles accents."""
    with files.convert_write_errors(path):
        if not path.exists():
            path.touch()
        if path.is_file():
            ResultStore(results).restrict_aggregate(path)
        path.write_bytes(text.encode("utf-8-sig"))


def is_replaceable(path: Path, format: str) -> bool:
    """Return whether `path` is an earlier export in `format`, other than editable corrections."""
    columns = {
        "csv": tables.COLUMNS[: tables.COLUMNS.index("missing")],
        "spectra": spectra.COLUMNS,
        "catalogue": catalogue.COLUMNS,
    }
    header = ",".join(columns.get(format, ())).encode("utf-8-sig")
    with path.open("rb") as file:
        return format in columns and file.read(len(header)) == header


def export_documents(
    results: str | Path, format: str, out: str | Path | None = None, include: Sequence[str] = ()
) -> tuple[Path, int]:
    """Write `page-xml` or `annotations` files. Return their directory and their count."""
    store = ResultStore.open_existing(results)
    target = Path(out).absolute() if out else store.root / REPORT_DIRECTORY / format
    _check_outside_results(target.resolve(), store)
    written_paths = set()
    for object_id, suffix, content in DOCUMENTS[format](_select_sidecars(store, include)):
        path = target / ("/".join(map(shorten_path_part, object_id.split("/"))) + suffix)
        files.write_if_changed(path, content)
        store.restrict_aggregate(path)
        written_paths.add(str(path))
    if not written_paths:
        raise ArchiveToolError(
            f"{results}: no object has {REQUIRED_ANALYSES[format]}; scan for that first"
        )
    if not out and not include:
        files.remove_unlisted_files(target, written_paths)
    return target, len(written_paths)


def _check_outside_results(target: Path, store: ResultStore) -> None:
    """Annotations are named as sidecars are."""
    for ancestor in (target, *target.parents):
        holds_results = ancestor == store.root.resolve() or (ancestor / STATE_DIRECTORY).is_dir()
        if holds_results and not target.is_relative_to(ancestor / REPORT_DIRECTORY):
            raise UsageError(f"--out {target}: the files could overwrite the results in {ancestor}")


def _select_sidecars(store: ResultStore, include: Sequence[str]) -> Iterator[Sidecar]:
    globs, has_match = Globs(include), False
    for sidecar in store.iter_sidecars():
        if not globs or globs.matches(sidecar.id):
            has_match = True
            yield sidecar
    if globs and not has_match:
        raise UsageError(f"--include fits no id in {store.root}")
