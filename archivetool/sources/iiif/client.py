"""The HTTP client, with address guards, rate limiting, size and time limits, and retries."""

import io
import logging
import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache, partial
from typing import Any, NamedTuple

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type

from archivetool import __version__
from archivetool.errors import TooLargeError, UnavailableError
from archivetool.sources.iiif.access import Access, parse_token
from archivetool.sources.iiif.credentials import redact_secrets
from archivetool.sources.iiif.rate_limit import RateLimiter
from archivetool.sources.iiif.urls import RefusedError, is_public, parse_http_url, resolve_host

logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each URL, with any secret

MEGABYTE = 10**6
TIMEOUT = httpx.Timeout(60, connect=10)
MAX_SECONDS = 600
"""The time limit for reading one response, and for starting another attempt."""
MAX_REDIRECTS = 8
FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.25, 8
MAX_ATTEMPTS = {"busy": 12, "dropped": 8, "server_error": 4, "unreachable": 3, "slow": 2}
"""The number of attempts for each kind of transient error."""
MAX_CONSECUTIVE_FAILURES = 3
COOLDOWN_SECONDS = 120
"""After `MAX_CONSECUTIVE_FAILURES`, requests to a host are skipped for this long."""
DEFAULT_PORTS = {"http": 80, "https": 443}
STATUS_ADVICE = {401: "give a --token", 403: "check your access, or give a --token"}


class StatusError(UnavailableError):
    """The server responded, but not with the requested resource."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class _TransientError(Exception):
    def __init__(self, kind: str, url: httpx.URL, cause: str, status: int = 0) -> None:
        self.kind, self.host, self.status = kind, get_host(url), status
        super().__init__(redact_secrets(f"{self.host} {cause}"))


class FetchResult(NamedTuple):
    content: bytes
    url: str
    """The final URL, after redirects."""
    private: bool
    """Whether every host on the redirect chain was private, so that the content may name others."""


def get_host(url: httpx.URL) -> str:
    return url.netloc.decode()


class Client:
    def __init__(self, access: Access, transport: httpx.BaseTransport | None = None) -> None:
        self.access = access
        self.max_side_px_by_host: dict[str, int] = {}
        """The size limit of each host that has silently downscaled an image."""
        self._tokens = [parse_token(text) for text in access.options.token]
        self._rate_limiter = RateLimiter(access.options.pace, access.state_directory)
        self._failures_by_host: dict[str, tuple[int, float, str]] = {}
        headers = {"User-Agent": f"archivetool/{__version__}", "Accept-Encoding": "gzip"}
        self._http = httpx.Client(transport=transport, timeout=TIMEOUT, headers=headers)

    def fetch_url(self, url: str, max_bytes: int, *, private: bool) -> FetchResult:
        """Return the body of `url`. `private` allows it to resolve to a private address."""
        retrying = Retrying(
            retry=retry_if_exception_type(_TransientError),
            stop=partial(_should_stop_retrying, Counter()),
            wait=_compute_backoff_seconds,
            reraise=True,
        )
        try:
            return retrying(self._follow_redirects, parse_http_url(url), max_bytes, private)
        except _TransientError as error:
            if error.kind == "server_error":  # it may concern only this URL, not the host
                raise StatusError(f"{error}; scan again later", error.status) from error
            failure_count = self._failures_by_host.get(error.host, (0,))[0] + 1
            self._failures_by_host[error.host] = (failure_count, time.monotonic(), str(error))
            advice = "lower --pace" if error.kind == "busy" else "scan again later"
            raise UnavailableError(f"{error}; {advice}") from error

    def _follow_redirects(self, url: httpx.URL, max_bytes: int, private: bool) -> FetchResult:
        for _ in range(MAX_REDIRECTS + 1):
            failure_count, failure_time, cause = self._failures_by_host.get(
                get_host(url), (0, 0, "")
            )
            if (
                failure_count >= MAX_CONSECUTIVE_FAILURES
                and time.monotonic() - failure_time < COOLDOWN_SECONDS
            ):
                raise UnavailableError(
                    f"request skipped after {failure_count} consecutive failures ({cause}); "
                    f"retry in {COOLDOWN_SECONDS} s"
                )
            are_public = [is_public(ip) for ip in resolve_host(url)]
            if not private and not all(are_public):
                raise _create_private_address_error(url)
            private = private and bool(are_public) and not any(are_public)
            try:
                with closing(self._send_request(url, private)) as response:
                    if not response.next_request:
                        self._check_status(response)
                        content = _read_body(response, max_bytes)
                        self._failures_by_host.pop(get_host(url), None)
                        return FetchResult(content, str(url), private)
            except httpx.HTTPError as error:
                raise _classify_http_error(url, error) from error
            except (httpx.InvalidURL, UnicodeError) as error:
                raise RefusedError(f"{get_host(url)} redirects to an invalid URL") from error
            url = parse_http_url(response.next_request.url)
        raise StatusError(f"{get_host(url)} redirects more than {MAX_REDIRECTS} times")

    def _send_request(self, url: httpx.URL, private: bool) -> httpx.Response:
        headers = {}
        if secret := self._select_token(url, private):
            headers["Authorization"] = f"Bearer {secret}"
        with self._rate_limiter.acquire_slot(get_host(url)) as on_sent:
            tracer = _RequestTracer(url, on_sent, must_be_public=not private)
            request = self._http.build_request(
                "GET", url, headers=headers, extensions={"trace": tracer}
            )
            return self._http.send(request, stream=True)

    def _select_token(self, url: httpx.URL, private: bool) -> str | None:
        """Return the token for `url`. A public host gets it over http only if it was given so."""
        default_port = DEFAULT_PORTS[url.scheme]
        for token in self._tokens:
            is_same_port = (token.port or default_port) == (url.port or default_port)
            if (
                token.host == url.host
                and is_same_port
                and (url.scheme == (token.scheme or "https") or (private and not token.scheme))
            ):
                return token.secret
        return None

    def _check_status(self, response: httpx.Response) -> None:
        status, url = response.status_code, response.url
        description = f"answers {status} {httpx.codes.get_reason_phrase(status)}".strip()
        if status in (429, 503):
            retry_after_seconds = _parse_retry_after(response)
            self._rate_limiter.pause_host(
                get_host(url),
                1 if retry_after_seconds is None and status == 429 else retry_after_seconds or 0,
            )
            kind = "server_error" if retry_after_seconds is None and status == 503 else "busy"
            raise _TransientError(kind, url, description, status)
        if status in (408, 500, 502, 504):
            raise _TransientError("server_error", url, description, status)
        if status != 200:
            advice = STATUS_ADVICE.get(status, "check the URL")
            raise StatusError(f"{redact_secrets(str(url))} {description}; {advice}", status)


class _RequestTracer:
    """Handles httpcore's trace events for one request."""

    def __init__(
        self, url: httpx.URL, on_sent: Callable[[], None], *, must_be_public: bool
    ) -> None:
        self._url, self._on_sent, self._must_be_public = url, on_sent, must_be_public
        self._is_direct = self._is_tunnelling = False

    def __call__(self, event: str, details: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.started":
            self._is_direct = details["host"] == self._url.raw_host.decode()  # else to a proxy
        elif (
            event == "connection.connect_tcp.complete" and self._is_direct and self._must_be_public
        ):
            # A name can resolve to one address when it is checked, and another when it is used.
            stream = details["return_value"]
            if not is_public(stream.get_extra_info("server_addr")[0]):
                stream.close()
                raise _create_private_address_error(self._url)
        elif event.endswith("send_request_headers.started"):
            self._is_tunnelling = details["request"].method == b"CONNECT"
        elif event.endswith("send_request_headers.complete") and not self._is_tunnelling:
            self._on_sent()


def _create_private_address_error(url: httpx.URL) -> RefusedError:
    return RefusedError(
        f"a public host refers to {get_host(url)}, which is a private address; "
        "if you trust the manifest, save it and scan the file"
    )


def _read_body(response: httpx.Response, max_bytes: int) -> bytes:
    name = redact_secrets(str(response.url))
    size_error = TooLargeError(f"{name} is past the limit of {max_bytes // MEGABYTE} MB")
    content_length = response.headers.get("Content-Length", "")
    if content_length.isdecimal() and int(content_length) > max_bytes:
        raise size_error
    # One layer of gzip grows a chunk a thousandfold at most; more could fill the memory at once.
    encoding = response.headers.get("Content-Encoding", "")
    if re.search(r",|\bbr\b|zstd", encoding, re.I):
        raise StatusError(f"{name} has the unrequested Content-Encoding {encoding[:40]}")
    body, deadline = io.BytesIO(), time.monotonic() + MAX_SECONDS
    for chunk in response.iter_bytes():
        body.write(chunk)
        if body.tell() > max_bytes:
            raise size_error
        if time.monotonic() > deadline:
            raise _TransientError(
                "slow", response.url, f"takes over {MAX_SECONDS} s for one response"
            )
    return body.getvalue()


def _classify_http_error(url: httpx.URL, error: httpx.HTTPError) -> _TransientError:
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        return _TransientError("unreachable", url, f"cannot be reached ({error})")
    if isinstance(error, httpx.TimeoutException):
        return _TransientError("slow", url, f"does not answer in {TIMEOUT.read:g} s")
    return _TransientError("dropped", url, f"drops the connection ({str(error).rstrip('.')})")


def _parse_retry_after(response: httpx.Response) -> float | None:
    """Return Retry-After in seconds (RFC 9110, 10.2.3), measuring a date by the server's clock."""
    text = response.headers.get("Retry-After", "").strip()
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    retry_time, server_time = parsedate_tz(text), parsedate_tz(response.headers.get("Date", ""))
    return (
        max(mktime_tz(retry_time) - (mktime_tz(server_time) if server_time else time.time()), 0)
        if retry_time
        else None
    )


def _should_stop_retrying(attempt_counts: Counter[str], state: RetryCallState) -> bool:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, _TransientError)
    attempt_counts[error.kind] += 1
    timed_out = (state.seconds_since_start or 0) > MAX_SECONDS
    return timed_out or attempt_counts[error.kind] >= MAX_ATTEMPTS[error.kind]


def _compute_backoff_seconds(state: RetryCallState) -> float:
    return min(FIRST_BACKOFF_SECONDS * 2 ** (state.attempt_number - 1), MAX_BACKOFF_SECONDS)


@lru_cache(maxsize=4)
def get_client(access: Access) -> Client:
    """Return this process's client for the run, so that connections stay open between objects."""
    return Client(access)
