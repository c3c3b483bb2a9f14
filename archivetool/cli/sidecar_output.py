"""Print a sidecar on the terminal."""

import logging
import os
from pathlib import Path

from archivetool.analyses.registry import iter_presenters
from archivetool.cli.terminal import print_line, print_table
from archivetool.records.ruler import MM_PER_INCH
from archivetool.records.sidecar import Sidecar
from archivetool.storage.result_store import ResultStore

log = logging.getLogger(__name__)


def print_sidecar(sidecar: Sidecar, output_directory: Path | None, *, as_json: bool) -> None:
    for error in sidecar.errors:
        log.error("%s failed: %s", error.analysis, error.message, extra={"object_id": sidecar.id})
    if as_json:
        print(sidecar.model_dump_json())
        return
    source, store = sidecar.source, ResultStore(output_directory)
    scale = "scale unknown"
    if source.px_per_mm:
        scale = f"{source.px_per_mm * MM_PER_INCH:.0f} dpi (from: {source.scale_from})"
    print_line(f"{sidecar.id}: {source.width} x {source.height} px, {scale}")
    for column, text in sidecar.metadata.items():
        print_line(f"{column}: {text}")
    presenters = list(iter_presenters(sidecar))
    for presenter in presenters:
        for output in presenter.format_terminal_output():
            if isinstance(output, str):
                print_line(output)
            else:
                print_table(*output)
    format_path = str if output_directory and output_directory.is_absolute() else os.path.relpath
    print_line(f"Sidecar: {format_path(store.get_sidecar_path(sidecar.id))}")
    for presenter in presenters:
        if preview := getattr(presenter.record, "preview", None):
            print_line(f"Preview: {format_path(store.get_image_path(sidecar.id, preview))}")
