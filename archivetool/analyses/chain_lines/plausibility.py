"""Test a resolution tag against the paper that it implies.

A wrong tag multiplies the chain spacing, the laid period and the sheet size by one factor. The test
compares their likelihood under the tag with their likelihood under an unknown factor. The
distributions are priors for common European handmade paper. Coarse medieval paper cannot be told
from a wrong tag, so it fails the test too, and needs a confirmed scale.
"""

import math

from archivetool.analyses.chain_lines.units import get_typical_interval_px
from archivetool.records.chain_lines import Leaf

SPACING_MM, SPACING_LOG_SIGMA = 25.5, 0.15
PERIOD_MM, PERIOD_LOG_SIGMA = 1.12, 0.28
MAX_COMMON_SIDE_MM, SIDE_LOG_SIGMA = 450, 0.3
"""Any smaller size is equally likely, as the image may show a fragment or a detail."""
WRONG_TAG_PROBABILITY, WRONG_TAG_LOG_SIGMA = 0.2, 0.6
MIN_TAG_PROBABILITY = 0.6


def describe_implausible_paper(leaf: Leaf | None, px_per_mm: float) -> str | None:
    """Return the measurements of `leaf` at `px_per_mm` as text if they are implausible."""
    if not leaf:
        return None
    spacing_mm = (get_typical_interval_px(leaf) or 0) / px_per_mm
    period_mm = leaf.laid_lines.period_px / px_per_mm if leaf.laid_lines else 0
    lengths_px = [math.dist(line.start, line.end) for line in leaf.lines]
    side_mm = max([sum(leaf.intervals_px), *lengths_px]) / px_per_mm
    if not (spacing_mm or period_mm):
        return None
    if compute_tag_probability(spacing_mm, period_mm, side_mm) >= MIN_TAG_PROBABILITY:
        return None
    measurements = [
        spacing_mm and f"chain lines {spacing_mm:.1f} mm apart",
        period_mm and f"{20 / period_mm:.1f} laid lines per 20 mm",
        side_mm and f"a sheet at least {side_mm:.0f} mm long",
    ]
    return ", ".join(text for text in measurements if text)


def compute_tag_probability(spacing_mm: float, period_mm: float, side_mm: float) -> float:
    """Return the probability that a tag which gives these lengths is right. 0 means unmeasured."""

    def compute_likelihood(factor: float) -> float:
        deviations = (
            spacing_mm and math.log(spacing_mm * factor / SPACING_MM) / SPACING_LOG_SIGMA,
            period_mm and math.log(period_mm * factor / PERIOD_MM) / PERIOD_LOG_SIGMA,
            math.log(max(side_mm * factor / MAX_COMMON_SIDE_MM, 1)) / SIDE_LOG_SIGMA,
        )
        return math.exp(-sum(deviation**2 for deviation in deviations) / 2)

    weights = {step / 10: math.exp(-((step / 10) ** 2) / 2) for step in range(-50, 51)}
    wrong_likelihood = sum(
        weight * compute_likelihood(math.exp(deviation * WRONG_TAG_LOG_SIGMA))
        for deviation, weight in weights.items()
    ) / sum(weights.values())
    right = (1 - WRONG_TAG_PROBABILITY) * compute_likelihood(1)
    return right / (right + WRONG_TAG_PROBABILITY * wrong_likelihood + 1e-300)
