from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from archivetool.cli import parameters as p
from archivetool.cli.terminal import print_line


def command(
    results: p.ResultsDir,
    add: Annotated[
        Path | None,
        Option(
            metavar="TABLE",
            help="Sheets measured with a ruler: id, intervals_mm and, if known, laid_per_20mm.",
        ),
    ] = None,
    add_tracings: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="A catalogue of watermark tracings.")
    ] = None,
    metadata: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Each tracing's file, with its date, place, dpi and so on."),
    ] = None,
    dpi: Annotated[
        float | None, Option(help="The tracings' true resolution.", show_default="their tags")
    ] = None,
    name: Annotated[
        str | None,
        Option(help="A name for the added collection.", show_default="the table's or directory's"),
    ] = None,
) -> None:
    """Rebuild the moldmate index, or add measured sheets or tracings to it."""
    from archivetool.api.index import update_index

    coverage, added, tracings = update_index(
        results, add, name, add_tracings=add_tracings, metadata=metadata, dpi=dpi
    )
    if added:
        print_line(f"{added.new} sheet(s) added, {added.replaced} replaced")
        if added.without_intervals:
            print_line(f"{added.without_intervals} row(s) skipped, as they have no intervals")
        if added.already_indexed:
            print_line(
                f"{added.already_indexed} row(s) skipped, as their ids are those of images "
                "whose own lines are in the index"
            )
    if tracings:
        print_line(f"{tracings.new} tracing(s) added, {tracings.replaced} replaced")
        if tracings.skipped:
            print_line(f"{tracings.skipped} file(s) skipped, as they are unreadable or blank")
    print_line(f"The index holds {coverage}")
    if tracings and tracings.skipped:
        raise Exit(3)
