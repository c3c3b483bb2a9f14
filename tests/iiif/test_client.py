"""Rate limits, retries and size limits, against servers on loopback."""

import gzip
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import httpx
import numpy as np
import pytest

from archivetool.errors import TooLargeError, UnavailableError
from archivetool.sources.iiif import client
from archivetool.sources.iiif.client import Client
from tests.iiif.mock_server import BREAK_OFF, DROP, create_access, start_mock_server


def fetch_content(url, http_client=None, limit=10**6):
    return (http_client or Client(create_access())).fetch_url(url, limit, private=True).content


def test_workers_share_one_pace(server, tmp_path):
    url, workers = (
        server.add_document("/a", b"a"),
        [Client(create_access(tmp_path, pace=20)) for _ in range(4)],
    )
    started = time.time()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fetch_content, [url] * 12, workers * 3)) == [b"a"] * 12
    arrivals = np.sort([request.time for request in server.requests]) - started
    assert (arrivals >= np.arange(12) / 20).all()


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_retry_after_pauses_every_worker(server, tmp_path, monkeypatch, status, as_date):
    monkeypatch.setitem(client.MAX_ATTEMPTS, "busy", 1)
    headers = {"Retry-After": formatdate(time.time() + 3, usegmt=True) if as_date else "1"}
    server.fault = lambda path: (status, headers, b"") if path == "/busy" else None
    with pytest.raises(UnavailableError, match=f"{status}.*lower --pace"):
        fetch_content(f"{server.url}/busy", Client(create_access(tmp_path)))
    fetch_content(server.add_document("/a", b"a"), Client(create_access(tmp_path)))
    assert server.requests[1].time - server.requests[0].time >= 1


def test_a_long_pause_is_obeyed_without_waiting_and_by_the_next_run(server, tmp_path):
    server.fault = lambda path: (429, {"Retry-After": "3600"}, b"")
    for _ in range(2):
        with pytest.raises(UnavailableError, match="pause of another 60 minutes"):
            fetch_content(server.url, Client(create_access(tmp_path)))
    assert len(server.requests) == 1


def test_transient_errors_are_retried(server):
    faults = [DROP, (429, {"Retry-After": "0"}, b""), BREAK_OFF, (502, {}, b""), (503, {}, b"")]
    server.fault = lambda path: faults.pop() if faults else None
    assert fetch_content(server.add_document("/a", b"whole")) == b"whole"


@pytest.mark.parametrize(("status", "attempts"), [(401, 1), (403, 1), (404, 1), (500, 4)])
def test_refusals_are_not_retried_and_retries_are_bounded(server, status, attempts):
    server.fault = lambda path: (status, {}, b"")
    with pytest.raises(UnavailableError, match=str(status)):
        fetch_content(server.url)
    assert len(server.requests) == attempts


def test_a_dead_host_is_skipped_during_cooldown(server):
    http_client = Client(create_access())
    with start_mock_server() as dead_server:
        dead_server.fault = lambda path: DROP
        for _ in range(50):
            with pytest.raises(UnavailableError, match="drops the connection"):
                fetch_content(dead_server.url, http_client)
        assert (
            len(dead_server.requests)
            == client.MAX_CONSECUTIVE_FAILURES * client.MAX_ATTEMPTS["dropped"]
        )
    assert fetch_content(server.add_document("/a", b"a"), http_client) == b"a"


def test_silent_and_trickling_hosts_time_out(server, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT", httpx.Timeout(0.05, connect=10))
    server.fault = lambda path: time.sleep(5)
    with pytest.raises(UnavailableError, match="does not answer"):
        fetch_content(server.url)
    monkeypatch.setattr(client, "MAX_SECONDS", 0.05)
    trickle = httpx.MockTransport(lambda _: httpx.Response(200, content=iter(lambda: b" ", None)))
    with pytest.raises(UnavailableError, match="takes over"):
        fetch_content(server.url, Client(create_access(), trickle), limit=10**9)


def test_an_answer_that_is_compressed_twice_is_refused(server):
    double_gzipped = gzip.compress(gzip.compress(b"{}"))
    server.fault = lambda path: (200, {"Content-Encoding": "gzip, gzip"}, double_gzipped)
    with pytest.raises(UnavailableError, match="Content-Encoding gzip, gzip"):
        fetch_content(server.url)


def test_the_limit_applies_after_decompression(server):
    server.fault = lambda path: (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(10**7)))
    with pytest.raises(TooLargeError):
        fetch_content(server.url)
