"""The options that decide how objects are analysed."""

import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import PydanticCustomError

from archivetool.errors import UsageError


class ValidatedOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _wrap_single_value(cls, value: Any, info: ValidationInfo) -> Any:
        repeatable = cls.model_fields[str(info.field_name)].default == ()
        return [value] if repeatable and isinstance(value, str | Path) else value

    @classmethod
    def pop_from(cls, values: dict[str, Any]) -> Self:
        """Return an instance made from its own fields, which are removed from `values`."""
        return cls.from_keywords(
            **{key: values.pop(key) for key in cls.model_fields if key in values}
        )

    @classmethod
    def from_keywords(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            detail = error.errors()[0]
            name = str(detail["loc"][0]).replace("_", "-")
            raise UsageError(f"--{name} {detail['input']}: {detail['msg'].lower()}") from error


class Options(ValidatedOptions):
    only: tuple[str, ...] = ()
    device: str = "auto"
    batch_size: PositiveInt | None = None
    method: tuple[str, ...] = ()
    weights: tuple[Path, ...] = ()
    previews: bool = True
    crops: bool = False
    dpi: PositiveFloat | None = None
    sheet_mm: tuple[PositiveFloat, PositiveFloat] | None = None
    scale_tags: Literal["auto", "trust", "ignore"] | None = None
    """With none of these three, an object keeps what an earlier run gave it."""
    force: bool = False

    @field_validator("only", "method")
    @classmethod
    def _split_at_commas(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(",".join(names).lower().replace(",", " ").split())

    @field_validator("scale_tags", "device", mode="before")
    @classmethod
    def _convert_to_lower_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @field_validator("sheet_mm", mode="before")
    @classmethod
    def _split_sides(cls, size: Any) -> Any:
        if not isinstance(size, str):
            return size
        sides = re.split("[x\u00d7*]", size.lower().replace("mm", "").replace(",", "."))
        if len(sides) != 2:
            raise PydanticCustomError("size", "give the height and width in mm, such as 310x205")
        return [side.strip() for side in sides]
