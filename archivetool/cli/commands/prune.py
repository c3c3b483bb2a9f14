import sys
from typing import Annotated

from typer import Option

from archivetool.cli import parameters as p
from archivetool.cli.terminal import format_count, print_line


def command(
    results: p.ResultsDir,
    missing: Annotated[bool, Option("--missing", help="Objects whose masters are gone.")] = False,
    include: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Objects with these ids; repeatable.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list them.")] = False,
) -> None:
    """Remove objects from the results, the index and the report. Masters are not touched."""
    from archivetool.api.prune import prune_results

    object_ids = prune_results(results, missing=missing, include=include or (), dry_run=dry_run)
    for object_id in object_ids:
        print_line(object_id)
    action = "would be removed" if dry_run else "removed"
    print(f"{format_count(len(object_ids), 'object')} {action}", file=sys.stderr)
