"""Connected components of a graph over the rows of the index."""

from collections.abc import Sequence

import numpy as np


def label_components(count: int, edges: Sequence[tuple[int, int]]) -> np.ndarray:
    """Return for each of `count` nodes the lowest node that `edges` connect it to."""
    if not edges:  # spares most commands the import of SciPy
        return np.arange(count, dtype=np.int32)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(edges), bool), np.transpose(edges)), shape=(count, count))
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1].astype(np.int32)[labels]
