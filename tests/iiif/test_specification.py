"""Access tiers, crops, rotations, references and secrets, as the IIIF specifications allow them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivetool import scan
from archivetool.records.sidecar import Source
from archivetool.sources import iiif
from archivetool.sources.iiif.credentials import append_path, redact_secrets
from archivetool.sources.listing import ListingFailure
from archivetool.storage.result_store import ResultStore
from tests.iiif.mock_server import (
    build_canvas,
    build_image,
    build_manifest,
    build_physical_service,
    create_listing,
    create_smooth_image,
    open_url,
)
from tests.iiif.test_images import assert_similar

PIXELS = create_smooth_image(400, 320)
SERVICE = "https://images.example.org/a"
PHYSDIM = "http://iiif.io/api/annex/services/physdim"


def list_entries(server, *canvases):
    return list(create_listing(server.add_document("/m", build_manifest(*canvases))).iter_entries())


def build_source(entry, opened=None):
    width, height = (opened.width, opened.height) if opened else (2000, 1600)
    source = Source(uri=entry.location, sha256=None, width=width, height=height)
    iiif.RemoteMaster(entry).annotate(source, opened)
    return source


def place_version_2(server, resource, size=(1000, 800), **annotation):
    canvas = {"@id": "c", "width": size[0], "height": size[1], "service": build_physical_service(1)}
    canvas["images"] = [{"resource": resource, "on": "c"} | annotation]
    url = server.add_document("/m", {"sequences": [{"canvases": [canvas]}]})
    (entry,) = create_listing(url).iter_entries()
    return build_source(entry)


def add_tiered_image(server, pixels, **info):
    """Serve `pixels` at /full to a client with a token, and redirect others to half the size."""
    server.add_image("/low", pixels[::2, ::2], **info)

    def redirect(path):
        if path.startswith("/full/") and "Authorization" not in server.requests[-1].headers:
            return 302, {"Location": path.replace("/full/", "/low/", 1)}, b""
        return None

    server.fault = redirect
    return server.add_image("/full", pixels, **info)


@pytest.mark.parametrize(
    ("holder", "px_per_mm"), [("canvas", 5), ("service", 5), ("crop", 5), ("info", None)]
)
def test_the_scale_of_a_lower_tier_follows_from_the_full_size(server, holder, px_per_mm):
    scale = {"service": build_physical_service(0.1)}
    body = build_image(add_tiered_image(server, PIXELS, **scale), width=400, height=320)
    if holder == "service":
        body["service"][0] |= scale
    if holder == "crop":
        body["id"] += "#xywh=0,0,200,160"
    size, has_canvas_scale = (200, 160) if holder == "crop" else (400, 320), holder[0] == "c"
    (entry,) = list_entries(
        server, build_canvas("1", body, size=size, **scale if has_canvas_scale else {})
    )
    source = build_source(entry, iiif.RemoteMaster(entry).open())
    assert source.width == 200 and source.iiif_px_per_mm == (px_per_mm and pytest.approx(px_per_mm))


def test_a_scan_with_a_token_replaces_the_lower_tier(server, tmp_path):
    body = build_image(add_tiered_image(server, PIXELS), width=400, height=320)
    url = server.add_document("/m", build_manifest(build_canvas("1", body)))
    token = f"{server.url.removeprefix('http://')}=s3cret"
    results = []
    for tokens in ((), (token,), ()):
        summary = scan(url, out=tmp_path, only="chain-lines", workers=1, pace=1000, token=tokens)
        (sidecar,) = ResultStore(tmp_path).iter_sidecars()
        results.append((summary.analysed, sidecar.source.width))
    assert results == [(1, 200), (1, 400), (0, 400)]


@pytest.mark.parametrize(
    "resource",
    [
        {"@id": f"{SERVICE}.jpg#xywh=500,400,1000,800", "@type": "dctypes:Image"},
        build_image(SERVICE) | {"id": f"{SERVICE}/full/full/0/default.jpg#xywh=500,400,1000,800"},
        build_image(SERVICE) | {"id": f"{SERVICE}/500,400,1000,800/full/0/default.jpg"},
        *(
            {
                "type": "SpecificResource",
                "source": source,
                "selector": {"type": "ImageApiSelector", "region": "500,400,1000,800"},
            }
            for source in (SERVICE, {"id": SERVICE, "type": "ImageService3"})
        ),
    ],
)
def test_every_form_of_crop_gives_the_same_scale(server, resource):
    source = place_version_2(server, resource)
    assert source.iiif_px_per_mm == pytest.approx(1)
    assert source.iiif.map_to_canvas((499.5, 399.5), 2000, 1600) == pytest.approx((0, 0))
    assert source.iiif.service == (None if "@id" in resource else SERVICE)


@pytest.mark.parametrize("form", ["embedded", "referenced", "unrotated target"])
def test_css_rotates_the_image(server, form):
    css = ".other { transform: rotate(10deg) } .turned { transform: rotate(-0.25turn); }"
    stylesheet = (
        server.add_document("/css", css.encode()) if form == "referenced" else {"chars": css}
    )
    resource = {"@type": "oa:SpecificResource", "style": "turned", "full": build_image(SERVICE)}
    target = "c#xywh=-100,100,1000,800" if form == "unrotated target" else "c"
    source = place_version_2(server, resource, (800, 1000), stylesheet=stylesheet, on=target)
    assert source.iiif_px_per_mm == pytest.approx(2)
    assert source.iiif.map_to_canvas((1999.5, -0.5), 2000, 1600) == pytest.approx((0, 0))


def test_scales_and_annotation_pages_by_reference(server):
    scale_url = server.add_document("/scale", build_physical_service(0.2)[0])
    reference = {"@id": scale_url, "profile": PHYSDIM}
    canvases = [build_canvas(name, build_image(SERVICE), service=reference) for name in "123"]
    page_url = server.add_document("/page", canvases[0]["items"][0])
    canvases[0]["items"] = [{"id": page_url, "type": "AnnotationPage"}]
    canvases[2]["service"] = reference | {"@id": f"{server.url}/absent"}
    scales = [build_source(entry).iiif_px_per_mm for entry in list_entries(server, *canvases)]
    assert scales == [pytest.approx(10), pytest.approx(10), None]
    assert server.list_paths("/scale") == ["/scale"]
    image = open_url(server.add_image("/a", PIXELS, service=reference))
    assert image.resolution_metadata.iiif_px_per_mm == pytest.approx(5)


def test_a_failed_annotation_page_is_reported_and_marks_nothing_missing(server):
    canvases = [build_canvas(name, build_image(SERVICE)) for name in "12"]
    ids = [entry.id for entry in list_entries(server, *canvases)]
    canvases[0]["items"] = [{"id": f"{server.url}/absent", "type": "AnnotationPage"}]
    listing = create_listing(server.add_document("/m", build_manifest(*canvases)))
    entry, failure = listing.iter_entries()
    assert entry.id == ids[1] and isinstance(failure, ListingFailure) and "404" in failure.message
    assert not list(listing.filter_missing(ids[:1]))


def test_level_0_with_only_a_maximum_width_serves_full_max(server):
    url = server.add_image("/a", PIXELS, 3, profile="level0", maxWidth=300, downscale_to_px=300)
    served = ("/a/info.json", "/a/full/max/0/default.jpg")
    server.fault = lambda path: None if path in served else (404, {}, b"")
    assert_similar(open_url(url).read(), PIXELS)
    assert server.list_paths(".jpg") == [served[1]]


def test_secrets_are_sent_but_reach_no_output(server, cli, tmp_path):
    key, out = "?api_key=s3cret", tmp_path / "out"
    service = server.add_image("/a", PIXELS)
    server.fault = lambda path: (
        server.build_response(path.removesuffix(key)) if path.endswith(key) else (401, {}, b"")
    )
    bodies = [build_image(service + key), {"id": f"{server.url}/lost.jpg{key}", "type": "Image"}]
    manifest = build_manifest(build_canvas("1", *bodies, id=f"{server.url}/c{key}"))
    url = server.add_document("/m", manifest | {"id": f"{server.url}/m{key}"}) + key
    options = ["--out", out, "--only", "chain-lines", "--pace", 1000]
    runs = [
        cli("scan", url, *options, "--dry-run"),
        cli("scan", url, f"{server.url}/lost{key}", *options, "--workers", 1, "--json", expect=3),
        cli("detect", f"{service}/info.json{key}", *options),
        cli("detect", f"{server.url}/lost{key}", *options, expect=1),
        cli("report", out),
        cli("export", out, "--format", "annotations"),
    ]
    assert json.loads(runs[1].stdout)["analysed"] == 1 and (out / "report/index.html").exists()
    assert not any("s3cret" in run.stdout + run.stderr for run in runs)
    files = [path for path in out.rglob("*") if path.is_file()]
    assert not [path for path in files if b"s3cret" in path.read_bytes() + bytes(path)]


@given(
    st.sampled_from(["api_key", "apiKey", "wskey", "access_token", "X-Amz-Signature", "sig"]),
    st.from_regex(r"[\w%/+=.-]{0,9}\w", fullmatch=True),
)
def test_only_secret_parameters_are_redacted(name, secret):
    text = "https://example.org/m?page=2&{}={}&keyword=a&author=b: not found"
    assert redact_secrets(text.format(name, secret)) == text.format(name, "REDACTED")


@pytest.mark.parametrize(
    "url", ["/a{}?key=k/k", "/a{}?user=me&key=k", "/f?key=k&IIIF=a.tif{}", "/f?iiif=a{}", "/a{}"]
)
def test_a_request_path_goes_before_the_credentials(url):
    assert append_path(url.format(""), "/info.json") == url.format("/info.json")
