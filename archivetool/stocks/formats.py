"""The bibliographical formats that a leaf's laid lines and height allow."""

from archivetool.records.chain_lines import Orientation

FORMATS: dict[Orientation, dict[str, int]] = {
    "horizontal": {"folio": 1, "octavo": 2, "18mo": 3, "32mo": 4},
    "vertical": {"quarto": 2, "12mo": 3, "16mo": 4},
}
"""By the direction of the laid lines: how many leaves of each format fit up the sheet."""
SHEET_SIDE_MM: dict[Orientation, tuple[int, int]] = {
    "horizontal": (290, 570),
    "vertical": (380, 800),
}
"""The range of the sheet's side that runs up the leaf. Laid lines follow a sheet's longer side."""
MIN_TRIMMED_FRACTION = 0.8
MIN_IMAGE_FRACTION = 0.75
"""Without a page outline, the leaf is assumed to fill at least this much of the image's height."""


def list_formats(
    orientation: Orientation | None, height_mm: float | None, *, has_outline: bool
) -> list[str]:
    """Return the upright formats for laid lines of `orientation` on a leaf of `height_mm`."""
    if not orientation:
        return []
    min_side_mm, max_side_mm = SHEET_SIDE_MM[orientation]
    min_side_mm_trimmed = min_side_mm * MIN_TRIMMED_FRACTION
    max_side_mm_in_image = max_side_mm / (1 if has_outline else MIN_IMAGE_FRACTION)
    return [
        name
        for name, leaf_count in FORMATS[orientation].items()
        if not height_mm or min_side_mm_trimmed <= height_mm * leaf_count <= max_side_mm_in_image
    ]
