"""The gallery of watermarks: one card for each mark, with its tracing and nearest match."""

from collections.abc import Sequence

from archivetool.records.sidecar import Sidecar
from archivetool.records.watermarks import Watermark
from archivetool.reporting.site.lists import Card, list_filters, serialize_card
from archivetool.reporting.site.matches import MatchSummary
from archivetool.reporting.site.pages import Site
from archivetool.reporting.summary_fields import escape_control_characters

MAX_NAMED_MATCHES = 2


def list_watermark_rows(
    site: Site, sidecar: Sidecar, card: Card, matches: MatchSummary | None
) -> list[list[object]]:
    """Return a row of `lists.js` for each mark of `sidecar`, whose object has `card`."""
    titles = [
        link.title
        for leaf in (matches.leaves if matches else ())
        for link in leaf.neighbours
        if link.has_same_motif
    ]
    match_text = "Same motif: " + ", ".join(titles[:MAX_NAMED_MATCHES]) if titles else ""
    if len(titles) > MAX_NAMED_MATCHES:
        match_text += " and others"
    rows = []
    for mark in sidecar.watermarks.marks if sidecar.watermarks else ():
        image_url, tracing_url = (
            site.get_sidecar_url(sidecar.id, name) if name else ""
            for name in (mark.image, mark.tracing)
        )
        details = escape_control_characters(f"{_describe_size(mark)}\n{match_text}".strip())
        row = serialize_card(card._replace(thumbnail=image_url), has_page=True)
        rows.append([*row, [], details, tracing_url])
    return rows


def _describe_size(mark: Watermark) -> str:
    if mark.width_mm is None:
        return f"{mark.height_px:.0f} px high, {mark.width_px:.0f} px wide"
    text = f"{mark.height_mm:.0f} mm high, {mark.width_mm:.0f} mm wide"
    distances = [
        f"{value:.1f}" for value in mark.chain_line_distances_mm or () if value is not None
    ]
    return text + (f"\n{' and '.join(distances)} mm from the chain lines" if distances else "")


def write_watermark_gallery(site: Site, rows: Sequence[list[object]]) -> None:
    site.write_data("watermarks", rows)
    site.write_page(
        "watermarks.html", "watermarks.html", filters=list_filters(("grouped", "review"))
    )
