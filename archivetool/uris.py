"""The path of a local master, from the URI in its sidecar."""

import os
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit


def convert_uri_to_path(uri: str) -> Path | None:
    """Return the path of a `file:` URI, and None for any other."""
    is_file = uri.startswith("file:")
    return Path(os.fsdecode(unquote_to_bytes(urlsplit(uri).path))) if is_file else None
