"""Rank sheets and tracings by their watermark alone."""

import numpy as np

from archivetool.moldmates.alignment import describe_marks, get_mark_flip
from archivetool.moldmates.evidence import QueryScorer
from archivetool.moldmates.marks.scoring import compute_mark_p_value, estimate_null_shift
from archivetool.moldmates.search import (
    MAX_CANDIDATE_EXPECTED_COUNT,
    MIN_CANDIDATE_SCORE,
    Query,
    Search,
    set_same_sheet,
)
from archivetool.moldmates.sheets import Sheet
from archivetool.records.moldmates import Alignment, Answer, Match

ALIGNED_COUNT = 250
NULL_SAMPLE_COUNT = 40


class MarkSearch(Search):
    def _select_rows(self, among: np.ndarray) -> np.ndarray:
        return among & self.index.with_watermark

    def answer_query(self, query: Query, top: int = 10) -> Answer:
        index, sheet = self.index, query.sheet
        scorer, (allowed, identity) = QueryScorer(sheet, index), self._exclude_query(query)
        if not len(sheet.marks) or not allowed.any():
            return self._build_answer(sheet, [], 0, 0)
        rows = scorer.shortlist_marks(allowed, max(ALIGNED_COUNT, 2 * top))
        sample = rows
        if len(rows) < np.count_nonzero(allowed):
            sample = np.random.default_rng(0).choice(np.flatnonzero(allowed), NULL_SAMPLE_COUNT)
        rows = np.union1d(rows, sample)
        pairs = {
            row: max(hypotheses, key=lambda pair: pair.scores.motif)
            for row, hypotheses in zip(rows.tolist(), scorer.pair_marks(rows), strict=True)
        }
        scores = {row: float(pair.scores.motif) for row, pair in pairs.items()}
        shift = estimate_null_shift(np.array([scores[row] for row in sample.tolist()]))
        others = allowed & self._distinct & (index.identity != identity)
        comparison_count = max(np.count_nonzero(others[index.mark_owners]), 1) * len(sheet.marks)
        counts = {
            row: compute_mark_p_value(scores[row] - shift) * comparison_count for row in scores
        }
        ranked = np.array(sorted(scores, key=lambda row: -scores[row]))
        passing = [
            row
            for row in ranked.tolist()
            if scores[row] >= MIN_CANDIDATE_SCORE and counts[row] <= MAX_CANDIDATE_EXPECTED_COUNT
        ]
        views = self._find_same_leaves(
            query, ranked[: max(top, len(passing))], top, len(passing), pairs
        )
        own_identities, matches = {identity, *index.identity[list(views)].tolist()}, []
        for row in ranked[:top].tolist():
            watermark = describe_marks(sheet, index.get_sheet(row), pairs[row])
            alignment = Alignment(flip=get_mark_flip(pairs[row]), watermark=watermark)
            match = self._build_match(sheet, row, alignment, scores[row], counts[row])
            set_same_sheet(match, index.identity[row] in own_identities, views.get(row))
            match.watermark_score = match.score
            match.twin_mould = watermark.relation == "twin" and not match.same_sheet
            matches.append(match)
        candidates = set(index.identity[passing].tolist()) - own_identities
        other_count = np.count_nonzero(others & ~np.isin(index.identity, list(own_identities)))
        return self._build_answer(sheet, matches, len(candidates), other_count)

    def _describe_result(
        self, sheet: Sheet, matches: list[Match], candidate_count: int, other_count: int
    ) -> tuple[str, str]:
        if not len(sheet.marks):
            return "no_watermark", "It shows no watermark, so it cannot be matched by one."
        if candidate_count:
            message = (
                f"{candidate_count} of {other_count} mark(s) match better than chance explains."
            )
            return "candidates", message
        if other_count:
            return "no_match", f"No mark found: chance explains the best of {other_count} mark(s)."
        return "no_match", "No other watermark or tracing was there to compare."
