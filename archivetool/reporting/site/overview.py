"""The first page: counts, failures, and the collection's papers on one plot."""

from __future__ import annotations

import io
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape

from archivetool.records.moldmates import Grouping
from archivetool.reporting.site.lists import FILTER_LABELS, Card
from archivetool.reporting.site.objects import SCALE_ORIGINS
from archivetool.reporting.site.pages import Site, get_page_path
from archivetool.reporting.summary_fields import escape_control_characters

if TYPE_CHECKING:
    from archivetool.batch.summary import ObjectFailure, Summary

MAX_SCATTER_POINTS = 2000
"""More points would overlap, so they are plotted as a density."""
MAX_FAILURES = 20
SAMPLE_THUMBNAIL_COUNT = 8
POINT_COLOUR, GROUPED_COLOUR, AXIS_COLOUR = "#27506b", "#c2410c", "#6b655c"
PLOT_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "font.size": 9,
    "axes.edgecolor": AXIS_COLOUR,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def write_overview(
    site: Site,
    cards: Sequence[Card],
    grouping: Grouping | None,
    last_run: Summary | None,
    failures: Sequence[ObjectFailure],
    review_count: int,
) -> None:
    sources: dict[str, Counter[str]] = defaultdict(Counter)
    for card in cards:
        name = card.id.partition("/")[0] if "/" in card.id else "(single files)"
        sources[name].update(["objects", *filter(card.matches_filter, FILTER_LABELS)])
    measured = [card for card in cards if card.spacing_mm]
    thumbnail_cards = [card for card in cards if card.thumbnail]
    site.write_page(
        "index.html",
        "overview.html",
        totals=sum(sources.values(), Counter()),
        sources=sources,
        scales=Counter(SCALE_ORIGINS.get(card.scale_from or "") for card in cards).most_common(),
        grouping=grouping,
        last_run=last_run,
        failures=failures[:MAX_FAILURES],
        failure_count=len(failures),
        review_count=review_count,
        sample_cards=thumbnail_cards[:: max(len(thumbnail_cards) // SAMPLE_THUMBNAIL_COUNT, 1)][
            :SAMPLE_THUMBNAIL_COUNT
        ],
        measured_count=len(measured),
        resolved_count=sum(bool(card.laid_per_20mm) for card in measured),
        is_scatter_plot=len(measured) <= MAX_SCATTER_POINTS,
        plot=_render_scatter_plot(measured) if measured else None,
    )


def _render_scatter_plot(cards: Sequence[Card]) -> Markup:
    """Return an inline SVG of `cards`. Sheets without a laid density get a separate strip."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(PLOT_STYLE):
        figure = Figure((7.4, 3.9), layout="constrained")
        main, strip = figure.subplots(2, sharex=True, height_ratios=(7, 1))
        resolved = [card for card in cards if card.laid_per_20mm]
        unresolved = [card for card in cards if not card.laid_per_20mm]
        if len(cards) > MAX_SCATTER_POINTS:
            if unresolved:
                strip.hist([card.spacing_mm or 0 for card in unresolved], 80, color=POINT_COLOUR)
            if resolved:
                points = zip(
                    *((card.spacing_mm, card.laid_per_20mm) for card in resolved), strict=True
                )
                cells = main.hexbin(*points, gridsize=(60, 20), bins="log", cmap="viridis")
                figure.colorbar(cells, ax=main, label="Sheets", format="%g")
        else:
            for axes, subset in ((main, resolved), (strip, unresolved)):
                axes.scatter(
                    [card.spacing_mm or 0 for card in subset],
                    [card.laid_per_20mm or 0 for card in subset],
                    s=60 if len(cards) < 200 else 16,
                    color=[
                        GROUPED_COLOUR if card.matches_filter("grouped") else POINT_COLOUR
                        for card in subset
                    ],
                    alpha=0.75,
                    linewidths=0,
                ).set_urls([get_page_path(card.id) for card in subset])
                axes.margins(0.12)
        main.grid(color="#e7e2d8", linewidth=0.6)
        main.set(ylabel="Laid lines per 20 mm", axisbelow=True)
        if not resolved:
            main.set_yticks([])
        strip.set(xlabel="Chain spacing (mm)", yticks=[])
        strip.set_ylabel("not\nresolved", rotation=0, ha="right", va="center", color=AXIS_COLOUR)
        text = io.StringIO()
        figure.savefig(text, format="svg", transparent=True, metadata={"Date": None})
    svg = text.getvalue()[text.getvalue().index("<svg") :]
    return Markup(_name_points(svg, cards))


def _name_points(svg: str, cards: Sequence[Card]) -> str:
    """Give each link in `svg` its card's title as a tooltip, and open it in the same tab."""
    titles = {get_page_path(card.id): card.title for card in cards[:MAX_SCATTER_POINTS]}

    def add_title(link: re.Match[str]) -> str:
        title = escape(escape_control_characters(titles[link[1]]))
        return f'<a xlink:href="{link[1]}"><title>{title}</title>'

    return re.sub(r'<a xlink:href="([^"]+)"[^>]*>', add_title, svg)
