"""The formation of a leaf: the cloudy distribution of its pulp, which no other leaf shares."""

from archivetool.records.base import Point, Record


class Formation(Record):
    """Whether each cell of a square grid is brighter than its neighbourhood.

    The grid's columns run along the chain lines where the leaf has any.
    """

    rows: int
    columns: int
    origin: Point
    """The centre of the first cell."""
    row_step: Point
    """The vector from one row to the next, in pixels. Columns advance by (y, -x) of it."""
    cells: str
    """Three bit planes as zlib in base64: the cell is valid, is near ink, and is brighter."""
