import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import archivetool
from archivetool.api.index import update_index
from archivetool.moldmates.evidence import QueryScorer
from archivetool.moldmates.index_reader import load_index
from archivetool.moldmates.likelihood import LineComparison, average_directions, estimate_max_scores
from archivetool.moldmates.patterns import Patterns, assign_slots
from archivetool.moldmates.population import Population
from archivetool.moldmates.search import Search
from archivetool.moldmates.sheets import Sheet
from archivetool.storage.result_store import ResultStore
from tests.moldmates.simulated import get_mould_id, write_measurements

MOULD = np.array([25.3, 23.9, 26.8, 25.1, 24.2, 27.0, 24.6, 25.9, 23.5, 26.1])
PRIOR_POPULATION = Population.build(Patterns.build(Sheet("", "")))


def compute_score(query_intervals, candidate_intervals, tilts=((), ()), **traits):
    sheets = [
        Sheet("", "", np.float32(intervals), tilts=np.float32(lean), **{"has_scale": True} | traits)
        for intervals, lean in zip((query_intervals, candidate_intervals), tilts, strict=True)
    ]
    return average_directions(
        LineComparison(*map(Patterns.build, sheets), PRIOR_POPULATION).scores_by_direction
    )[0]


def format_table(**sheets):
    rows = (
        f"{name},{' '.join(f'{query_intervals:.2f}' for query_intervals in row)}\n"
        for name, row in sheets.items()
    )
    return "id,intervals_mm\n" + "".join(rows)


def test_reversed_shrunken_part_with_a_missed_line_is_aligned(added):
    part = np.diff(np.delete(np.cumsum([0, *MOULD[3:]]), 3))[::-1] * 0.994
    (answer,) = archivetool.match(added(format_table(query=MOULD[:9], mate=part)), "query")
    (match,) = answer.matches
    assert (match.flip, match.offset, match.shared_intervals) == ("across", 3, 5)
    assert match.line_pairs == [(4, 7), (5, 6), (6, 5), (8, 4), (9, 3), (10, 2)]
    assert match.size_ratio == pytest.approx(0.994, abs=0.001)
    assert match.residual_mm < 0.02
    assert answer.verdict == "candidates"


def test_missed_and_stray_lines_keep_the_others_in_place():
    intervals = np.array([25, 50.5, 10, 15.2, 24.8, 26, 25.5, 12])
    assert assign_slots(intervals).tolist() == [0, 1, 3, -1, 4, 5, 6, 7, 8]


def test_an_unusual_pattern_counts_for_more():
    even = 25 + (MOULD - 25) / 10
    assert compute_score(MOULD, MOULD) > compute_score(even, even) + 8


def test_proportions_stand_in_for_a_missing_or_wrong_scale():
    assert compute_score(MOULD, MOULD * 7.3, has_scale=False) > 12
    assert 5 < compute_score(MOULD, MOULD * 1.5) < compute_score(MOULD, MOULD) - 5


def test_laid_lines_agree_in_a_part_whose_intervals_are_wider_than_usual():
    part = MOULD[5:6]
    bare = compute_score(part, MOULD, has_scale=False)
    assert compute_score(part, MOULD, has_scale=False, laid_period=1.2) > bare


def test_tilts_count_but_a_turn_and_a_keystone_do_not():
    tilts = np.random.default_rng(0).normal(0, 0.003, (2, 11))
    fanned = tilts[0] + 0.02 + np.cumsum([0, *MOULD]) * 1e-4
    same = compute_score(MOULD, MOULD, (tilts[0], tilts[0]))
    assert compute_score(MOULD, MOULD, (tilts[0], fanned)) == pytest.approx(same, abs=0.05)
    assert same > compute_score(MOULD, MOULD) + 2 > compute_score(MOULD, MOULD, tilts) + 2


@given(*[st.lists(st.floats(8, 80), min_size=1, max_size=12)] * 2)
def test_any_score_is_finite_and_ignores_which_way_a_sheet_lay(
    query_intervals, candidate_intervals
):
    assert np.isfinite(compute_score(query_intervals, candidate_intervals))
    if max(candidate_intervals) < 1.25 * min(candidate_intervals):
        assert compute_score(query_intervals, candidate_intervals[::-1]) == pytest.approx(
            compute_score(query_intervals, candidate_intervals), abs=0.1
        )


@given(st.integers(0, 1000), st.floats(0.05, 50))
def test_without_a_scale_the_unit_does_not_matter(seed, scale_factor):
    query_intervals, candidate_intervals = MOULD + np.random.default_rng(seed).normal(
        0, 0.15, (2, 10)
    )
    plain = compute_score(query_intervals[:8], candidate_intervals[1:], has_scale=False)
    assert compute_score(
        query_intervals[:8], candidate_intervals[1:] * scale_factor, has_scale=False
    ) == pytest.approx(plain, abs=0.02)


@given(st.integers(0, 1000), st.booleans(), st.booleans())
def test_tilts_score_the_same_in_all_four_ways_that_a_sheet_can_lie(seed, across, along):
    rng = np.random.default_rng(seed)
    query_intervals, candidate_intervals = MOULD + rng.normal(0, 0.15, (2, 10))
    query_tilts, candidate_tilts = rng.normal(0, 0.003, 11) + rng.normal(0, 0.001, (2, 11))
    order, sign = -1 if across else 1, -1 if across != along else 1
    flipped = compute_score(
        query_intervals,
        candidate_intervals[::order],
        (query_tilts, sign * candidate_tilts[::order]),
    )
    assert flipped == pytest.approx(
        compute_score(query_intervals, candidate_intervals, (query_tilts, candidate_tilts)), abs=0.1
    )


@given(st.integers(0, 1000))
def test_either_sheet_can_be_the_query(seed):
    noise = np.random.default_rng(seed).normal(0, 0.15, (2, 8))
    query_intervals, candidate_intervals = MOULD[:8] + noise[0], MOULD[2:] + noise[1]
    assert compute_score(query_intervals, candidate_intervals) == pytest.approx(
        compute_score(candidate_intervals, query_intervals), abs=0.25
    )


@pytest.mark.parametrize(
    ("kind", "found"), [({}, 0.7), ({"scale": False}, 0.4), ({"lines": (3, 5)}, 0.25)]
)
def test_moldmates_are_found_and_expected_counts_are_calibrated(tmp_path, kind, found):
    update_index(tmp_path, write_measurements(tmp_path / "t.csv", 1, 1500, 60, **kind))
    answers = archivetool.match(tmp_path, *(f"m{number:07}-0" for number in range(60)))
    pairs = [(get_mould_id(a.query) == get_mould_id(m.id), m) for a in answers for m in a.matches]
    assert sum(true for true, _ in pairs) / len(answers) > found
    false = sum(not true and match.expected_by_chance <= 1 for true, match in pairs)
    assert 0.5 < false / len(answers) < 1.7
    unmatched = archivetool.match(
        tmp_path, *(f"m{number:07}-0" for number in range(100, 120)), top=1
    )
    assert sum(answer.verdict == "no_match" for answer in unmatched) >= 19


def test_shortlist_keeps_the_best_and_max_scores_bound_them(tmp_path):
    update_index(tmp_path, write_measurements(tmp_path / "t.csv", 2, 12_000))
    index_reader = load_index(ResultStore(tmp_path))
    search, patterns, lost = Search(index_reader), index_reader.patterns, 0
    max_scores = estimate_max_scores(patterns, index_reader.population)
    for row in range(30):
        query = patterns.take([row])
        scores = average_directions(
            QueryScorer(index_reader.get_sheet(row), index_reader).score_lines(
                np.arange(len(index_reader))
            )
        )
        shortlisted = index_reader.prefilter.select_shortlist(
            query, search.allowed, index_reader.population, 300
        )
        lost += len(np.setdiff1d(np.argsort(-scores)[:6], shortlisted))
        assert scores.max() == pytest.approx(max_scores[row], abs=2)
    assert lost <= 4
