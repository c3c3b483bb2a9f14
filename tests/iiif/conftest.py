import socket

import pytest

from archivetool.sources.iiif import client
from tests.iiif.mock_server import start_mock_server


@pytest.fixture(autouse=True)
def restrict_to_loopback(monkeypatch):
    """Real manifests name live hosts. Not even their names may be looked up."""
    getaddrinfo = socket.getaddrinfo

    def loopback_only(host, *arguments, **keywords):
        assert host == "127.0.0.1", f"a test reached for {host}"
        return getaddrinfo(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setattr(client, "FIRST_BACKOFF_SECONDS", 0.001)


@pytest.fixture
def server():
    with start_mock_server() as running:
        yield running
