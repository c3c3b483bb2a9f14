"""Group the whole index into moulds, controlling the false discovery rate over all pairs."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from archivetool.moldmates.alignment import align_sheet
from archivetool.moldmates.evidence import QueryScorer
from archivetool.moldmates.index_reader import IndexReader
from archivetool.moldmates.pair_search import PairSearch, ScoredPair, select_discoveries
from archivetool.moldmates.search import MIN_CANDIDATE_SCORE
from archivetool.moldmates.view_merging import find_same_leaves
from archivetool.records.moldmates import Group, Grouping, Link, Member

FALSE_DISCOVERY_RATE = 0.02
MAX_DISCOVERIES = (1000, 0.1)
"""The threshold relaxes with each link found, up to this many, or this many per sheet. The bound
is conservative, and determines in advance which pairs cannot pass."""
SCORE_MARGIN = 3
"""The p-value of a score s is seldom below exp(-s - 3)."""


def find_groups(index: IndexReader, rate: float = FALSE_DISCOVERY_RATE) -> Grouping:
    is_usable = (index.with_lines | index.with_watermark) & ~index.is_tracing
    rows = _sort_by_quality(index, np.flatnonzero(is_usable & ~index.needs_review))
    selected = np.zeros(len(index), bool)
    selected[rows[np.unique(index.identity[rows], return_index=True)[1]]] = True
    count = int(selected.sum())
    pair_count = math.comb(count, 2)
    max_links = min(max(MAX_DISCOVERIES[0], MAX_DISCOVERIES[1] * count), pair_count)
    max_p_value = rate * max_links / pair_count if pair_count else rate
    min_score = max(MIN_CANDIDATE_SCORE, -math.log(max_p_value) - SCORE_MARGIN)
    search = PairSearch(index, selected, min_score, rate)
    search.run()

    same_leaves = [
        sorted(_sort_by_quality(index, np.array(leaf)).tolist(), key=search.followers.__contains__)
        for leaf in find_same_leaves(index, search.pairs)
    ]
    best_views = {row: leaf[0] for leaf in same_leaves for row in leaf}
    pairs = _merge_views([p for p in search.pairs if p.p_value <= max_p_value], best_views)
    # The many links of one large mould must not relax the threshold for all other pairs.
    core_pairs = [pair for pair in pairs if search.followers.isdisjoint((pair.one, pair.other))]
    links = select_discoveries(core_pairs, pair_count, rate)
    links += [
        link
        for link in select_discoveries(pairs, pair_count, rate)
        if not search.followers.isdisjoint((link.one, link.other))
    ]
    clusters = cluster_links(sorted(links, key=lambda link: link.p_value), search.followers)
    views = _list_views(index, best_views)
    return Grouping(
        groups=[_build_group(index, links, views, pair_count) for links in clusters],
        false_discovery_rate=rate,
        coverage=index.get_coverage(index.get_collection_mask(None)),
        left_out_for_review=int((is_usable & index.needs_review).sum()),
        pairs=pair_count,
        pairs_compared=min(search.compared_count, pair_count),
        same_sheets=[list(map(index.get_id, views[leaf[0]])) for leaf in same_leaves],
    )


def _sort_by_quality(index: IndexReader, rows: np.ndarray) -> np.ndarray:
    """Return `rows` with the views that give the most evidence first."""
    counts = index.patterns.interval_counts
    # The last key is the primary one.
    keys = (~index.missing, index.has_scale, counts, index.with_watermark, index.with_fingerprint)
    return rows[np.lexsort([-key[rows].astype(int) for key in keys])]


def _merge_views(pairs: Sequence[ScoredPair], best_views: Mapping[int, int]) -> list[ScoredPair]:
    """Return the most significant pair for each two leaves, between their best views."""
    merged: dict[frozenset[int], ScoredPair] = {}
    for pair in sorted(pairs, key=lambda pair: pair.p_value):
        one, other = sorted(best_views.get(row, row) for row in (pair.one, pair.other))
        if one != other:
            merged.setdefault(frozenset((one, other)), pair._replace(one=one, other=other))
    return list(merged.values())


def _list_views(index: IndexReader, best_views: Mapping[int, int]) -> dict[int, list[int]]:
    """Return all views of each row's leaf, for the rows that have more than one."""
    identity = index.identity.copy()
    labels = np.arange(len(index))
    labels[identity[list(best_views)]] = identity[list(best_views.values())]
    identity, views = labels[identity], defaultdict(list)
    for row in np.flatnonzero(np.bincount(identity)[identity] > 1).tolist():
        views[identity[row]].append(row)
    return {row: rows for rows in views.values() for row in rows}


def cluster_links(
    links: Sequence[ScoredPair], followers: Collection[int] = ()
) -> list[list[ScoredPair]]:
    """Return each group's links. Two groups join only if half of the pairs between them are links.

    `followers` were compared with representatives alone, so each joins that of its best link.
    """
    core_links = [
        link for link in links if link.one not in followers and link.other not in followers
    ]
    link_counts: dict[int, Counter[int]] = defaultdict(Counter)
    for link in core_links:
        link_counts[link.one][link.other] = link_counts[link.other][link.one] = 1
    roots = {row: row for link in links for row in (link.one, link.other) if row not in followers}
    members, has_merged = {row: [row] for row in roots}, True
    while has_merged:
        has_merged = False
        for link in core_links:
            large, small = sorted(
                (roots[link.one], roots[link.other]), key=lambda r: -len(members[r])
            )
            pair_count = len(members[large]) * len(members[small])
            if large != small and 2 * link_counts[large][small] >= pair_count:
                roots.update(dict.fromkeys(members[small], large))
                members[large] += members.pop(small)
                for neighbour, count in link_counts.pop(small).items():
                    del link_counts[neighbour][small]
                    if neighbour != large:
                        link_counts[large][neighbour] += count
                        link_counts[neighbour][large] += count
                has_merged = True
    groups = defaultdict(list)
    for link in links:
        for row, other in ((link.one, link.other), (link.other, link.one)):
            if row not in roots and other in roots:
                roots[row] = roots[other]
        if link.one in roots and roots[link.one] == roots[link.other]:
            groups[roots[link.one]].append(link)
    return list(groups.values())


def _build_group(
    index: IndexReader, links: list[ScoredPair], views: Mapping[int, list[int]], pair_count: int
) -> Group:
    """The best-linked sheet comes first, so that the others overlap it."""
    total_scores: dict[int, float] = defaultdict(float)
    for link in links:
        total_scores[link.one] += link.score
        total_scores[link.other] += link.score
    first = max(sorted(total_scores), key=total_scores.__getitem__)
    others, members = sorted(total_scores.keys() - {first}), []
    scorer = QueryScorer(index.get_sheet(first), index, index.patterns.take([first]))
    scorer.score_wires(np.array(others))
    scorer.weigh_marks(np.array(others))
    for row in (first, *others):
        sheet = index.get_sheet(row)
        intervals = [round(interval, 2) for interval in sheet.intervals.tolist()]
        members.append(
            Member(
                id=sheet.id,
                leaf=sheet.leaf or None,
                same_sheet=[index.get_id(view) for view in views.get(row, ()) if view != row],
                intervals_mm=intervals if sheet.has_scale and intervals else None,
                alignment=None if row == first else align_sheet(scorer, row),
                missing=sheet.missing,
            )
        )
    return Group(
        members=members,
        links=[
            Link(
                one=index.get_id(link.one),
                other=index.get_id(link.other),
                one_leaf=index.get_leaf(link.one),
                other_leaf=index.get_leaf(link.other),
                score=round(link.score, 3),
                expected_by_chance=float(f"{link.p_value * pair_count:.3g}"),
            )
            for link in links
        ],
    )
