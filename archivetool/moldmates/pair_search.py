"""Find the pairs of an index that may be moldmates, in time linear in the sheets of one mould."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archivetool.moldmates.evidence import QueryScorer
from archivetool.moldmates.index_reader import IndexReader
from archivetool.moldmates.likelihood import estimate_max_scores
from archivetool.moldmates.mark_evidence import MarkPair
from archivetool.moldmates.pair_screening import LineScreen, WireScreen
from archivetool.moldmates.search import Search
from archivetool.moldmates.wire_matching import compute_wire_p_value
from archivetool.progress import track_progress

BLOCK_SIZE = 64
EXHAUSTIVE_COUNT = 100
"""Up to this many sheets, every pair gets the full likelihood ratio."""
FINGERPRINT_BUDGET, FINGERPRINT_COUNT_RANGE = 540_000, (20, 400)
"""The fingerprint correlations that the sheets of an index share out, and the bounds per sheet."""
MARK_BUDGET, MARK_COUNT_RANGE = 20_000, (4, 40)
LINE_MARGIN = 3.2
"""By how much the full score of the lines may exceed the approximate one."""
NULL_PEAK_Z, SCORE_PER_Z = 3.9, 7.0
"""A fingerprint's score is taken to be at most this slope times its z-score above that peak."""
NULL_SAMPLE_COUNT = 1000
MIN_LARGE_MOULD, REPRESENTATIVE_COUNT = 12, 4


class ScoredPair(NamedTuple):
    p_value: float
    score: float
    one: int
    other: int
    marks: MarkPair | None = None


def select_discoveries(
    pairs: Sequence[ScoredPair], pair_count: int, rate: float
) -> list[ScoredPair]:
    """Apply Benjamini and Hochberg's step-up rule over `pair_count` pairs, compared or not."""
    ranked = sorted(pairs, key=lambda pair: (pair.p_value, -pair.score))
    passing = [n for n, pair in enumerate(ranked, 1) if pair.p_value <= rate * n / pair_count]
    return ranked[: max(passing, default=0)]


class PairSearch:
    """Searches for each sheet among those that have not been searched for yet.

    When a sheet has many mates, a few of them represent the mould. Sheets that are linked to half
    of those representatives become `followers`, and are compared with nothing else.
    """

    def __init__(
        self, index: IndexReader, selected: np.ndarray, min_score: float, rate: float
    ) -> None:
        self.index, self.search, self.min_score, self.rate = (
            index,
            Search(index, selected),
            min_score,
            rate,
        )
        self.pair_count = math.comb(int(selected.sum()), 2)
        can_pass = estimate_max_scores(index.patterns, index.population) >= min_score
        can_pass |= index.with_fingerprint | index.with_watermark | index.patterns.tilts.any(axis=1)
        self.pending = selected & can_pass
        self._lines = LineScreen(index, np.flatnonzero(self.pending))
        self.rows = self._lines.rows
        self._wires = WireScreen(index, self.rows) if index.with_fingerprint.any() else None
        self._positions = np.zeros(len(index), np.intp)
        self._positions[self.rows] = np.arange(len(self.rows))
        self._fingerprint_count, self._mark_count = (
            int(np.clip(budget // max(np.count_nonzero(selected & mask), 1), *bounds))
            for mask, budget, bounds in (
                (index.with_fingerprint, FINGERPRINT_BUDGET, FINGERPRINT_COUNT_RANGE),
                (index.with_watermark, MARK_BUDGET, MARK_COUNT_RANGE),
            )
        )
        self.pairs: list[ScoredPair] = []
        self.followers: set[int] = set()
        self.compared_count = 0

    def run(self) -> None:
        with track_progress("sheets") as report_progress:
            for start in range(0, len(self.rows), BLOCK_SIZE):
                block = np.arange(start, min(start + BLOCK_SIZE, len(self.rows)))
                if len(block := block[self.pending[self.rows[block]]]):
                    neighbours = self._lines.find_neighbours(block, self.pending[self.rows])
                    scores = self._lines.score(block, neighbours)
                    for row, row_scores in zip(self.rows[block].tolist(), scores, strict=True):
                        if self.pending[row]:
                            pairs = self._search_row(row, neighbours, row_scores)
                            if len(pairs) >= MIN_LARGE_MOULD:
                                pairs = self._represent_mould(row, pairs)
                            self.pairs += pairs
                report_progress(min(start + BLOCK_SIZE, len(self.rows)), len(self.rows))

    def _represent_mould(self, leader: int, first_pairs: list[ScoredPair]) -> list[ScoredPair]:
        """Search for `leader` and a few of its mates without limits, and retire their followers."""
        row, pairs = leader, []
        for _ in range(REPRESENTATIVE_COUNT):
            position = self._positions[[row]]
            neighbours = self._lines.find_neighbours(position, self.pending[self.rows])
            scores = self._lines.score(position, neighbours)[0]
            pairs += self._search_row(row, neighbours, scores, is_limited=False)
            # The best mate has the clearest fingerprint, and so links to the most sheets.
            mates = [pair for pair in pairs + first_pairs if self.pending[pair.other]]
            row = max(mates, key=lambda pair: pair.score).other
        links = select_discoveries(pairs, self.pair_count, self.rate)
        for row, count in Counter(link.other for link in links).items():
            if self.pending[row] and 2 * count >= REPRESENTATIVE_COUNT:
                self.pending[row] = False
                self.followers.add(row)
        return pairs

    def _search_row(
        self, row: int, neighbours: np.ndarray, scores: np.ndarray, *, is_limited: bool = True
    ) -> list[ScoredPair]:
        """Return the pairs of `row` that reach `min_score`, best first, and mark it as searched.

        `scores` are the approximate ones of the positions `neighbours`.
        """
        index, self.pending[row] = self.index, False
        is_pending = self.pending[self.rows[neighbours]]
        neighbours, scores = neighbours[is_pending], scores[is_pending]
        if len(self.rows) <= EXHAUSTIVE_COUNT:
            rows = np.flatnonzero(self.pending)
        else:
            rows = self._screen(row, neighbours, scores, is_limited)
        if not len(rows) and not index.with_watermark[row]:
            return []
        scorer = QueryScorer(index.get_sheet(row), index, index.patterns.take([row]))
        mark_rows = rows[:0]
        if index.with_watermark[row]:
            # Sheets with chain lines come from the screen, which is quicker than the descriptors.
            allowed = self.pending & ~(index.with_lines & scorer.has_lines)
            if (allowed & index.with_watermark).any():
                mark_rows = scorer.shortlist_marks(allowed, self._mark_count)
        rows = np.union1d(rows[index.with_lines[rows] & scorer.has_lines], mark_rows)
        mark_count = self._mark_count + MIN_LARGE_MOULD if is_limited else len(rows)
        ranked = scorer.rank(rows, scorer.score_lines(rows), mark_count, mark_rows)
        self.compared_count += len(rows)
        null, pairs = None, []
        for other, score in zip(ranked.rows.tolist(), ranked.totals.tolist(), strict=True):
            if score < self.min_score:
                break
            if scorer.has_lines and index.with_lines[other]:
                null = null or self.search.build_null_distribution(scorer, NULL_SAMPLE_COUNT)
                p_value = null.compute_p_value(score)
            else:
                p_value = float(compute_wire_p_value(np.array(score)))
            evidence = scorer.mark_evidence.get(other)
            pairs.append(ScoredPair(p_value, score, row, other, evidence and evidence.pair))
        return pairs

    def _screen(
        self, row: int, neighbours: np.ndarray, scores: np.ndarray, is_limited: bool
    ) -> np.ndarray:
        """Return the rows whose approximate evidence may reach `min_score`."""
        index, position = self.index, self._positions[row]
        selected = [neighbours[scores + LINE_MARGIN >= self.min_score]]

        def select_best(mask: np.ndarray, count: int) -> np.ndarray:
            indices = np.flatnonzero(mask)
            if len(indices) <= count:
                return indices
            return indices[np.argpartition(scores[indices], -count)[-count:]]

        if index.with_watermark[row]:
            has_mark = index.with_watermark[self.rows[neighbours]] & (scores > 0)
            selected.append(neighbours[select_best(has_mark, self._mark_count)])
        if self._wires and index.with_fingerprint[row]:
            count = self._fingerprint_count if is_limited else len(self.rows)
            best = select_best(self._wires.has_fingerprint[neighbours], count)
            seeded = index.seeds.find_candidates(index.get_wires(row), self.pending, count)
            candidates = np.concatenate([neighbours[best], self._positions[seeded]])
            z_scores = self._wires.compute_z_scores(position, candidates)
            bounds = LINE_MARGIN + SCORE_PER_Z * (z_scores - NULL_PEAK_Z)
            bounds[: len(best)] += scores[best]
            selected.append(candidates[bounds >= self.min_score])
        return self.rows[np.unique(np.concatenate(selected))]
