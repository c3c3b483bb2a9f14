"""The options that control requests to IIIF servers."""

import re
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pydantic import Field, PositiveFloat, field_validator

from archivetool.errors import UsageError
from archivetool.options import ValidatedOptions

TOKEN_PATTERN = re.compile(
    r"(?:(https?)://)?([\w.-]+|\[[\da-f:]+\])(?::(\d+))?/?=(?:bearer )?([!-<>-~][!-~]*)", re.I
)


class Token(NamedTuple):
    scheme: str | None
    host: str
    port: int | None
    secret: str


def parse_token(text: str) -> Token:
    """Parse a --token value. The error message does not repeat `text`, which is secret."""
    if not (match := TOKEN_PATTERN.fullmatch(text.strip())):
        raise UsageError("--token: give the host and the token, as in iiif.example.org=TOKEN")
    scheme, host, port, secret = match.groups()
    port_number = int(port) if port else None
    return Token(scheme and scheme.lower(), host.lower().strip("[]"), port_number, secret)


class IiifOptions(ValidatedOptions):
    pace: PositiveFloat = 5
    """Requests per second to each host, over all workers; less than one IIIF viewer makes."""
    token: tuple[str, ...] = Field((), repr=False)
    choice: tuple[str, ...] = ()

    @field_validator("token")
    @classmethod
    def _validate_tokens(cls, tokens: tuple[str, ...]) -> tuple[str, ...]:
        for text in tokens:
            parse_token(text)
        return tokens


@dataclass(frozen=True)
class Access:
    options: IiifOptions = field(default_factory=IiifOptions)
    state_directory: Path | None = None
    """The directory through which workers share rate limits; None for a single process."""
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Keys the client cache, so that the failure state of a host lasts for one run."""
