from typing import Annotated

import typer

from archivetool.cli import parameters as p


def command(
    results: p.ResultsDir,
    fdr: Annotated[
        float | None,
        typer.Option(help="The share of links that may be false.", show_default="0.02"),
    ] = None,
    as_json: p.AsJson = False,
) -> None:
    """List candidate groups of moldmates."""
    from archivetool.api.groups import find_moldmate_groups
    from archivetool.cli.match_view import show_grouping

    grouping = find_moldmate_groups(results) if fdr is None else find_moldmate_groups(results, fdr)
    if as_json:
        print(grouping.model_dump_json())
    else:
        show_grouping(grouping)
