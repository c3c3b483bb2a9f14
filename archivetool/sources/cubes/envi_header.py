"""Parse ENVI headers, including the nonstandard forms that cameras write.

`spectral` misreads several of them silently, and imports numpy, which a rescan must avoid.
"""

import codecs
import re
from pathlib import Path

from archivetool.errors import UnreadableError

MAX_HEADER_BYTES = 4_000_000
FIELD_PATTERN = re.compile(r"^([^=\n{}]+)=(?:\s*\{([^}]*)(\}?)|([^\n]*))", re.M)
COMMENT_PATTERN = re.compile(r"^[ \t]*[;#].*$", re.M)


class Header(dict[str, str]):
    """The header's values as text, by lower-case key."""

    def get_items(self, key: str) -> list[str]:
        return [item.strip() for item in self.get(key, "").split(",") if item.strip()]

    def get_numbers(self, key: str) -> list[float]:
        text = re.sub(r";.*", "", self.get(key, ""))
        try:
            return [float(item.strip("\"'")) for item in text.replace(",", " ").split()]
        except ValueError as error:
            raise UnreadableError(
                f"the header's '{key}' must be numeric ({error}); correct it"
            ) from error

    def get_integer(self, key: str, default: int | None = None) -> int:
        values = self.get_numbers(key) or ([] if default is None else [float(default)])
        if len(values) != 1 or values[0] < 0 or not values[0].is_integer():
            raise UnreadableError(f"the header needs '{key}' as a non-negative integer")
        return int(values[0])


def read_header_text(path: str | Path) -> str:
    with open(path, "rb") as file:
        data = file.read(MAX_HEADER_BYTES)
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf_16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.removeprefix(codecs.BOM_UTF8).decode("latin-1")
    return re.sub(r"\r\n?", "\n", text)


def is_envi(text: str) -> bool:
    return COMMENT_PATTERN.sub("", text[:2000]).lstrip().upper().startswith("ENVI")


def parse_header(text: str) -> Header:
    if not is_envi(text):
        raise UnreadableError("the header does not start with ENVI; restore it from a backup")
    header = Header()
    for key, braced_value, closed, plain in FIELD_PATTERN.findall(COMMENT_PATTERN.sub("", text)):
        key = _normalize_key(key)
        if braced_value and not closed:
            raise UnreadableError(f"the header's '{key}' has no closing brace; correct it")
        header[key] = (braced_value or re.sub(r"\s;.*", "", plain)).strip()
    # Headwall keeps the exposure in a comment, and HySpex in the description.
    for key, value in re.findall(
        r"^[ \t;]*(exposure[^=\n]*|integration time *)=(.*)", text, re.I | re.M
    ):
        header.setdefault(_normalize_key(key), value.strip())
    return header


def _normalize_key(key: str) -> str:
    return " ".join(key.lower().replace("_", " ").split())
