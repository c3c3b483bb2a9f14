"""Describe the most probable alignment of one sheet on another, in terms that a user can check."""

import math

import numpy as np

from archivetool.moldmates.evidence import QueryScorer
from archivetool.moldmates.likelihood import MISREAD_PROBABILITY, LineComparison, shift_values
from archivetool.moldmates.mark_evidence import MarkPair, weigh_placements
from archivetool.moldmates.marks.windows import orient_positions
from archivetool.moldmates.patterns import assign_slots
from archivetool.moldmates.placements import Placement
from archivetool.moldmates.sheets import Sheet
from archivetool.moldmates.wire_matching import BLOCK_WIRES
from archivetool.records.moldmates import Alignment, Flip, MarkAlignment

FLIPS: tuple[Flip, ...] = ("none", "across", "along", "both")
MIN_WIRE_PAIRING_SCORE = 2.0
"""The fingerprint score from which wires are paired; lower scores are mostly chance."""
MIN_OVERLAP_ODDS = 0.01
"""Lines are not paired if the odds of sharing any, against sharing none, are below this."""
MIN_OTHER_FLIP_ODDS = 0.1
MIN_MOTIF_SCORE = 4.6
"""From this log likelihood ratio on, two marks are reported as one motif."""
MIN_RELATION_SCORE = 1.0
"""The log ratio by which the same wires or a twin's must lead for the relation to be named."""


def align_sheet(scorer: QueryScorer, row: int, placement: Placement | None = None) -> Alignment:
    """Align `row` to the query of `scorer`, at `placement` if that is known."""
    candidate, rows = scorer.index.get_sheet(row), np.array([row])
    evidence, wire_scores = scorer.mark_evidence.get(row), scorer.score_wires(rows)[:, 0]
    if not (scorer.has_lines and len(candidate.intervals)):
        alignment = Alignment(flip=get_mark_flip(evidence.pair) if evidence else "none")
    else:
        comparison = scorer.compare_lines(rows)
        if not placement and evidence and evidence.is_decisive:
            placement = evidence.pair.placement
        if placement:
            direction = placement.direction
            alignment = _align_lines(comparison, placement, scorer.sheet, candidate)
        else:
            ratios = comparison.ratios_with_tilts[:, :, 0]
            if evidence:
                ratios = ratios * weigh_placements(scorer.sheet, candidate, comparison)
            totals = ratios.sum(axis=1)
            direction = int(
                (
                    np.log(totals + comparison.disjoint_ratio + MISREAD_PROBABILITY) + wire_scores
                ).argmax()
            )
            index = ratios[direction].argmax()
            placement = Placement(direction, comparison.reverse[index], comparison.shifts[index])
            alignment = Alignment(flip=FLIPS[2 * direction])
            if totals[direction] > MIN_OVERLAP_ODDS * comparison.disjoint_ratio[0]:
                alignment = _align_lines(comparison, placement, scorer.sheet, candidate)
            alignment.other_flips = _list_other_flips(
                alignment.flip, comparison, ratios, wire_scores
            )
        if wire_scores[direction] > MIN_WIRE_PAIRING_SCORE:
            wires = scorer.wire_matcher.align(candidate.wires, direction)
            alignment.shared_wires = len(wires.pairs)
            alignment.wire_correlation = round(wires.correlation, 3)
            sampled_pairs = np.vstack([wires.pairs[:-1:BLOCK_WIRES], wires.pairs[-1:]])
            alignment.wire_pairs = sorted(map(tuple, sampled_pairs.tolist()))
    if evidence:
        alignment.watermark = describe_marks(scorer.sheet, candidate, evidence.pair)
    return alignment


def _list_other_flips(
    flip: Flip, comparison: LineComparison, ratios: np.ndarray, wire_scores: np.ndarray
) -> list[Flip]:
    """Return the rivals of `flip`. `ratios` has the axes (direction, placement)."""
    is_reversed = comparison.reverse.astype(bool)
    totals = np.stack([ratios[:, mask].sum(axis=1) for mask in (~is_reversed, is_reversed)], 1)
    unplaced_ratio = (comparison.disjoint_ratio[0] + MISREAD_PROBABILITY) / 2
    scores = dict(
        zip(FLIPS, (np.log(totals + unplaced_ratio) + wire_scores[:, None]).ravel(), strict=True)
    )
    min_score = scores.pop(flip) + math.log(MIN_OTHER_FLIP_ODDS)
    rivals = [other for other, score in scores.items() if score >= min_score]
    return sorted(rivals, key=scores.__getitem__, reverse=True)


def get_mark_flip(pair: MarkPair) -> Flip:
    """Return the flip of the candidate's frame that precedes the quarter turn, if there is one."""
    orientation = pair.scores.orientations - 2 * (pair.scores.orientations // 2 % 2)
    x, y = orient_positions(np.array([1, 1j]), orientation)
    return FLIPS[int(x.real < 0) + 2 * int(y.imag < 0)]


def describe_marks(query: Sheet, candidate: Sheet, pair: MarkPair) -> MarkAlignment:
    scores, lead = pair.scores, pair.log_same - pair.log_twin
    matrix = pair.compute_matrix()
    is_mirrored = bool(np.linalg.det(matrix) < 0)
    x, y = matrix[:2, 0] * (-1 if is_mirrored else 1)
    scaled = [sheet for sheet in (query, candidate) if sheet.has_scale and len(sheet.intervals)]
    distance_mm = None
    if scaled and pair.line_distance is not None:
        distance_mm = round(pair.line_distance * float(np.median(scaled[0].intervals)), 1)
    relation = "same_motif"
    if scores.motif < MIN_MOTIF_SCORE:
        relation = "unmatched"
    elif abs(lead) >= MIN_RELATION_SCORE:
        relation = "same_wires" if lead > 0 else "twin"
    return MarkAlignment(
        relation=relation,
        motif_score=round(float(scores.motif), 3),
        same_wires_score=round(lead, 3),
        agreement=round(float(scores.agreement), 3),
        mirrored=is_mirrored,
        rotation_degrees=round(math.degrees(math.atan2(y, x)), 1) % 360,
        size_ratio=None if np.isnan(scores.size_error) else round(math.exp(scores.size_error), 3),
        chain_line_offset_mm=distance_mm,
        matrix=matrix[:2].round(5).tolist(),
    )


def _align_lines(
    comparison: LineComparison, placement: Placement, query: Sheet, candidate: Sheet
) -> Alignment:
    query_numbers, candidate_numbers = _get_line_numbers(query), _get_line_numbers(candidate)
    direction, reverse, shift = map(int, placement)
    alignment = Alignment(
        flip=FLIPS[reverse + 2 * direction],
        offset=len(query_numbers) - len(candidate_numbers) - shift if reverse else shift,
    )
    if (index := placement.get_index(comparison.shifts)) is None:
        return alignment
    numbers = shift_values(query_numbers, comparison.placements, len(candidate_numbers))[index]
    shared = np.flatnonzero(numbers * candidate_numbers)
    alignment.shared_intervals = max(len(shared) - 1, 0)
    alignment.line_pairs = sorted((int(numbers[i]), int(candidate_numbers[i])) for i in shared)
    spacing, candidate_spacing = comparison.query.spacing[0], comparison.candidates.spacing[0]
    size = math.exp(candidate_spacing - spacing) * (1 + float(comparison.stretch[index, 0]))
    alignment.size_ratio = None if math.isnan(size) else round(size, 4)
    if len(shared) > 2:
        fraction = math.sqrt(comparison.residual[index, 0] / len(shared))
        residual_mm = fraction * math.exp(candidate_spacing if candidate.has_scale else spacing)
        alignment.residual_share = round(fraction, 4)
        alignment.residual_mm = None if math.isnan(residual_mm) else round(residual_mm, 3)
    return alignment


def _get_line_numbers(sheet: Sheet) -> np.ndarray:
    """Return the number on the preview of the line in each slot; zero for a missed line."""
    slots = assign_slots(sheet.intervals)
    numbers = np.zeros(slots.max() + 1, int)
    numbers[slots[slots >= 0]] = np.flatnonzero(slots >= 0) + 1 + sheet.first_line
    return numbers
