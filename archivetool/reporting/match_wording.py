"""What a match's score, flip and evidence mean, in words for the report and the plot."""

import json
import math
from collections.abc import Mapping
from typing import NamedTuple

from archivetool.moldmates.search import MAX_CANDIDATE_EXPECTED_COUNT, MIN_CANDIDATE_SCORE
from archivetool.moldmates.sheets import Sheet
from archivetool.records.moldmates import Alignment, Match, format_expected_count
from archivetool.records.sidecar import Sidecar
from archivetool.reporting.summary_fields import format_count
from archivetool.tables import normalise_column_name

SHELFMARK_COLUMNS = ("shelfmark", "shelf_mark", "call_number", "inventory_number")
FLIP_NAMES = {
    "none": "as it lies",
    "across": "mirrored across the lines",
    "along": "mirrored along the lines",
    "both": "turned half round",
}
RELATION_NAMES = {
    "same_wires": "the same wires",
    "twin": "the same motif in another shape or place, as on a twin mould",
    "same_motif": "the same motif, of this mould or its twin",
    "unmatched": "another motif",
}
MIN_DECISIVE_SCORE = 1
"""Evidence that changes the odds by less than a factor of e is called inconclusive."""
MAX_PRINTED_ODDS = 1e6
"""Larger ratios rest on the model alone."""


class EvidenceRow(NamedTuple):
    kind: str
    outcome: str
    """agree, disagree, inconclusive or not compared."""
    score: float | None
    detail: str


def get_shelfmark(metadata: Mapping[str, str]) -> str | None:
    values = {normalise_column_name(column): text for column, text in metadata.items()}
    return next(filter(None, map(values.get, SHELFMARK_COLUMNS)), None)


def get_citation(sheet: Sheet, sidecar: Sidecar | None) -> str:
    """Return the shelfmark of `sheet`, else its IIIF title, else its id, with its leaf."""
    metadata = sidecar.metadata if sidecar else json.loads(sheet.metadata or "{}")
    origin = sidecar.source.iiif if sidecar else None
    name = get_shelfmark(metadata) or (origin and origin.title) or sheet.id
    return f"{name}, leaf {sheet.leaf}" if sheet.leaf else name


def is_candidate(match: Match) -> bool:
    return (
        not match.same_sheet
        and match.score >= MIN_CANDIDATE_SCORE
        and match.expected_by_chance <= MAX_CANDIDATE_EXPECTED_COUNT
    )


def describe_verdict(match: Match) -> str:
    if match.same_sheet:
        return "Another view of this leaf"
    if match.twin_mould:
        return "Twin mould"
    return "Candidate moldmate" if is_candidate(match) else "Within chance"


def describe_score(match: Match) -> str:
    odds = math.exp(min(abs(match.score), math.log(2 * MAX_PRINTED_ODDS)))
    factor = "over a million" if odds > MAX_PRINTED_ODDS else f"about {float(f'{odds:.2g}'):,g}"
    origins = ["one mould", "two unrelated moulds"][:: 1 if match.score >= 0 else -1]
    return (
        f"Score {match.score:.1f}: these measurements are {factor} times as likely from "
        f"{origins[0]} as from {origins[1]}. The number of unrelated sheets in this collection "
        f"expected to score as high is {format_expected_count(match.expected_by_chance)}."
    )


def describe_flip(alignment: Alignment) -> str:
    """Return the flip, with its rivals if it is uncertain."""
    name, rivals = FLIP_NAMES[alignment.flip], alignment.other_flips
    if len(rivals) == len(FLIP_NAMES) - 1:
        return f"shown {name}; any other flip fits nearly as well"
    if rivals:
        return (
            f"shown {name}; {' or '.join(map(FLIP_NAMES.__getitem__, rivals))} fits nearly as well"
        )
    return name


def list_evidence(match: Match, query: Sheet, candidate: Sheet) -> list[EvidenceRow]:
    """Return what each kind of evidence adds to the score of `match`; the scores sum to it."""
    line_score = match.score - (match.fingerprint_score or 0) - (match.watermark_score or 0)
    have_lines = len(query.intervals) and len(candidate.intervals)
    wires = "No run of laid wires agrees."
    if match.shared_wires:
        wires = f"{match.shared_wires} wires paired, correlation {match.wire_correlation:.2f}."
    mark = ""
    if alignment := match.watermark:
        mark = f"{RELATION_NAMES[alignment.relation].capitalize()}. "
        mark += f"{alignment.agreement:.0%} of the wires coincide, beyond chance."
    rows = [
        ("Chain lines", "intervals", line_score if have_lines else None, _describe_lines(match)),
        ("Laid wires", "wires", match.fingerprint_score, wires),
        ("Watermarks", "marks", match.watermark_score, mark),
    ]
    return [
        EvidenceRow(kind, _describe_outcome(score), score, detail)
        if score is not None
        else EvidenceRow(kind, "not compared", None, _describe_absence(field, query, candidate))
        for kind, field, score, detail in rows
    ]


def _describe_outcome(score: float) -> str:
    if abs(score) < MIN_DECISIVE_SCORE:
        return "inconclusive"
    return "agree" if score > 0 else "disagree"


def _describe_lines(match: Match) -> str:
    if not match.shared_intervals:
        return "No intervals coincide; the sheets could only be different parts of a mould."
    text = format_count(match.shared_intervals, "shared interval")
    if match.residual_mm is not None:
        text += f", with the lines {match.residual_mm:.2f} mm apart (root mean square)"
    return text + (
        ". Compared by proportions, for lack of a scale." if match.by_proportions else "."
    )


def _describe_absence(field: str, query: Sheet, candidate: Sheet) -> str:
    has_query, has_candidate = (len(getattr(sheet, field)) > 0 for sheet in (query, candidate))
    if has_query:
        return "None were measured on the other sheet."
    return (
        "None were measured on this sheet."
        if has_candidate
        else "None were measured on either sheet."
    )
