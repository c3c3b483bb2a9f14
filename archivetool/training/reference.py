"""Select the parts of the reference data that training may use."""

import json
import zlib
from pathlib import Path

from archivetool.errors import UsageError

MANUSCRIPT_SOURCES = ("cremma-medieval", "gallicorpora-mss", "htromance", "pagenet")
SCORED_INK_SETS = ("dibco2016", "dibco2019a")
BOOKS_WITH_SCORED_NEGATIVES = ("BIS-193", "UBL758", "Hdschr25")


def is_held_out(book: str) -> bool:
    """Return whether `book` is in the held-out fifth. The split depends on its name only."""
    return zlib.crc32(book.encode()) % 5 == 0


def list_layout_pages(data: Path) -> list[tuple[Path, dict]]:
    """Return the image path and the labels of each page in the layout set under `data`."""
    images, label_directory = data / "layout" / "images", data / "layout" / "truth"
    pages = [
        (
            images / path.relative_to(label_directory).with_suffix(".jpg"),
            json.loads(path.read_bytes()),
        )
        for path in sorted(label_directory.rglob("*.json"))
    ]
    if not pages:
        raise UsageError(f"{data}: has no layout/truth; see docs/training.md for the layout")
    return pages


def is_trainable(page: Path, labels: dict) -> bool:
    return not labels["page"] and not is_held_out(page.parent.name)


def list_manuscript_pages(data: Path, *, training: bool) -> list[Path]:
    """Return the parchment pages, which have no chain lines: the `training` split or the rest."""

    def is_in_training_split(page: Path, labels: dict) -> bool:
        is_scored = any(book in page.parent.name for book in BOOKS_WITH_SCORED_NEGATIVES)
        return is_trainable(page, labels) and not is_scored

    return [
        page
        for page, labels in list_layout_pages(data)
        if page.parent.parent.name.startswith(MANUSCRIPT_SOURCES)
        and is_in_training_split(page, labels) == training
    ]


def list_ink_pairs(data: Path) -> list[tuple[Path, Path]]:
    """Return each trainable ink image with its ground-truth mask, in which ink is black."""
    return [
        (image, image.parent.parent / "truth" / f"{image.stem}.png")
        for image in sorted((data / "ink").glob("*/images/*"))
        if image.parent.parent.name not in SCORED_INK_SETS
    ]
