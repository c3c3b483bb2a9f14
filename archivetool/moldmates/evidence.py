"""Score one query against rows of the index by all the evidence: lines, wires and watermarks."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from archivetool.moldmates.index_reader import IndexReader
from archivetool.moldmates.likelihood import LineComparison, average_directions
from archivetool.moldmates.mark_evidence import MarkEvidence, MarkPair, list_mark_pairs, weigh_marks
from archivetool.moldmates.marks.alignment import MarkQuery
from archivetool.moldmates.marks.scoring import score_marks
from archivetool.moldmates.patterns import Patterns
from archivetool.moldmates.sheets import Sheet
from archivetool.moldmates.wire_matching import WireMatcher

CHUNK_SIZE = 2048


class RankedScores(NamedTuple):
    """Log likelihood ratios, best first."""

    rows: np.ndarray
    totals: np.ndarray
    line_scores: np.ndarray
    paper_scores: np.ndarray
    """From the lines and the fingerprints, without the watermarks."""


class QueryScorer:
    """Caches what is derived from the query, and each pair's fingerprint and watermark evidence."""

    def __init__(self, sheet: Sheet, index: IndexReader, patterns: Patterns | None = None) -> None:
        self.sheet, self.index = sheet, index
        self.patterns = Patterns.build(sheet) if patterns is None else patterns
        self.has_lines = bool(len(sheet.intervals))
        self.wire_scores: dict[int, np.ndarray] = {}
        self.mark_evidence: dict[int, MarkEvidence] = {}

    @cached_property
    def wire_matcher(self) -> WireMatcher:
        return WireMatcher(self.sheet.wires)

    @cached_property
    def mark_queries(self) -> list[MarkQuery]:
        return [MarkQuery(mark) for mark in self.sheet.marks]

    def compare_lines(self, rows: np.ndarray) -> LineComparison:
        return LineComparison(self.patterns, self.index.patterns.take(rows), self.index.population)

    def score_lines(self, rows: np.ndarray) -> np.ndarray:
        """Return log ratios with the axes (direction, row); zero where a sheet has no lines."""
        scores, counts = np.zeros((2, len(rows))), self.index.patterns.interval_counts[rows]
        order = np.argsort(counts, kind="stable")
        order = order[(counts[order] > 0) & self.has_lines]
        for start in range(0, len(order), CHUNK_SIZE):
            chunk = order[start : start + CHUNK_SIZE]
            scores[:, chunk] = self.compare_lines(rows[chunk]).scores_by_direction
        return scores

    def score_wires(self, rows: np.ndarray) -> np.ndarray:
        """Return log ratios with the axes (direction, row); zero without two fingerprints."""
        scores = np.zeros((2, len(rows)))
        if len(self.sheet.wires):
            columns = np.flatnonzero(self.index.with_fingerprint[rows])
            if new_rows := [row for row in rows[columns].tolist() if row not in self.wire_scores]:
                new_scores = self.wire_matcher.score(list(map(self.index.get_wires, new_rows)))
                self.wire_scores |= zip(new_rows, new_scores.T, strict=True)
            for column in columns:
                scores[:, column] = self.wire_scores[rows[column]]
        return scores

    def pair_marks(self, rows: np.ndarray, *, upright: bool = False) -> list[list[MarkPair]]:
        """Return the hypotheses for the marks of each of `rows`, which must all have one."""
        sheets = list(map(self.index.get_sheet, rows))
        if not sheets:
            return []
        marks = np.concatenate([sheet.marks for sheet in sheets])
        tables = [score_marks(query, marks, upright=upright) for query in self.mark_queries]
        ends = np.cumsum([len(sheet.marks) for sheet in sheets])
        return [
            list_mark_pairs(
                self.sheet,
                sheet,
                [table.select(slice(end - len(sheet.marks), end)) for table in tables],
            )
            for sheet, end in zip(sheets, ends, strict=True)
        ]

    def shortlist_marks(self, allowed: np.ndarray, count: int) -> np.ndarray:
        """Return up to `count` `allowed` rows for each mark of the query, by their descriptors."""
        owners, shortlist = self.index.mark_owners, self.index.mark_shortlist
        marks = [shortlist.select(query, allowed[owners], count) for query in self.mark_queries]
        return np.unique(owners[np.concatenate([owners[:0], *marks])])

    def weigh_marks(self, rows: np.ndarray) -> None:
        """Fill `mark_evidence` for those of `rows` that have a mark, if the query has one."""
        rows = rows[self.index.with_watermark[rows] & bool(len(self.sheet.marks))]
        rows = np.setdiff1d(rows, list(self.mark_evidence)).astype(np.intp)
        have_lines = self.index.with_lines[rows] & self.has_lines
        for selected, upright in ((rows[have_lines], True), (rows[~have_lines], False)):
            comparison = self.compare_lines(selected) if upright and len(selected) else None
            wire_scores = self.score_wires(selected)
            for column, pairs in enumerate(self.pair_marks(selected, upright=upright)):
                self.mark_evidence[int(selected[column])] = weigh_marks(
                    self.sheet,
                    self.index.get_sheet(selected[column]),
                    pairs,
                    (comparison, column) if comparison else None,
                    wire_scores[:, column],
                )

    def rank(
        self,
        rows: np.ndarray,
        line_scores: np.ndarray,
        mark_count: int,
        mark_rows: np.ndarray,
    ) -> RankedScores:
        """Add the fingerprints and the watermarks to the `line_scores` of `rows`.

        Watermarks are aligned for `mark_rows` and for the best `mark_count` others. Further rows
        with a mark are dropped, as their scores would not be comparable.
        """
        paper_scores = average_directions(line_scores + self.score_wires(rows))
        totals = paper_scores.copy()
        if len(self.sheet.marks):
            marked = np.flatnonzero(self.index.with_watermark[rows])
            best = marked[np.argsort(-paper_scores[marked], kind="stable")[:mark_count]]
            self.weigh_marks(np.union1d(rows[best], mark_rows))
            for column in marked:
                evidence = self.mark_evidence.get(rows[column])
                totals[column] = evidence.score if evidence else -math.inf
        order = np.argsort(-totals, kind="stable")[: np.isfinite(totals).sum()]
        scores = (rows, totals, average_directions(line_scores), paper_scores)
        return RankedScores(*(values[order] for values in scores))
