"""The image itself, small enough for a browser."""

from typing import Annotated

from archivetool.records.base import IMAGE_FILE, Record


class Photograph(Record):
    """The whole frame, evenly reduced, with nothing drawn on it."""

    picture: Annotated[str, IMAGE_FILE]
    thumbnail: Annotated[str, IMAGE_FILE]
