"""Pairs each recto with its verso."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from archivetool.stocks.pages import Evidence, Page

Pairing = Literal["labels", "paper", "option", "none"]
SIDE_LABEL = re.compile(r"(.*(?:\d|[\s._-]))[\s._-]*(r|v|recto|verso)[\s.\])]*", re.I)
MAX_SIDE_DIFFERENCE = 0.04
"""Two pages whose log periods differ by more are not the sides of one leaf."""
MAX_PARITY_P_VALUE = 0.001


def pair_pages(
    pages: Sequence[Page], pages_per_leaf: int | None
) -> tuple[list[list[Page]], Pairing]:
    """Return the pages of each leaf, and what the pairing rests on.

    `pages_per_leaf` is 1, 2 (starting with a recto) or None to infer it.
    """
    indices = range(len(pages) - 1)
    pairing: Pairing
    if pages_per_leaf:
        rectos, pairing = set(indices[::2] if pages_per_leaf == 2 else ()), "option"
    elif rectos := {i for i in indices if _are_labelled_as_sides(pages[i], pages[i + 1])}:
        pairing = "labels"
    elif (parity := _infer_parity(pages)) is not None:
        rectos, pairing = set(indices[parity::2]), "paper"
        # A skipped or repeated page shifts the parity, which must not merge two different papers.
        rectos = {
            i for i in rectos if not _are_conflicting(pages[i].evidence, pages[i + 1].evidence)
        }
    else:
        pairing = "none"
    starts = (index for index in range(len(pages)) if index - 1 not in rectos)
    return [list(pages[start : start + 1 + (start in rectos)]) for start in starts], pairing


def combine_sides(pages: Sequence[Page]) -> Evidence:
    """Return the evidence of the leaf that `pages` show; none if two measurements conflict."""
    best, *others = sorted(
        (page.evidence for page in pages),
        key=lambda side: (side.period_px is None, -side.significance, side.orientation is None),
    )
    if not others or not best.period_px or not (other := others[0]).period_px:
        return best
    if _are_conflicting(best, other):
        return Evidence()
    if (
        best.is_measured != other.is_measured
        or _compute_difference(best, other) > MAX_SIDE_DIFFERENCE
    ):
        return best
    period_px = math.sqrt(best.period_px * other.period_px)
    return Evidence(best.orientation, period_px, math.hypot(best.significance, other.significance))


def _are_labelled_as_sides(page: Page, next_page: Page) -> bool:
    recto, verso = (SIDE_LABEL.fullmatch(side.label) for side in (page, next_page))
    if not recto or not verso or (recto[2][0] + verso[2][0]).lower() != "rv":
        return False
    # Only the last number counts, as a file's name often starts with a running number.
    return re.findall(r"\d+", recto[1])[-1:] == re.findall(r"\d+", verso[1])[-1:]


def _compute_difference(first: Evidence, second: Evidence) -> float:
    """Return the difference in log period, or infinity if the orientations differ."""
    if first.orientation != second.orientation or not first.period_px or not second.period_px:
        return math.inf
    return abs(math.log(first.period_px / second.period_px))


def _are_conflicting(first: Evidence, second: Evidence) -> bool:
    are_measured = first.is_measured and second.is_measured
    return are_measured and _compute_difference(first, second) > MAX_SIDE_DIFFERENCE


def _infer_parity(pages: Sequence[Page]) -> int | None:
    """Return the parity of the rectos' indices, if alternate pairs of pages agree more closely."""
    from scipy.stats import mannwhitneyu

    differences: tuple[list[float], list[float]] = ([], [])
    for index, (first, second) in enumerate(pairwise(page.evidence for page in pages)):
        if first.is_measured and second.is_measured:
            differences[index % 2].append(min(_compute_difference(first, second), 1))
    if not all(differences):
        return None
    statistic, p_value = mannwhitneyu(*differences)
    if not p_value < MAX_PARITY_P_VALUE:
        return None
    return int(statistic > len(differences[0]) * len(differences[1]) / 2)
