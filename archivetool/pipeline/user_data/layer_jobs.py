"""Store the arguments of a `layers` command, with copies of the labels and scans that it read."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from archivetool.pipeline.cube_inputs import CubeInputs
from archivetool.pipeline.work_items import LayerJob
from archivetool.sources.cubes import discovery
from archivetool.storage.atomic_write import replace_atomically
from archivetool.storage.result_store import ResultStore

CAPTURE_FIELDS = ("focus_stack", "white", "dark")
"""These name masters, which are referred to by their absolute paths instead of being copied."""


def save_layer_job(store: ResultStore, job: LayerJob) -> dict[str, Any]:
    """Copy the files that `job` reads into the user data, and return `job` as JSON."""
    copy_file = partial(_copy_file, store)
    inputs = job.inputs.model_dump(mode="json", exclude_defaults=True)
    for field in inputs:
        if _names_files(value := getattr(job.inputs, field)):
            convert = os.path.abspath if field in CAPTURE_FIELDS else copy_file
            inputs[field] = {"paths": _map_paths(convert, value)}
    return job._asdict() | {"inputs": inputs, "weights": list(map(copy_file, job.weights))}


def load_layer_job(store: ResultStore, value: dict[str, Any]) -> LayerJob:
    def resolve_path(path: str) -> str:
        return str(store.user_data_directory / path)

    inputs = {
        field: _map_paths(resolve_path, item["paths"]) if isinstance(item, dict) else item
        for field, item in value["inputs"].items()
    }
    weights = tuple(map(resolve_path, value["weights"]))
    return LayerJob(CubeInputs(**inputs), value["recipe_options"], tuple(value["method"]), weights)


def _names_files(value: object) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(item, Path) for item in value)
    return isinstance(value, Path) or (isinstance(value, str) and os.path.isfile(value))


def _map_paths(convert: Callable[[Any], str], paths: Any) -> str | list[str]:
    return list(map(convert, paths)) if isinstance(paths, tuple | list) else convert(paths)


def _copy_file(store: ResultStore, path: str | Path) -> str:
    """Copy `path` with any companion files, and return its path within the user data."""
    path = Path(path)
    directory = Path("files", discovery.compute_cube_hash(path)[:32])
    with store.convert_write_errors():
        for file in discovery.list_cube_files(path):
            with replace_atomically(store.user_data_directory / directory / file.name) as target:
                shutil.copyfile(file, target)
    return str(directory / path.name)
