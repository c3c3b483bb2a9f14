"""Build the report in one pass over the sidecars, keeping only a `Card` for each in memory."""

from __future__ import annotations

from collections.abc import Container, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from archivetool.progress import track_progress
from archivetool.records.moldmates import Grouping
from archivetool.records.sidecar import Sidecar
from archivetool.reporting.site.groups import get_group_numbers, remove_members, write_groups
from archivetool.reporting.site.lists import Card, build_card, write_lists
from archivetool.reporting.site.matches import Matches, MatchPages
from archivetool.reporting.site.navigation import write_neighbours
from archivetool.reporting.site.objects import write_object_page
from archivetool.reporting.site.overview import write_overview
from archivetool.reporting.site.pages import Site
from archivetool.reporting.site.volumes import write_volumes
from archivetool.reporting.site.watermarks import list_watermark_rows, write_watermark_gallery
from archivetool.stocks.pages import collect_volumes
from archivetool.storage.content_keys import format_content_key
from archivetool.storage.corrections import read_correction_file
from archivetool.storage.result_store import REPORT_DIRECTORY, STATE_DIRECTORY, ResultStore

if TYPE_CHECKING:
    from archivetool.batch.summary import Summary


def build_report(
    store: ResultStore,
    last_run: Summary | None,
    grouping: Grouping | None,
    matches: Matches | None,
    excluded_ids: Container[str],
) -> Path:
    """Write all pages, without the objects in `excluded_ids`, and return the overview's path."""
    site = Site(store)
    grouping = grouping and remove_members(grouping, excluded_ids)
    group_numbers = get_group_numbers(grouping)
    match_pages = MatchPages(site, matches, grouping, excluded_ids)
    cards: dict[str, Card] = {}
    watermark_rows: list[list[object]] = []

    def write_object_pages() -> Iterator[Sidecar]:
        estimated_count = _estimate_sidecar_count(store)
        with track_progress("pages") as show_progress:
            for sidecar in store.iter_sidecars():
                if sidecar.id in excluded_ids or sidecar.source.moved_to:
                    continue
                group, summary = group_numbers.get(sidecar.id), match_pages.write_pages(sidecar)
                write_object_page(site, sidecar, group, summary)
                card = cards[sidecar.id] = build_card(site, sidecar, group)
                watermark_rows.extend(list_watermark_rows(site, sidecar, card, summary))
                show_progress(len(cards), max(len(cards), estimated_count))
                yield sidecar

    write_volumes(site, collect_volumes(write_object_pages()), cards)
    write_watermark_gallery(site, watermark_rows)
    failures = [*last_run.failures, *last_run.known_failures] if last_run else []
    failures = [failure for failure in failures if failure.id not in excluded_ids]
    write_groups(site, grouping, cards)
    review_count = write_lists(
        site, cards, [failure for failure in failures if not failure.analysis]
    )
    write_overview(site, list(cards.values()), grouping, last_run, failures, review_count)
    write_neighbours(site, cards.values())
    corrections = read_correction_file(store).items()
    site.write_data("corrections", {format_content_key(*key): lines for key, lines in corrections})
    site.write_page("edits.html", "edits.html")
    site.remove_outdated_files()
    return site.root / "index.html"


def _estimate_sidecar_count(store: ResultStore) -> int:
    entries = [
        entry
        for entry in store.root.iterdir()
        if entry.name not in (REPORT_DIRECTORY, STATE_DIRECTORY)
    ]
    return sum(
        entry.suffix == ".json" or sum(1 for _ in entry.rglob("*.json")) for entry in entries
    )
