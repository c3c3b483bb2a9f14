"""Groups a TIFF's IFDs into pages and their pyramid levels."""

import logging
import math
from functools import lru_cache
from pathlib import Path
from typing import Any

from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from archivetool.errors import UnreadableError
from archivetool.sources.files import read_stamp
from archivetool.sources.images.decoder import MAX_PAGES
from archivetool.sources.images.tiff_integrity import is_truncated

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs every unusual tag

PageLayout = dict[int, tuple[int, ...]]
"""The index of each level in the IFD tree, by reduction. Empty for a page lost to truncation."""


def read_page_layout(path: Path) -> list[PageLayout | None]:
    """Return each page's layout, or `[None]` if `path` is a camera RAW file."""
    return _read_cached_layout(path, read_stamp(path))


@lru_cache(maxsize=4)
def _read_cached_layout(path: Path, stamp: str) -> list[PageLayout | None]:
    """The cache keeps the cost of opening all pages of a file linear."""
    with TiffFile(path) as file:
        if not file.pages:
            raise UnreadableError(
                "the file has a TIFF header but no image; restore it from a backup"
            )
        if find_sensor_pages(file.pages.first):
            return [None]
        layouts: list[PageLayout | None] = [
            {
                reduction: level.treeindex
                for level in reversed(levels)
                if (reduction := _compute_reduction(levels[0], level))
            }
            for levels in _group_pages(file)
        ]
        if len(layouts) <= MAX_PAGES and is_truncated(file):
            layouts.append({})
        return layouts


def get_page(file: TiffFile, tree_index: tuple[int, ...]) -> TiffPage:
    node: Any = file
    for index in tree_index:
        node = node.pages[index].aspage()
    return node


def find_sensor_pages(page: TiffPage) -> list[TiffPage]:
    """Return those of `page` and its SubIFDs that hold a camera sensor's undeveloped data."""
    pages = [page, *(child.aspage() for child in page.pages or [])]
    return [page for page in pages if page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)]


def _group_pages(file: TiffFile) -> list[list[TiffPage]]:
    """Return each page with its reduced levels. Thumbnails and masks are not pages."""
    pages: list[list[TiffPage]] = []
    for frame in file.pages:
        page = frame.aspage()
        if page.is_mask:
            continue
        if pages and _is_level_of(pages[-1][-1], page):
            pages[-1].append(page)
            continue
        if pages and pages[-1][0].is_reduced and not page.is_reduced:
            pages.pop()  # a leading thumbnail
        levels = [
            page,
            *(child.aspage() for child in page.pages or [] if not child.aspage().is_mask),
        ]
        pages.append(sorted(levels, key=lambda level: -level.imagewidth))
        if len(pages) > MAX_PAGES:
            break
    if not pages:
        raise UnreadableError("the TIFF holds only transparency masks")
    return pages


def _is_level_of(larger: TiffPage, page: TiffPage) -> bool:
    if page.is_reduced:
        return page.imagewidth < larger.imagewidth
    numbers = [ifd.tags.valueof("PageNumber") for ifd in (larger, page)]
    if page.is_multipage or numbers[0] != numbers[1]:
        return False
    # Some pyramid writers do not mark their levels, but all of them use tiles.
    has_same_format = all(
        getattr(larger, name) == getattr(page, name) for name in ("samplesperpixel", "dtype")
    )
    is_tiled = larger.is_tiled and page.is_tiled
    return is_tiled and has_same_format and (_compute_reduction(larger, page) or 1) > 1


def _compute_reduction(full: TiffPage, level: TiffPage) -> int | None:
    """Return the power of two by which `level` reduces `full`, or None if there is none."""
    factor = 2 ** max(round(math.log2(max(full.imagewidth, 1) / max(level.imagewidth, 1))), 0)
    sides = ((full.imagewidth, level.imagewidth), (full.imagelength, level.imagelength))
    return factor if all(abs(side / factor - reduced) <= 1 for side, reduced in sides) else None
