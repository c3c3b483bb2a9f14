from pathlib import Path
from typing import Annotated

from typer import Option

from archivetool.cli import parameters as p


def command(
    results: p.ResultsDir,
    include: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Use only matching ids; repeatable.")
    ] = None,
    pages_per_leaf: Annotated[
        int | None,
        Option(
            min=1,
            max=2,
            help="1 if each image is a leaf; 2 for rectos and versos, starting with a recto.",
            show_default="inferred",
        ),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Plot the laid density of each leaf.")
    ] = None,
    as_json: p.AsJson = False,
) -> None:
    """List each volume's paper leaf by leaf, and where it changes."""
    from archivetool.api.stocks import find_stocks
    from archivetool.cli.stocks_view import show_stocks

    stocks = find_stocks(results, include=include or (), pages_per_leaf=pages_per_leaf)
    if plot:
        from archivetool.reporting.stocks_plot import plot_stocks

        plot_stocks(plot, stocks)
    if as_json:
        print(stocks.model_dump_json())
    else:
        show_stocks(stocks)
