"""The paper stocks of bound volumes, as `stocks` reports them."""

from typing import Literal

from archivetool.records.base import Record
from archivetool.records.chain_lines import Orientation


class Paper(Record):
    orientation: Orientation | None = None
    """The direction in which the laid lines run, with the spine vertical."""
    period_px: float | None = None
    """The laid period, in pixels at the volume's median scale."""
    per_20mm: float | None = None
    """Null without a scale."""
    formats: list[str] = []
    """The formats that `orientation` allows, narrowed by the leaf's height if there is a scale."""


class VolumeLeaf(Paper):
    number: int
    """The position in the volume, from 1."""
    pages: list[str]
    """The ids of the images that show it."""
    height_mm: float | None = None
    evidence: Literal["measured", "pooled", "none"] = "none"
    """`pooled` means a weak spectral peak that agrees with the neighbouring leaves."""
    stock: str | None = None
    """The label of the run that contains it; null outside all runs, and for an odd leaf."""
    odd: bool = False
    """Whether its paper differs from that of the run around it, as a cancel's does."""


class StockRun(Paper):
    stock: str
    """A, B, and so on. Runs of indistinguishable paper share a label."""
    first_leaf: int
    last_leaf: int
    supporting_leaves: int
    """The number of leaves with measured or pooled evidence for this paper."""


class StockChange(Record):
    leaf: int
    """The first leaf of the new run."""
    page: str
    """The id of that leaf's first image."""
    earliest_leaf: int
    latest_leaf: int
    """The range of `leaf` that the evidence allows; it is wide across leaves without evidence."""
    from_stock: str
    to_stock: str


class Volume(Record):
    id: str
    """The directory, manifest or multi-page file that holds the pages."""
    label: str | None = None
    pairing: Literal["labels", "paper", "option", "none"]
    """How rectos were paired with versos. With `none`, each page is listed as a leaf."""
    runs: list[StockRun]
    changes: list[StockChange]
    odd_leaves: list[int]
    leaves: list[VolumeLeaf]


class Stocks(Record):
    volumes: list[Volume]
