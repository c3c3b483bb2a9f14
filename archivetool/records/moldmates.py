"""The results of a search for moldmates."""

from typing import Literal

from archivetool.records.base import Record

Flip = Literal["none", "across", "along", "both"]
"""`across` reverses the order of the chain lines, and `along` turns each end for end."""


class MarkAlignment(Record):
    """How a watermark lies on the query's, at its best fit."""

    relation: Literal["same_wires", "twin", "same_motif", "unmatched"]
    """`twin` is the same motif in another shape or place; `same_motif` leaves that undecided."""
    motif_score: float
    """The log likelihood ratio of one design against two."""
    same_wires_score: float
    """The log likelihood ratio of the same wires against a twin's, by shape and place."""
    agreement: float
    """The fraction of the wires in the shared area that coincide, above chance."""
    mirrored: bool
    rotation_degrees: float
    """Clockwise, after any mirroring from left to right."""
    size_ratio: float | None
    """This mark's size over the query's; null unless both have a scale."""
    chain_line_offset_mm: float | None
    """The distance between the two sheets' chain lines when their marks coincide."""
    matrix: list[list[float]]
    """The affine map from this image's pixels to the query's, each on its leaf's plane."""


class Alignment(Record):
    """How one sheet lies on another, which is the query or a group's first member."""

    flip: Flip
    """Only tilts or fingerprints tell `along` from `none`, and `both` from `across`."""
    other_flips: list[Flip] = []
    """The flips that are at least a tenth as probable as `flip`, most probable first."""
    offset: int = 0
    """How many intervals after the query's first line the flipped sheet's first line lies."""
    shared_intervals: int = 0
    """Zero where the two may be parts of a mould that have no chain lines in common."""
    line_pairs: list[tuple[int, int]] = []
    """The query's lines and this sheet's that coincide, counted from 1 as on the previews."""
    residual_mm: float | None = None
    """The root mean square distance between those lines once shrinkage is taken out; null
    under three lines, or where neither sheet has a scale."""
    residual_share: float | None = None
    """The same as a share of an interval, which needs no scale."""
    size_ratio: float | None = None
    """This sheet's size over the query's; null unless both have a scale and share an interval."""
    shared_wires: int = 0
    """Laid wires. Zero unless the fingerprints agree."""
    wire_correlation: float | None = None
    wire_pairs: list[tuple[int, int]] = []
    """Some of the query's laid wires and this sheet's that coincide, counted from 0."""
    watermark: MarkAlignment | None = None
    """Null unless both have a watermark."""


class Match(Alignment):
    id: str
    score: float
    """The natural logarithm of the likelihood ratio: one mould, against two unrelated ones."""
    expected_by_chance: float
    """How many unrelated sheets among those searched would score this high."""
    same_sheet: bool
    """Another view of the query's own sheet, and so no moldmate."""
    by_proportions: bool
    """Whether millimetres played no part, as a scale was lacking or in doubt."""
    fingerprint_score: float | None
    """What the laid wires add to `score`; null unless both sheets have a fingerprint."""
    needs_review: bool
    """Whether this sheet's lines are flagged."""
    missing: bool
    """Whether its master is missing."""
    leaf: int | None = None
    """Which leaf of an opening it is, from 1 as in `chain_lines`; null for a single leaf."""
    watermark_score: float | None = None
    """What the watermarks add to `score`; null unless both sheets have one."""
    twin_mould: bool = False
    """Whether the motif is the query's, but all the evidence favours another mould."""
    formation_correlation: float | None = None
    """Set where `same_sheet` was recognised from the pixels."""
    is_tracing: bool = False
    metadata: dict[str, str] = {}
    """The free columns of a measured sheet or a tracing."""


class Coverage(Record):
    """How much of a collection was searched. Each leaf of an opening counts."""

    objects: int
    with_lines: int
    with_scale: int
    with_fingerprint: int
    with_watermark: int = 0
    tracings: int = 0
    """They are not among the objects."""

    def __str__(self) -> str:
        return (
            f"{self.objects} object(s): {self.with_lines} with usable chain lines, "
            f"{self.with_scale} with a scale, {self.with_fingerprint} with a fingerprint, "
            f"{self.with_watermark} with a watermark"
        ) + (f"; {self.tracings} tracing(s)" if self.tracings else "")


class Answer(Record):
    query: str
    matches: list[Match]
    """Best first."""
    verdict: Literal["candidates", "no_match", "no_lines", "no_watermark"]
    message: str
    needs_review: bool
    """Whether the query's lines are flagged."""
    missing: bool
    """Whether the query's master is missing."""
    coverage: Coverage
    """Of the objects that were searched."""
    leaf: int | None = None
    """An opening gets an answer for each leaf."""


class Member(Record):
    id: str
    same_sheet: list[str]
    """Other views of this sheet."""
    intervals_mm: list[float] | None
    """Null without a scale, or with a doubtful one."""
    alignment: Alignment | None
    """Onto the group's first member, for which it is null."""
    missing: bool
    """Whether its master is missing."""
    leaf: int | None = None


class Link(Record):
    one: str
    other: str
    score: float
    expected_by_chance: float
    """How many unrelated pairs, of all pairs in the index, would be this unlikely."""
    one_leaf: int | None = None
    other_leaf: int | None = None


class Group(Record):
    members: list[Member]
    links: list[Link]
    """The pairs that pass, best first."""


class Grouping(Record):
    groups: list[Group]
    false_discovery_rate: float
    coverage: Coverage
    left_out_for_review: int
    pairs: int
    """Of the distinct sheets that took part."""
    pairs_compared: int
    """Those that were scored in full."""
    same_sheets: list[list[str]] = []
    """The views of each leaf that was recognised from the pixels, in a group or not."""


def format_expected_count(expected_by_chance: float) -> str:
    """Format the count. Values under 1e-6 rest on the model alone, and are not printed."""
    if expected_by_chance < 1e-6:
        return "< 0.000001"
    if expected_by_chance >= 10:
        return f"{expected_by_chance:.0f}"
    return f"{float(f'{expected_by_chance:.2g}'):.7f}".rstrip("0").rstrip(".")
