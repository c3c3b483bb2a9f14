"""How the terminal, the report and the exports obtain what they show of an analysis."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from archivetool.records.base import Note, Record
from archivetool.records.sidecar import Source

MASK_VALUE = 255
"""The value of a set pixel in a binary mask."""
DEFAULT_MASK_COLOUR = "#0072b2"


class Field(NamedTuple):
    """A labelled value, with an optional colour swatch."""

    label: str
    value: str
    colour: str | None = None


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


class View(NamedTuple):
    """An image that covers the whole frame and has no annotations."""

    title: str
    image_name: str | None
    caption: str = ""
    """The key to its grey levels or colours."""


class MaskOverlay(NamedTuple):
    title: str
    image_name: str
    colours: Mapping[int, str]
    """The colour of each pixel value. Other values are transparent."""


class Presenter[RecordT: Record]:
    """Describes one `record` of the object `source`. Subclasses override what applies."""

    title: str
    """The heading of the analysis's section in the report."""

    def __init__(self, record: RecordT, source: Source) -> None:
        self.record, self.source = record, source

    def list_fields(self) -> Iterable[Field]:
        """Return the measurements that the report lists under `title`."""
        return ()

    def format_terminal_output(self) -> Iterable[str | Table]:
        """Return the lines and tables that `detect` and `layers` print."""
        return (f"{field.label}: {field.value}" for field in self.list_fields())

    def list_review_notes(self) -> Iterable[Note]:
        """Return the reasons why a person should check the record."""
        return ()

    def list_views(self) -> Iterable[View]:
        return ()

    def list_masks(self) -> Iterable[MaskOverlay]:
        return ()

    def list_figures(self) -> Iterable[View]:
        """Return the images that the report shows below the fields."""
        return ()

    def get_csv_cells(self) -> Mapping[str, object]:
        """Return the record's cells in `export --format csv`, by column name."""
        return {}
