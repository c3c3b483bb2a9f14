"""The unit of work: an object, and everything that users have said about its content."""

from typing import Literal, NamedTuple

from pydantic import JsonValue

from archivetool.interfaces import Entry
from archivetool.pipeline.cube_inputs import CubeInputs
from archivetool.records.ruler import GivenScale
from archivetool.records.sidecar import ReflectedView
from archivetool.storage.corrections import Segment


class LayerJob(NamedTuple):
    """The arguments of a `layers` command, from which its map can be made again."""

    inputs: CubeInputs
    recipe_options: dict[str, JsonValue]
    method: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()


class UserValues(NamedTuple):
    metadata: dict[str, str] = {}
    given_scale: GivenScale | None = None
    metadata_from: str | None = None
    reflected_view: ReflectedView | None = None
    option_scale: GivenScale | None = None
    scale_tags: Literal["auto", "trust", "ignore"] = "auto"
    corrected_lines: tuple[Segment, ...] | None = None
    is_correction_outdated: bool = False
    layer_job: LayerJob | None = None


class WorkItem(NamedTuple):
    entry: Entry
    user_values: UserValues = UserValues()
    reflected_entry: Entry | None = None
    """The listed entry of the reflected view. A view on a server cannot be opened without it."""
    former_ids: tuple[str, ...] = ()
    """The ids that this content had, whose results can be copied."""
    keep_displaced_results: bool = False
    """Whether the id's previous master is still in the source, under another name."""
