"""A IIIF server with configurable documents, images and faults, and manifest builders."""

import io
import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from archivetool.sources import iiif
from archivetool.sources.listing import Selection
from tests.iiif.servers import serve_handler

DROP, BREAK_OFF = "drop", "break off"


class Request(NamedTuple):
    time: float
    path: str
    headers: dict


class MockServer:
    def __init__(self):
        self.url, self.documents, self.services, self.requests = "", {}, {}, []
        self.fault = lambda path: None
        """Returns None, DROP, BREAK_OFF, or a status with headers and a body."""

    def add_document(self, path, document):
        self.documents[path] = document
        return self.url + path

    def add_image(self, path, pixels, version=2, downscale_to_px=None, refuse_over_px=None, **info):
        context = f"http://iiif.io/api/image/{version}"
        description = {"@context": f"{context}/context.json", "profile": f"{context}/level1.json"}
        description |= {"@id": self.url + path, "width": pixels.shape[1], "height": pixels.shape[0]}
        self.services[path] = (Image.fromarray(pixels), downscale_to_px, refuse_over_px)
        self.add_document(f"{path}/info.json", description | info)
        return self.url + path

    def list_paths(self, ending=""):
        return [item.path for item in self.requests if item.path.endswith(ending)]

    def build_response(self, path):
        if path in self.documents:
            document = self.documents[path]
            return 200, {}, document if type(document) is bytes else json.dumps(document).encode()
        base, *parameters = path.rsplit("/", 4)
        if base not in self.services:
            return 404, {}, b""
        pillow_image, shrink_to, refuse_over = self.services[base]
        if parameters[0] != "full":
            x, y, width, height = map(int, parameters[0].split(","))
            if x + width > pillow_image.width or y + height > pillow_image.height:
                return 400, {}, b""
            pillow_image = pillow_image.crop((x, y, x + width, y + height))
        size = pillow_image.size
        if parameters[1] not in ("full", "max"):
            width, height = parameters[1].split(",")
            size = (int(width), int(height or round(int(width) * size[1] / size[0])))
        if size[0] > pillow_image.width:
            return 400, {}, b""
        if refuse_over and max(size) > refuse_over:
            return 403, {}, b""
        if shrink_to and max(size) > shrink_to:
            size = tuple(round(side * shrink_to / max(size)) for side in size)
        return (
            200,
            {},
            encode_image(pillow_image.resize(size, Image.Resampling.BOX), "JPEG", quality=95),
        )


@contextmanager
def start_mock_server():
    server = MockServer()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            server.requests.append(Request(time.time(), self.path, dict(self.headers)))
            fault = server.fault(self.path)
            self.close_connection = fault in (DROP, BREAK_OFF)
            if fault == DROP:
                return
            status, headers, body = (
                fault if type(fault) is tuple else server.build_response(self.path)
            )
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault == BREAK_OFF else body)

        def log_message(self, *_):
            pass

    with serve_handler(Handler) as server.url:
        yield server


def encode_image(pillow_image, kind, **settings):
    buffer = io.BytesIO()
    pillow_image.save(buffer, kind, **settings)
    return buffer.getvalue()


def create_smooth_image(width, height, seed=0):
    """Smooth enough to survive JPEG, and uneven enough to show a shift."""
    coarse = np.random.default_rng(seed).integers(40, 216, (height // 24 + 2, width // 24 + 2))
    grey = cv2.resize(coarse.astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)
    return np.dstack([grey + 10, grey, grey - 10])


def build_image(service, label=None, **properties):
    body = {"id": f"{service}/full/max/0/default.jpg", "type": "Image"}
    body["service"] = [{"id": service, "type": "ImageService2"}]
    return body | ({"label": {"en": [label]}} if label else {}) | properties


def build_canvas(name, *bodies, size=(1000, 800), fragment="", **properties):
    address = f"https://example.org/canvas/{name}"
    annotations = [
        {"type": "Annotation", "motivation": "painting", "body": item, "target": address + fragment}
        for item in bodies
    ]
    return {
        "id": address,
        "type": "Canvas",
        "label": {"none": [name]},
        "width": size[0],
        "height": size[1],
        "items": [{"type": "AnnotationPage", "items": annotations}],
    } | properties


def build_manifest(*canvases, name="book", **properties):
    address = f"https://example.org/{name}/manifest"
    return {"id": address, "type": "Manifest", "items": list(canvases)} | properties


def build_collection(*addresses, kind="Manifest", **properties):
    return {
        "type": "Collection",
        "items": [{"id": item, "type": kind} for item in addresses],
    } | properties


def build_physical_service(scale, units="mm"):
    profile = "http://iiif.io/api/annex/services/physdim"
    return [{"profile": profile, "physicalScale": scale, "physicalUnits": units}]


def create_access(state=None, pace=10_000, **options):
    return iiif.Access(iiif.IiifOptions(pace=pace, **options), state)


def create_listing(source, selection=None, **options):
    return iiif.create_iiif_listing(
        source, "source", selection or Selection(), create_access(**options)
    )


def open_url(url, access=None):
    return iiif.RemoteMaster(iiif.create_iiif_entry(url, None, access or create_access())).open()
