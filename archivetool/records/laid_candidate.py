"""Weak evidence of laid lines, which `stocks` pools over neighbouring pages."""

from typing import Literal

from archivetool.records.base import Record


class LaidCandidate(Record):
    """A spectral peak that is too weak to report as laid lines. It is not a measurement."""

    period_px: float
    orientation: Literal["vertical", "horizontal"]
    significance: float
    """The peak's height in standard deviations of the spectrum's noise."""
