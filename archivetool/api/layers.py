"""Separate the layers of one cube in this process."""

import logging
from pathlib import Path
from typing import Any, Unpack

from archivetool.api.keywords import LayerKeywords, PathLike
from archivetool.api.single_object import hash_entry, open_coordinator, prefix_errors, prepare_item
from archivetool.options import Options
from archivetool.pipeline.cube_inputs import CubeInputs
from archivetool.pipeline.process import Pipeline
from archivetool.pipeline.work_items import LayerJob, UserValues, WorkItem
from archivetool.records.sidecar import Sidecar
from archivetool.sources.directories import create_file_entry
from archivetool.storage.result_store import ResultStore, check_name

log = logging.getLogger(__name__)


def separate_layers(
    cube: PathLike,
    out: PathLike | None = None,
    *,
    name: str | None = None,
    **options: Unpack[LayerKeywords],
) -> Sidecar:
    """Map the materials of `cube`, write its results under `out`, and return its sidecar."""
    keywords: dict[str, Any] = dict(options)
    store, inputs = ResultStore(out), CubeInputs.pop_from(keywords)
    settings = Options.from_keywords(**keywords | {"only": "layers", "force": True})
    pipeline = Pipeline(settings, store, raise_errors=True)
    inputs.check_consistency(settings)
    entry = create_file_entry(Path(cube), check_name(name) if name else None, cube=True)
    with prefix_errors(cube):
        pipeline.check_inputs(
            WorkItem(entry, UserValues(layer_job=_create_job(inputs, settings, {})))
        )
        job = _create_job(inputs, settings, inputs.get_recipe_options())
        entry, stored = hash_entry(store, entry)
        with open_coordinator(pipeline, {entry.id: entry}) as coordinator:
            item = prepare_item(coordinator, entry)
            item = item._replace(user_values=item.user_values._replace(layer_job=job))
            sidecar = pipeline.process(item, stored)
            coordinator.set_layer_job(entry, job if job.recipe_options else None)
            coordinator.record_success(item, None)
    previous = stored and stored.provenance.get("layers")
    if previous and previous.options and not job.recipe_options:
        message = "the earlier map, made with labels or references, was replaced"
        log.warning(message, extra={"object_id": entry.id})
    return sidecar


def _create_job(inputs: CubeInputs, options: Options, recipe_options: dict[str, Any]) -> LayerJob:
    return LayerJob(inputs, recipe_options, options.method, tuple(map(str, options.weights)))
