"""Parse `--classes`: a table, or a list such as `1=paper,2=chalk` or `red=chalk,#000=ink`."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from PIL import ImageColor

from archivetool.errors import UsageError
from archivetool.tables import read_table

Colour = tuple[int, int, int]
NAME_COLUMNS = ("name", "class_name", "material", "layer")
ID_COLUMNS = ("id", "class_id", "class", "value")
COLOUR_COLUMNS = ("colour", "color")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".json")


class ClassDefinition(NamedTuple):
    name: str
    id: int | None = None
    colour: Colour | None = None


def read_classes(specification: str | Path) -> list[ClassDefinition]:
    text = str(specification)
    if os.path.isfile(text) or text.lower().endswith(TABLE_SUFFIXES):
        classes = _read_class_table(Path(specification))
    else:
        classes = [_parse_class_item(item) for item in re.split("[,;]", text) if item.strip()]
    for field, values in (
        ("id", [definition.id for definition in classes]),
        ("colour", [definition.colour for definition in classes]),
    ):
        defined_values = [value for value in values if value is not None]
        if duplicates := [value for value in defined_values if defined_values.count(value) > 1]:
            raise UsageError(f"--classes {specification}: duplicate {field} {duplicates[0]}")
    if not classes:
        raise UsageError(
            f"--classes {specification}: no class defined; expected a list such as 1=paper,2=chalk"
        )
    # Id 0 always means unlabelled.
    return [
        definition._replace(name=" ".join(definition.name.split()))
        for definition in classes
        if definition.id != 0
    ]


def _parse_class_item(item: str) -> ClassDefinition:
    if "=" not in item and ":" not in item:
        return ClassDefinition(item.strip())
    key, name = (part.strip() for part in re.split("[=:]", item, maxsplit=1))
    try:
        return (
            ClassDefinition(name, id=_parse_class_id(key))
            if key[:1].isdecimal() and len(key) < 6
            else ClassDefinition(name, colour=_parse_colour(key))
        )
    except ValueError as error:
        raise UsageError(f"--classes {item.strip()}: {error}") from error


def _read_class_table(path: Path) -> list[ClassDefinition]:
    classes = []
    for row in read_table(path, NAME_COLUMNS):
        name, number, colour = (
            next(filter(None, map(row.get_text, keys)), "")
            for keys in (NAME_COLUMNS, ID_COLUMNS, COLOUR_COLUMNS)
        )
        try:
            classes.append(
                ClassDefinition(
                    name,
                    _parse_class_id(number) if number else None,
                    _parse_colour(colour) if colour else None,
                )
            )
        except ValueError as error:
            raise row.create_error(str(error)) from error
        if not number and not colour:
            raise row.create_error("an id or a colour is required")
    return classes


def _parse_class_id(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+)([.,]0{1,2})?", text)) or int(match[1]) > 255:
        raise ValueError(f"{text!r} is not a class id; expected an integer from 1 to 255")
    return int(match[1])


def _parse_colour(text: str) -> Colour:
    try:
        red, green, blue = ImageColor.getrgb(
            f"#{text}" if re.fullmatch("[0-9a-fA-F]{6}", text) else text
        )[:3]
    except ValueError as error:
        raise ValueError(
            f"{text!r} is not a colour; expected, for example, red or #d53c00"
        ) from error
    return red, green, blue
