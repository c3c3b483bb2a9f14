"""Canvases, choices and compositions; units and scale; what counts as the same object."""

import json

import pytest

from archivetool.interfaces import Entry
from archivetool.records.sidecar import Source
from archivetool.sources import iiif
from archivetool.sources.listing import Globs, ListingFailure, Selection
from tests.iiif.mock_server import (
    build_canvas,
    build_image,
    build_manifest,
    build_physical_service,
    create_access,
    create_listing,
)

A, B, C = (f"https://images.example.org/{name}" for name in "abc")


@pytest.fixture
def read(tmp_path):
    def entries(document, **options):
        (tmp_path / "book.json").write_text(json.dumps(document))
        entries.listing = create_listing(tmp_path / "book.json", **options)
        return list(entries.listing.iter_entries())

    return entries


def build_source(entry, width=2000, height=1600):
    source = Source(uri=entry.location, sha256=None, width=width, height=height)
    iiif.RemoteMaster(entry).annotate(source)
    return source


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_manifest_as_windows_saves_it(tmp_path, encoding):
    text = json.dumps(
        build_manifest(build_canvas("Bücher", build_image(A))), ensure_ascii=False, indent=1
    )
    (tmp_path / "book.json").write_text(text, encoding, newline="\r\n")
    (entry,) = create_listing(tmp_path / "book.json").iter_entries()
    assert build_source(entry).iiif.label == "Bücher"


def test_a_whole_id_selects_its_image(read):
    manifest = build_manifest(build_canvas("1", build_image(A)), build_canvas("2", build_image(B)))
    expected = read(manifest)[1].id
    assert [item.id for item in read(manifest, selection=Selection(Globs([expected])))] == [
        expected
    ]


def test_physical_scale_is_per_canvas_unit_and_varies_by_page(read):
    first, second, third = read(
        build_manifest(
            build_canvas("1", build_image(A), service=build_physical_service(0.02, "cm")),
            build_canvas("2", build_image(B), service=build_physical_service("0.01", "in")),
            build_canvas(
                "3", build_image(C), service=build_physical_service(0.2), size=(1000, 1000)
            ),
        )
    )
    assert build_source(first).iiif_px_per_mm == pytest.approx(10)
    assert build_source(second).iiif_px_per_mm == pytest.approx(2 / 0.254)
    assert build_source(third).iiif_px_per_mm is None  # stretched to fill its canvas


@pytest.mark.parametrize("fragment", ["#xywh=100,200,500,400", "#xywh=percent:10,25,50,50&t=1,2"])
def test_an_image_on_a_part_of_its_canvas(read, fragment):
    (entry,) = read(
        build_manifest(
            build_canvas(
                "1", build_image(A), fragment=fragment, service=build_physical_service(0.2)
            )
        )
    )
    source = build_source(entry)
    assert source.iiif_px_per_mm == pytest.approx(20)
    assert source.iiif.map_to_canvas((1999.5, -0.5), 2000, 1600) == pytest.approx((600, 200))


@pytest.mark.parametrize(
    ("selector", "size", "top_left_px"),
    [
        ({"region": "500,400,1000,800"}, (1000, 800), (499.5, 399.5)),
        ({"rotation": "90"}, (800, 1000), (-0.5, 1599.5)),
        ({"rotation": "!0"}, (1000, 800), (1999.5, -0.5)),
        ({"region": "pct:25,0,50,50", "rotation": 270}, (800, 1000), (1499.5, -0.5)),
    ],
)
def test_cropped_and_rotated_images_keep_their_own_pixels(read, selector, size, top_left_px):
    body = {"type": "SpecificResource", "source": build_image(A), "selector": selector}
    source = build_source(
        *read(build_manifest(build_canvas("1", body, size=size, service=build_physical_service(1))))
    )
    assert source.iiif.map_to_canvas(top_left_px, 2000, 1600) == pytest.approx((0, 0))
    assert source.iiif_px_per_mm == pytest.approx(1 if "region" in selector else 2)


def test_each_alternative_and_each_part_of_a_composition_is_an_object(read):
    choice = {
        "type": "Choice",
        "items": [build_image(A, "Visible"), build_image(B, "Transmitted light")],
    }
    manifest = build_manifest(build_canvas("1", choice, build_image(C)), build_canvas("empty"))
    full_region = read(manifest)
    assert [entry.location for entry in full_region] == [A, B, C]
    assert read.listing.skipped_counts == {"canvases without an image": 1}
    assert build_source(full_region[1]).iiif.title == "1, Transmitted light"
    assert [entry.location for entry in read(manifest, choice="TRANSMITTED")] == [B, C]
    assert not list(read.listing.filter_missing([full_region[0].id]))
    assert "Visible; Transmitted light" in read(manifest, choice="infrared")[-1].message


def test_version_2_has_one_sequence_and_loose_dimensions(read):
    def build_sequence(*sizes):
        resource = {"@id": f"{A}.jpg", "@type": "dctypes:Image"}
        canvases = [
            {
                "@id": f"c{width}",
                "width": width,
                "height": height,
                "images": [{"resource": resource}],
            }
            for width, height in sizes
        ]
        return {"canvases": canvases}

    entries = read({"sequences": [build_sequence(("1000", "800"), (0, 0)), build_sequence((5, 5))]})
    assert [build_source(item).iiif.canvas_size for item in entries] == [(1000, 800), None]
    assert (entries[0].location, build_source(entries[0]).iiif.service) == (f"{A}.jpg", None)


def test_ids_and_stamps_survive_new_labels_and_a_new_order(read):
    item, two = (
        build_canvas("1", build_image(A, width=9, height=9)),
        build_canvas("2", build_image(B)),
    )
    before = read(build_manifest(item, two))
    after = read(
        build_manifest(two, item | {"label": "../../etc"}, rights="https://example.org/cc0")
    )[::-1]
    assert [(e.id, e.stamp) for e in before] == [(e.id, e.stamp) for e in after]
    assert iiif.RemoteMaster(before[0]).get_revision() != iiif.RemoteMaster(after[0]).get_revision()
    (rescanned,) = read(build_manifest(build_canvas("1", build_image(A, width=18, height=18))))
    assert rescanned.id == before[0].id and rescanned.stamp != before[0].stamp
    assert list(read.listing.filter_missing([before[1].id])) == [before[1].id]


def test_labels_stay_as_typed_and_the_nearest_terms_hold(read):
    statement = {"value": {"de": ["<p>Die <a href='x'>Bibliothek</a> &amp; Co</p>"]}}
    page = build_canvas("<b>1</b>", build_image(A), rights="https://example.org/page")
    manifest = build_manifest(page, rights="https://example.org/book", requiredStatement=statement)
    source = build_source(*read(manifest | {"label": {"fr": ["Livre"], "en": ["Book \ud800"]}}))
    origin = Source.model_validate_json(source.model_dump_json()).iiif
    assert (origin.label, origin.manifest_label) == ("<b>1</b>", "Book ?")
    assert (origin.rights, origin.attribution) == (page["rights"], "Die Bibliothek & Co")


@pytest.mark.parametrize("address", ["file:///etc/passwd", "/etc/passwd", "ftp://a/b", "http://["])
def test_a_manifest_can_name_only_web_addresses(read, address):
    refused, taken = read(
        build_manifest(build_canvas("1", {"id": address, "type": "Image"}, build_image(A)))
    )
    assert isinstance(refused, ListingFailure) and "not an http" in refused.message
    assert isinstance(taken, Entry)


def test_globs_match_labels(read):
    manifest = build_manifest(
        build_canvas("Cover", build_image(A)),
        build_canvas("f. 1r", build_image(B)),
        build_canvas("f. 1v", build_image(C)),
    )
    selection = Selection(include=Globs(["f.*"]), exclude=Globs(["*v"]))
    assert [entry.location for entry in read(manifest, selection=selection)] == [B]


@pytest.mark.parametrize("content", [b"", b"<html>", b"[]", b'{"a": 1}', b'{"a",', b"[" * 100_000])
def test_what_is_no_manifest_is_reported_and_nothing_is_missing(tmp_path, content):
    (tmp_path / "book.json").write_bytes(content)
    source = create_listing(tmp_path / "book.json")
    (failure,) = source.iter_entries()
    assert "book.json is not" in failure.message
    assert not list(source.filter_missing(["source/a/b"]))


def test_source_names_derive_from_the_url(tmp_path):
    def derive_name(source):
        return iiif.create_iiif_listing(source, None, Selection(), create_access()).name

    item, other = (
        derive_name(f"https://example.org/iiif/Châteauroux?key=secret{n}") for n in (1, 2)
    )
    assert (
        item.startswith("example-org-iiif-chateauroux-") and item != other and "secret" not in item
    )
    assert derive_name(tmp_path / "MS 12" / "manifest.json") == "ms-12-manifest"
