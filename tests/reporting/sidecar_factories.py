"""Sidecars with synthetic records, built without running an analysis."""

import hashlib

import numpy as np
from PIL import Image

from archivetool.records.chain_lines import ChainLine, ChainLines, LaidLines
from archivetool.records.iiif import IiifOrigin, ServiceInfo
from archivetool.records.segmentation import Ornament, Page, Segmentation
from archivetool.records.sidecar import Provenance, Sidecar, Source
from archivetool.records.watermarks import Watermark

MARKUP_TEXT = '</script><script>alert(1)</script> "it\'s" \\ & {{ 7*7 }}'
MOULD_INTERVALS_MM = (25.3, 22.9, 27.8, 25.1, 23.2, 27.0, 24.6)
TEST_PROVENANCE = Provenance(
    version=1, method="test", archivetool="0.1.0", time="2026-01-02T03:04:05+00:00", seconds=0
)


def make_box(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def make_sheet_sidecar(
    object_id, intervals_mm=(25.0, 27.5, 24.25), px_per_mm=8.0, laid=18.0, **fields
):
    positions = 99.5 + 8 * np.cumsum([0, *intervals_mm]) if len(intervals_mm) else []
    polylines = [
        [(float(x), y) for y in np.linspace(49.5, 749.5, 24).round(1).tolist()] for x in positions
    ]
    record = ChainLines(
        lines=[
            ChainLine(start=points[0], end=points[-1], points=points, confidence=0.9)
            for points in polylines
        ],
        orientation="vertical" if polylines else None,
        intervals_px=[8 * interval for interval in intervals_mm],
        intervals_mm=list(intervals_mm) if px_per_mm else None,
        laid_lines=LaidLines(period_px=160 / laid, per_20mm=laid if px_per_mm else None),
    )
    sha256 = hashlib.sha256(object_id.encode()).hexdigest()
    source = Source(uri="file:///masters/a.tif", sha256=sha256, width=1000, height=800)
    source.px_per_mm, source.scale_from = px_per_mm, "file" if px_per_mm else None
    return Sidecar(
        id=object_id,
        source=source,
        chain_lines=record,
        provenance={"chain_lines": TEST_PROVENANCE},
        **fields,
    )


def write_opening_sidecar(store, object_id):
    """Write a sidecar of two leaves with ornaments and ink, on a half-size IIIF canvas."""
    sidecar = make_sheet_sidecar(
        object_id, metadata={"shelfmark": "=1+1", MARKUP_TEXT: "Dürer\x1b[31m"}
    )
    sidecar.provenance["segmentation"] = TEST_PROVENANCE
    sidecar.segmentation = Segmentation(
        pages=[
            Page(polygon=make_box(-0.7, 10, 490, 790)),
            Page(polygon=make_box(510, 10, 1000.4, 790)),
        ],
        ornaments=[
            Ornament(type="initial", polygon=make_box(99.5, 99.5, 199.5, 299.5), confidence=0.9),
            Ornament(type="graphic", polygon=make_box(600, 500, 900, 700), confidence=0.7),
        ],
        masks={"ink": "ink.png"},
    )
    sidecar.source.uri = "https://images.example.org/a"
    sidecar.source.iiif = IiifOrigin(
        manifest="https://example.org/manifest",
        canvas="https://example.org/canvas/1",
        canvas_number=1,
        canvas_size=(500, 400),
        target=(0, 0, 500, 400),
        service=sidecar.source.uri,
        service_info=ServiceInfo(version=2, level=1),
        label=MARKUP_TEXT,
        rights="javascript:alert(1)",
    )
    ink = np.zeros((800, 1000), bool)
    ink[300:500, 400:600] = True
    return store.write(sidecar, {"segmentation": {"ink.png": Image.fromarray(ink).save}})


def make_watermark(**fields):
    return Watermark(
        box=(120, 200, 280, 440),
        confidence=0.9,
        width_px=160,
        height_px=240,
        width_mm=20,
        height_mm=30.2,
        chain_line_distances_mm=(2.6, 4.2),
        wires="M120 200 280 260 140 330 270 440",
        wire_confidences=[0.9],
        **fields,
    )


def write_paper_sidecar(store, object_id, intervals_mm, **fields):
    """Write a sheet whose paper image is wide enough for its lines."""
    sidecar = make_sheet_sidecar(object_id, intervals_mm, **fields)
    sidecar.source.width, sidecar.chain_lines.paper = 2000, "paper.png"
    return store.write(sidecar, {"chain_lines": {"paper.png": Image.new("L", (200, 80), 128).save}})
