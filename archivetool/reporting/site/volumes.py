"""A page for each volume whose leaves show its paper stocks."""

from collections.abc import Iterable, Mapping

from archivetool.records.stocks import Volume
from archivetool.reporting.site.lists import Card
from archivetool.reporting.site.pages import Site, get_page_key
from archivetool.stocks.pages import VolumePages
from archivetool.stocks.volumes import analyse_volume

MAX_PAGE_COUNT = 5000
"""A directory with more images is a collection, not a volume."""
STOCK_COLOURS = ("#56a0d3", "#e6a532", "#4fb08f", "#cc8fb4", "#b5b04a", "#9c8fd0")


def write_volumes(site: Site, volumes: Iterable[VolumePages], cards: Mapping[str, Card]) -> None:
    """Write the list of volumes, and a page for each of `volumes` that has a run of one paper."""
    entries = []
    for volume in (
        analyse_volume(pages) for pages in volumes if 1 < len(pages.pages) <= MAX_PAGE_COUNT
    ):
        if volume.runs:
            path, colours = f"volumes/{get_page_key(volume.id)}.html", _assign_colours(volume)
            site.write_page(path, "volume.html", volume=volume, colours=colours, cards=cards)
            entries.append((volume, path, colours))
    site.write_page("volumes.html", "volumes.html", entries=entries)


def _assign_colours(volume: Volume) -> dict[str, str]:
    stocks = dict.fromkeys(run.stock for run in volume.runs)
    return {stock: STOCK_COLOURS[index % len(STOCK_COLOURS)] for index, stock in enumerate(stocks)}
