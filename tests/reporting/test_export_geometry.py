"""Exports of cropped IIIF images, multi-page files and non-square pixels."""

import json
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivetool.records.watermarks import Watermark, Watermarks
from archivetool.reporting.exports.annotations import build_annotation_page
from archivetool.reporting.exports.clipping import clip_path
from archivetool.reporting.exports.page_xml import build_page_xml
from archivetool.reporting.exports.viewer_manifest import build_viewer_manifest
from archivetool.sources.iiif.placement import Box, Painting, place_on_canvas
from tests.reporting.sidecar_factories import write_opening_sidecar


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 270])
def test_a_cropped_image_is_exported_within_its_canvas(store, degrees, is_mirrored):
    sidecar, size = write_opening_sidecar(store, "book/a/2"), (400, 300)[:: -1 if degrees else 1]
    fields = {"canvas": "https://example.org/c", "canvas_size": size, "mirrored": is_mirrored}
    crop = Box(250, 100, 400, 300)
    place_on_canvas(
        sidecar.source, Painting(sidecar.source.uri, True, fields, crop=crop, degrees=degrees)
    )
    (canvas,) = build_viewer_manifest([sidecar])["items"]
    (painting,) = canvas["items"][0]["items"]
    assert painting["body"]["selector"]["region"] == "250,100,400,300"
    assert painting["target"] == canvas["id"]
    annotations = canvas["annotations"][0]["items"]
    labels = [annotation["body"]["value"].split(",")[0] for annotation in annotations]
    assert labels == ["Chain line 2", "Chain line 3", "Page", "Page"]
    points = re.findall(r"(-?[\d.]+),(-?[\d.]+)", json.dumps(annotations))
    assert all(
        x[0] != "-" != y[0] and float(x) <= size[0] and float(y) <= size[1] for x, y in points
    )


def test_a_watermark_is_annotated_with_its_box_and_size(store):
    sidecar = write_opening_sidecar(store, "book/a/2")
    size = {"width_px": 400, "height_px": 240, "width_mm": 50, "height_mm": 30}
    mark = Watermark(
        box=(99.5, 59.5, 499.5, 299.5), confidence=0.9, wires="", wire_confidences=[], **size
    )
    sidecar.watermarks, sidecar.chain_lines = Watermarks(marks=[mark]), None
    annotation = build_annotation_page(sidecar)["items"][0]
    assert annotation["body"]["value"] == "Watermark, 50 x 30 mm (confidence 0.90)"
    assert "M50.00,30.00 L250.00,30.00 L250.00,150.00" in annotation["target"]["selector"]["value"]


def test_page_xml_names_the_file_and_uses_its_pixel_grid(store):
    sidecar = write_opening_sidecar(store, "scans/fax.tif.p0002")
    sidecar.source.iiif, sidecar.source.stored_size = None, (1000, 400)
    root = ElementTree.fromstring(build_page_xml(sidecar))
    page = root.find("{*}Page")
    assert (page.get("imageFilename"), page.get("imageHeight")) == ("fax.tif", "400")
    assert (page.get("imageXResolution"), page.get("imageYResolution")) == ("203.20", "101.60")
    assert root.find(".//{*}MetadataItem[@name='page']").get("value") == "2"
    assert page.find("{*}GraphicRegion/{*}Coords").get("points").startswith("600,250 900,250")


@given(st.lists(st.tuples(st.integers(-20, 30), st.integers(-20, 30)), max_size=6), st.booleans())
def test_clipping_keeps_inner_points_and_adds_only_edge_points(points, is_closed):
    clipped = clip_path(points, (0, 0, 10, 8), is_closed=is_closed)
    assert all(0 <= x <= 10 and 0 <= y <= 8 for x, y in clipped)
    inner_points = [(x, y) for x, y in points if 0 < x < 10 and 0 < y < 8]
    assert [(x, y) for x, y in clipped if 0 < x < 10 and 0 < y < 8] == inner_points
