"""Open an object, and the files that a user attached to it, at most once and only on demand."""

from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

from archivetool.analyses.layers import LayerRequest
from archivetool.errors import UnavailableError
from archivetool.interfaces import Image
from archivetool.pipeline.work_items import WorkItem
from archivetool.records.sidecar import Source
from archivetool.sources import objects
from archivetool.sources.files import get_size_and_time
from archivetool.storage.result_store import ResultStore


class ObjectReader:
    def __init__(self, item: WorkItem, store: ResultStore | None) -> None:
        self._item, self._store, self._stack = item, store, ExitStack()
        self._scratch_directory = store.state if store else None
        self._opened_objects: list[Any] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error_info: object) -> None:
        """Close the files. A master that changed meanwhile is unavailable, and not corrupt."""
        self._stack.close()
        objects.check_unchanged(self._item.entry)

    def open(self) -> Any:
        """Return the opened image or cube."""
        entry, job = self._item.entry, self._item.user_values.layer_job
        if not self._opened_objects and job:
            from archivetool.pipeline.cube_files import open_captures

            self._opened_objects = open_captures(
                Path(entry.location), job.inputs, self._scratch_directory, self._stack
            )
        elif not self._opened_objects:
            opened = objects.open_object(entry, self._scratch_directory)
            self._opened_objects = [self._stack.enter_context(closing(opened))]
        return self._opened_objects[0]

    def open_reflected_view(self, source: Source) -> Image:
        view = source.reflected_view
        assert view
        entry = self._item.reflected_entry
        entry = entry or objects.create_entry_from_uri(view.id, view.uri, view.page)
        if get_size_and_time(entry.stamp) != view.stamp:
            raise UnavailableError("it has changed; scan it, or give --metadata again")
        return objects.open_object(entry)

    def create_layer_request(self) -> LayerRequest | None:
        if not (job := self._item.user_values.layer_job):
            return None
        from archivetool.pipeline.cube_export import export_cube
        from archivetool.pipeline.cube_files import read_layer_inputs

        inputs, save_cube = job.inputs, None
        if inputs.save_cube and self._store:
            save_cube = partial(
                export_cube,
                store=self._store,
                object_id=self._item.entry.id,
                cube_format=inputs.cube_format,
            )
        read_inputs = cache(lambda: read_layer_inputs(inputs, self._opened_objects[1:]))
        return LayerRequest(job.recipe_options, read_inputs, save_cube)

    def read_stored_image(self, name: str) -> bytes | None:
        if self._store:
            with suppress(FileNotFoundError):
                return self._store.get_image_path(self._item.entry.id, name).read_bytes()
        return None
