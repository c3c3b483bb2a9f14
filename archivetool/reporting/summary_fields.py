"""The values of an object that both the report and the exports show."""

import re

from archivetool.analyses.chain_lines import presenter as chain_line_presenter
from archivetool.analyses.registry import iter_presenters
from archivetool.records.base import Note
from archivetool.records.sidecar import Sidecar

MISSING = Note(code="missing", message="The master has vanished since it was analysed.")
CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")


def get_title(sidecar: Sidecar) -> str:
    origin = sidecar.source.iiif
    return (origin and origin.title) or sidecar.id.rpartition("/")[2]


def get_median_interval_mm(sidecar: Sidecar) -> float | None:
    return chain_line_presenter.get_median_interval_mm(sidecar.chain_lines)


def get_laid_per_20mm(sidecar: Sidecar) -> float | None:
    return chain_line_presenter.get_laid_per_20mm(sidecar.chain_lines)


def list_review_notes(sidecar: Sidecar) -> list[Note]:
    """Return every reason why a person should check the object."""
    notes = [
        Note(code="failed", message=f"{error.analysis}: {error.message}")
        for error in sidecar.errors
    ]
    for presenter in iter_presenters(sidecar):
        notes += presenter.list_review_notes()
    source = sidecar.source
    if source.error:
        message = (
            f"These results are of an earlier file. The current one failed: {source.error.message}"
        )
        notes.append(Note(code="failed", message=message))
    return [*notes, MISSING] if source.missing and not source.moved_to else notes


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters escaped: XML forbids them, and browsers hide them."""
    return CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)
