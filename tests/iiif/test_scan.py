"""Whole scans of IIIF sources, through the command line."""

import json
import random
from functools import partial

import numpy as np
import pytest

from archivetool.options import Options
from archivetool.pipeline.process import Pipeline
from archivetool.pipeline.work_items import WorkItem
from archivetool.records.sidecar import Sidecar
from archivetool.storage.result_store import ResultStore
from tests.iiif.mock_server import (
    BREAK_OFF,
    DROP,
    build_canvas,
    build_collection,
    build_image,
    build_manifest,
    build_physical_service,
    create_listing,
    start_mock_server,
)
from tests.sheets import compute_max_offset_px, simulate_sheet

BLANK = np.full((40, 50), 200, np.uint8)


@pytest.fixture
def scan(cli, tmp_path):
    def run(*arguments, pace=1000, workers=1, **keywords):
        options = ["--only", "chain-lines", "--workers", workers, "--pace", pace, "--json"]
        done = cli("scan", *arguments, "--out", tmp_path / "out", *options, **keywords)
        return json.loads(done.stdout)

    run.store = ResultStore(tmp_path / "out")
    return run


def test_incremental_scans(server, scan):
    sheet = simulate_sheet()
    services = [server.add_image("/sheet", sheet.pixels), server.add_image("/blank", BLANK)]
    first = build_canvas(
        "../1r",
        build_image(services[0]),
        size=(300, 260),
        service=build_physical_service(2 / 100, "in"),
    )
    second, rights = build_canvas("1v", build_image(services[1])), "https://example.org/by"
    url = server.add_document("/book", build_manifest(first, second, rights=rights))

    summary = scan(url, "--limit", 1)
    assert (summary["analysed"], summary["ended"]) == (1, "limit")
    (sidecar,) = scan.store.iter_sidecars()
    source = sidecar.source
    assert compute_max_offset_px(sidecar.chain_lines, sheet.lines) < 2
    assert (source.scale_from, source.px_per_mm) == ("iiif", pytest.approx(100 / 25.4))
    assert (source.iiif.canvas, source.iiif.label, source.iiif.rights) == (
        first["id"],
        "../1r",
        rights,
    )
    assert server.list_paths(".jpg") == ["/sheet/full/full/0/default.jpg"]

    server.requests.clear()
    assert scan(url)["analysed"] == 1 and not any("sheet" in path for path in server.list_paths())

    server.requests.clear()
    assert scan(url)["unchanged"] == 2
    server.add_document(
        "/book", build_manifest(first | {"label": "f. 1", "service": build_physical_service(0.5)})
    )
    summary = scan(url)
    assert (summary["analysed"], summary["updated"], len(summary["missing"])) == (0, 1, 1)
    assert server.list_paths() == ["/book", "/book"]
    source = scan.store.read(sidecar.id).source
    assert (source.iiif.label, source.iiif.rights, source.px_per_mm) == ("f. 1", None, 4)


def test_a_replaced_image_is_noticed_once_it_is_opened_again(server, tmp_path):
    url = server.add_document(
        "/book", build_manifest(build_canvas("1", build_image(server.add_image("/a", BLANK))))
    )
    (entry,) = create_listing(url).iter_entries()
    directory = ResultStore(tmp_path)
    old = Pipeline(Options(only="chain-lines", previews=False), directory).process(WorkItem(entry))
    server.add_image("/a", np.tile(BLANK, (2, 2)))
    new = Pipeline(Options(only="chain-lines"), directory).process(WorkItem(entry), old)
    assert (old.source.width, new.source.width) == (50, 100)


def test_a_dry_run_lists_each_image_and_contacts_no_image_server(server, cli, tmp_path):
    services = [f"{server.url}/images/{number}" for number in range(3)]
    books = [
        server.add_document(
            f"/{number}", build_manifest(build_canvas("1", build_image(item)), name=number)
        )
        for number, item in enumerate(services)
    ]
    url = server.add_document("/top", build_collection(*books))
    lines = cli("scan", url, "--out", tmp_path / "out", "--dry-run").stdout.splitlines()
    assert [line.split()[1] for line in lines] == services
    assert server.list_paths() == ["/top", "/0", "/1", "/2"] and not (tmp_path / "out").exists()


def test_a_flaky_host_is_paced_and_a_dead_one_costs_only_its_own(server, scan):
    faults = [(429, {"Retry-After": "1"}, b""), DROP, BREAK_OFF, DROP, *[None] * 8]
    random.Random(0).shuffle(faults)
    server.fault = lambda path: faults.pop() if faults else None
    with start_mock_server() as dead_server:
        dead_server.fault = lambda path: (404, {}, b"")
        services = [
            dead_server.url,
            *(server.add_image(f"/{number}", BLANK) for number in range(6)),
        ]
        url = server.add_document(
            "/book", build_manifest(*(build_canvas(item, build_image(item)) for item in services))
        )
        token = f"{server.url.removeprefix('http://')}=s3cret"
        summary = scan(url, "--token", token, pace=8, workers=2, expect=3)
    assert summary["analysed"] == 6 and not faults
    assert ["404" in failure["message"] for failure in summary["failures"]] == [True]
    times = np.sort([request.time for request in server.requests])
    assert (times[9:] - times[:-9] >= 1).all()  # one more than the pace allows for late arrivals
    assert {item.headers.get("Authorization") for item in server.requests} == {"Bearer s3cret"}
    assert [item.headers.get("Authorization") for item in dead_server.requests] == [None]
    written = (path for path in scan.store.root.rglob("*") if path.is_file())
    assert not any(b"s3cret" in path.read_bytes() for path in written)


def test_detect_takes_a_service(server, cli, tmp_path):
    detect = partial(cli, "detect", "--only", "chain-lines", "--out", tmp_path, "--json")
    url = server.add_image("/iiif/sheet.jp2", BLANK, service=build_physical_service(0.1))
    for _ in range(2):
        sidecar = Sidecar.model_validate_json(detect(url).stdout)
    assert sidecar.id.startswith("sheet-jp2-") and sidecar.source.px_per_mm == 10
    assert len(server.list_paths(".jpg")) == 1
    assert "404 Not Found" in detect(f"{server.url}/lost.jpg", expect=1).stderr
