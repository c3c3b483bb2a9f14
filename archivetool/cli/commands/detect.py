from typing import Annotated

import typer

from archivetool.cli import parameters as p
from archivetool.errors import EXIT_NEEDS_ATTENTION


def command(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(metavar="FILE_OR_URL", help="An image, or a IIIF image service.")
    ],
    out: p.Out = None,
    as_json: p.AsJson = False,
    only: p.Only = None,
    name: p.Name = None,
    crops: p.Crops = False,
    force: p.Force = False,
    config: p.Config = None,
    log_format: p.LogFormat = None,
    dpi: p.Dpi = None,
    sheet_mm: p.SheetMm = None,
    scale_tags: p.ScaleTags = None,
    metadata: p.MetadataTable = None,
    rebind_metadata: p.RebindMetadata = False,
    corrections: p.CorrectionsTable = None,
    device: p.Device = "auto",
    batch_size: p.BatchSize = None,
    method: p.Method = None,
    weights: p.WeightsFiles = None,
    pace: p.Pace = None,
    token: p.Token = None,
) -> None:
    """Analyse one image, and write its sidecar and images."""
    from archivetool.api.detect import detect_pages
    from archivetool.cli.sidecar_output import print_sidecar

    has_failed = False
    for sidecar in detect_pages(**p.get_keywords(context)):
        print_sidecar(sidecar, out, as_json=as_json)
        has_failed |= bool(sidecar.errors)
    raise typer.Exit(EXIT_NEEDS_ATTENTION if has_failed else 0)
