"""The table of measurements, and the table of lines that a person can correct."""

from collections.abc import Iterable

from archivetool.analyses.registry import iter_presenters
from archivetool.records.iiif import IiifOrigin
from archivetool.records.sidecar import Sidecar
from archivetool.storage.corrections import COORDINATES
from archivetool.tables import format_csv, normalise_column_name

COLUMNS = (
    "id",
    "chain_lines",
    "intervals_mm",
    "median_interval_mm",
    "laid_per_20mm",
    "orientation",
    "scale_from",
    "px_per_mm",
    "intervals_px",
    "laid_period_px",
    "corrected",
    "needs_review",
    "uri",
    "missing",
    "sha256",
)
IIIF_COLUMNS = ("label", "manifest", "canvas", "rights", "attribution")


def format_measurements(sidecars: Iterable[Sidecar]) -> str:
    """Return a CSV table with a row for each object for which a presenter has cells."""
    rows: list[dict[str, object]] = []
    titles = {column: column for column in COLUMNS}
    for sidecar in sidecars:
        cells: dict[str, object] = {}
        for presenter in iter_presenters(sidecar):
            cells |= presenter.get_csv_cells()
        if not cells:
            continue
        source = sidecar.source
        cells |= {
            "id": sidecar.id,
            "scale_from": source.scale_from,
            "px_per_mm": source.px_per_mm and f"{source.px_per_mm:.4f}",
            "uri": source.uri,
            "missing": "yes" if source.missing else "no",
            "sha256": source.sha256,
        }
        cells |= _get_iiif_cells(source.iiif) if source.iiif else {}
        reserved_columns = {*cells, *COLUMNS, *IIIF_COLUMNS, "file"}
        for title, text in sidecar.metadata.items():
            is_reserved = normalise_column_name(title) in reserved_columns
            cells[f"metadata {title}" if is_reserved else title] = text
        titles |= {normalise_column_name(title): title for title in cells}
        rows.append({normalise_column_name(title): value for title, value in cells.items()})
    return format_csv(list(titles.values()), [[row.get(key) for key in titles] for row in rows])


def _get_iiif_cells(origin: IiifOrigin) -> dict[str, str | None]:
    values = (origin.title, origin.manifest, origin.canvas, origin.rights, origin.attribution)
    return dict(zip(IIIF_COLUMNS, values, strict=True))


def format_corrections(sidecars: Iterable[Sidecar]) -> str:
    """Return the detected lines as a corrections table, with the hash of each master."""
    rows: list[tuple] = []
    for sidecar in sidecars:
        if record := sidecar.chain_lines:
            segments: list[list] = [
                [round(value, 2) for value in (*line.start, *line.end)] for line in record.lines
            ]
            for segment in segments or [[""] * len(COORDINATES)]:
                rows.append((sidecar.id, *segment, sidecar.source.content))
    return format_csv(["file", *COORDINATES, "sha256"], rows)
