"""Rank the sheets of a results directory against some of its own, or against image files."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple, Unpack

import numpy as np

from archivetool.api.keywords import MatchKeywords, PathLike
from archivetool.errors import ArchiveToolError, UsageError
from archivetool.interfaces import Entry
from archivetool.moldmates.index_reader import load_index
from archivetool.moldmates.leaves import list_leaves
from archivetool.moldmates.mark_search import MarkSearch
from archivetool.moldmates.search import Query, Search
from archivetool.moldmates.sheets import build_sheets
from archivetool.options import Options
from archivetool.records.moldmates import Answer, Coverage
from archivetool.storage.result_store import ResultStore
from archivetool.tables import ObjectNames

log = logging.getLogger(__name__)

FILE_ONLY_OPTIONS = ("dpi", "sheet_mm", "scale_tags", "method", "weights")
"""These cannot apply to an id, whose analysis is stored."""

type Evidence = Literal["all", "watermark"]


def match(
    results: PathLike,
    *queries: PathLike,
    top: int = 10,
    source: str | None = None,
    against: str | None = None,
    proportions: bool = False,
    by: Evidence = "all",
    tracing: bool = False,
    **options: Unpack[MatchKeywords],
) -> list[Answer]:
    """Return an answer for each leaf of `queries`, which are ids in `results` or image files.

    Without `queries`, every sheet is one, or every sheet of the collection `source`. `against`
    names the collection to search. `by="watermark"` ranks sheets and tracings by the mark alone,
    and `tracing` declares the files to be tracings. `options`, such as `dpi`, apply to files.
    """
    matcher = Matcher(results, top, against, proportions, by, tracing, **options)
    requests = matcher.resolve_queries(queries) if queries else matcher.list_queries(source)
    return [matcher.answer_query(request) for request in requests]


class Request(NamedTuple):
    query: Query
    entry: Entry | None = None
    """The file of a query that is not in the index."""


class Matcher:
    def __init__(
        self,
        results: PathLike,
        top: int,
        against: str | None,
        proportions: bool,
        by: Evidence,
        tracing: bool,
        **options: Unpack[MatchKeywords],
    ) -> None:
        if top < 1:
            raise UsageError(f"--top {top}: give 1 or more")
        if by not in ("all", "watermark"):
            raise UsageError(f"--by {by}: give all or watermark")
        self.top, self.proportions, self.tracing = top, proportions, tracing
        self.store = ResultStore.open_existing(results)
        self.index = index = load_index(self.store)
        among = index.get_collection_mask(against)
        has_only_tracings = bool(among.any() and index.is_tracing[among].all())
        self.by_watermark = by == "watermark" or tracing or has_only_tracings
        self.search = (MarkSearch if self.by_watermark else Search)(index, among)
        self._among = among
        # Without a mark in the index, the query's own would be found for nothing.
        needs_marks = self.by_watermark or index.with_watermark[among & ~index.is_tracing].any()
        only = ["chain-lines", *["watermarks"] * bool(needs_marks)]
        self.options = Options.from_keywords(only=only, previews=False, **options)
        self._file_option_names = [
            name
            for name in FILE_ONLY_OPTIONS
            if getattr(self.options, name) not in (None, (), "auto")
        ]

    def answer_query(self, request: Request, top: int | None = None) -> Answer:
        query, search = request.query, self.search
        if self.proportions:
            query = query._replace(sheet=query.sheet.drop_scale())
        if query.sheet.is_tracing and not self.by_watermark:  # it has no other evidence
            search = MarkSearch(self.index, self._among)
        return search.answer_query(query, top or self.top)

    def list_queries(self, source: str | None) -> Iterator[Request]:
        if self._file_option_names:
            self._reject_file_options(source or "--all", refuse=True)
        index = self.index
        usable = index.with_watermark | (index.with_lines & (not self.by_watermark))
        usable &= index.get_collection_mask(source) if source else ~index.is_tracing
        return map(self._load_request, np.flatnonzero(usable).tolist())

    def get_coverage(self, source: str | None) -> Coverage:
        return self.index.get_coverage(self.index.get_collection_mask(source))

    def resolve_queries(self, queries: Sequence[PathLike]) -> Iterator[Request]:
        """Look up all `queries` before the first is analysed, so that a typing error fails fast."""
        resolved = [(query, self._resolve_rows(str(query))) for query in queries]
        if self._file_option_names and (ids := [query for query, rows in resolved if rows]):
            self._reject_file_options(str(ids[0]), refuse=len(ids) == len(queries))
        for query, rows in resolved:
            yield from map(self._load_request, rows) if rows else self._analyse_file(query)

    def _load_request(self, row: int) -> Request:
        sheet = self.index.get_sheet(row)
        if self.by_watermark and not len(sheet.marks) and (sidecar := self.store.read(sheet.id)):
            sheets = build_sheets(sidecar, with_faint_mark=True)
            sheet = next((other for other in sheets if other.leaf == sheet.leaf), sheet)
        return Request(Query(sheet, row))

    def _reject_file_options(self, query: str, *, refuse: bool) -> None:
        message = (
            f"{query}: --{self._file_option_names[0].replace('_', '-')} applies to image files, and"
            " not to the index. Give the image's path, or give the option to `detect` or `scan`"
        )
        if refuse:
            raise UsageError(message)
        log.warning(message)

    def _resolve_rows(self, query: str) -> Sequence[int]:
        """Return no rows for a file. With options for files, a name that is both is the file."""
        index = self.index
        if (self._file_option_names or self.tracing) and os.path.isfile(query):
            return ()
        rows = index.find_rows(query)
        if rows or os.path.exists(query) or query.startswith(("http://", "https://")):
            return rows
        ids = ObjectNames(index.find_similar_ids(query)).find(query)
        if len(ids) > 1:
            raise UsageError(f"{query}: it could mean {ids[0]} or {ids[1]}; give the whole id")
        collection, _, object_id = query.partition("/")
        if (rows := index.find_rows(object_id)) and index.get_sheet(
            rows[0]
        ).collection == collection:
            return rows
        # A mistyped path must not be answered with a namesake from the index.
        if not ids or len(query) > len(ids[0]):
            hint = f"did you mean {ids[0]}?" if ids else "ids are like prints/K722.tif"
            raise UsageError(f"{query}: neither an id in {self.store.root} nor a file; {hint}")
        return index.find_rows(ids[0])

    def _analyse_file(self, path: PathLike) -> Iterator[Request]:
        from archivetool.api.single_object import prefix_errors
        from archivetool.pipeline.process import Pipeline
        from archivetool.pipeline.user_data.coordinator import create_option_values
        from archivetool.pipeline.work_items import WorkItem
        from archivetool.sources import objects

        file_entry, pipeline = objects.create_entry(path, None), Pipeline(self.options, None)
        typed_path = os.fsencode(path).decode(errors="replace")
        with prefix_errors(path):
            for entry in objects.list_objects(file_entry):
                name = f"{typed_path}{entry.id.removeprefix(file_entry.id)}"
                if self.by_watermark and (query := self._trace_drawing(entry, name)):
                    yield Request(query)
                    continue
                sidecar = pipeline.process(WorkItem(entry, create_option_values(self.options)))
                if sidecar.errors:
                    raise ArchiveToolError(sidecar.errors[0].message)
                sheets = build_sheets(sidecar, with_faint_mark=self.by_watermark)
                for sheet, view in zip(sheets, list_leaves(sidecar), strict=True):
                    yield Request(Query(sheet._replace(id=name), view=view), entry)

    def _trace_drawing(self, entry: Entry, name: str) -> Query | None:
        """Return None if `entry` is a photograph."""
        from archivetool.moldmates import tracings
        from archivetool.sources.objects import open_object

        with closing(open_object(entry)) as image:
            if not (self.tracing or tracings.is_line_drawing(image)):
                return None
            marks = tracings.trace_image(image)
        return Query(tracings.build_tracing_sheet(name, marks, self.options.dpi))

    def plot_match(self, request: Request, rank: int, path: Path) -> None:
        from archivetool.reporting.aligned_papers import PaperView, load_paper_view
        from archivetool.reporting.match_plot import plot_match
        from archivetool.reporting.match_wording import get_citation

        if len(matches := self.answer_query(request, max(rank, self.top)).matches) < rank:
            raise ArchiveToolError(f"{path}: not drawn, as there is no match {rank}")
        (sheet, _, leaf), selected = request.query, matches[rank - 1]
        if request.entry and leaf:
            from archivetool.analyses.chain_lines.paper_image import render_paper_image
            from archivetool.sources.objects import open_object

            with closing(open_object(request.entry)) as image:
                view = PaperView(leaf, render_paper_image(image)) if leaf.lines else None
        else:
            view = None if sheet.is_tracing else load_paper_view(self.store, sheet.id, sheet.leaf)
        sheets = sheet, self.index.find_sheet(selected.id, selected.leaf)
        views = view, load_paper_view(self.store, selected.id, selected.leaf)
        labels = [get_citation(item, self.store.read(item.id)) for item in sheets]
        plot_match(path, sheets, (None, None) if self.by_watermark else views, selected, labels)
