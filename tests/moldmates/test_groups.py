import json
from collections import Counter
from itertools import combinations

import numpy as np

from archivetool.api.groups import find_moldmate_groups
from archivetool.api.index import update_index
from archivetool.moldmates.grouping import cluster_links
from archivetool.moldmates.pair_search import REPRESENTATIVE_COUNT, ScoredPair, select_discoveries
from tests.moldmates.sidecars import create_mould, create_sidecar, write_sidecars
from tests.moldmates.simulated import get_mould_id, write_measurements

PATTERN = "25.3 22.9 27.8 25.1 23.2 27.0 24.6 26.9 22.5 26.1"


def list_members(links):
    return sorted(
        sorted({row for link in item for row in link[2:4]}) for item in cluster_links(links)
    )


def test_one_link_cannot_chain_two_groups():
    within = [
        ScoredPair(1e-9, 20, *pair)
        for rows in ((1, 2, 3), (4, 5))
        for pair in combinations(rows, 2)
    ]
    assert list_members([*within, ScoredPair(1e-5, 9, 3, 4)]) == [[1, 2, 3], [4, 5]]
    assert list_members(within + [ScoredPair(1e-5, 9, row, 4) for row in (1, 2, 3)]) == [
        [1, 2, 3, 4, 5]
    ]


def test_the_threshold_counts_pairs_that_were_never_compared():
    result = [ScoredPair(chance, 0, 0, 1) for chance in (0.0031, 0.0012, 0.0019, 0.5)]
    assert [pair.p_value for pair in select_discoveries(result, 50, 0.05)] == [0.0012, 0.0019]
    assert select_discoveries(result, 5000, 0.05) == []


def test_planted_moulds_are_grouped_and_little_else(tmp_path):
    update_index(
        tmp_path, write_measurements(tmp_path / "t.csv", 3, 600, 30, copies=3, lines=(12, 15))
    )
    pairs = [
        pair
        for group in find_moldmate_groups(tmp_path).groups
        for pair in combinations(group.members, 2)
    ]
    true_count = sum(get_mould_id(item.id) == get_mould_id(other.id) for item, other in pairs)
    assert true_count >= max(45, 0.95 * len(pairs))


def test_unrelated_sheets_make_no_group(tmp_path):
    update_index(tmp_path, write_measurements(tmp_path / "t.csv", 4, 600))
    assert find_moldmate_groups(tmp_path).groups == []


def test_many_identical_measurements_are_one_group(added):
    results = added("id,intervals_mm\n" + "".join(f"s{n},{PATTERN}\n" for n in range(30)))
    assert [len(group.members) for group in find_moldmate_groups(results).groups] == [30]


def test_flagged_sheets_stay_out(added):
    results = added(f"id,intervals_mm,needs_review\na,{PATTERN},no\nb,{PATTERN},faint_line\n")
    result = find_moldmate_groups(results)
    assert (result.groups, result.left_out_for_review) == ([], 1)


def test_views_of_one_sheet_count_once(scanned, cli):
    result = json.loads(cli("groups", scanned, "--json").stdout)
    (group,) = result["groups"]
    views = {item["id"]: item["same_sheet"] for item in group["members"]}
    assert views == {
        "sheets/a-0.jpg": ["sheets/a-copy.jpg"],
        "sheets/a-1.jpg": [],
        "sheets/a-2.jpg": [],
    }
    assert result["pairs"] == 15
    assert "1 candidate group(s)" in cli("groups", scanned).stdout


def test_a_large_mould_is_compared_with_its_representatives_only(tmp_path):
    rng = np.random.default_rng(0)
    moulds = [create_mould(rng) for _ in range(41)]
    names = [(0, copy) for copy in range(80)] + [(number, 0) for number in range(1, 41)] + [(1, 1)]
    sidecars = (
        create_sidecar(rng, f"s/{n}-{copy}", moulds[n], wire_noise=1.5) for n, copy in names
    )
    grouping = find_moldmate_groups(write_sidecars(tmp_path, sidecars))
    groups = [Counter(get_mould_id(member.id) for member in g.members) for g in grouping.groups]
    assert sorted(groups, key=list) == [{"0": 80}, {"1": 2}]
    assert grouping.pairs_compared < (REPRESENTATIVE_COUNT + 2) * 80  # and not 3,160
