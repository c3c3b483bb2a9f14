"""Score a results directory against labels, by the papers' measures."""

from collections.abc import Sequence

import numpy as np

Metrics = dict[str, float | int | None]


def compute_mean(values: Sequence[float], digits: int = 2) -> float | None:
    return round(float(np.mean(values)), digits) if len(values) else None
