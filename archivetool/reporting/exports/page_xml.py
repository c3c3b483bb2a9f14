"""Exports pages and ornaments as PAGE-XML (2019-07-15), which OCR-D and eScriptorium read."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import cv2
import numpy as np

from archivetool.imaging.resample import rescale_points
from archivetool.records.base import Point
from archivetool.records.ruler import MM_PER_INCH
from archivetool.records.sidecar import Sidecar, Source
from archivetool.reporting.summary_fields import escape_control_characters, get_title
from archivetool.tables.object_names import get_file_id, get_page_number

NAMESPACE = "http://schema.primaresearch.org/PAGE/gts/pagecontent/2019-07-15"
REGIONS = {
    "initial": ("TextRegion", "drop-capital", "DropCapitalZone"),
    "graphic": ("GraphicRegion", "decoration", "GraphicZone"),
}
"""PAGE's element and type, and the SegmOnto name, which eScriptorium takes from `custom`."""


def build_page_xml(sidecar: Sidecar) -> bytes | None:
    if not (record := sidecar.segmentation):
        return None
    source, provenance = sidecar.source, sidecar.provenance["segmentation"]
    root = Element("PcGts", xmlns=NAMESPACE)
    metadata = SubElement(root, "Metadata")
    SubElement(metadata, "Creator").text = f"archivetool {provenance.archivetool}"
    for name in ("Created", "LastChange"):
        SubElement(metadata, name).text = provenance.time
    for name, value in (("id", sidecar.id), ("label", get_title(sidecar)), ("uri", source.uri)):
        SubElement(
            metadata,
            "MetadataItem",
            type="other",
            name=name,
            value=escape_control_characters(value),
        )
    file_id, size = get_file_id(sidecar.id), source.stored_size or (source.width, source.height)
    if file_id != sidecar.id:  # PAGE has no attribute for a page of a multi-page file
        page_number = str(get_page_number(sidecar.id))
        SubElement(metadata, "MetadataItem", type="other", name="page", value=page_number)
    page = SubElement(
        root,
        "Page",
        imageFilename=escape_control_characters(
            source.uri if source.iiif else file_id.rpartition("/")[2]
        ),
        imageWidth=str(size[0]),
        imageHeight=str(size[1]),
    )
    if source.px_per_mm:
        x_dpi, y_dpi = (
            source.px_per_mm * MM_PER_INCH * np.divide(size, (source.width, source.height))
        )
        page.attrib.update(
            imageXResolution=f"{x_dpi:.2f}",
            imageYResolution=f"{y_dpi:.2f}",
            imageResolutionUnit="PPI",
        )
    outlines = [leaf.polygon for leaf in record.pages]
    if len(outlines) == 1:
        _add_coordinates(SubElement(page, "Border"), outlines[0], source)
    elif outlines:  # PAGE has one border, so the leaves of an opening are regions within it
        hull = cv2.convexHull(np.concatenate(outlines).astype(np.float32))
        _add_coordinates(SubElement(page, "Border"), hull[:, 0].tolist(), source)
        for number, outline in enumerate(outlines, 1):
            leaf = SubElement(page, "CustomRegion", id=f"leaf_{number}", type="page")
            _add_coordinates(leaf, outline, source)
    for number, ornament in enumerate(record.ornaments, 1):
        tag, region_type, zone = REGIONS[ornament.type]
        custom = f"structure {{type:{zone};}}"
        region = SubElement(page, tag, id=f"ornament_{number}", type=region_type, custom=custom)
        _add_coordinates(region, ornament.polygon, source).set("conf", str(ornament.confidence))
    indent(root)
    return tostring(root, encoding="UTF-8", xml_declaration=True)


def _add_coordinates(parent: Element, polygon: Sequence[Point], source: Source) -> Element:
    """Add `polygon` to `parent` in the file's own pixels, which may not be square."""
    size = np.array(source.stored_size or (source.width, source.height))
    points = rescale_points(np.array(polygon), size / (source.width, source.height))
    points = np.rint(points).clip(0, size - 1).astype(int)
    return SubElement(parent, "Coords", points=" ".join(f"{x},{y}" for x, y in points))
