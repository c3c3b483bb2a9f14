"""Collects each volume's pages from sidecars, in page order and at one scale."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median
from typing import NamedTuple

from archivetool.records.chain_lines import Leaf, Orientation
from archivetool.records.sidecar import Sidecar
from archivetool.tables.object_names import get_file_id

PERPENDICULAR: dict[Orientation | None, Orientation] = {
    "vertical": "horizontal",
    "horizontal": "vertical",
}
MAX_HEIGHT_RATIO = 1.15
"""A volume's leaves are equally tall, so images that differ by more differ in their scale."""


class Evidence(NamedTuple):
    """What one page or leaf shows of its laid lines."""

    orientation: Orientation | None = None
    period_px: float | None = None
    significance: float = math.inf
    """In standard deviations for a weak spectral peak; infinite for a measurement."""

    @property
    def is_measured(self) -> bool:
        return self.period_px is not None and math.isinf(self.significance)


class Page(NamedTuple):
    id: str
    label: str
    """The canvas's label or the file's stem, which may name a recto or a verso."""
    evidence: Evidence
    height_px: float
    has_outline: bool
    """Whether `height_px` is that of the leaf. Otherwise it is that of the image."""
    px_per_mm: float | None


class VolumePages(NamedTuple):
    id: str
    label: str | None
    pages: list[Page]
    px_per_mm: float | None
    """The median scale, to which every page's lengths have been converted."""


def collect_volumes(sidecars: Iterable[Sidecar]) -> Iterator[VolumePages]:
    """Yield a volume for each directory, manifest and multi-page file among `sidecars`."""
    volumes: dict[str, dict[tuple, list[Page]]] = defaultdict(dict)
    labels = {}
    for sidecar in sidecars:
        if sidecar.source.missing or sidecar.layers:
            continue
        file_id, origin = get_file_id(sidecar.id), sidecar.source.iiif
        volume_id = file_id if file_id != sidecar.id else sidecar.id.rpartition("/")[0] or "."
        labels[volume_id] = origin.manifest_label if origin else None
        canvas_number = origin.canvas_number if origin else None
        key = (canvas_number,) if canvas_number else (0, _get_natural_key(sidecar.id))
        # Of the alternative images on one canvas, keep the one that shows the paper best.
        alternatives = (volumes[volume_id].get(key, []), _list_pages(sidecar))
        volumes[volume_id][key] = max(alternatives, key=_rank_evidence)
    for volume_id in sorted(volumes, key=_get_natural_key):
        pages = [page for _, pages in sorted(volumes[volume_id].items()) for page in pages]
        yield VolumePages(volume_id, labels[volume_id], *_convert_to_one_scale(pages))


def _get_natural_key(name: str) -> tuple:
    """Return a sort key that puts `f2` before `f10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts)), name


def _rank_evidence(pages: list[Page]) -> float:
    ranks = (page.evidence.significance if page.evidence.period_px else 0 for page in pages)
    return max(ranks, default=-1)


def _list_pages(sidecar: Sidecar) -> list[Page]:
    """Return the page in `sidecar`, or the pages of an opening from left to right."""
    source = sidecar.source
    leaves = sidecar.chain_lines.leaves if sidecar.chain_lines else [Leaf(lines=[])]
    leaves = sorted(leaves, key=lambda leaf: min((x for x, _ in leaf.outline or ()), default=0))
    heights = [
        max(y for _, y in page.polygon) - min(y for _, y in page.polygon)
        for page in (sidecar.segmentation.pages if sidecar.segmentation else ())
        if page.polygon
    ]
    stem = sidecar.id.rpartition("/")[2].rpartition(".")[0]
    label = (source.iiif.label or "" if source.iiif else stem) if len(leaves) == 1 else ""
    height_px = max(heights, default=0) or source.height
    return [
        Page(sidecar.id, label, _get_evidence(leaf), height_px, bool(heights), source.px_per_mm)
        for leaf in leaves
    ]


def _get_evidence(leaf: Leaf) -> Evidence:
    orientation = PERPENDICULAR.get(leaf.orientation)
    if leaf.laid_lines:
        return Evidence(leaf.laid_lines.orientation or orientation, leaf.laid_lines.period_px)
    candidate = leaf.laid_candidate
    if candidate and orientation in (None, candidate.orientation):
        return Evidence(candidate.orientation, candidate.period_px, candidate.significance)
    return Evidence(orientation)


def _convert_to_one_scale(pages: list[Page]) -> tuple[list[Page], float | None]:
    """Return `pages` with their lengths at the median scale, and that scale if any has one."""
    scaled_pages = [page for page in pages if page.px_per_mm]
    px_per_mm = median(page.px_per_mm or 0 for page in scaled_pages) if scaled_pages else None
    height_px = median(
        page.height_px * (px_per_mm or 1) / (page.px_per_mm or 1) for page in scaled_pages or pages
    )
    converted = []
    for page in pages:
        factor = height_px / page.height_px
        if px_per_mm and page.px_per_mm:
            factor = px_per_mm / page.px_per_mm
        elif max(factor, 1 / factor) <= MAX_HEIGHT_RATIO:
            factor = 1
        period_px = page.evidence.period_px
        evidence = page.evidence._replace(period_px=period_px and period_px * factor)
        converted.append(page._replace(evidence=evidence, height_px=page.height_px * factor))
    return converted, px_per_mm
