"""The base class and the types that all records share."""

from pydantic import BaseModel, ConfigDict

Point = tuple[float, float]
"""x and y in pixels of the full-size image as displayed; (0, 0) is the first pixel's centre."""
IMAGE_FILE = "picture"
"""Annotates a field that names images beside the sidecar, singly or in a list or mapping."""


class Record(BaseModel):
    # Validators are built on first use, which keeps them out of every command's start.
    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=True)


class Note(Record):
    """Something that a person should look at."""

    code: str
    message: str
