from itertools import islice

from archivetool.interfaces import Entry
from archivetool.sources.listing import ListingFailure
from tests.iiif.mock_server import (
    build_canvas,
    build_collection,
    build_image,
    build_manifest,
    create_listing,
)


def add_manifest(server, name):
    manifest = build_manifest(
        build_canvas("1", build_image(f"{server.url}/images/{name}")), name=name
    )
    return server.add_document(f"/{name}", manifest)


def get_image_names(entries):
    return [entry.location.rpartition("/")[2] for entry in entries if isinstance(entry, Entry)]


def test_pages_repeats_and_loops(server):
    url = server.url
    a, b, c = (add_manifest(server, name) for name in "abc")
    server.add_document(
        "/1", {"manifests": [{"@id": a}], "members": [{"@id": a}], "next": f"{url}/2"}
    )
    server.add_document(
        "/2", {"manifests": [b], "collections": [f"{url}/inner"], "next": {"@id": "/1"}}
    )
    server.add_document("/inner", build_collection(c, a, f"{url}/top", f"{url}/inner"))
    top = server.add_document("/top", {"@type": "sc:Collection", "first": f"{url}/1"})
    entries = list(create_listing(top).iter_entries())
    assert len(entries) == 3 and get_image_names(entries) == ["a", "b", "c"]
    assert len(server.list_paths()) == len(set(server.list_paths()))


def test_three_million_members_are_expanded_lazily(server):
    def handle_request(path):
        number = int(path.rpartition("/")[2])
        if path.startswith("/page"):
            books = [f"{server.url}/book/{number * 250 + item}" for item in range(250)]
            server.add_document(
                path, {"manifests": books, "next": f"/page/{number + 1}", "total": 3e6}
            )
        else:
            add_manifest(server, path[1:])

    server.fault = handle_request
    source = create_listing(f"{server.url}/page/0")
    assert get_image_names(islice(source.iter_entries(), 3)) == ["0", "1", "2"]
    assert len(server.requests) == 4
    assert not list(source.filter_missing(["source/not-reached/yet"]))


def test_version_3_pages_are_not_nesting(server):
    for page in range(20):
        document = build_collection(add_manifest(server, f"book{page}"))
        if page < 19:
            document["items"].append(
                {"id": f"{server.url}/c?page={page + 1}", "type": "Collection"}
            )
        server.add_document(f"/c?page={page}", document)
    assert len(get_image_names(create_listing(f"{server.url}/c?page=0").iter_entries())) == 20


def test_nesting_past_16_is_refused(server):
    address = add_manifest(server, "deep")
    for depth in range(1, 18):
        address = server.add_document(f"/{depth}", build_collection(address))
    assert get_image_names(create_listing(f"{server.url}/16").iter_entries()) == ["deep"]
    refused, *others = create_listing(
        server.add_document("/top", build_collection(address, add_manifest(server, "b")))
    ).iter_entries()
    assert "nested past 16" in refused.message and get_image_names(others) == ["b"]


def test_endless_branches_and_endless_pages_end(server):
    def add_endless_document(path):
        if path.startswith("/tree"):
            server.add_document(path, build_collection(path + "a", path + "b", kind="Collection"))
        else:
            server.add_document(path, build_collection(next=path + "a"))

    server.fault = add_endless_document
    for start in ("/tree", "/page"):
        assert {type(item) for item in create_listing(server.url + start).iter_entries()} == {
            ListingFailure
        }
    assert len(server.requests) < 100


def test_a_manifest_past_100_mb_is_refused_by_its_header(server, tmp_path):
    server.fault = lambda path: (200, {"Content-Length": 100_000_001}, b"")
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(100_000_001)
    for source in (f"{server.url}/huge", tmp_path / "huge.json"):
        (refused,) = create_listing(source).iter_entries()
        assert "past the limit of 100 MB" in refused.message


def test_only_what_was_certainly_removed_is_missing(server):
    books = [add_manifest(server, name) for name in "abc"]
    top = server.add_document("/top", build_collection(*books))
    _, b, c = (entry.id for entry in create_listing(top).iter_entries())
    del server.documents["/b"]
    server.add_document("/top", build_collection(*books[:2]))
    source = create_listing(top)
    assert "404" in list(source.iter_entries())[1].message
    assert list(source.filter_missing([b, c])) == [c]
    server.add_document("/top", build_collection(*books[:2], next=f"{server.url}/lost"))
    source = create_listing(top)
    assert get_image_names(source.iter_entries()) == ["a"] and not list(
        source.filter_missing([b, c])
    )
