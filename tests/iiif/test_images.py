"""Pixels from image services are the master's, in its coordinates, on every server."""

from contextlib import ExitStack, closing

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from archivetool.analyses.chain_lines.analysis import measure_corrected_lines
from archivetool.errors import TooLargeError, UnavailableError, UsageError
from archivetool.imaging.resample import reduce_by
from archivetool.interfaces import Region
from archivetool.simulation.paper.mould import Mould
from archivetool.sources import iiif
from tests.iiif import servers
from tests.iiif.mock_server import (
    build_manifest,
    build_physical_service,
    create_access,
    create_smooth_image,
    encode_image,
    open_url,
    start_mock_server,
)
from tests.sheets import simulate_sheet

MASTER = create_smooth_image(2231, 1309)
SMALL = create_smooth_image(701, 523)
TILES = [{"width": 256, "scaleFactors": [1, 2, 4]}]


@pytest.fixture(autouse=True)
def request_small_levels(monkeypatch):
    """Make the small test images use the reduced requests that large ones do."""
    monkeypatch.setattr("archivetool.sources.iiif.image.MIN_OVERVIEW_SIDE_PX", 250)


def assert_similar(actual, expected, max_mean_error=2.0):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean() < max_mean_error


def measure_shift_px(actual, expected):
    """In the far corner, where an error of scale is greatest."""
    corners = [np.float32(item[-132:-4, -132:-4, 1]) for item in (expected, actual)]
    warp = cv2.findTransformECC(*corners, np.eye(2, 3, dtype="f4"), cv2.MOTION_TRANSLATION)[1]
    return np.abs(warp[:, 2]).max()


@pytest.fixture(scope="module")
def real_service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("servers")
    master = directory / "images" / "sheet.tif"
    master.parent.mkdir()
    Image.fromarray(MASTER).save(master)
    starters = {
        "strict": lambda: servers.start_strict_server(master.parent, directory / "strict"),
        "static": lambda: servers.start_static_server(directory / "static"),
        "shrinking": lambda: servers.start_downscaling_server(directory / "shrinking"),
    }
    with ExitStack() as stack:
        started = {}

        def get_service_url(kind, *variant):
            try:
                started[kind] = started.get(kind) or stack.enter_context(starters[kind]())
            except servers.NotInstalledError as error:
                pytest.skip(str(error))
            return started[kind](master, *variant)

        yield get_service_url


@pytest.mark.parametrize(
    "server",
    ["strict 1.1", "strict 2.1", "strict 3.0", "static iiif", "static iiif3", "shrinking"],
)
def test_real_servers(real_service, server):
    url = real_service(*server.split())
    for reduction in (1, 2, 4, 8):
        with closing(open_url(url)) as image:
            assert (image.width, image.height) == (2231, 1309)
            actual, expected = image.read(reduction=reduction), reduce_by(MASTER, reduction)
            assert_similar(actual, expected, max_mean_error=4)
            assert measure_shift_px(actual, expected) < 0.3, reduction
    with closing(open_url(f"{url}/info.json")) as image:
        assert_similar(image.read(Region(1900, 1000, 400, 400)), MASTER[1000:, 1900:])


@pytest.mark.parametrize(
    ("version", "whole", "half"),
    [(1, "full/0/native", "350,/0/native"), (2, "full/0/default", "350,/0/default"),
     (3, "max/0/default", "350,261/0/default")],
)  # fmt: skip
def test_the_service_decides_the_version(server, version, whole, half):
    url = server.add_image("/fcgi?iiif=a%2Fb/Ch%C3%A2teau.tif", SMALL, version)
    with closing(open_url(url.replace("%C3%A2", "â"))) as image:
        image.read(reduction=2), image.read(), image.read(reduction=4, grey=True)
    base = url.removeprefix(server.url)
    assert server.list_paths(".jpg") == [
        f"{base}/0,0,700,522/{half}.jpg",
        f"{base}/full/{whole}.jpg",
    ]


@pytest.mark.parametrize(
    "limits",
    [
        {"profile": ["http://iiif.io/api/image/2/level2.json", {"maxWidth": 300}]},
        {"version": 3, "maxWidth": 1000, "maxHeight": 300},
        {"version": 3, "maxArea": 90_000},
    ],
)
def test_stated_limits_are_kept_and_full_size_is_still_reached(server, limits):
    server.add_image("/a", SMALL, refuse_over_px=300, **limits)
    assert_similar(open_url(f"{server.url}/a").read(), SMALL)
    assert len(server.list_paths(".jpg")) == 6


@pytest.mark.parametrize("tiles", [TILES, []])
@pytest.mark.parametrize(
    "behaviour", [{"shrink_to": 600}, {"shrink_to": 300}, {"refuse_over": 300}]
)
def test_a_downscaled_or_refused_image_is_fetched_in_tiles(server, behaviour, tiles):
    assert_similar(open_url(server.add_image("/a", SMALL, tiles=tiles, **behaviour)).read(), SMALL)
    assert len(server.list_paths()) == len(set(server.list_paths()))


def test_a_host_that_downscales_is_asked_for_too_much_only_once(server):
    run = create_access()
    for name in ("/a", "/b"):
        open_url(server.add_image(name, SMALL, downscale_to_px=600), run).read()
    assert server.list_paths("full/full/0/default.jpg") == ["/a/full/full/0/default.jpg"]


def test_a_thumbnail_is_never_taken_for_the_image(server):
    with pytest.raises(UnavailableError, match="sends 100 x 100 px when asked for 256 x 256"):
        open_url(server.add_image("/a", SMALL, downscale_to_px=100)).read()


@pytest.mark.parametrize(
    "body", [b"<html>Log in", encode_image(Image.fromarray(SMALL), "JPEG")[:3000]]
)
def test_a_reply_that_is_no_image_is_a_transient_error(server, body):
    server.fault = lambda path: (200, {}, body) if path.endswith("jpg") else None
    with pytest.raises(UnavailableError):
        open_url(server.add_image("/a", SMALL)).read()


def test_level_0_with_sizes_only(server):
    sizes = [{"width": 279, "height": 164}, {"width": 700, "height": 411}]
    sizes.append({"width": 1116, "height": 655})
    url = server.add_image("/a", MASTER, 3, profile="level0", sizes=sizes)
    served = {f"/a/full/{s['width']},{s['height']}/0/default.jpg" for s in sizes} | {"/a/info.json"}
    server.fault = lambda path: None if path in served else (404, {}, b"")
    actual, expected = open_url(url).read(reduction=4), reduce_by(MASTER, 4)
    assert server.list_paths(".jpg") == ["/a/full/700,411/0/default.jpg"]
    assert_similar(actual, expected, max_mean_error=3)
    assert measure_shift_px(actual, expected) < 0.2
    assert_similar(open_url(url).read(), MASTER)


def test_a_region_costs_only_its_own_tiles_and_only_once(server):
    image = open_url(server.add_image("/a", MASTER, profile="level0", tiles=TILES))
    for _ in range(2):
        assert_similar(image.read(Region(2100, 1290, 50, 10)), MASTER[1290:1300, 2100:2150])
    assert server.list_paths(".jpg") == ["/a/2048,1280,183,29/183,/0/default.jpg"]


def test_any_region_at_any_reduction():
    with start_mock_server() as server:
        tiles = [{"width": 256, "scaleFactors": [1, 4]}]
        static = open_url(server.add_image("/a", SMALL, profile="level0", tiles=tiles))
        limited = open_url(server.add_image("/b", SMALL, maxWidth=100))
        sides = st.integers(1, 400)

        @given(st.integers(0, 700), st.integers(0, 522), sides, sides, st.sampled_from([1, 2, 8]))
        def check_region(x, y, width, height, reduction):
            width, height = min(width, 701 - x), min(height, 523 - y)
            expected = reduce_by(SMALL, reduction)[y // reduction :, x // reduction :]
            expected = expected[: -(-height // reduction), : -(-width // reduction)]
            for image in (static, limited):
                assert_similar(
                    image.read(Region(x, y, width, height), reduction), expected, max_mean_error=20
                )

        check_region()


def test_a_tiny_image_and_an_impossible_one(server):
    assert open_url(server.add_image("/a", SMALL[:3, :10])).read(reduction=4).shape == (1, 3, 3)
    with pytest.raises(TooLargeError):
        open_url(server.add_image("/b", SMALL, width=10**6, height=10**6))


def test_a_services_physical_dimensions_give_the_scale(server):
    image = open_url(server.add_image("/a", SMALL, service=build_physical_service(1 / 300, "in")))
    assert image.resolution_metadata.iiif_px_per_mm == pytest.approx(300 / 25.4)


def test_a_plain_file_is_fetched_once_and_leaves_nothing(server, tmp_path):
    url = server.add_document("/a.png", encode_image(Image.fromarray(SMALL), "PNG", dpi=(300, 300)))
    with closing(open_url(url, create_access(tmp_path))) as image:
        assert (image.read() == SMALL).all() and round(image.resolution_metadata.tag_dpi) == 300
    assert server.list_paths(".png") == ["/a.png"]
    assert not list((tmp_path / "partial").iterdir())


def test_a_manifest_is_not_an_image(server):
    with pytest.raises(UsageError, match="is for `scan`"):
        iiif.create_iiif_entry(
            server.add_document("/manifest", build_manifest()), None, create_access()
        )


@pytest.mark.parametrize("is_transposed", [False, True])
def test_fine_laid_lines_are_measured_on_a_strip(server, is_transposed):
    mould = Mould.random(np.random.default_rng(111))
    sheet = simulate_sheet(3, shape=(750, 550), dpi=150, mould=mould)
    pixels = np.tile(sheet.pixels, (4, 2))
    lines = [(x, 0, x, len(pixels) - 1) for x in range(60, 1000, 130)]
    if is_transposed:
        pixels, lines = pixels.T, [(y0, x0, y1, x1) for x0, y0, x1, y1 in lines]
    with closing(open_url(server.add_image("/a", pixels))) as image:
        record = measure_corrected_lines(image, lines)
    assert record.laid_lines.period_px == pytest.approx(mould.laid_period_mm * 150 / 25.4, rel=0.03)
    assert (len(record.lines), record.fingerprint.bands) == (8, 3)
    along, across = np.array(record.fingerprint.knots).T[:: 1 if is_transposed else -1]
    assert np.ptp(along) > 2800 and across == pytest.approx(775, abs=1)
    sizes = [path.split("/")[2].split(",")[2:] for path in server.list_paths(".jpg")[1:]]
    assert sum(int(width) * int(height) for width, height in sizes) == 512 * 3000
