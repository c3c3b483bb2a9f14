from collections import Counter

import typer

from archivetool.cli import parameters as p
from archivetool.cli.terminal import format_count, print_failures, print_line, print_table
from archivetool.errors import EXIT_NEEDS_ATTENTION

SHOWN_RUN_COUNT = 10


def command(results: p.ResultsDir, as_json: p.AsJson = False) -> None:
    """Show the objects, failures, backlog, review items and recent scans."""
    from archivetool.api.status import get_status

    status = get_status(results)
    if as_json:
        print(status.model_dump_json())
    else:
        print_line(
            f"{format_count(status.objects, 'object')}, {status.missing} missing, "
            f"{len(status.failures)} failed, {status.backlog} in the backlog"
        )
        for key, count in status.analyses.items():
            print_line(f"{key.replace('_', '-')}: {format_count(count, 'object')}")
        print_failures("Failed", status.failures)
        first_ids = {item.code: item.id for item in reversed(status.review)}
        if counts := Counter(item.code for item in status.review):
            print_line("To review (--json lists all):")
            rows = [(code, count, first_ids[code]) for code, count in counts.most_common()]
            print_table(["reason", "items", "first"], rows)
        if status.runs:
            columns = ["started", "ended", "seconds", "analysed", "updated", "failed", "backlog"]
            print_line("Recent scans:")
            print_table(
                [*columns, "sources"],
                [
                    (*(getattr(run, column) for column in columns), ", ".join(run.sources))
                    for run in status.runs[-SHOWN_RUN_COUNT:]
                ],
            )
    raise typer.Exit(EXIT_NEEDS_ATTENTION if status.needs_attention() else 0)
