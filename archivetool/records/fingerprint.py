"""The laid-wire fingerprint of a sheet."""

from archivetool.records.base import Point, Record

TRAITS = ("spacing", "strength", "brightness")
"""The quantities measured for each wire. Spacing is the gap to the next wire."""
WIRES_PER_KNOT = 16


class Fingerprint(Record):
    """How the spacing and strength of the laid wires vary along the chain lines."""

    wires: int
    """Counted from the lines' start to their end."""
    bands: int
    """One for each compartment between two chain lines; a lone compartment is halved."""
    profile: str
    """Signed bytes by band, trait (spacing, strength, brightness) and wire, as zlib in base64.
    A unit is a third of the trait's spread on this sheet."""
    knots: list[Point]
    """Where every sixteenth wire, and the last, crosses the middle of the sheet."""
