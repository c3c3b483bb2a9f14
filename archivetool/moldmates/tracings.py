"""Catalogues of tracings: a directory of drawings, and a table that lists and describes them."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archivetool.errors import ArchiveToolError, UsageError
from archivetool.interfaces import Image
from archivetool.moldmates.index import TRACING_TABLE_NAME
from archivetool.moldmates.marks.shapes import MARK_DTYPE, build_mark
from archivetool.moldmates.sheets import Sheet
from archivetool.progress import track_progress
from archivetool.sources.directories import IMAGE_SUFFIXES
from archivetool.tables import OBJECT_COLUMNS, ObjectNames, Row, group_rows_by_object, read_table
from archivetool.tables.free_columns import format_with_free_columns, get_free_cells

log = logging.getLogger(__name__)

MM_PER_INCH = 25.4
DEFAULT_TAGS_DPI = (72, 96)
"""Software writes these whatever the scale."""
SIZE_RANGE_MM = (5, 350)
READ_SIDE_PX = 1200
COLUMNS = ("file", "dpi")
MIN_BACKGROUND_LEVEL, MIN_BACKGROUND_FRACTION, MAX_SHADED_FRACTION = 240, 0.6, 0.02


class TracingEntry(NamedTuple):
    dpi: float | None = None
    """None to use the file's tag."""
    free_cells: dict[str, str] = {}

    def update(self, newer: "TracingEntry") -> "TracingEntry":
        return TracingEntry(newer.dpi or self.dpi, self.free_cells | newer.free_cells)


def list_tracings(
    directory: Path, table: Path | None, dpi: float | None, results_root: Path
) -> dict[str, TracingEntry]:
    """Return an entry for each image under `directory`, by its relative path."""
    if not directory.is_dir():
        raise UsageError(f"--add-tracings {directory}: not a directory")
    files = []
    for parent, directories, names in os.walk(directory):
        directories[:] = [
            name
            for name in directories
            if not name.startswith(".") and Path(parent, name).absolute() != results_root
        ]
        files += [
            Path(parent, name).relative_to(directory).as_posix()
            for name in names
            if not name.startswith(".") and name.rpartition(".")[2].lower() in IMAGE_SUFFIXES
        ]
    if not files:
        raise UsageError(f"--add-tracings {directory}: it holds no image file")
    if invalid := [file for file in files if file != os.fsencode(file).decode(errors="replace")]:
        raise UsageError(f"{directory}: the name {invalid[0]!a} is not UTF-8; rename the file")
    entries = dict.fromkeys(sorted(files), TracingEntry(dpi))
    if not table and (directory / TRACING_TABLE_NAME).is_file():
        table = directory / TRACING_TABLE_NAME
    if table:
        object_names = ObjectNames(f"{directory.resolve().name}/{file}" for file in files)
        for object_id, rows in group_rows_by_object(
            read_table(table, OBJECT_COLUMNS), object_names
        ).items():
            if any(row.cells != rows[0].cells for row in rows):
                raise rows[-1].create_error(f"row {rows[0].position} also names {object_id}")
            file = object_id.partition("/")[2]
            entries[file] = entries[file].update(_parse_entry(rows[0]))
    return entries


def _parse_entry(row: Row) -> TracingEntry:
    dpi = row.parse_number("dpi", unit="dpi", positive=True)
    if not dpi and (px_per_mm := row.parse_number("px_per_mm", positive=True)):
        dpi = px_per_mm * MM_PER_INCH
    return TracingEntry(dpi, get_free_cells(row, {*COLUMNS, "px_per_mm"}))


def read_catalogue_table(path: Path) -> dict[str, TracingEntry]:
    entries = {}
    for row in read_table(path, ["file"]):
        file = Path(row.get_text("file"))
        if file.is_absolute() or ".." in file.parts or not file.parts:
            raise row.create_error(f"file must be a path inside {path.parent}")
        entries[row.get_text("file")] = _parse_entry(row)
    return entries


def format_catalogue_table(entries: dict[str, TracingEntry]) -> str:
    rows = [((file, dpi and f"{dpi:.4f}"), cells) for file, (dpi, cells) in entries.items()]
    return format_with_free_columns(COLUMNS, rows)


def trace_files(
    directory: Path, entries: dict[str, TracingEntry], marks_by_hash: dict[str, bytes]
) -> dict[str, TracingEntry]:
    """Return the `entries` whose files show a drawing, and add their marks to `marks_by_hash`."""
    return {file: entries[file] for file, _ in _trace_new_files(directory, entries, marks_by_hash)}


def load_catalogue(directory: Path, marks_by_hash: dict[str, bytes]) -> Iterator[Sheet]:
    """Yield the tracings that the table in `directory` lists."""
    entries = read_catalogue_table(directory / TRACING_TABLE_NAME)
    for file, sha256 in _trace_new_files(directory, entries, marks_by_hash):
        marks = np.frombuffer(marks_by_hash[sha256], MARK_DTYPE)
        dpi, free_cells = entries[file]
        sheet = build_tracing_sheet(f"{directory.name}/{file}", marks, dpi)
        metadata = json.dumps(free_cells) if free_cells else ""
        yield sheet._replace(collection=directory.name, content=sha256, metadata=metadata)


def _trace_new_files(
    directory: Path, entries: dict[str, TracingEntry], marks_by_hash: dict[str, bytes]
) -> Iterator[tuple[str, str]]:
    """Yield the path and the hash of each usable file. Others are logged and skipped."""
    from archivetool.sources.images import open_image

    with track_progress("tracings") as report_progress:
        for count, file in enumerate(entries, 1):
            try:
                with (directory / file).open("rb") as stream:
                    sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
                if sha256 not in marks_by_hash:
                    with closing(open_image(directory / file)) as image:
                        marks_by_hash[sha256] = trace_image(image).tobytes()
            except (OSError, ArchiveToolError) as error:
                log.warning("%s: skipped: %s", directory / file, error)
            else:
                if marks_by_hash[sha256]:
                    yield file, sha256
                else:
                    log.warning("%s: skipped: it shows no drawing", directory / file)
            report_progress(count, len(entries))


def trace_image(image: Image) -> np.ndarray:
    """Return the mark that the drawing in `image` shows, with the size that its dpi tag implies."""
    from archivetool.imaging.centre_lines import trace_drawing
    from archivetool.imaging.resample import rescale_points

    grey, reduction = _read_grey(image)
    if np.median(grey) < grey.mean() - 1:  # white on black
        grey = 255 - grey
    marks = build_mark([rescale_points(wire, reduction) for wire in trace_drawing(grey)])
    dpi = image.resolution_metadata.tag_dpi
    if len(marks) and dpi and round(dpi) not in DEFAULT_TAGS_DPI:
        size_mm = abs(marks["unit_px"][0]) / dpi * MM_PER_INCH
        if SIZE_RANGE_MM[0] <= size_mm <= SIZE_RANGE_MM[1]:
            marks["tagged_size_mm"] = size_mm
    return marks


def build_tracing_sheet(object_id: str, marks: np.ndarray, dpi: float | None) -> Sheet:
    marks = marks.copy()
    marks["size_mm"] = abs(marks["unit_px"]) / dpi * MM_PER_INCH if dpi else marks["tagged_size_mm"]
    has_scale = bool(np.isfinite(marks["size_mm"]).any())
    return Sheet(object_id, "", has_scale=has_scale, marks=marks, is_tracing=True)


def is_line_drawing(image: Image) -> bool:
    """Return whether `image` is strokes on plain white, and so no photograph of paper."""
    import cv2

    grey = _read_grey(image)[0]
    is_background = grey >= MIN_BACKGROUND_LEVEL
    side = max(round(0.04 * max(grey.shape)), 3)
    shaded = cv2.erode((~is_background).view(np.uint8), np.ones((side, side), np.uint8))
    return bool(
        is_background.mean() >= MIN_BACKGROUND_FRACTION
        and shaded.mean() <= MAX_SHADED_FRACTION
        and grey.min() < MIN_BACKGROUND_LEVEL / 2
        # Even overexposed paper has a grain.
        and np.median(np.abs(np.diff(grey.astype(np.int16)))) == 0
    )


def _read_grey(image: Image) -> tuple[np.ndarray, int]:
    from archivetool.imaging.resample import choose_reduction

    reduction = choose_reduction(image, READ_SIDE_PX)
    grey = image.read(reduction=reduction, grey=True)
    if grey.dtype != np.uint8:
        grey = (grey * (255 / max(int(grey.max()), 1))).astype(np.uint8)
    return grey, reduction
