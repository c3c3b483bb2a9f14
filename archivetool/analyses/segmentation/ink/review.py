"""Decide when a person should check an ink mask."""

from archivetool.analyses.segmentation.ink.page_profile import PageProfile
from archivetool.analyses.segmentation.ink.tile_scoring import PixelCounts
from archivetool.records.base import Note

UNCERTAIN_POLARITY_SCORES = (0.5, 2.0)
MIN_INK_FRACTION = 0.002
"""An image with a smaller fraction of marks has too few for a note to matter."""
MAX_REJECTED_RATIO = 0.25

POLARITY_UNCERTAIN = Note(
    code="ink_polarity_uncertain",
    message="The image may be a positive or a negative; check that the ink mask is on the writing.",
)
INK_UNCERTAIN = Note(
    code="ink_uncertain",
    message="Many marks could be either faint ink or show-through; check the ink mask.",
)
INK_FAINT = Note(
    code="ink_faint",
    message="The writing is barely darker than the paper; the ink mask may be incomplete.",
)


def list_review_notes(profile: PageProfile, counts: PixelCounts) -> list[Note]:
    """Return the notes for an image with `profile`, whose tiles gave `counts`."""
    if counts.ink + counts.rejected <= MIN_INK_FRACTION * counts.total:
        return []
    low, high = UNCERTAIN_POLARITY_SCORES
    conditions = (
        (POLARITY_UNCERTAIN, low < profile.negative_score < high),
        (INK_UNCERTAIN, counts.rejected > MAX_REJECTED_RATIO * counts.ink),
        (INK_FAINT, profile.is_faint),
    )
    return [note for note, applies in conditions if applies]
