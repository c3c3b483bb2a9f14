"""Guards against untrusted manifests. DNS and the transport are mocks, so nothing is contacted."""

import socket
from types import SimpleNamespace

import httpx
import pytest

from archivetool.errors import UsageError
from archivetool.sources import iiif
from archivetool.sources.iiif import client
from archivetool.sources.iiif.urls import RefusedError
from tests.iiif.mock_server import (
    build_canvas,
    build_collection,
    build_image,
    build_manifest,
    create_access,
    create_listing,
)

PUBLIC = "93.184.216.34"
DNS_RECORDS = {
    "library.example": [PUBLIC],
    "other.example": [PUBLIC],
    "library.example.other.example": [PUBLIC],
    "intranet.example": ["10.0.0.5"],
    "both.example": [PUBLIC, "192.168.0.5"],
    "2130706433": ["127.0.0.1"],
}
PRIVATE_HOSTS = ["127.0.0.1:8080", "[::1]", "[::ffff:10.0.0.5]", "169.254.7.7", "100.64.0.5"]
PRIVATE_HOSTS += ["0.0.0.0", "intranet.example", "both.example", "2130706433"]


@pytest.fixture
def mock_web(monkeypatch):
    mock_web = SimpleNamespace(pages={}, requests=[])

    def handle_request(request):
        mock_web.requests.append(request)
        page = mock_web.pages.get(str(request.url), {})
        if isinstance(page, str):
            return httpx.Response(302, headers={"Location": page})
        return httpx.Response(200, json=page)

    def getaddrinfo(host, *_, **__):
        return [(0, 0, 0, "", (ip, 0)) for ip in DNS_RECORDS.get(host, [host])]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    client_class = client.Client
    monkeypatch.setattr(
        client, "Client", lambda access: client_class(access, httpx.MockTransport(handle_request))
    )
    mock_web.get_hosts = lambda: {request.url.host for request in mock_web.requests}
    return mock_web


@pytest.mark.parametrize("host", PRIVATE_HOSTS)
def test_a_public_host_cannot_refer_to_a_private_one(mock_web, host):
    private_url, url = f"http://{host}/a", "https://library.example"
    bodies = [
        build_image(private_url),
        {"id": private_url + ".jpg", "type": "Image"},
        build_image(f"{url}/moved"),
    ]
    mock_web.pages[f"{url}/book"] = build_manifest(build_canvas("1", *bodies))
    mock_web.pages[f"{url}/top"] = build_collection(f"{url}/book", private_url, f"{url}/moved")
    mock_web.pages[f"{url}/moved"] = mock_web.pages[f"{url}/moved/info.json"] = private_url
    *entries, named, redirected = create_listing(f"{url}/top").iter_entries()
    assert "private address" in named.message and "private address" in redirected.message
    assert len(entries) == 3
    for entry in entries:
        with pytest.raises(RefusedError, match="private address"):
            iiif.RemoteMaster(entry).open()
    assert mock_web.get_hosts() == {"library.example"}


def test_trust_does_not_pass_through_a_public_host(mock_web):
    private_url = "http://intranet.example"
    mock_web.pages[f"{private_url}/top"] = build_collection(
        f"{private_url}/book", f"{private_url}/away"
    )
    mock_web.pages[f"{private_url}/away"] = "https://library.example/book"
    manifest = build_manifest(build_canvas("1", build_image(f"{private_url}/a")))
    mock_web.pages[f"{private_url}/book"] = mock_web.pages["https://library.example/book"] = (
        manifest
    )
    mock_web.pages[f"{private_url}/a/info.json"] = {"width": 10, "height": 10}
    own_urls, foreign = create_listing(f"{private_url}/top").iter_entries()
    assert iiif.RemoteMaster(own_urls).open().width == 10
    with pytest.raises(RefusedError):
        iiif.RemoteMaster(foreign).open()


def test_a_name_that_turns_private_between_check_and_use_gets_no_request():
    tracer = client._RequestTracer(
        httpx.URL("http://library.example"), lambda: None, must_be_public=True
    )
    stream = SimpleNamespace(get_extra_info=lambda _: ("10.0.0.5", 80), close=lambda: None)
    tracer("connection.connect_tcp.started", {"host": "library.example"})
    with pytest.raises(RefusedError):
        tracer("connection.connect_tcp.complete", {"return_value": stream})


@pytest.mark.parametrize("target", ["file:///etc/passwd", "https://library.example/a", "http://["])
def test_redirects_stay_on_the_web_and_end(mock_web, target):
    mock_web.pages["https://library.example/a"] = target
    (failure,) = create_listing("https://library.example/a").iter_entries()
    assert "library.example" in failure.message and mock_web.get_hosts() == {"library.example"}


def test_a_token_goes_only_to_its_host(mock_web):
    foreign_urls = [
        "https://other.example/",
        "http://library.example/",
        "https://library.example:8443/",
    ]
    foreign_urls.append("https://library.example.other.example/")
    own_urls = ["https://library.example/top", "https://library.example/moved"]
    mock_web.pages[own_urls[0]], mock_web.pages[own_urls[1]] = (
        build_collection(own_urls[1], *foreign_urls),
        foreign_urls[0] + "moved",
    )
    list(create_listing(own_urls[0], token="Library.example=s3cret==").iter_entries())
    sent = {str(item.url): item.headers.get("Authorization") for item in mock_web.requests}
    assert len(sent) == 7
    assert {k: v for k, v in sent.items() if v} == dict.fromkeys(own_urls, "Bearer s3cret==")


@pytest.mark.parametrize("text", ["s3cret", "s3cret==", "=s3cret"])
def test_a_token_needs_its_host_and_is_never_shown(text):
    with pytest.raises(UsageError) as raised:
        iiif.IiifOptions.from_keywords(token=text)
    assert "s3cret" not in f"{raised.value} {create_access(token='a.example=s3cret')}"


def test_a_password_in_an_address_is_refused_unseen():
    with pytest.raises(UsageError) as raised:
        iiif.create_iiif_listing("https://me:s3cret@library.example/a", None, None, create_access())
    assert "s3cret" not in str(raised.value)
