"""The only path from an object to its sidecar. It runs the analyses whose results are stale."""

import hashlib
import logging
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from archivetool import __version__
from archivetool.analyses.base import Analysis, AnalysisContext
from archivetool.analyses.registry import create_analyses, select_analysis_names
from archivetool.errors import (
    ArchiveToolError,
    ModelLoadError,
    ResultsError,
    UnavailableError,
    UnreadableError,
    describe_error,
)
from archivetool.interfaces import Entry
from archivetool.options import Options
from archivetool.pipeline.object_reader import ObjectReader
from archivetool.pipeline.pixel_digest import compute_pixel_digest
from archivetool.pipeline.scale import settle_scale
from archivetool.pipeline.work_items import WorkItem
from archivetool.records.sidecar import Failure, Provenance, Sidecar
from archivetool.sources import objects
from archivetool.storage import moves
from archivetool.storage.content_keys import get_entry_content
from archivetool.storage.result_store import ResultStore

log = logging.getLogger(__name__)

OPTIONS_OUTSIDE_SIGNATURE = {"device", "batch_size", "force", "only", "method", "weights"}
"""Options that change no result, or that the recipes already represent."""
SOURCE_FIELDS_FROM_USER = (
    "given_scale",
    "metadata_from",
    "reflected_view",
    "option_scale",
    "scale_tags",
)


class Pipeline:
    def __init__(
        self, options: Options, store: ResultStore | None, *, raise_errors: bool = False
    ) -> None:
        """Without a `store`, nothing is written.

        An analysis's error is recorded in the sidecar, or with `raise_errors` it is raised.
        """
        self.options, self.store, self._raise_errors = options, store, raise_errors
        names = select_analysis_names(options)
        self._analyses = create_analyses(options)
        self._selected = [
            analysis
            for analysis in self._analyses
            if analysis.name in names or analysis.is_auxiliary
        ]
        recipes = [(analysis.name, analysis.recipe) for analysis in self._selected]
        run = (__version__, recipes, options.model_dump_json(exclude=OPTIONS_OUTSIDE_SIGNATURE))
        self.signature = hashlib.sha256(repr(run).encode()).hexdigest()[:16]
        """While it and an object's inputs are unchanged, `process` finds nothing stale."""

    def process(self, item: WorkItem, previous_sidecar: Sidecar | None = None) -> Sidecar:
        """Return the up-to-date sidecar of `item`, given the one that is stored under its id."""
        return self.update_sidecar(item, previous_sidecar)[0]

    def update_sidecar(
        self, item: WorkItem, previous_sidecar: Sidecar | None
    ) -> tuple[Sidecar, bool]:
        """Return what `process` does, and whether any selected analysis had to run."""
        if not item.entry.sha256:
            item = item._replace(entry=objects.add_content_hash(item.entry, previous_sidecar))
        with ObjectReader(item, self.store) as reader:
            context = self._create_context(item, previous_sidecar, reader)
            for analysis in self._list_analyses(item):
                if self._is_stale(analysis, context):
                    self._run_analysis(analysis, context, reader)
            source = context.sidecar.source
            if (
                self.store
                and item.entry.kind == "image"
                and (context.results or source.pixel_sha256 is None)
            ):
                source.pixel_sha256 = compute_pixel_digest(reader.open())
        has_analysed = not context.results.keys().isdisjoint(context.sidecar.provenance)
        context.sidecar = settle_scale(context.sidecar)
        for analysis in self._analyses:
            if record := analysis.get_record(context.sidecar):
                analysis.finalize(record, context)
        if self.store and (context.results or context.sidecar != previous_sidecar):
            return _write_results(self.store, context), has_analysed
        return context.sidecar, has_analysed

    def inherit_results(self, item: WorkItem, stored_sidecar: Sidecar | None) -> Sidecar | None:
        """Return the sidecar to continue from: `stored_sidecar`, or a copy from a former id."""
        entry = item.entry
        if not self.store or not entry.sha256:
            return stored_sidecar
        if stored_sidecar and stored_sidecar.provenance:
            if stored_sidecar.source.sha256 == entry.sha256:
                return stored_sidecar
            if item.keep_displaced_results:
                moves.keep_displaced_results(self.store, stored_sidecar)
        inherited = moves.inherit_results(
            self.store, entry.id, get_entry_content(entry), item.former_ids
        )
        return inherited or stored_sidecar

    def check_inputs(self, item: WorkItem) -> None:
        """Raise if `item` cannot be analysed, before its master is read in full for the hash."""
        with ObjectReader(item, self.store) as reader:
            context = self._create_context(item, None, reader)
            for analysis in self._list_analyses(item):
                analysis.check_inputs(reader.open(), context)

    def accepts(self, entry: Entry) -> bool:
        """Return whether any selected analysis takes this kind of object."""
        return not all(analysis.is_auxiliary for analysis in self._list_analyses(WorkItem(entry)))

    def list_failures(self, sidecar: Sidecar) -> list[Failure]:
        """Return the errors in `sidecar` that belong to the selected analyses."""
        names = {analysis.name for analysis in self._selected}
        return [error for error in sidecar.errors if error.analysis in names]

    def _list_analyses(self, item: WorkItem) -> list[Analysis]:
        object_kind = "cube" if item.entry.kind == "cube" else "image"
        analyses = [analysis for analysis in self._selected if analysis.object_kind == object_kind]
        if object_kind == "cube" and (job := item.user_values.layer_job):
            update = {"method": job.method, "weights": tuple(map(Path, job.weights))}
            return [type(analysis)(self.options.model_copy(update=update)) for analysis in analyses]
        return analyses

    def _create_context(
        self, item: WorkItem, previous_sidecar: Sidecar | None, reader: ObjectReader
    ) -> AnalysisContext:
        """Continue from `previous_sidecar` if it describes the same pixels, or else start anew."""
        entry = item.entry
        if previous_sidecar and previous_sidecar.source.content == (entry.sha256 or entry.stamp):
            sidecar = previous_sidecar.model_copy(deep=True)
            objects.update_location(sidecar.source, entry)
            context = self._add_user_values(sidecar, item, previous_sidecar, reader)
            if entry.sha256 or not self._was_replaced_on_server(item, context, reader):
                return context
        sidecar = Sidecar(id=entry.id, source=objects.describe_source(entry, reader.open()))
        return self._add_user_values(sidecar, item, previous_sidecar, reader)

    def _add_user_values(
        self,
        sidecar: Sidecar,
        item: WorkItem,
        previous_sidecar: Sidecar | None,
        reader: ObjectReader,
    ) -> AnalysisContext:
        values = item.user_values
        sidecar.metadata = values.metadata
        sidecar.source = sidecar.source.model_copy(
            update={field: getattr(values, field) for field in SOURCE_FIELDS_FROM_USER}
        )
        return AnalysisContext(
            sidecar,
            previous_sidecar,
            corrected_lines=values.corrected_lines,
            is_correction_outdated=values.is_correction_outdated,
            open_reflected_view=partial(reader.open_reflected_view, sidecar.source),
            layer_request=reader.create_layer_request(),
            read_stored_image=reader.read_stored_image,
        )

    def _was_replaced_on_server(
        self, item: WorkItem, context: AnalysisContext, reader: ObjectReader
    ) -> bool:
        """Compare a remote image's size with the sidecar's, if there is a reason to open it."""
        source = context.sidecar.source
        is_stale = any(self._is_stale(analysis, context) for analysis in self._list_analyses(item))
        if not is_stale and not objects.may_have_higher_tier(item.entry, source):
            return False
        image = reader.open()
        return (image.width, image.height) != (source.width, source.height)

    def _is_stale(self, analysis: Analysis, context: AnalysisContext) -> bool:
        sidecar = context.sidecar
        lacks_images = self.store and not self.store.has_all_images(sidecar, analysis.get_key())
        has_failed = any(error.analysis == analysis.name for error in sidecar.errors)
        return bool(lacks_images) or has_failed or analysis.is_stale(context)

    def _run_analysis(
        self, analysis: Analysis, context: AnalysisContext, reader: ObjectReader
    ) -> None:
        """Add the result to `context`. On failure, add the error and keep any previous record."""
        sidecar, key, subject = context.sidecar, analysis.get_key(), reader.open()
        sidecar.errors = [error for error in sidecar.errors if error.analysis != analysis.name]
        start_time = time.perf_counter()
        try:
            for failure in sidecar.errors:
                if failure.analysis in analysis.dependencies:
                    raise ArchiveToolError(f"its dependency {failure.analysis} failed")
            result = analysis.analyse(subject, context)
        except (UnreadableError, UnavailableError, ResultsError, ModelLoadError):
            raise
        except Exception as error:
            if self._raise_errors:
                raise
            log.debug("%s failed", analysis.name, exc_info=True, extra={"object_id": sidecar.id})
            code, message = describe_error(error)
            sidecar.errors.append(Failure(analysis=analysis.name, code=code, message=message))
            if self.store and not self.store.has_all_images(sidecar, key):
                setattr(sidecar, key, None)
                sidecar.provenance.pop(key, None)
            return
        context.results[key] = result
        analysis.set_record(sidecar, result.record)
        if not analysis.is_auxiliary:
            sidecar.provenance[key] = Provenance(
                **dict(analysis.get_object_recipe(context)),
                archivetool=__version__,
                time=datetime.now(UTC).isoformat(timespec="seconds"),
                seconds=round(time.perf_counter() - start_time, 3),
            )


def _write_results(store: ResultStore, context: AnalysisContext) -> Sidecar:
    writers = {}
    for key, result in context.results.items():
        if result.images:
            from archivetool.storage.image_encoding import write_image

            images = result.images.items()
            writers[key] = {suffix: partial(write_image, image) for suffix, image in images}
    return store.write(context.sidecar, writers)
