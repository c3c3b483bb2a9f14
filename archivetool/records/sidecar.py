"""The sidecar: everything known about one object."""

from typing import Any, Literal, Self

from pydantic import (
    ConfigDict,
    JsonValue,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from archivetool.records.base import Note, Point, Record
from archivetool.records.chain_lines import ChainLines
from archivetool.records.iiif import IiifOrigin
from archivetool.records.layers import Layers
from archivetool.records.photograph import Photograph
from archivetool.records.ruler import GivenScale, Ruler
from archivetool.records.segmentation import Segmentation
from archivetool.records.watermarks import Watermarks


class ReflectedView(Record):
    """The reflected-light view that takes the ink out of a backlit one."""

    id: str
    uri: str
    stamp: str
    page: int = 1


class Source(Record):
    uri: str
    sha256: str | None
    stamp: str | None = None
    """Changes when the master may have: a file's size, modification time, inode and change time."""
    pixel_sha256: str | None = None
    """A digest of the decoded pixels, which is empty for a uniform image."""
    width: int
    height: int
    px_per_mm: float | None = None
    scale_from: Literal["metadata", "option", "ruler", "iiif", "file"] | None = None
    tag_px_per_mm: float | None = None
    """What the file claims, believed or not."""
    has_exposure_data: bool = False
    """Whether a camera wrote the file, which makes its tag doubtful."""
    iiif_px_per_mm: float | None = None
    given_scale: GivenScale | None = None
    """What the object's row in the metadata table says."""
    metadata_from: str | None = None
    """The id that this row named, where the master has been renamed since."""
    option_scale: GivenScale | None = None
    """What --dpi or --sheet-mm last said."""
    scale_tags: Literal["auto", "trust", "ignore"] = "auto"
    """What --scale-tags last said."""
    scale_notes: list[Note] = []
    """Why a scale was not believed, and how to give one."""
    ruler: Ruler | None = None
    sheet_outline: list[Point] | None = None
    """The sheet's four corners, looked for only when its size is given; empty if none was found."""
    surveyed: int = 0
    """The version of the search for a ruler and an outline; 0 if there was none."""
    stored_size: tuple[int, int] | None = None
    """The upright width and height in the file, if its pixels were resampled to be square."""
    orientation: int = 1
    """The EXIF or TIFF orientation that was applied."""
    reflected_view: ReflectedView | None = None
    iiif: IiifOrigin | None = None
    missing: bool = False
    moved_to: str | None = None
    """The id that has the results of this missing master's content."""
    error: Note | None = None
    """Why the master, which has changed since these results were made, could not be analysed."""

    @property
    def content(self) -> str | None:
        """What identifies the pixels. A master on a server has no hash, as it is not fetched."""
        return self.sha256 or self.stamp


class Failure(Note):
    analysis: str


class Recipe(Record):
    """All that decides an analysis's result besides the pixels. A change makes it stale."""

    version: int
    method: str
    weights: dict[str, str] = {}
    """The SHA-256 of each model's weights."""
    options: dict[str, JsonValue] = {}


class Provenance(Recipe):
    archivetool: str
    time: str
    seconds: float

    def matches(self, recipe: Recipe) -> bool:
        return all(getattr(self, key) == value for key, value in recipe)


RECORD_TYPES: dict[str, type[Record]] = {}
"""The record type of each registered analysis, by sidecar key."""


class Sidecar(Record):
    model_config = ConfigDict(extra="allow")

    format: Literal[1] = 1
    id: str
    source: Source
    metadata: dict[str, str] = {}
    """The free columns of the object's row in the metadata table."""
    errors: list[Failure] = []
    chain_lines: ChainLines | None = None
    watermarks: Watermarks | None = None
    segmentation: Segmentation | None = None
    layers: Layers | None = None
    photograph: Photograph | None = None
    provenance: dict[str, Provenance] = {}

    @model_validator(mode="after")
    def _parse_registered_records(self) -> Self:
        """Convert the records of analyses that have no field of their own."""
        for key in RECORD_TYPES.keys() & (self.model_extra or ()):
            setattr(self, key, RECORD_TYPES[key].model_validate(getattr(self, key)))
        return self

    @model_serializer(mode="wrap")
    def _omit_absent_analyses(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value is not None}


def get_sidecar_key(analysis: str) -> str:
    """Where an analysis's record lies in a sidecar."""
    return analysis.replace("-", "_")
