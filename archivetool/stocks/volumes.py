"""Builds the record of one volume from its pages."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from string import ascii_uppercase
from typing import Any

from archivetool.records.chain_lines import Orientation
from archivetool.records.stocks import StockChange, StockRun, Volume, VolumeLeaf
from archivetool.stocks.change_points import Run, find_runs, is_same_stock
from archivetool.stocks.formats import list_formats
from archivetool.stocks.pages import Page, VolumePages
from archivetool.stocks.pairing import combine_sides, pair_pages


def analyse_volume(volume: VolumePages, pages_per_leaf: int | None = None) -> Volume:
    pages_by_leaf, pairing = pair_pages(volume.pages, pages_per_leaf)
    evidence_by_leaf = [combine_sides(pages) for pages in pages_by_leaf]
    runs = find_runs(evidence_by_leaf)
    labels = _label_stocks(runs)
    supporting_indices = {index for run in runs for index in run.supporting_indices}
    label_by_index = {
        index: label
        for run, label in zip(runs, labels, strict=True)
        for index in range(run.start, run.stop)
    }
    leaves = []
    for index, (pages, evidence) in enumerate(zip(pages_by_leaf, evidence_by_leaf, strict=True)):
        is_supporting = index in supporting_indices
        is_pooled = is_supporting and not evidence.is_measured
        is_unconfirmed = evidence.period_px and not evidence.is_measured and not is_pooled
        orientation, period_px = (None, None) if is_unconfirmed else evidence[:2]
        is_odd = bool(runs) and evidence.is_measured and not is_supporting
        height_mm = _compute_height_mm(pages, volume.px_per_mm)
        leaves.append(
            VolumeLeaf(
                **_describe_paper(orientation, period_px, pages, volume.px_per_mm),
                number=index + 1,
                pages=list(dict.fromkeys(page.id for page in pages)),
                height_mm=round(height_mm) if height_mm and pages[0].has_outline else None,
                evidence="measured" if evidence.is_measured else "pooled" if is_pooled else "none",
                stock=None if is_odd else label_by_index.get(index),
                odd=is_odd,
            )
        )
    return Volume(
        id=volume.id,
        label=volume.label,
        pairing=pairing,
        runs=[
            StockRun(
                **_describe_paper(
                    run.orientation,
                    run.period_px,
                    [page for index in run.supporting_indices for page in pages_by_leaf[index]],
                    volume.px_per_mm,
                ),
                stock=label,
                first_leaf=run.start + 1,
                last_leaf=run.stop,
                supporting_leaves=len(run.supporting_indices),
            )
            for run, label in zip(runs, labels, strict=True)
        ],
        changes=[
            StockChange(
                leaf=run.start + 1,
                page=pages_by_leaf[run.start][0].id,
                earliest_leaf=run.start_range[0] + 1,
                latest_leaf=run.start_range[1] + 1,
                from_stock=from_stock,
                to_stock=to_stock,
            )
            for run, (from_stock, to_stock) in zip(runs[1:], pairwise(labels), strict=True)
        ],
        odd_leaves=[leaf.number for leaf in leaves if leaf.odd],
        leaves=leaves,
    )


def _compute_height_mm(pages: Sequence[Page], px_per_mm: float | None) -> float | None:
    return median(page.height_px for page in pages) / px_per_mm if px_per_mm else None


def _describe_paper(
    orientation: Orientation | None,
    period_px: float | None,
    pages: Sequence[Page],
    px_per_mm: float | None,
) -> dict[str, Any]:
    """Return the fields of `Paper` for the paper that `pages` show."""
    has_outline = all(page.has_outline for page in pages)
    height_mm = _compute_height_mm(pages, px_per_mm)
    return {
        "orientation": orientation,
        "period_px": period_px and round(period_px, 2),
        "per_20mm": round(20 * px_per_mm / period_px, 1) if px_per_mm and period_px else None,
        "formats": list_formats(orientation, height_mm, has_outline=has_outline),
    }


def _label_stocks(runs: Sequence[Run]) -> list[str]:
    """Return a label for each run: A to Z, then A2 and so on. Matching runs share one."""
    first_runs: list[Run] = []
    indices = [-1]
    for run in runs:
        matching = (
            index
            for index, first_run in enumerate(first_runs)
            if index != indices[-1] and is_same_stock(first_run, run)
        )
        indices.append(next(matching, len(first_runs)))
        if indices[-1] == len(first_runs):
            first_runs.append(run)
    positions = (divmod(index, len(ascii_uppercase)) for index in indices[1:])
    return [f"{ascii_uppercase[letter]}{cycle + 1 if cycle else ''}" for cycle, letter in positions]
