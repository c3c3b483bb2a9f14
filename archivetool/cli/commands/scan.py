from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from archivetool.cli import parameters as p
from archivetool.cli.terminal import format_count, print_failures, print_line
from archivetool.errors import EXIT_NEEDS_ATTENTION

if TYPE_CHECKING:
    from archivetool.batch.summary import Summary

SELECTION_PANEL = "What to scan"
EXECUTION_PANEL = "Running"
Globs = list[str] | None


def command(
    context: typer.Context,
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Directories, IIIF manifests and collections."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The results directory.")],
    as_json: p.AsJson = False,
    only: p.Only = None,
    name: p.Name = None,
    crops: p.Crops = False,
    previews: Annotated[bool, Option(help="Write previews and paper images.")] = True,
    config: p.Config = None,
    log_format: p.LogFormat = None,
    include: Annotated[
        Globs,
        Option(metavar="GLOB", help="Only these; repeatable.", rich_help_panel=SELECTION_PANEL),
    ] = None,
    exclude: Annotated[
        Globs,
        Option(metavar="GLOB", help="Not these; repeatable.", rich_help_panel=SELECTION_PANEL),
    ] = None,
    cube: Annotated[
        Globs,
        Option(
            metavar="GLOB",
            help="Band directories and page stacks that are cubes.",
            rich_help_panel=SELECTION_PANEL,
        ),
    ] = None,
    limit: Annotated[
        int | None, Option(help="At most this many files.", rich_help_panel=SELECTION_PANEL)
    ] = None,
    force: p.Force = False,
    retry_failed: Annotated[
        bool,
        Option(
            "--retry-failed",
            help="Try files again that are known to be corrupt.",
            rich_help_panel=SELECTION_PANEL,
        ),
    ] = False,
    accept_missing: Annotated[
        bool,
        Option(
            "--accept-missing",
            help="Mark disappeared masters as missing, however many they are.",
            rich_help_panel=SELECTION_PANEL,
        ),
    ] = False,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run", help="List what would be done, and why.", rich_help_panel=SELECTION_PANEL
        ),
    ] = False,
    workers: Annotated[
        int | None,
        Option(
            help="Objects at a time.",
            show_default="fits the machine",
            rich_help_panel=EXECUTION_PANEL,
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Join a dask cluster.", rich_help_panel=EXECUTION_PANEL),
    ] = None,
    max_time: Annotated[
        float | None,
        Option(
            metavar="TIME",
            parser=p.parse_duration,
            help="Start nothing after this long, such as 7h30m.",
            rich_help_panel=EXECUTION_PANEL,
        ),
    ] = None,
    timeout: Annotated[
        float | None,
        Option(
            metavar="TIME",
            parser=p.parse_duration,
            help="Give up an object after this long.",
            show_default="1h",
            rich_help_panel=EXECUTION_PANEL,
        ),
    ] = None,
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
    choice: p.Choice = None,
) -> None:
    """Analyse whatever is new or changed in a collection."""
    from archivetool.api.scan import scan

    summary = scan(**p.get_keywords(context))
    if as_json:
        print(summary.model_dump_json())
    elif dry_run:
        _print_plan(summary)
    else:
        _print_summary(summary, out)
    raise typer.Exit(EXIT_NEEDS_ATTENTION if summary.failures else 0)


def _print_plan(summary: "Summary") -> None:
    for item in summary.planned:
        print_line(f"{item.id}  {item.location}  ({item.reason})")
    for object_id in summary.missing:
        print_line(f"{object_id}  (missing)")
    print_failures("Failed", summary.failures)
    more = "; more is left for the next scan" * (summary.ended != "finished")
    typer.echo(f"{len(summary.planned)} to do, {summary.unchanged} unchanged{more}", err=True)


def _print_summary(summary: "Summary", output_directory: Path) -> None:
    print_line(
        f"{summary.analysed} analysed, {summary.updated} updated, {summary.unchanged} unchanged, "
        f"{summary.count_failed_objects()} failed, {len(summary.missing)} newly missing, "
        f"in {summary.seconds:.1f} s"
    )
    if summary.ended != "finished":
        limit = "time limit" if summary.ended == "time" else "limit"
        backlog = format_count(summary.backlog, "file") if summary.backlog else "more"
        print_line(f"The scan stopped as it reached its {limit}, leaving {backlog} for the next")
    if summary.lost_scale:
        print_line(
            f"{format_count(summary.lost_scale, 'object')} lost the scale from --dpi or "
            "--sheet-mm, as the master or the options changed. If it holds, scan with it again"
        )
    if summary.passed_over:
        counts = (f"{count} {kind}" for kind, count in sorted(summary.passed_over.items()))
        print_line(f"Passed over: {', '.join(counts)}")
    print_failures("Failed", summary.failures)
    print_failures("Known to be bad (see --retry-failed)", summary.known_failures)
    print_failures("Row not applied", summary.unapplied_rows)
    print_line(f"Results: {output_directory}")
