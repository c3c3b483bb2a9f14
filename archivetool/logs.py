"""Log records on stderr, as plain text or as one JSON object per line."""

import json
import logging
import sys
from datetime import UTC, datetime

LOG_FORMATS = ("text", "json")


def escape_unprintable(text: object) -> str:
    """Return `text` with control characters escaped; file names can hold escape sequences."""
    return "".join(
        character if character.isprintable() or character == "\u00a0" else ascii(character)[1:-1]
        for character in str(text)
    )


class StderrHandler(logging.Handler):
    """Prints records. One that is about an object passes `extra={"object_id": ...}`."""

    log_format = "text"

    def emit(self, record: logging.LogRecord) -> None:
        object_id, message = getattr(record, "object_id", None), record.getMessage()
        if self.log_format == "json":
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            level = record.levelname.lower()
            line = json.dumps({"time": time, "level": level, "id": object_id, "message": message})
        elif object_id and record.levelno < logging.WARNING:
            return  # text logs show progress instead of a line for each object
        else:
            line = escape_unprintable(f"{object_id}: {message}" if object_id else message)
        # sys.stderr is looked up each time, because a progress bar replaces it.
        print(line, file=sys.stderr)


_handler = StderrHandler(logging.INFO)


def configure_logging(log_format: str) -> None:
    _handler.log_format = log_format
    logging.getLogger().addHandler(_handler)
    logging.getLogger("archivetool").setLevel(logging.INFO)
    logging.captureWarnings(log_format == "json")


def get_log_format() -> str:
    return _handler.log_format
