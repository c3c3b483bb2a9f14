import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivetool.analyses.chain_lines.geometry import apply_homography
from archivetool.analyses.chain_lines.plane import Camera, fit_plane
from archivetool.analyses.chain_lines.plane_cues import CHAIN, EDGE, DirectionCue
from archivetool.simulation.paper.mould import Mould
from tests.cameras import photograph_plane
from tests.rulers import DRAWING_PX_PER_MM, KINDS, draw_ruler
from tests.sheets import simulate_sheet

PX_PER_MM = 100 / 25.4
DISTANCE_PX = 350 * PX_PER_MM
MOULD = Mould.random(np.random.default_rng(5))


@pytest.fixture(scope="module")
def flat_view():
    """A sheet on a black background, with a ruler along one side."""
    pixels = np.pad(simulate_sheet(1, (900, 640), mould=MOULD).pixels, [(60, 60), (60, 130)])
    ruler = 230 - draw_ruler(np.random.default_rng(0), *KINDS["mm, long"], length_mm=120) // 3 * 2
    factor = PX_PER_MM / DRAWING_PX_PER_MM
    ruler = cv2.resize(ruler, None, None, factor, factor, cv2.INTER_AREA).T
    pixels[80 : 80 + len(ruler), 730 : 730 + ruler.shape[1]] = ruler
    return pixels


def assert_same_intervals(actual, expected, tolerance):
    assert pytest.approx(expected, abs=tolerance) in (actual, actual[::-1])


@pytest.mark.parametrize(
    ("tilt", "turn"), [((0, 0), 38), ((9, -7), 205), ((0, 3), 0), ((11, 0), 57)]
)
def test_tilted_and_turned_views_give_the_flat_millimetres(detect_sidecar, flat_view, tilt, turn):
    expected = detect_sidecar(flat_view).chain_lines
    sidecar = detect_sidecar(photograph_plane(flat_view, DISTANCE_PX, tilt, turn, fill=0)[0])
    record = sidecar.chain_lines
    assert sidecar.source.scale_from == "ruler"
    assert expected.plane is None
    assert (record.plane.tilt_degrees if record.plane else 0) == pytest.approx(
        np.hypot(*tilt), abs=2.5
    )
    assert_same_intervals(record.intervals_mm, expected.intervals_mm, 0.3)
    assert record.laid_lines.per_20mm == pytest.approx(expected.laid_lines.per_20mm, rel=0.015)
    assert max(record.interval_uncertainty_mm) < 0.4


def test_tag_of_a_tilted_view_is_not_believed_and_its_resolution_is_uncertain(
    detect_sidecar, flat_view
):
    view = photograph_plane(flat_view[:, :725], DISTANCE_PX, (14, 12), 0, fill=0)[0]
    tagged = detect_sidecar(view, tag_dpi=100)
    assert tagged.chain_lines.intervals_mm is None
    assert "tilted" in tagged.source.scale_notes[0].message
    record = detect_sidecar(view, dpi=100).chain_lines
    assert record.intervals_mm is record.laid_lines.per_20mm is None
    assert [note.code for note in record.needs_review] == ["uncertain_plane"]


def test_two_points_give_the_scale_on_a_tilted_sheet(detect_sidecar, flat_view, tmp_path):
    expected = detect_sidecar(flat_view).chain_lines.intervals_mm
    view, homography = photograph_plane(flat_view[:, :725], DISTANCE_PX, (7, 6), 0, fill=0)
    points = apply_homography(homography, np.array([[60, 70], [60 + 150 * PX_PER_MM, 70]]))
    table = tmp_path / "metadata.csv"
    cells = ",".join(f"{value:.1f}" for value in points.ravel())
    table.write_text(f"file,x0,y0,x1,y1,distance_mm\nsheet-1.tif,{cells},150\n")
    assert_same_intervals(
        detect_sidecar(view, metadata=table).chain_lines.intervals_mm, expected, 0.25
    )


@given(st.floats(-15, 15), st.floats(-15, 15), st.floats(0, 360))
def test_exact_cues_and_focal_length_recover_lengths_on_the_plane(tilt_x, tilt_y, turn):
    view, homography = photograph_plane(np.zeros((9, 9), np.uint8), 1400, (tilt_x, tilt_y), turn)
    homography = np.array([[1, 0, 1000], [0, 1, 1000], [0, 0, 1]]) @ homography
    segments = [([[x, -500], [x, 500]], CHAIN) for x in range(-400, 401, 100)]
    segments += [([[-450, y], [450, y]], EDGE) for y in (-550, 550)]
    segments += [([[x, -550], [x, 550]], EDGE) for x in (-450, 450)]
    cues = [
        DirectionCue(apply_homography(homography, np.array(ends)), family, 1e-4)
        for ends, family in segments
    ]
    width, height = np.add(view.shape[::-1], 2000)
    camera = Camera.estimate(width, height, 100, 1400 / np.hypot(width, height) * 43.3)
    crossings = apply_homography(homography, np.array([[x, 0] for x in range(-400, 401, 100)]))
    frontal = apply_homography(fit_plane(cues, None, camera).homography, crossings)
    assert np.linalg.norm(np.diff(frontal, axis=0), axis=1) == pytest.approx([100] * 8, rel=0.004)


@pytest.mark.parametrize("curl_radius_mm", [70, 100])
def test_intervals_on_a_curl_are_null_and_the_others_are_right(detect_sidecar, curl_radius_mm):
    flat = simulate_sheet(2, (600, 900), mould=MOULD).pixels
    expected = detect_sidecar(flat, dpi=100).chain_lines.intervals_mm
    radius_px, start_px = curl_radius_mm * PX_PER_MM, 640
    angles = np.arcsin(np.arange(int(radius_px * np.sin(255 / radius_px))) / radius_px)
    x = np.concatenate([np.arange(start_px), start_px + angles * radius_px]).astype(np.float32)
    curled = cv2.remap(flat, *np.meshgrid(x, np.arange(600, dtype=np.float32)), cv2.INTER_CUBIC)
    curled[:, start_px:] = curled[:, start_px:] * np.cos(angles)
    record = detect_sidecar(curled, dpi=100).chain_lines
    count = record.intervals_mm.index(None)
    assert count >= 4
    assert record.intervals_mm[:count] == pytest.approx(expected[:count], abs=0.3)
    assert set(record.intervals_mm[count:]) == {None}
    assert "curled_leaf" in [note.code for note in record.needs_review]
