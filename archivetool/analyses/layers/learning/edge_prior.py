"""Move the boundary between marks and paper to half of the stroke's local peak.

That is where a blurred edge lies. Labels say which material a stroke is, but too few of them fall
on edges to teach the classifier where it ends.
"""

from archivetool.analyses.layers.array_ops import Array, blur_planes, dilate_planes, get_namespace
from archivetool.analyses.layers.learning.features import STROKE_PX
from archivetool.analyses.layers.sheet.paper import average_broad_bins

SLOPE = 40
"""Log odds per unit of a pixel's fraction of the peak."""
MAX_PAPER_LOG_ODDS, MAX_MARK_LOG_ODDS = 4, 2
PEAK_SHRINKAGE = 0.02
"""In absorptance. A fainter peak is noise, and favours paper."""
SUPPORT_SIGMA_PX = 1.5
MIN_MARK_SUPPORT = 0.6
"""Marks grow only beside a solid stroke, so that misclassified specks do not."""
MIN_PAPER_SUPPORT = 0.8
"""Paper grows only beside solid paper, so that a stroke over a wash gets no halo."""


def apply_edge_prior(probabilities: Array, paper_index: int, absorbance: Array) -> None:
    """Update `probabilities` (classes, rows, columns) in place, from the shape of `absorbance`."""
    xp = get_namespace(absorbance)
    absorptance = (1 - xp.exp(-average_broad_bins(absorbance)).mean(axis=0))[None]
    peak = dilate_planes(absorptance, STROKE_PX)
    log_odds = SLOPE * (absorptance / (xp.abs(peak) + PEAK_SHRINKAGE) - 0.5) * (absorptance > 0)
    paper = blur_planes(probabilities[paper_index][None], SUPPORT_SIGMA_PX)
    for_mark = log_odds.clip(0, MAX_MARK_LOG_ODDS) * (
        dilate_planes(1 - paper, STROKE_PX) > MIN_MARK_SUPPORT
    )
    for_paper = (-log_odds).clip(0, MAX_PAPER_LOG_ODDS) * (
        dilate_planes(paper, STROKE_PX) > MIN_PAPER_SUPPORT
    )
    probabilities[paper_index] *= xp.exp(for_paper - for_mark)[0]
    probabilities /= probabilities.sum(axis=0)
