"""The report's directory: its templates, its URLs, and the files of the current build."""

import hashlib
import json
import os
import re
from contextlib import suppress
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from archivetool import __version__
from archivetool.reporting import files
from archivetool.reporting.summary_fields import escape_control_characters, format_count
from archivetool.storage.result_store import REPORT_DIRECTORY, ResultStore

PACKAGE = "archivetool.reporting.site"
GENERATED_DIRECTORIES = ("objects", "groups", "matches", "volumes", "data", "assets")
ABSOLUTE_DIRECTORY = re.compile(r"""(?<![^\s'"(])(?:file://)?/(?=\S)[^:'"()]*/""")
STAMP_SEARCH_BYTES = 100


def get_page_key(object_id: str) -> str:
    """Return a hash of `object_id`, which may be too long for a path or differ only by case."""
    return hashlib.sha256(object_id.encode()).hexdigest()[:16]


def get_page_path(object_id: str) -> str:
    key = get_page_key(object_id)
    return f"objects/{key[:2]}/{key}.html"


def hide_paths(message: str) -> str:
    """Return `message` without the directories of its absolute paths, as a report is shared."""
    return ABSOLUTE_DIRECTORY.sub("", message)


def _escape_control_characters(value: Any) -> Any:
    return (
        escape_control_characters(value)
        if isinstance(value, str) and not isinstance(value, Markup)
        else value
    )


class Site:
    def __init__(self, store: ResultStore) -> None:
        self.store, self.root = store, store.root / REPORT_DIRECTORY
        self._retained_paths: set[str] = set()
        self._templates = Environment(
            loader=PackageLoader(PACKAGE),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=_escape_control_characters,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.globals.update(
            name=store.root.name, version=__version__, get_page_path=get_page_path
        )
        self._templates.filters["count"] = "{:,}".format
        self._templates.filters.update(hide_paths=hide_paths, with_noun=format_count)
        templates = sorted(
            template.read_bytes() for template in (package_files(PACKAGE) / "templates").iterdir()
        )
        self._template_digest = hashlib.sha256(
            ascii((__version__, store.root.name, templates)).encode()
        ).hexdigest()
        for asset in (package_files(PACKAGE) / "assets").iterdir():
            self.write_file(f"assets/{asset.name}", asset.read_bytes())

    def get_sidecar_url(self, object_id: str, name: str | None = None) -> str:
        """Return the URL, relative to the report, of a sidecar or of its file `name`."""
        path = self.store.get_sidecar_path(object_id)[len(str(self.store.root)) + 1 :]
        return "../" + quote(path[: path.rfind("/") + 1] + name if name else path)

    def compute_stamp(self, *inputs: object) -> str:
        """Return a hash of the templates and of the `inputs` of a page."""
        return hashlib.sha256(f"{self._template_digest}{inputs}".encode()).hexdigest()[:32]

    def is_current(self, path: str, stamp: str) -> bool:
        """Retain the page at `path`, and return whether it was rendered with `stamp`."""
        with suppress(OSError), self.retain_file(path).open("rb") as page:
            return stamp.encode() in page.read(STAMP_SEARCH_BYTES)
        return False

    def write_page(self, path: str, template: str, stamp: str = "", **values: Any) -> None:
        values |= {"top": "../" * path.count("/"), "stamp": stamp}
        self.write_file(path, self._templates.get_template(template).render(values))

    def write_data(self, name: str, value: Any) -> None:
        """Write `value` as a script, because a page opened from disk cannot fetch a file."""
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        # Browsers parse JSON several times as fast as they do a script.
        literal = text.replace("\\", "\\\\").replace("'", "\\'")
        self.write_file(f"data/{name}.js", f"const DATA = JSON.parse('{literal}');\n")

    def write_file(self, path: str, content: str | bytes) -> None:
        files.write_if_changed(self.retain_file(path), content)

    def retain_file(self, path: str) -> Path:
        """Mark `path` as part of this build, and return its absolute path."""
        self._retained_paths.add(os.fspath(absolute_path := self.root / path))
        return absolute_path

    def has_file(self, path: str) -> bool:
        """Return whether this build has written or retained `path`."""
        return os.fspath(self.root / path) in self._retained_paths

    def remove_outdated_files(self) -> None:
        for name in GENERATED_DIRECTORIES:
            files.remove_unlisted_files(self.root / name, self._retained_paths)
