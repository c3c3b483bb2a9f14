"""Derives names from URLs, and validates the URLs that an untrusted document gives."""

import hashlib
import ipaddress
import re
import socket
import unicodedata

import httpx

from archivetool.errors import UnavailableError
from archivetool.sources.iiif.credentials import redact_secrets

MAX_SLUG_LENGTH = 60


class RefusedError(UnavailableError):
    """The URL is not allowed, so no request was sent."""

    code = "refused"


def compute_digest(*parts: object, length: int = 16) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:length]


def slugify_text(text: str) -> str:
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", ascii_text.lower()))


def slugify_url(url: str) -> str:
    """Return a directory name for `url`. The query may hold a secret, so it is only hashed."""
    slug = slugify_text(url.partition("://")[2].partition("?")[0])[:MAX_SLUG_LENGTH].rstrip("-")
    return f"{slug}-{compute_digest(url, length=8)}"


def parse_http_url(text: str | httpx.URL) -> httpx.URL:
    try:
        url = httpx.URL(text)
        is_valid = url.scheme in ("http", "https") and url.host and "%" not in url.host
        is_valid = is_valid and (url.port or 0) < 2**16
    except (httpx.InvalidURL, UnicodeError):
        is_valid = False
    if not is_valid:
        name = re.sub("//[^/]*@", "//", redact_secrets(str(text)))
        raise RefusedError(f"{name[:200]} is not an http or https URL")
    if url.userinfo:
        raise RefusedError(f"a URL at {url.host} contains a user name or password; use --token")
    return url


def is_public(ip: str) -> bool:
    address = ipaddress.ip_address(ip)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_global and not address.is_multicast


def resolve_host(url: httpx.URL) -> list[str]:
    """Return the IP addresses of the host of `url`; none if only a proxy can resolve it."""
    try:
        records = socket.getaddrinfo(url.raw_host.decode(), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return [str(record[4][0]) for record in records]
