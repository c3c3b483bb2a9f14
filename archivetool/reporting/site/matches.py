"""Each sheet's nearest matches, and the page on which they are compared with it."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from archivetool.imaging.polylines import decode_path, encode_path
from archivetool.moldmates.index_reader import IndexReader
from archivetool.moldmates.leaves import MASKED_WIRE_CONFIDENCE, LeafView
from archivetool.moldmates.sheets import Sheet
from archivetool.records.moldmates import Answer, Grouping, Match
from archivetool.records.sidecar import Sidecar
from archivetool.reporting import match_wording
from archivetool.reporting.aligned_papers import fit_canvas
from archivetool.reporting.site.pages import Site, get_page_key
from archivetool.reporting.summary_fields import get_title

MAX_LISTED_MATCHES = 5


class Matches(NamedTuple):
    """The results of searching a collection for each of its sheets."""

    reader: IndexReader
    answers: Mapping[str, Sequence[Answer]]
    """An answer for each leaf, by object id. A large collection has them for grouped sheets."""


class MatchLink(NamedTuple):
    title: str
    url: str
    """The comparison, relative to the report."""
    verdict: str
    score: float
    is_candidate: bool
    other_views: list[str]
    """The titles of further images of the same leaf."""
    has_same_motif: bool


class LeafMatches(NamedTuple):
    leaf: int | None
    own_views: list[MatchLink]
    neighbours: list[MatchLink]


class MatchSummary(NamedTuple):
    """What an object's page says of its matches: `leaves`, or else the `reason` for none."""

    leaves: list[LeafMatches]
    reason: str = ""


class _Side(NamedTuple):
    """A sheet as the comparison page draws it. Paths are in pixels of its full-size image."""

    sheet: Sheet
    title: str
    view: LeafView | None
    paper_url: str | None = None
    line_path: str = ""
    wire_path: str = ""


def get_comparison_path(object_id: str, leaf: int | None) -> str:
    key = get_page_key(object_id)
    return f"matches/{key[:2]}/{key}-{leaf or 0}.html"


class MatchPages:
    """Writes the comparison pages, from `matches` without the objects in `excluded_ids`."""

    def __init__(
        self,
        site: Site,
        matches: Matches | None,
        grouping: Grouping | None,
        excluded_ids: Container[str],
    ) -> None:
        self._site, self._matches, self._excluded_ids = site, matches, excluded_ids
        view_sets = grouping.same_sheets if grouping else []
        self._first_views = {object_id: views[0] for views in view_sets for object_id in views}

    def write_pages(self, sidecar: Sidecar) -> MatchSummary | None:
        """Write the page of each leaf of `sidecar`, and return the links to them."""
        if not (sidecar.chain_lines or sidecar.watermarks):
            return None
        if not self._matches:
            return MatchSummary(
                [], "This report was made with --no-groups, which skips the search."
            )
        index, answers = self._matches.reader, self._matches.answers.get(sidecar.id, ())
        if leaves := [leaf for answer in answers if (leaf := self._write_leaf(index, answer))]:
            return MatchSummary(leaves)
        if answers:
            return MatchSummary([], "No other sheet has evidence of the same kind.")
        if any(
            index.with_lines[row] or index.with_watermark[row]
            for row in index.find_rows(sidecar.id)
        ):
            return MatchSummary(
                [], "The collection is too large to search for each sheet. Use the match command."
            )
        return MatchSummary([], "It has no chain intervals or watermark by which to match it.")

    def _write_leaf(self, index: IndexReader, answer: Answer) -> LeafMatches | None:
        path = get_comparison_path(answer.query, answer.leaf)
        query = _load_side(self._site, index, answer.query, answer.leaf)
        links: dict[int, MatchLink] = {}
        comparisons: list[dict[str, object]] = []
        summary = LeafMatches(answer.leaf, [], [])
        for match in (match for match in answer.matches if match.id not in self._excluded_ids):
            side = _load_side(self._site, index, match.id, match.leaf)
            first_view = match.id if match.leaf else self._first_views.get(match.id, match.id)
            identity = index.identity[_find_row(index, first_view, match.leaf)]
            target = summary.own_views if match.same_sheet else summary.neighbours
            if not match.same_sheet and identity in links:
                links[identity].other_views.append(side.title)
            elif len(target) < MAX_LISTED_MATCHES:
                url = f"{path}#match-{len(comparisons) + 1}"
                link = links[identity] = _create_link(match, side.title, url)
                target.append(link)
                comparisons.append(_describe_comparison(query, side, match) | {"link": link})
        if not comparisons:
            return None
        self._site.write_page(path, "comparison.html", query=query, comparisons=comparisons)
        return summary


def _create_link(match: Match, title: str, url: str) -> MatchLink:
    has_same_motif = bool(match.watermark and match.watermark.relation != "unmatched")
    verdict, is_candidate = match_wording.describe_verdict(match), match_wording.is_candidate(match)
    return MatchLink(title, url, verdict, match.score, is_candidate, [], has_same_motif)


def _find_row(index: IndexReader, object_id: str, leaf: int | None) -> int:
    rows = index.find_rows(object_id)
    return next((row for row in rows if index.get_leaf(row) == leaf), rows[0])


def _load_side(site: Site, index: IndexReader, object_id: str, leaf: int | None) -> _Side:
    row, suffix = _find_row(index, object_id, leaf), f", leaf {leaf}" if leaf else ""
    sheet = index.get_sheet(row)
    if not (view := index.load_view(row)):
        return _Side(sheet, object_id, None)
    wires = [
        wire
        for mark in view.marks
        for wire, confidence in zip(decode_path(mark.wires), mark.wire_confidences, strict=True)
        if confidence >= MASKED_WIRE_CONFIDENCE
    ]
    paper = view.sidecar.chain_lines and view.sidecar.chain_lines.paper
    return _Side(
        sheet,
        get_title(view.sidecar) + suffix,
        view,
        site.get_sidecar_url(object_id, paper) if paper else None,
        encode_path(view.lines),
        encode_path(wires),
    )


def _describe_comparison(query: _Side, side: _Side, match: Match) -> dict[str, object]:
    size, matrices = _align_sides(query.view, side.view, match)
    return {
        "match": match,
        "side": side,
        "size": size,
        "transforms": [
            " ".join(f"{value:.6g}" for value in matrix.T.ravel()) for matrix in matrices
        ],
        "score_text": match_wording.describe_score(match),
        "flip_text": match_wording.describe_flip(match),
        "evidence": match_wording.list_evidence(match, query.sheet, side.sheet),
        "intervals": pair_intervals(query.sheet, side.sheet, match),
    }


def _align_sides(
    query: LeafView | None, candidate: LeafView | None, match: Match
) -> tuple[tuple[int, int] | None, list[np.ndarray]]:
    """Return the size of a canvas and both images' matrices, or no size if nothing aligns them."""
    if query and candidate and query.lines and candidate.lines:
        return fit_canvas(query, [(candidate, match)])
    if query and candidate and match.watermark:
        source = query.sidecar.source
        return (source.width, source.height), [np.eye(3)[:2], np.array(match.watermark.matrix)]
    return None, []


def pair_intervals(query: Sheet, candidate: Sheet, match: Match) -> list[dict[str, object]]:
    """Return each shared interval: its line numbers and its length on both sheets.

    Lengths are in millimetres or, if `match.by_proportions`, in per cent of the mean interval.
    """
    if len(match.line_pairs) < 2:
        return []
    numbers, lengths = np.transpose(match.line_pairs), []
    for sheet, line_numbers in zip((query, candidate), numbers, strict=True):
        positions = np.concatenate([[0], sheet.intervals.cumsum()])
        intervals = np.abs(np.diff(positions[line_numbers - sheet.first_line - 1]))
        lengths.append(100 * intervals / intervals.mean() if match.by_proportions else intervals)
    return [
        {
            "lines": [f"{side[column]}\N{EN DASH}{side[column + 1]}" for side in numbers],
            "lengths": [round(float(side[column]), 1) for side in lengths],
        }
        for column in range(len(match.line_pairs) - 1)
    ]
