"""One cube, with the labels, scans, references and further captures that a user gives."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import JsonValue, NonNegativeInt, PositiveInt, field_validator
from pydantic_core import PydanticCustomError

from archivetool.analyses import layers
from archivetool.errors import UsageError
from archivetool.options import Options, ValidatedOptions
from archivetool.sources.cubes import discovery


class CubeInputs(ValidatedOptions):
    labels: Path | None = None
    classes: str | Path | None = None
    rgb: Path | None = None
    steps: tuple[Path, ...] = ()
    registration: Literal["flow", "residual-complexity", "rigid"] = "residual-complexity"
    focus_stack: tuple[Path, ...] = ()
    split_band: PositiveInt | None = None
    white: tuple[Path, ...] = ()
    dark: tuple[Path, ...] = ()
    wavelengths: str | Path | None = None
    white_region: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None
    white_reflectance: str | Path | None = None
    reference_spectra: Path | None = None
    features: str | None = None
    attributes: str | None = None
    save_cube: bool = False
    cube_format: Literal["zarr", "envi"] | None = None

    @field_validator("wavelengths", "white_reflectance", mode="before")
    @classmethod
    def _separate_numbers_from_paths(cls, value: Any) -> Any:
        """Return numbers as a string, and anything else as a Path."""
        if value is None or isinstance(value, Path):
            return value
        is_sequence = isinstance(value, Iterable) and not isinstance(value, str)
        text = ",".join(map(str, value)) if is_sequence else str(value).strip()
        numbers = re.sub(r"(?<=\d) *nm", "", text)
        return numbers if re.fullmatch(r"[-\d.,;:%\s]*", numbers) else Path(text)

    @field_validator("white_region", mode="before")
    @classmethod
    def _parse_box(cls, value: Any) -> Any:
        if value is None:
            return None
        corners = re.findall(r"[-\w.]+", value) if isinstance(value, str) else list(value)
        if len(corners) == 4 and all(str(corner).isdecimal() for corner in corners):
            x0, y0, x1, y1 = map(int, corners)
            if x0 < x1 and y0 < y1:
                return x0, y0, x1, y1
        raise PydanticCustomError("box", "expected x0,y0,x1,y1 in pixels, with x0 < x1 and y0 < y1")

    @field_validator("cube_format", mode="before")
    @classmethod
    def _lower_format(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    def check_consistency(self, options: Options) -> None:
        """Raise `UsageError` for any option that would have no effect."""
        captures = 1 + len(self.focus_stack)
        conditions = {
            "--cube-format requires --save-cube": self.cube_format and not self.save_cube,
            "--steps gives the labels and the scan; leave out --labels and --rgb": self.steps
            and (self.labels or self.rgb),
            "--classes names what --labels or --steps mark; give one of them": self.classes
            and not (self.labels or self.steps),
            "--split-band divides two captures; give the second with --focus-stack": self.split_band
            and captures != 2,
            f"--features and --attributes are for --method {layers.FOREST}; give it": (
                self.features or self.attributes
            )
            and layers.FOREST not in options.method,
        }
        for name, references in (("white", self.white), ("dark", self.dark)):
            message = f"{len(references)} --{name} for {captures} capture(s); give one for each"
            conditions[message] = len(references) not in (0, captures)
        if problem := next((message for message, applies in conditions.items() if applies), None):
            raise UsageError(problem)

    def get_recipe_options(self) -> dict[str, JsonValue]:
        """Return the inputs with the labels' hash, as users repaint labels under the same name."""
        options = self.model_dump(
            mode="json", exclude_defaults=True, exclude={"save_cube", "cube_format"}
        )
        if self.labels:
            options["labels_sha256"] = discovery.compute_cube_hash(self.labels)
        return options
