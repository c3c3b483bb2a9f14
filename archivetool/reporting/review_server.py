"""Serve a results directory on loopback, and accept the corrections that its report posts."""

import secrets
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import FiniteFloat, ValidationError

from archivetool.errors import ArchiveToolError
from archivetool.records.base import Record
from archivetool.storage.result_store import REPORT_DIRECTORY, STATE_DIRECTORY

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 100_000
CORRECTIONS_PATH = "/corrections"


class CorrectionRequest(Record):
    id: str
    content: str
    lines: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]] | None
    """Null withdraws the correction."""


class ReviewServer(ThreadingHTTPServer):
    """Every path starts with a token. A cookie would also be sent to other servers on this host."""

    def __init__(
        self, root: Path, port: int, save_correction: Callable[[CorrectionRequest], None]
    ) -> None:
        self.root, self.save_correction = root.resolve(), save_correction
        self.prefix = f"/{secrets.token_urlsafe(24)}"
        super().__init__((HOST, port), partial(_RequestHandler, directory=str(self.root)))

    def get_url(self) -> str:
        return f"http://{HOST}:{self.server_port}{self.prefix}/{REPORT_DIRECTORY}/index.html"


class _RequestHandler(SimpleHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def parse_request(self) -> bool:
        """Check the token, and remove it from `self.path`."""
        if not super().parse_request():
            return False
        prefix, path = self.server.prefix, urlsplit(self.path).path
        if not secrets.compare_digest(path[: len(prefix) + 1].encode(), f"{prefix}/".encode()):
            self._send_text(
                HTTPStatus.FORBIDDEN, "Open the address that `archivetool review` printed"
            )
            return False
        self.path = path.removeprefix(prefix)
        return True

    def send_head(self) -> Any:
        try:
            path = Path(self.translate_path(self.path)).resolve()
        except ValueError:  # a null byte
            return self._send_text(HTTPStatus.NOT_FOUND, "No such file")
        root = self.server.root
        if not (path.is_file() and path.is_relative_to(root)) or path.is_relative_to(
            root / STATE_DIRECTORY
        ):
            return self._send_text(HTTPStatus.NOT_FOUND, "No such file")
        if path.suffix != ".html":
            del self.headers["If-Modified-Since"]  # a file can change twice within its one second
            return super().send_head()
        marker = (
            f'<head><meta name="corrections-url" content="{self.server.prefix}{CORRECTIONS_PATH}">'
        )
        page = path.read_text(encoding="utf-8").replace("<head>", marker, 1)
        return self._send_text(HTTPStatus.OK, page, "text/html")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self.path != CORRECTIONS_PATH:
            return self._send_text(HTTPStatus.NOT_FOUND, "No such address")
        if not length.isdecimal() or len(length) > 9 or int(length) > MAX_REQUEST_BYTES:
            return self._send_text(
                HTTPStatus.BAD_REQUEST, f"Send at most {MAX_REQUEST_BYTES} bytes"
            )
        try:
            request = CorrectionRequest.model_validate_json(self.rfile.read(int(length)))
            self.server.save_correction(request)
        except (ValidationError, ArchiveToolError) as error:
            return self._send_text(HTTPStatus.BAD_REQUEST, str(error))
        self._send_text(HTTPStatus.OK, "Saved")

    def end_headers(self) -> None:
        self.send_header("Referrer-Policy", "no-referrer")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-cache")
        super().end_headers()

    def log_message(self, format: str, *arguments: Any) -> None:
        """Log nothing, because every path holds the token."""

    def _send_text(self, status: HTTPStatus, text: str, media_type: str = "text/plain") -> None:
        content = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)
