"""Convert stated wavelengths to nanometres."""

import re
from collections.abc import Sequence

import numpy as np

NM_PER_UNIT = {
    "nm": 1, "nanometer": 1, "nanometre": 1,
    "um": 1e3, "\u03bcm": 1e3, "micron": 1e3, "micrometer": 1e3, "micrometre": 1e3,
    "mm": 1e6, "millimeter": 1e6, "m": 1e9, "meter": 1e9, "angstrom": 0.1,
}  # fmt: skip
PLAUSIBLE_RANGE_NM = (190, 20_000)
NUMBER_PATTERN = r"(?<!\d)(\d+(?:\.\d+)?)"
NAME_PATTERNS = (
    rf"{NUMBER_PATTERN}[ _]*(nm|nanomet|um|\u03bcm|micro)",
    rf"\({NUMBER_PATTERN}\)\s*$()",
    rf"^\s*{NUMBER_PATTERN}\s*$()",
)


def convert_to_nanometres(
    values: Sequence[float] | np.ndarray, unit: str = ""
) -> np.ndarray | None:
    """Return `values` in nm, or None if they are not wavelengths (band indices, say)."""
    numbers = np.asarray(values, float).ravel()
    if not numbers.size or not np.isfinite(numbers).all():
        return None
    unit = unit.casefold().strip(" \"'").removesuffix("s")
    if unit in ("wavenumber", "cm-1"):
        candidates = [1e7 / np.maximum(numbers, 1e-9)]
    elif unit in NM_PER_UNIT or unit in ("", "unknown", "<unspecified>"):
        # A stated unit is sometimes wrong by just this factor, and the two ranges do not overlap.
        is_index = np.array_equal(np.diff(numbers), np.ones(len(numbers) - 1)) and numbers[0] <= 1
        candidates = (
            [] if is_index else [numbers * factor for factor in (NM_PER_UNIT.get(unit, 1), 1, 1e3)]
        )
    else:
        return None
    low, high = PLAUSIBLE_RANGE_NM
    return next(
        (
            wavelengths
            for wavelengths in candidates
            if low <= wavelengths.min() and wavelengths.max() <= high
        ),
        None,
    )


def parse_band_names(names: Sequence[str], unit: str = "") -> np.ndarray | None:
    """Return wavelengths from `names` such as `450nm`, `Band 3 (447.2)` or `0.45 um`."""
    for pattern in NAME_PATTERNS:
        matches = [re.search(pattern, name.casefold()) for name in names]
        if matches and all(matches):
            return convert_to_nanometres([float(match[1]) for match in matches if match], unit)
    return None
