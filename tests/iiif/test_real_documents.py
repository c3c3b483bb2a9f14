"""Institutions' own manifests, collections and services, read with no network."""

import csv
import json
import re
from collections import Counter
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivetool.errors import UnavailableError
from archivetool.interfaces import Entry, Region
from archivetool.sources.iiif.collection import (
    CollectionWalker,
    _parse_collection_page,
    is_collection,
)
from archivetool.sources.iiif.documents import MM_PER_UNIT, Document, get_id
from archivetool.sources.iiif.manifest import get_canvases, iterate_paintings
from archivetool.sources.iiif.references import ReferenceResolver
from archivetool.sources.iiif.service import get_base_url, parse_service
from archivetool.sources.iiif.tile_requests import Grid, list_fetch_strategies
from tests.iiif.mock_server import (
    build_canvas,
    build_image,
    build_manifest,
    build_physical_service,
    create_listing,
)


class OfflineClient:
    def fetch_url(self, url, *_, **__):
        raise UnavailableError(url)


@pytest.fixture
def cases(reference_data):
    def read(kind):
        with (reference_data / "formats" / f"iiif-{kind}.tsv").open(encoding="utf-8") as table:
            rows = list(csv.DictReader(table, delimiter="\t"))
        assert rows
        for row in rows:
            path = reference_data / "formats" / "iiif" / row["file"]
            yield row, path, json.loads(path.read_bytes())

    return read


def parse_millimetres(text):
    return None if text == "none" else float(text.split()[0]) * MM_PER_UNIT[text.split()[1]]


def test_manifests(cases):
    for row, path, root in cases("manifests"):
        entries = list(create_listing(path).iter_entries())
        assert all(isinstance(entry, Entry) for entry in entries), path
        assert len(get_canvases(root)) == int(row["canvases"]), path
        assert len({entry.id for entry in entries}) == int(row["painted_images"]), path
        assert all(re.fullmatch("source/[0-9a-f]{12}/[0-9a-f]{16}", item.id) for item in entries)
        if entries:
            first = entries[0].detail.painting
            assert entries[0].location == row["first_image"].rstrip("/"), path
            assert first.is_service == (row["first_image_kind"] == "service"), path
            assert first.mm_per_canvas_unit == parse_millimetres(row["first_canvas_physical_scale"])


def test_collections(cases):
    for row, path, root in cases("collections"):
        document = Document(root, "", True)
        members = list(CollectionWalker(OfflineClient()).iterate_members(document))
        following = row["first_or_next_page"].replace("none", "")
        if following:
            assert members.pop().url == _parse_collection_page(document)[1] == following
        assert is_collection(root)
        assert len(members) == len({member.url for member in members})
        assert sum(item.is_manifest for item in members) == int(row["distinct_manifests"]), path
        assert sum(not item.is_manifest for item in members) == int(row["distinct_collections"]), (
            path
        )


def test_services(cases):
    for row, path, root in cases("services"):
        service = parse_service(root, get_base_url(root))
        actual = {
            "width": service.width,
            "height": service.height,
            "level": service.level,
            "tile_width": service.tilings[0].width if service.tilings else None,
            "listed_sizes": len(service.sizes),
            "maxWidth": service.max_width,
            "maxHeight": service.max_height,
            "maxArea": service.max_area,
        }
        assert {k: str(v).lower() for k, v in actual.items()} == {k: row[k] for k in actual}, path
        assert (service.base, service.version) == (row["id"], int(path.name[4]))
        assert service.mm_per_px == parse_millimetres(row["physical_scale"])
        for reduction in (1, 4):
            strategy = list_fetch_strategies(
                service, reduction, Region(0, 0, service.width, service.height)
            )[0]
            full_region = Region(0, 0, service.width, service.height)
            for request in (
                strategy.iterate_requests(service, full_region)
                if isinstance(strategy, Grid)
                else [strategy]
            ):
                assert service.allows_size(*request.size) and request.size <= request.region[2:], (
                    path
                )
                assert service.build_image_urls(*request)[0].startswith(get_id(root) + "/")


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["id", "type", "items", "en", "@value"]), inner, max_size=2
        )
    ),
    max_leaves=4,
)


def iterate_slots(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from iterate_slots(item)


@given(JSON_VALUES)
def test_any_json_value_is_tolerated_anywhere(value):
    part = {
        "type": "SpecificResource",
        "source": build_image("http://a"),
        "selector": {"region": "full"},
    }
    choice = {"type": "Choice", "items": [build_image("http://b", "b"), part]}
    manifest = build_manifest(
        build_canvas("1", choice, service=build_physical_service(1)),
        rights="r",
        requiredStatement={},
    )
    resolver = ReferenceResolver(OfflineClient(), Document({}, "", True))
    for parent, key in list(iterate_slots(manifest)):
        before, parent[key] = parent[key], deepcopy(value)
        assert len(list(iterate_paintings(manifest, Counter(), resolver))) <= 4
        parent[key] = before
