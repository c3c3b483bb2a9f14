import logging
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from archivetool.cli import parameters as p
from archivetool.errors import UsageError

log = logging.getLogger(__name__)

ANALYSIS_OPTIONS = ("dpi", "sheet_mm", "scale_tags", "device", "batch_size", "method", "weights")


def command(
    context: typer.Context,
    results: p.ResultsDir,
    queries: Annotated[
        list[str] | None,
        typer.Argument(metavar="QUERY...", help="An id in DIR, or else an image file."),
    ] = None,
    top: Annotated[int, Option(metavar="K", help="Matches to list for each query.")] = 10,
    by: Annotated[
        Literal["all", "watermark"],
        Option(help="The evidence to use. By the watermark alone, tracings are searched too."),
    ] = "all",
    tracing: Annotated[
        bool, Option("--tracing", help="The query files are tracings, even if not on plain white.")
    ] = False,
    as_json: p.AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV instead of a table.")] = False,
    everything: Annotated[bool, Option("--all", help="Take every sheet as a query.")] = False,
    source: Annotated[
        str | None,
        Option(
            "--from", metavar="NAME", help="Take every sheet of one source, table or catalogue."
        ),
    ] = None,
    against: Annotated[
        str | None, Option(metavar="NAME", help="Search only one source, table or catalogue.")
    ] = None,
    proportions: Annotated[
        bool, Option("--proportions", help="Leave the query's scale out, if it is in doubt.")
    ] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the query and a match, as PNG, PDF or SVG.")
    ] = None,
    plot_rank: Annotated[int, Option(metavar="N", min=1, help="Which match to draw.")] = 1,
    dpi: p.Dpi = None,
    sheet_mm: p.SheetMm = None,
    scale_tags: p.ScaleTags = "auto",
    device: p.Device = "auto",
    batch_size: p.BatchSize = None,
    method: p.Method = None,
    weights: p.WeightsFiles = None,
) -> None:
    """Rank the sheets that may come from the same mould as each query."""
    from archivetool.api.match import Matcher
    from archivetool.cli import match_view

    if bool(queries) == bool(everything or source):
        raise UsageError("give either ids or image files to match, or --all or --from NAME")
    if as_json and as_csv:
        raise UsageError("give --json or --csv, not both")
    if plot:
        from archivetool.reporting.match_plot import CREATOR_KEYS, check_plot_path

        if len(queries or ()) != 1:
            raise UsageError("--plot draws one query; give just one")
        check_plot_path(plot, CREATOR_KEYS)
    options = {
        key: value for key, value in p.get_keywords(context).items() if key in ANALYSIS_OPTIONS
    }
    matcher = Matcher(results, top, against, proportions, by, tracing, **options)
    if queries:
        requests = list(matcher.resolve_queries(queries))
    else:
        log.info("Matching %s", matcher.get_coverage(source))
    answers = map(matcher.answer_query, requests if queries else matcher.list_queries(source))
    if as_json:
        for answer in answers:
            print(answer.model_dump_json())
    elif as_csv:
        match_view.show_csv(answers)
    else:
        match_view.show_answers(answers, matcher.search.coverage, matcher.by_watermark)
    if plot:
        matcher.plot_match(requests[0], plot_rank, plot)
        log.info("Drawn in %s", plot)
