"""Errors that users see. Each message is one line: the object, the cause and what to try."""

import errno

EXIT_NEEDS_ATTENTION = 3
"""The exit code when the work was done, but a person should check a failure."""


class ArchiveToolError(Exception):
    """The work could not be done."""

    exit_code = 1
    code = "failed"  # how sidecars and run summaries name this kind of error


class UsageError(ArchiveToolError):
    """Options, or a table or config file that they name, cannot be followed."""

    exit_code = 2
    code = "usage"


class ModelLoadError(UsageError):
    """`--device` or `--weights` cannot be used, so no object can be analysed."""


class UnreadableError(ArchiveToolError):
    """The object's content is invalid, so a retry with the same content cannot succeed."""

    code = "unreadable"


class TooLargeError(UnreadableError):
    """The object is past a stated limit."""

    code = "too_large"


class UnavailableError(ArchiveToolError):
    """A transient error, such as a missing mount or a host that is down."""

    code = "unavailable"


class ResultsError(ArchiveToolError):
    """The results directory is busy, full or read-only, so no object can be processed."""

    code = "results"


class IdCollisionError(ArchiveToolError):
    """Two ids map to one sidecar file, because the file system ignores case."""


def describe_error(error: Exception) -> tuple[str, str]:
    """Return the code and the message under which any `error` is recorded."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, MemoryError) or getattr(cause, "errno", None) == errno.ENOMEM:
            return "out_of_memory", "out of memory; try fewer --workers, or raise the memory limit"
        cause = cause.__cause__
    if isinstance(error, ArchiveToolError):
        return error.code, str(error)
    return "internal", f"{type(error).__name__}: {' '.join(str(error).split())}"
