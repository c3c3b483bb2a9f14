"""The messages between a worker and an inference process. Arrays go through shared memory."""

from typing import NamedTuple

from archivetool.inference.shared_memory import ArrayLayout


class Greeting(NamedTuple):
    """The first message of an inference process to each worker."""

    device_error: str | None


class Request(NamedTuple):
    model_digest: str
    pickled_model: bytes | None
    """Sent with the first request for each model on a connection."""
    inputs: list[ArrayLayout]
    is_isolated: bool
    """Run it alone and send `Started` first, so that a crash can be attributed to it."""


class Started(NamedTuple):
    """The isolated request is the only one that the device is running."""


class Response(NamedTuple):
    outputs: list[ArrayLayout]
    error: str | None = None
