"""The gallery and the review queue: one data table each, which a script filters and paginates."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from archivetool.records.sidecar import Sidecar
from archivetool.reporting.site.pages import Site, get_page_key, hide_paths
from archivetool.reporting.summary_fields import (
    escape_control_characters,
    get_laid_per_20mm,
    get_median_interval_mm,
    get_title,
    list_review_notes,
)

if TYPE_CHECKING:
    from archivetool.batch.summary import ObjectFailure

FILTER_LABELS = {
    "lines": "With chain lines",
    "no-lines": "With no chain lines",
    "no-scale": "With lines but no scale",
    "grouped": "In a moldmate group",
    "corrected": "Corrected",
    "watermarks": "With a watermark",
    "ornaments": "With ornaments",
    "layers": "Cubes",
    "review": "To review",
}
FILTER_BITS = {filter_name: 1 << index for index, filter_name in enumerate(FILTER_LABELS)}
DIGITS = re.compile(r"\d+")


class Card(NamedTuple):
    id: str
    title: str
    thumbnail: str
    search_text: str = ""
    """Searchable text besides the id and the title."""
    line_count: int | None = None
    spacing_mm: float | None = None
    laid_per_20mm: float | None = None
    filter_bits: int = 0
    scale_from: str | None = None
    review_notes: tuple[tuple[str, str], ...] = ()
    sort_key: str = ""

    def matches_filter(self, filter_name: str) -> bool:
        return bool(self.filter_bits & FILTER_BITS[filter_name])


def build_card(site: Site, sidecar: Sidecar, group: int | None) -> Card:
    record, segmentation, layers = sidecar.chain_lines, sidecar.segmentation, sidecar.layers
    notes, origin = list_review_notes(sidecar), sidecar.source.iiif
    filter_values = {
        "lines": record and record.lines,
        "no-lines": record and not record.lines,
        "no-scale": record and record.lines and not sidecar.source.px_per_mm,
        "grouped": group,
        "corrected": record and record.corrected,
        "watermarks": sidecar.watermarks and sidecar.watermarks.marks,
        "ornaments": segmentation and segmentation.ornaments,
        "layers": layers,
        "review": notes,
    }
    thumbnail_candidates = (
        sidecar.photograph and sidecar.photograph.thumbnail,
        layers and (layers.true_colour or layers.false_colour or layers.preview),
        segmentation and segmentation.preview,
        record and record.preview,
    )
    thumbnail = next(filter(None, thumbnail_candidates), None)
    sort_path = sidecar.id
    if origin and origin.canvas_number:  # IIIF ids are hashes, which do not sort by page
        sort_path = f"{sort_path.partition('/')[0]}/{origin.manifest_label}/{origin.canvas_number}"
    return Card(
        sidecar.id,
        get_title(sidecar),
        site.get_sidecar_url(sidecar.id, thumbnail) if thumbnail else "",
        " · ".join(sidecar.metadata.values()),
        len(record.lines) if record else None,
        get_median_interval_mm(sidecar),
        get_laid_per_20mm(sidecar),
        sum(
            FILTER_BITS[filter_name] for filter_name, is_match in filter_values.items() if is_match
        ),
        sidecar.source.scale_from,
        tuple((note.code, hide_paths(note.message)) for note in notes),
        DIGITS.sub(lambda number: number[0].zfill(9), sort_path.casefold()),
    )


def list_filters(names: Iterable[str]) -> list[tuple[str, str, int]]:
    """Return the name, the label and the bit of each of the filters `names`."""
    return [(name, FILTER_LABELS[name], FILTER_BITS[name]) for name in names]


def write_lists(site: Site, cards: Mapping[str, Card], failures: Sequence[ObjectFailure]) -> int:
    """Write the gallery and the review queue, and return the length of the queue."""
    sorted_cards = sorted(cards.values(), key=lambda card: card.sort_key)
    site.write_data("gallery", [serialize_card(card, has_page=True) for card in sorted_cards])
    site.write_page("gallery.html", "gallery.html", filters=list_filters(FILTER_LABELS))
    queue = {card.id: card for card in sorted_cards if card.review_notes}
    for failure in failures:
        card = queue.get(failure.id) or cards.get(failure.id) or Card(failure.id, failure.id, "")
        queue[failure.id] = card._replace(
            review_notes=(*card.review_notes, ("failed", hide_paths(failure.message)))
        )
    reasons = sorted({code for card in queue.values() for code, _ in card.review_notes})
    site.write_data(
        "review",
        [
            [
                *serialize_card(card, card.id in cards),
                [(code, escape_control_characters(message)) for code, message in card.review_notes],
            ]
            for card in queue.values()
        ],
    )
    site.write_page("review.html", "review.html", reasons=reasons)
    return len(queue)


def serialize_card(card: Card, has_page: bool) -> list[object]:
    """Return the fields of `card` in the column order of `lists.js`."""
    texts = map(escape_control_characters, (card.id, card.title, card.search_text))
    numbers = (card.line_count, card.spacing_mm, card.laid_per_20mm, card.filter_bits)
    return [get_page_key(card.id) if has_page else "", *texts, card.thumbnail, *numbers]
