"""The export formats that have one file per object, in the directory layout of the sidecars."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby

from archivetool.records.sidecar import Sidecar
from archivetool.reporting.exports.annotations import build_annotation_page
from archivetool.reporting.exports.viewer_manifest import build_viewer_manifest

Documents = Iterator[tuple[str, str, str | bytes]]
"""Yields an object id, a file suffix and the content."""


def iterate_page_documents(sidecars: Iterable[Sidecar]) -> Documents:
    from archivetool.reporting.exports.page_xml import build_page_xml

    for sidecar in sidecars:
        if document := build_page_xml(sidecar):
            yield sidecar.id, ".xml", document


def iterate_annotation_documents(sidecars: Iterable[Sidecar]) -> Documents:
    """Yield each object's annotations, and a manifest for each directory of IIIF objects."""
    for directory, siblings in groupby(sidecars, lambda sidecar: sidecar.id.rpartition("/")[0]):
        on_canvases = []
        for sidecar in siblings:
            if page := build_annotation_page(sidecar):
                yield sidecar.id, ".json", json.dumps(page, ensure_ascii=False)
                if sidecar.source.iiif and sidecar.source.iiif.canvas:
                    on_canvases.append(sidecar)
        if on_canvases:
            manifest = json.dumps(build_viewer_manifest(on_canvases), ensure_ascii=False)
            yield f"{directory}/manifest", ".json", manifest
