"""Find which sheets of a set of matching pairs are views of one leaf."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from archivetool.moldmates.components import label_components
from archivetool.moldmates.index_reader import IndexReader
from archivetool.moldmates.pair_search import ScoredPair
from archivetool.moldmates.views import LeafSide, compare_views

MAX_EXHAUSTIVE_COUNT = 8
SIGNATURE_NEIGHBOURS, MIN_SIGNATURE_SIMILARITY = 3, 0.07
"""The signatures of two leaves have a similarity of 0.01, with a standard deviation of 0.03."""


def find_same_leaves(index: IndexReader, pairs: Sequence[ScoredPair]) -> list[list[int]]:
    """Return the rows of each leaf that has several views among `pairs`."""
    mark_pairs = {(pair.one, pair.other): pair.marks for pair in pairs}
    best_pairs = {
        row: (pair.one, pair.other)
        for pair in sorted(pairs, key=lambda pair: pair.score)
        for row in (pair.one, pair.other)
    }
    edges = []
    for rows in _list_components(len(index), list(mark_pairs)):
        candidates = {
            (one, other) if (one, other) in mark_pairs else (other, one)
            for one, other in _propose_pairs(index, rows)
        }
        for one, other in sorted(candidates | {best_pairs[row] for row in rows}):
            sides = [
                LeafSide(index.get_sheet(row), view)
                for row in (one, other)
                if (view := index.load_view(row))
            ]
            if len(sides) == 2 and compare_views(sides[0], sides[1], mark_pairs.get((one, other))):
                edges.append((one, other))
    return _list_components(len(index), edges)


def _propose_pairs(index: IndexReader, rows: list[int]) -> Iterator[tuple[int, int]]:
    """Yield all pairs of a few `rows`, and those with similar signatures of many."""
    if len(rows) <= MAX_EXHAUSTIVE_COUNT:
        yield from combinations(rows, 2)
        return
    signatures = {
        row: view.formation_map.signature
        for row in rows
        if (view := index.load_view(row)) and view.formation_map
    }
    rows, matrix = list(signatures), np.array(list(signatures.values()))
    for start in range(0, len(rows), 256):
        for row, similarities in zip(
            rows[start:], matrix[start : start + 256] @ matrix.T, strict=False
        ):
            for other in np.argsort(-similarities)[: SIGNATURE_NEIGHBOURS + 1]:
                if rows[other] != row and similarities[other] >= MIN_SIGNATURE_SIMILARITY:
                    yield min(row, rows[other]), max(row, rows[other])


def _list_components(count: int, edges: list[tuple[int, int]]) -> list[list[int]]:
    labels, components = label_components(count, edges), defaultdict(list)
    for row in sorted({row for edge in edges for row in edge}):
        components[labels[row]].append(row)
    return list(components.values())
