from typing import Annotated

from typer import Option

from archivetool.cli import parameters as p
from archivetool.cli.terminal import print_line


def command(
    results: p.ResultsDir,
    groups: Annotated[bool, Option(help="Look for moldmate groups, and show them.")] = True,
) -> None:
    """Make pages to browse, review and correct the results. They open from disk."""
    from archivetool.api.report import write_report

    print_line(write_report(results, groups=groups))
