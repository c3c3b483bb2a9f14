"""What sources hand to analyses, and what analyses hand back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    NamedTuple,
    Protocol,
    TypeVar,
    runtime_checkable,
)

from archivetool.records.base import Record

if TYPE_CHECKING:
    from numpy import ndarray

RecordT = TypeVar("RecordT", bound=Record)

MAX_IN_MEMORY_PIXELS = 150_000_000
"""Past this, an image is streamed and its masks are made in tiles."""
TILE_PX = 1024


class Region(NamedTuple):
    """A box in pixels of the full-size image as displayed."""

    x: int
    y: int
    width: int
    height: int


class Entry(NamedTuple):
    """Something that a source lists: one object, or a file that turns out to hold several."""

    id: str
    location: str
    """A path or a URL."""
    stamp: str
    """Cheap to get, and changes when the content may have."""
    kind: Literal["file", "image", "cube", "iiif"] = "file"
    """A `file` has not been looked into yet."""
    page: int = 1
    sha256: str | None = None
    detail: Any = None
    """Whatever else its source needs to open it."""


@dataclass(frozen=True)
class ResolutionMetadata:
    """What a source says of its own scale."""

    tag_dpi: float | None = None
    has_exposure_data: bool = False
    iiif_px_per_mm: float | None = None
    focal_length_35mm: float | None = None
    stored_size: tuple[int, int] | None = None
    """The upright width and height in the file, if its pixels were resampled to be square."""


class Image(Protocol):
    """An opened image, with its orientation applied."""

    width: int
    height: int
    orientation: int
    resolution_metadata: ResolutionMetadata

    def read(
        self, region: Region | None = None, reduction: int = 1, *, grey: bool = False
    ) -> ndarray:
        """Read-only pixels, `ceil(size / reduction)` a side; `reduction` is a power of two.

        Each is the mean of its `reduction` by `reduction` block. The result is 8-bit RGB or,
        with `grey`, one channel that stays 16-bit where the master is deeper than 8 bits.
        The result does not depend on earlier reads. Decoded levels are cached.
        """

    def close(self) -> None: ...


@runtime_checkable
class RemoteImage(Protocol):
    """An `Image` on a server, of which a part costs less than the whole."""

    def get_tile_size_px(self, reduction: int) -> int | None:
        """The grid on which regions are cheapest to read; None if regions save nothing here."""


@dataclass(frozen=True)
class TiledRaster:
    """An 8-bit, one-channel picture too large to hold, made as it is written."""

    width: int
    height: int
    tiles: Callable[[], Iterator[ndarray]]
    """Yields `TILE_PX` squares row by row, clipped at the right and bottom edges."""


@dataclass
class AnalysisResult[RecordT: Record]:
    """An analysis's record and its pictures.

    Pictures are keyed by the end of their file name, such as `ink.png`, whose extension gives
    the format. The record names them by the same keys; the results folder swaps in real names.
    Arrays are 8-bit RGB, 8- or 16-bit grey, or boolean masks; bytes are written as they are.
    """

    record: RecordT
    images: dict[str, ndarray | TiledRaster | bytes] = field(default_factory=dict)
