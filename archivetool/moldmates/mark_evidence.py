"""What the watermarks of two sheets add to the likelihood ratio of one mould.

Marks of one design are either the same wires or a twin's. The same wires also fix the placement of
the chain lines, and lie at the same distance from them:

    ratio = (same wires * place * lines at that placement + no match * lines at any placement)
            / (1 + TWIN_PRIOR * twin wires * twin place * equal spacing and laid density)
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from archivetool.moldmates.likelihood import MISREAD_PROBABILITY, LineComparison
from archivetool.moldmates.marks.scoring import MarkScores
from archivetool.moldmates.marks.shapes import compute_image_matrix, unpack_points
from archivetool.moldmates.marks.windows import orient_positions
from archivetool.moldmates.placements import Placement, locate_on_slots, match_lines
from archivetool.moldmates.sheets import Sheet

TWIN_PRIOR = 0.02
"""The weight of twins among the sheets of other moulds."""
EXACT_TWIN_PROBABILITY = 0.05
"""That a twin's mark was bent so like the first that only its place differs."""
REMADE_PROBABILITY = 0.002
"""That a mould's mark was bent or sewn on again between two sheets, or is misjudged."""
PLACE_SIGMA, TWIN_PLACE_SIGMA = 0.022, 0.09
"""The error of a mark's distance from the chain lines, in intervals. Half of all twins are sewn
with the second precision at the same place, and the others anywhere."""
PLACE_OUTLIER_PROBABILITY = 0.001
COMPLEMENT_PROBABILITY, UNMATCHED_PROBABILITY, ELSEWHERE_PROBABILITY = 0.7, 0.1, 0.03
"""That sheets of one mould show marks which do not match: as two fragments at the same place
across the lines, as other marks at the same place, and at different places."""
FRAGMENT_MARGIN = 0.15
"""A mark that comes this close to the end of the chain lines, relative to its size, may be cut."""


class MarkPair(NamedTuple):
    """One hypothesis for one mark of each sheet."""

    query_mark: np.ndarray
    candidate_mark: np.ndarray
    scores: MarkScores
    """Each field holds the values of this hypothesis alone."""
    placement: Placement | None = None
    line_distance: float | None = None
    """Between the two sheets' chain lines when the marks coincide, in intervals."""

    @property
    def log_same(self) -> float:
        """The log ratio of the same wires at the same place, against unrelated marks."""
        return float(self.scores.same) + self._score_place(PLACE_SIGMA, PLACE_OUTLIER_PROBABILITY)

    @property
    def log_twin(self) -> float:
        shape = np.logaddexp(self.scores.twin, self.scores.same + math.log(EXACT_TWIN_PROBABILITY))
        return float(shape) + self._score_place(TWIN_PLACE_SIGMA, 0.5)

    def compute_matrix(self) -> np.ndarray:
        """Return the 3 by 3 matrix from the candidate's pixels to the query's."""
        marks = self.query_mark, self.candidate_mark
        return compute_image_matrix(*marks, self.scores.orientations, self.scores.affine)

    def _score_place(self, sigma: float, outlier_probability: float) -> float:
        if self.line_distance is None:
            return 0.0
        density = math.exp(-0.5 * (self.line_distance / sigma) ** 2) / (sigma * math.tau**0.5)
        return math.log((1 - outlier_probability) * density + outlier_probability)


class MarkEvidence(NamedTuple):
    score: float
    """The log likelihood ratio of the pair from all the evidence."""
    pair: MarkPair
    """The most probable hypothesis."""
    is_decisive: bool
    """Whether `pair` explains more of `score` than marks that do not match."""


def list_mark_pairs(query: Sheet, candidate: Sheet, scores: list[MarkScores]) -> list[MarkPair]:
    """`scores` has an element for each mark of `query`, with a row for each of `candidate`."""
    pairs = []
    for (query_mark, table), index in product(
        zip(query.marks, scores, strict=True), range(len(candidate.marks))
    ):
        # Several hypotheses may have converged on one fit, which must count once.
        order = np.argsort(-table.motif[index])
        for hypothesis in order[np.unique(table.orientations[index, order], return_index=True)[1]]:
            pair = MarkPair(query_mark, candidate.marks[index], table.select((index, hypothesis)))
            is_upright = pair.scores.orientations // 2 % 2 == 0
            if is_upright and len(query.intervals) and len(candidate.intervals):
                pair = _place_pair(query, candidate, pair)
            pairs.append(pair)
    return pairs


def _place_pair(query: Sheet, candidate: Sheet, pair: MarkPair) -> MarkPair:
    orientation, (shift, linear, skew) = pair.scores.orientations, pair.scores.affine
    lines = orient_positions(pair.candidate_mark["lines"].astype(np.complex64), orientation)
    placement, distance = match_lines(
        *(query, pair.query_mark["lines"].astype(float)),
        *(candidate, (shift + linear * lines + skew * lines.conj()).real),
        direction=int(orient_positions(np.array(1j), orientation).imag < 0),
        centre=float(np.clip(shift.real, -0.5, 0.5)) / 2,
    )
    return pair._replace(placement=placement, line_distance=distance)


def weigh_marks(
    query: Sheet,
    candidate: Sheet,
    pairs: list[MarkPair],
    lines: tuple[LineComparison, int] | None,
    wire_scores: np.ndarray,
) -> MarkEvidence:
    """Combine the hypotheses in `pairs` with the chain lines and the fingerprints.

    `lines` is a comparison and the candidate's column in it, or None if a sheet has no lines.
    `wire_scores` holds the fingerprints' log ratio in each direction.
    """
    log_lines = np.zeros(len(pairs))
    if lines:
        comparison, column = lines
        ratios = comparison.ratios_with_tilts[:, :, column]
        floor = comparison.disjoint_ratio[column] + MISREAD_PROBABILITY
        weights = weigh_placements(query, candidate, comparison)
        log_base, log_unmatched = (
            np.logaddexp(*(np.log(total + floor) + wire_scores)) - math.log(2)
            for total in (ratios.sum(axis=1), ratios @ weights)
        )
        # A twin has the spacing and laid density of a part of the mould with no line in common.
        log_twin_lines = math.log(max(comparison.level_ratio[column], 1))
        placement_count = 2 * (len(query.intervals) + len(candidate.intervals) - 1)
        for number, pair in enumerate(pairs):
            assert pair.placement
            index, direction = pair.placement.get_index(comparison.shifts), pair.placement.direction
            ratio = 1 if index is None else ratios[direction, index] * placement_count
            log_lines[number] = math.log(ratio + MISREAD_PROBABILITY) + wire_scores[direction]
    else:
        log_base, log_unmatched, log_twin_lines = 0.0, math.log(COMPLEMENT_PROBABILITY), 0.0
    log_same = np.array([pair.log_same for pair in pairs]) + log_lines
    log_matched = np.logaddexp.reduce(log_same)
    log_twin = np.logaddexp.reduce([pair.log_twin for pair in pairs]) + math.log(TWIN_PRIOR)
    log_remade = log_base + math.log(REMADE_PROBABILITY) + log_twin
    log_same_mould = np.logaddexp.reduce([log_matched, log_unmatched, log_remade])
    score = float(log_same_mould - np.logaddexp(0, log_twin + log_twin_lines))
    is_decisive = bool(log_matched > np.logaddexp(log_unmatched, log_remade))
    best = log_same.argmax() if is_decisive else np.argmax([pair.scores.motif for pair in pairs])
    return MarkEvidence(score, pairs[best], is_decisive)


def weigh_placements(query: Sheet, candidate: Sheet, comparison: LineComparison) -> np.ndarray:
    """Return for each placement the probability that one mould shows marks which do not match."""
    query_count = int(comparison.query.interval_counts[0])
    weights = np.zeros(len(comparison.shifts))
    for query_mark, candidate_mark in product(query.marks, candidate.marks):
        query_span, query_view, is_query_cut = _locate_mark(query, query_mark)
        span, view, is_cut = _locate_mark(candidate, candidate_mark)
        span, view = (values + comparison.shifts[:, None] for values in (span, view))
        span, view = (
            np.where(comparison.reverse[:, None], query_count - values[:, ::-1], values)
            for values in (span, view)
        )
        narrower = min(np.ptp(query_span), np.ptp(span[0]))
        coincide = _measure_overlap(query_span, span) > 0.5 * narrower
        is_absent = _measure_overlap(query_span, view) > 0.6 * np.ptp(query_span)
        is_absent |= _measure_overlap(query_view, span) > 0.6 * np.ptp(span[0])
        unmatched = COMPLEMENT_PROBABILITY if is_query_cut and is_cut else UNMATCHED_PROBABILITY
        pair_weights = np.where(coincide, unmatched, np.where(is_absent, ELSEWHERE_PROBABILITY, 1))
        weights = np.maximum(weights, pair_weights)
    return weights


def _locate_mark(sheet: Sheet, mark: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the slot ranges of the mark and of the view, and whether the mark may be cut."""
    positions, (x0, y0, x1, y1) = unpack_points(mark)[0], mark["view"]
    left, right = np.quantile(positions.real, (0.03, 0.97))
    slots = locate_on_slots(sheet, mark["lines"].astype(float), np.array([left, right, x0, x1]))
    margin = min(positions.imag.min() - y0, y1 - positions.imag.max())
    return np.sort(slots[:2]), np.sort(slots[2:]), bool(margin < FRAGMENT_MARGIN)


def _measure_overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.minimum(first[..., 1], second[..., 1]) - np.maximum(first[..., 0], second[..., 0])
