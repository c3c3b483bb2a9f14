import numpy as np
import pytest

import archivetool
from archivetool.api.groups import find_moldmate_groups
from archivetool.records.chain_lines import ChainLines
from tests.moldmates.sidecars import create_mould, create_sidecar, create_twin, write_sidecars


def match_pair(tmp_path, query, candidate):
    (answer,) = archivetool.match(write_sidecars(tmp_path, [query, candidate]), query.id)
    return answer, answer.matches[0]


def test_moulds_are_told_from_their_twins_without_fingerprints(tmp_path):
    rng, sidecars = np.random.default_rng(0), []
    for number in range(8):
        mould = create_mould(rng, has_watermark=True)
        for name, source in (("a", mould), ("b", mould), ("twin", create_twin(rng, mould))):
            sidecars.append(create_sidecar(rng, f"s/{number}-{name}", source))
    results = write_sidecars(tmp_path, sidecars)
    answers = archivetool.match(results, *(f"s/{number}-a" for number in range(8)), top=24)
    twins = []
    for number, answer in enumerate(answers):
        assert (answer.matches[0].id, answer.verdict) == (f"s/{number}-b", "candidates")
        assert answer.matches[0].watermark_score > 0 and not answer.matches[0].twin_mould
        twins += [match for match in answer.matches if match.id == f"s/{number}-twin"]
    assert max(twin.score for twin in twins) < 4.6
    assert sum(twin.twin_mould for twin in twins) >= 5
    groups = [[member.id for member in g.members] for g in find_moldmate_groups(results).groups]
    assert sorted(map(sorted, groups)) == [[f"s/{n}-a", f"s/{n}-b"] for n in range(8)]


@pytest.mark.parametrize(
    ("flips", "expected"),
    [((1, 1), "none"), ((-1, 1), "across"), ((1, -1), "along"), ((-1, -1), "both")],
)
def test_the_mark_fixes_the_flip_and_offset_of_even_lines(tmp_path, flips, expected):
    rng = np.random.default_rng(2)
    mould = create_mould(rng, has_watermark=True)
    # The mark is off the axis of symmetry of the lines, which alone could lie in any way.
    mould = mould._replace(chain_mm=25.0 * np.arange(-6, 6) + 7, tilts=np.zeros(12))
    query = create_sidecar(rng, "s/a", mould, line_count=8, flips=(1, 1))
    candidate = create_sidecar(rng, "s/b", mould, line_count=4, flips=flips)
    match = match_pair(tmp_path, query, candidate)[1]
    assert (match.flip, match.watermark.relation) == (expected, "same_wires")
    assert len(match.line_pairs) >= 3
    for query_number, number in match.line_pairs:
        x = (candidate.chain_lines.lines[number - 1].start[0] - 800) * flips[0] + 800
        assert x == pytest.approx(query.chain_lines.lines[query_number - 1].start[0], abs=10)


def test_equal_lines_do_not_outweigh_a_mark_in_another_place(tmp_path):
    rng = np.random.default_rng(2)
    mould = create_mould(rng, has_watermark=True)
    mould = mould._replace(chain_mm=25.0 * np.arange(-6, 6) + rng.normal(3, 0.3, 12))
    moved = mould._replace(chain_mm=25.0 * np.arange(-6, 6) + rng.normal(12, 0.3, 12))
    sidecars = (
        create_sidecar(rng, name, m, line_count=5) for name, m in (("a", mould), ("b", moved))
    )
    answer, match = match_pair(tmp_path, *sidecars)
    assert (answer.verdict, match.twin_mould) == ("no_match", True)
    assert match.watermark_score < 0 and "twin mould" in answer.message


def test_sheets_without_chain_lines_are_matched_by_their_marks(tmp_path):
    rng = np.random.default_rng(2)
    moulds = [create_mould(rng, has_watermark=True) for _ in range(4)]
    sidecars = [
        create_sidecar(rng, f"s/{n}", mould) for n, mould in enumerate([moulds[0], *moulds])
    ]
    for sidecar in sidecars[::2]:
        sidecar.chain_lines = ChainLines(lines=[])
    results = write_sidecars(tmp_path, sidecars)
    for answer, mate in zip(archivetool.match(results, "s/0", "s/1"), ("s/1", "s/0"), strict=True):
        assert (answer.matches[0].id, answer.verdict) == (mate, "candidates")
    (group,) = find_moldmate_groups(results).groups
    assert sorted(member.id for member in group.members) == ["s/0", "s/1"]


def test_each_leaf_of_an_opening_is_matched_by_itself(tmp_path):
    rng = np.random.default_rng(5)
    moulds = [create_mould(rng) for _ in range(2)]
    opening, right = (create_sidecar(rng, "s/opening", mould, wire_noise=1) for mould in moulds)
    opening.chain_lines.other_leaves = [right.chain_lines]
    mates = [create_sidecar(rng, f"s/{n}", mould, wire_noise=1) for n, mould in enumerate(moulds)]
    results = write_sidecars(tmp_path, [opening, *mates])
    answers = archivetool.match(results, "s/opening", "s/1")
    assert [(answer.leaf, answer.matches[0].id, answer.matches[0].leaf) for answer in answers] == [
        (1, "s/0", None),
        (2, "s/1", None),
        (None, "s/opening", 2),
    ]
    groups = find_moldmate_groups(results).groups
    assert sorted(sorted((m.id, m.leaf) for m in group.members) for group in groups) == [
        [("s/0", None), ("s/opening", 1)],
        [("s/1", None), ("s/opening", 2)],
    ]


def test_a_curled_interval_is_left_out_and_lines_keep_their_numbers(tmp_path):
    rng = np.random.default_rng(1)
    flat = create_sidecar(rng, "flat", create_mould(rng), line_count=9)
    curled = flat.model_copy(deep=True, update={"id": "curled"})
    record = curled.chain_lines
    record.intervals_px[0] *= 0.8
    record.intervals_mm[0], record.interval_uncertainty_px = None, [None] + [0.3] * 7
    match = match_pair(tmp_path, curled, flat)[1]
    assert match.line_pairs == [(number, number) for number in range(2, 10)]
    assert match.residual_mm < 0.02
