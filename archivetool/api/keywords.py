"""The keywords that several API functions share. Each is the command's option of that name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypedDict

type PathLike = str | Path
type OneOrMany[T] = T | Sequence[T]


class ModelKeywords(TypedDict, total=False):
    device: str
    batch_size: int | None
    method: OneOrMany[str]
    weights: OneOrMany[PathLike]


class ScaleKeywords(TypedDict, total=False):
    dpi: float | None
    sheet_mm: str | tuple[float, float] | None
    scale_tags: Literal["auto", "trust", "ignore"] | None


class MatchKeywords(ModelKeywords, ScaleKeywords, total=False):
    """The keywords that apply to a query that is an image file."""


class IiifKeywords(TypedDict, total=False):
    pace: float
    token: OneOrMany[str]
    choice: OneOrMany[str]


class DetectKeywords(ModelKeywords, ScaleKeywords, IiifKeywords, total=False):
    only: OneOrMany[str]
    previews: bool
    crops: bool
    force: bool
    metadata: PathLike | None
    rebind_metadata: bool
    corrections: PathLike | None


class ScanKeywords(DetectKeywords, total=False):
    workers: int | None
    scheduler: str | None
    limit: int | None
    max_time: float | None
    """In seconds."""
    timeout: float
    """In seconds."""
    retry_failed: bool
    accept_missing: bool
    dry_run: bool


class LayerKeywords(ModelKeywords, total=False):
    previews: bool
    labels: PathLike | None
    classes: PathLike | None
    rgb: PathLike | None
    steps: OneOrMany[PathLike]
    registration: Literal["flow", "residual-complexity", "rigid"]
    focus_stack: OneOrMany[PathLike]
    split_band: int | None
    white: OneOrMany[PathLike]
    dark: OneOrMany[PathLike]
    wavelengths: PathLike | Sequence[float] | None
    white_region: str | Sequence[int] | None
    white_reflectance: PathLike | float | None
    reference_spectra: PathLike | None
    features: str | None
    attributes: str | None
    save_cube: bool
    cube_format: Literal["zarr", "envi"] | None
