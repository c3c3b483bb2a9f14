"""Documents with values swapped at random give results or a one-line error, and nothing else."""

import copy
import json
import random
from contextlib import closing, suppress

import httpx
import pytest

from archivetool.errors import ArchiveToolError
from archivetool.interfaces import Entry, Region
from archivetool.records.sidecar import Source
from archivetool.sources import objects
from archivetool.sources.iiif import client
from tests.iiif.mock_server import (
    MockServer,
    build_canvas,
    build_collection,
    build_image,
    build_manifest,
    build_physical_service,
    create_listing,
    create_smooth_image,
)

HOST = "http://127.0.0.1"
ODD_VALUES = [None, True, 0, -1, 1, 0.4, 33, 1e-320, 1e308, 10**30, 10**400, float("nan"), [], {}]
ODD_VALUES += [
    "",
    "x",
    "7",
    "\ud800",
    "a\0\nb",
    "<![x]>",
    "<p>&#99999999999;</p>",
    "//[",
    "?",
    "!90",
]
ODD_VALUES += [
    "#xywh=0,0,0.0000000001,1",
    "pct:1,1,999999999999,1",
    "level0",
    "Choice",
    f"{HOST}/top",
]


def create_mock_server():
    server = MockServer()
    server.url = HOST
    tiles = [{"width": 64, "height": 48, "scaleFactors": [1, 2]}]
    limits = {"maxWidth": 100, "maxArea": 9000, "sizes": [{"width": 60, "height": 45}]}
    service = server.add_image(
        "/a",
        create_smooth_image(120, 90),
        tiles=tiles,
        service=build_physical_service(0.1),
        **limits,
    )
    selector = {"type": "ImageApiSelector", "region": "pct:10,10,50,50", "rotation": "!90"}
    part = {"type": "SpecificResource", "source": build_image(service), "selector": selector}
    choice = {"type": "Choice", "items": [build_image(service, "back", width=120, height=90), part]}
    page = build_canvas(
        "1", choice, fragment="#xywh=0,0,300,400", service=build_physical_service(0.2)
    )
    terms = {"requiredStatement": {"value": {"en": ["<p>A</p>"]}}, "rights": HOST}
    old_image = {"@id": f"{service}/x.jpg", "service": {"@id": service, "profile": "level1"}}
    old_page = {"@id": "c", "width": 4, "height": 3, "service": build_physical_service(2, "cm")[0]}
    old_page["images"] = [{"resource": old_image, "on": "c"}]
    old = {
        "@type": "sc:Manifest",
        "label": [{"@value": "B"}],
        "sequences": [{"canvases": [old_page]}],
    }
    server.add_document("/next", {"manifests": [{"@id": server.add_document("/old", old)}]})
    server.add_document(
        "/top",
        build_collection(server.add_document("/new", build_manifest(page, **terms)), next="next"),
    )
    return server


def iterate_slots(parent):
    for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from iterate_slots(parent[key])


def mutate_documents(documents, rng):
    for _ in range(rng.randint(1, 4)):
        everywhere = list(iterate_slots(documents))
        (parent, key), (other, other_key) = rng.choices(everywhere, k=2)
        swaps = [rng.choice(ODD_VALUES)] * 3 + [other[other_key], [parent[key]]]
        parent[key] = copy.deepcopy(rng.choice(swaps))


def count_readable_images(source):
    """As a scan does, short of analysing. Returns how many images could be read."""
    count = 0
    for entry in create_listing(source).iter_entries():
        with suppress(ArchiveToolError):
            if isinstance(entry, Entry):
                with closing(objects.open_object(entry)) as opened:
                    described = objects.describe_source(entry, opened)
                    assert Source.model_validate_json(described.model_dump_json()) == described
                    assert (described.iiif_px_per_mm or 1) < 1e9
                    pixels = opened.read(Region(0, 0, 200, 200), reduction=2)
                    assert pixels.shape[0] == (min(opened.height, 200) + 1) // 2
                    count += 1
    return count


@pytest.fixture
def server(monkeypatch):
    """Behind a mock transport and mock names, so that a mutated address reaches nothing."""
    server, client_class = create_mock_server(), client.Client

    def handle_request(request):
        status, _, body = (
            server.build_response(request.url.path) if len(requests) < 500 else (0, 0, 0)
        )
        requests.append(request)
        assert status, "requests without end"
        return httpx.Response(status, content=body)

    server.requests = requests = []
    monkeypatch.setattr(client, "resolve_host", lambda url: ["127.0.0.1"])
    transport = httpx.MockTransport(handle_request)
    monkeypatch.setattr(client, "Client", lambda access: client_class(access, transport))
    return server


def test_mutated_documents(server):
    assert count_readable_images(f"{HOST}/top") == 3
    clean, counts = json.dumps(server.documents), set()
    for seed in (*range(150), 268, 344):
        server.documents = json.loads(clean)
        server.requests.clear()
        mutate_documents(server.documents, random.Random(seed))
        counts.add(count_readable_images(f"{HOST}/top"))
    assert counts >= {0, 1, 2, 3}
