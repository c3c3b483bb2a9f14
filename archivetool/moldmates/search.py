"""Rank the index against one sheet by all the evidence, and estimate each match's significance."""

import bisect
import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from archivetool.moldmates.alignment import MIN_MOTIF_SCORE, align_sheet
from archivetool.moldmates.evidence import QueryScorer, RankedScores
from archivetool.moldmates.index_reader import IndexReader
from archivetool.moldmates.leaves import LeafView
from archivetool.moldmates.likelihood import average_directions
from archivetool.moldmates.mark_evidence import MarkPair
from archivetool.moldmates.sheets import Sheet
from archivetool.moldmates.significance import NullDistribution
from archivetool.moldmates.views import LeafSide, SameLeaf, compare_views
from archivetool.moldmates.wire_matching import compute_wire_p_value
from archivetool.records.moldmates import Alignment, Answer, Match

MAX_CANDIDATE_EXPECTED_COUNT = 0.01
MIN_CANDIDATE_SCORE = 4.6
"""A candidate is expected by chance at most once in 100 searches, and is 100 times as likely
from one mould as from two. The second matters in a small index, where anything is rare."""
MAX_TWIN_SCORE = 3.0
"""Under this score, one motif is over twice as probable from a twin as from the same mould."""
NULL_SAMPLE_COUNT = 3000
MAX_VIEW_COMPARISONS = 10
"""This many of the best matches are checked for being the query's own leaf, as are this many more
candidates by their formation's signature."""


class SearchLimits(NamedTuple):
    """How many sheets reach each stage. A smaller index is searched exhaustively."""

    line_count: int = 3000
    fingerprint_count: int = 400
    """The best sheets by their lines, whose fingerprints are compared."""
    seed_count: int = 100
    mark_count: int = 60
    """The best sheets by lines and fingerprints whose watermarks are aligned, and as many by the
    descriptors of their watermarks."""


class Query(NamedTuple):
    sheet: Sheet
    row: int | None = None
    """None for a file that is not in the index."""
    view: LeafView | None = None
    """The leaf of that file."""


class Search:
    """Searches the rows of `index` that `among` selects."""

    def __init__(self, index: IndexReader, among: np.ndarray | None = None) -> None:
        among = index.get_collection_mask(None) if among is None else among
        self.index, self.coverage = index, index.get_coverage(among)
        self.allowed = self._select_rows(among)
        representatives = np.full(len(index), -1, np.int32)
        for rows in map(np.flatnonzero, (self.allowed, self.allowed & index.with_lines)):
            representatives[index.identity[rows]] = rows
        self._distinct = np.zeros(len(index), bool)
        self._distinct[representatives[representatives >= 0]] = True
        self._distinct_with_lines = np.flatnonzero(self._distinct & index.with_lines)

    def _select_rows(self, among: np.ndarray) -> np.ndarray:
        return among & (self.index.with_lines | self.index.with_watermark) & ~self.index.is_tracing

    def answer_query(self, query: Query, top: int = 10) -> Answer:
        index, sheet = self.index, query.sheet
        scorer, (allowed, identity) = QueryScorer(sheet, index), self._exclude_query(query)
        allowed &= index.with_lines & scorer.has_lines | index.with_watermark & bool(
            len(sheet.marks)
        )
        others = allowed & self._distinct & (index.identity != identity)
        if not allowed.any():
            return self._build_answer(sheet, [], 0, 0)
        scores = self.score(
            scorer, allowed, SearchLimits(*(max(n, 2 * top) for n in SearchLimits()))
        )
        estimate_count = self._build_count_estimator(scorer, others)
        passing_count = bisect.bisect(
            scores.totals,
            False,
            key=lambda score: (
                score < MIN_CANDIDATE_SCORE or estimate_count(score) > MAX_CANDIDATE_EXPECTED_COUNT
            ),
        )
        pairs = {row: evidence.pair for row, evidence in scorer.mark_evidence.items()}
        views = self._find_same_leaves(query, scores.rows, top, passing_count, pairs)
        own_identities = {identity, *index.identity[list(views)].tolist()}
        matches = []
        for row, total, line_score, paper_score in zip(
            *(v[:top].tolist() for v in scores), strict=True
        ):
            placement = views[row].placement if row in views else None
            match = self._build_match(
                sheet, row, align_sheet(scorer, row, placement), total, estimate_count(total)
            )
            set_same_sheet(match, index.identity[row] in own_identities, views.get(row))
            if row in scorer.wire_scores:
                match.fingerprint_score = round(paper_score - line_score, 3)
            if match.watermark:
                match.watermark_score = round(total - paper_score, 3)
                match.twin_mould = not match.same_sheet and is_twin_mould(match)
            matches.append(match)
        candidates = set(index.identity[scores.rows[:passing_count]].tolist()) - own_identities
        other_count = np.count_nonzero(others & ~np.isin(index.identity, list(own_identities)))
        return self._build_answer(sheet, matches, len(candidates), other_count)

    def score(self, scorer: QueryScorer, allowed: np.ndarray, limits: SearchLimits) -> RankedScores:
        """Score the shortlists from the lines, the fingerprint's seeds and the watermarks."""
        index, sheet = self.index, scorer.sheet
        mark_rows = scorer.shortlist_marks(allowed, limits.mark_count)
        rows = required_rows = mark_rows
        if len(sheet.wires):
            seeded_rows = index.seeds.find_candidates(sheet.wires, allowed, limits.seed_count)
            rows = required_rows = np.union1d(rows, seeded_rows)
        if scorer.has_lines:
            line_rows = index.prefilter.select_shortlist(
                scorer.patterns, allowed & index.with_lines, index.population, limits.line_count
            )
            rows = np.union1d(rows, line_rows)
        line_scores, kept = scorer.score_lines(rows), np.ones(len(rows), bool)
        if len(sheet.wires):
            order = np.argsort(-average_directions(line_scores), kind="stable")
            kept[order[index.with_fingerprint[rows[order]]][limits.fingerprint_count :]] = False
            kept |= np.isin(rows, required_rows)
        return scorer.rank(rows[kept], line_scores[:, kept], limits.mark_count, mark_rows)

    def build_null_distribution(self, scorer: QueryScorer, sample_count: int) -> NullDistribution:
        index, sheet, rng = self.index, scorer.sheet, np.random.default_rng(0)
        rows = rng.choice(self._distinct_with_lines, sample_count)
        has_more_evidence = index.with_fingerprint[rows] & bool(len(sheet.wires))
        has_more_evidence |= index.with_watermark[rows] & bool(len(sheet.marks))
        templates = index.patterns.take(rows)
        return NullDistribution(
            scorer.patterns, templates, has_more_evidence, index.population, rng
        )

    def _build_count_estimator(
        self, scorer: QueryScorer, others: np.ndarray
    ) -> Callable[[float], float]:
        """Return a function from a score to the number of `others` that reach it by chance."""
        line_count = np.count_nonzero(others & self.index.with_lines) * scorer.has_lines
        mark_count = max(np.count_nonzero(others), 1) - line_count
        null = self.build_null_distribution(scorer, NULL_SAMPLE_COUNT) if line_count else None
        return lambda score: (
            (null.compute_p_value(score) * line_count if null else 0)
            + float(compute_wire_p_value(np.array(score))) * mark_count
        )

    def _exclude_query(self, query: Query) -> tuple[np.ndarray, int]:
        """Return the rows to search, and the identity of the query's own sheet or -1."""
        allowed, row = self.allowed.copy(), query.row
        if row is None:
            row = self.index.find_row_by_content(query.sheet.content)
        else:
            allowed[row] = False
        return allowed, -1 if row is None else int(self.index.identity[row])

    def _find_same_leaves(
        self,
        query: Query,
        rows: np.ndarray,
        top: int,
        passing_count: int,
        pairs: dict[int, MarkPair],
    ) -> dict[int, SameLeaf]:
        """Return those of the ranked `rows` that show the query's own leaf."""
        index = self.index
        view = query.view if query.row is None else index.load_view(query.row)
        if not view or not (formation := view.formation_map):
            return {}

        def compare_signatures(row: int) -> float:
            other = index.load_view(row)
            if not other or not other.formation_map:
                return -1
            return float(formation.signature @ other.formation_map.signature)

        rows, same_leaves = rows[~index.is_tracing[rows]], {}
        count = min(top, MAX_VIEW_COMPARISONS)
        further_rows = rows[count : max(top, passing_count)].tolist()
        further_rows.sort(key=compare_signatures, reverse=True)
        for row in rows[:count].tolist() + further_rows[:MAX_VIEW_COMPARISONS]:
            if other := index.load_view(row):
                sides = LeafSide(query.sheet, view), LeafSide(index.get_sheet(row), other)
                if same_leaf := compare_views(*sides, pairs.get(row)):
                    same_leaves[row] = same_leaf
        return same_leaves

    def _build_match(
        self, sheet: Sheet, row: int, alignment: Alignment, score: float, expected_count: float
    ) -> Match:
        candidate = self.index.get_sheet(row)
        return Match(
            id=candidate.id,
            leaf=candidate.leaf or None,
            score=round(score, 3),
            expected_by_chance=float(f"{expected_count:.3g}"),
            same_sheet=False,
            by_proportions=not (sheet.has_scale and candidate.has_scale),
            fingerprint_score=None,
            needs_review=candidate.needs_review,
            missing=candidate.missing,
            is_tracing=candidate.is_tracing,
            metadata=json.loads(candidate.metadata or "{}"),
            **dict(alignment),
        )

    def _build_answer(
        self, sheet: Sheet, matches: list[Match], candidate_count: int, other_count: int
    ) -> Answer:
        verdict, message = self._describe_result(sheet, matches, candidate_count, other_count)
        return Answer(
            query=sheet.id,
            leaf=sheet.leaf or None,
            matches=matches,
            verdict=verdict,
            message=message,
            needs_review=sheet.needs_review,
            missing=sheet.missing,
            coverage=self.coverage,
        )

    def _describe_result(
        self, sheet: Sheet, matches: list[Match], candidate_count: int, other_count: int
    ) -> tuple[str, str]:
        if not len(sheet.intervals) and not len(sheet.marks):
            return "no_lines", "It has no usable chain lines or watermark, so it cannot be matched."
        verdict = "candidates" if candidate_count else "no_match"
        if candidate_count:
            best = next((match.watermark for match in matches if not match.same_sheet), None)
            message = (
                f"{candidate_count} of {other_count} sheet(s) match better than chance explains. "
            )
            if best and best.motif_score >= MIN_MOTIF_SCORE:
                message += "The best one has the same watermark."
            else:
                message += "Compare the watermarks, as twin moulds look alike."
        elif other_count:
            message = (
                f"No moldmate found: chance explains the best of {other_count} other sheet(s)."
            )
        else:
            message = "No other sheet with chain lines or a watermark was there to compare."
        if twin_count := sum(match.twin_mould for match in matches):
            message += (
                f" {twin_count} sheet(s) have the same motif in another place or shape, and are"
                " from a twin mould."
            )
        return verdict, message


def is_twin_mould(match: Match) -> bool:
    """Return whether the motif matches, but the evidence is likelier for a twin than for a mate."""
    if not match.watermark or match.watermark.relation == "unmatched":
        return False
    return match.score < (
        MIN_CANDIDATE_SCORE if match.watermark.relation == "twin" else MAX_TWIN_SCORE
    )


def set_same_sheet(match: Match, is_same: bool, same_leaf: SameLeaf | None) -> None:
    match.same_sheet = is_same
    match.formation_correlation = round(same_leaf.correlation, 3) if same_leaf else None
