"""Keeps secrets in a URL's query, such as `?api_key=`, out of everything that is written."""

import re

SECRET_NAME = (
    r"(?:[\w.-]{0,40}(?:key(?!word)|token|secret|passw|pwd|auth(?!or)|authoriz|credential|signature"
    r"|session|jwt|hmac|ticket)[\w.-]{0,40}|sig|pass|policy|sid)"
)
SECRET_PARAMETER = re.compile(
    rf"((?:[?&;]|%3F|%26){SECRET_NAME}(?:=|%3D))[^&#\s]*[^&#\s:;,.)'\"]", re.I
)
REDACTED = "REDACTED"


def redact_secrets(text: str) -> str:
    """Return `text` with the value of each secret query parameter replaced."""
    return SECRET_PARAMETER.sub(rf"\1{REDACTED}", text)


def split_credentials(url: str) -> tuple[str, str]:
    """Split `url` into the part that names a resource and the query that only authorises it.

    Some services take the image's path as the last parameter (`?iiif=a.tif`). Such a query is
    part of the name.
    """
    path, separator, query = url.partition("?")
    last_name, _, last_value = query.rpartition("&")[2].partition("=")
    has_path_parameter = last_name.lower() == "iiif" or (
        "/" in last_value and not re.fullmatch(SECRET_NAME, last_name, re.I)
    )
    has_secret = SECRET_PARAMETER.search(url) is not None
    if has_secret and (path.endswith("/info.json") or not has_path_parameter):
        return path, separator + query
    return url, ""


def append_path(base_url: str, path: str) -> str:
    """Return `base_url` extended by `path`, with any credentials still at the end."""
    url, credentials = split_credentials(base_url)
    return url + path + credentials
