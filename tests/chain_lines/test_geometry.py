import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivetool.analyses.chain_lines.geometry import Polyline, parse_user_segments, sort_polylines
from archivetool.analyses.chain_lines.intervals import compute_typical_interval
from archivetool.analyses.chain_lines.views import View
from archivetool.errors import ArchiveToolError

GAPS = st.lists(st.floats(20, 200), min_size=1, max_size=8)


@given(GAPS, st.floats(0, 360), st.randoms())
def test_intervals_are_perpendicular_at_any_rotation(gaps, degrees, random):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    polylines = [
        Polyline(
            np.array([[x, random.uniform(0, 90)], [x, 500]])[:: random.choice([1, -1])]
            @ [[cos, sin], [-sin, cos]],
            1,
        )
        for x in np.cumsum([0, *gaps])
    ]
    random.shuffle(polylines)
    ordered, intervals = sort_polylines(polylines)
    assert np.allclose(intervals, gaps) or np.allclose(intervals, gaps[::-1])
    spans = np.array([line.points[-1] - line.points[0] for line in ordered])
    assert (spans @ spans[0] > 0).all()


def test_fanning_lines_are_measured_at_the_middle_of_the_sheet():
    fan = [
        Polyline(np.array(ends, float), 1)
        for ends in ([[100, 0], [90, 800]], [[200, 0], [210, 800]])
    ]
    assert sort_polylines(fan)[1] == pytest.approx([110])


@given(st.floats(0, 360), st.floats(0.5, 3))
def test_rotated_view_maps_back_to_image_coordinates(degrees, step_px):
    pixels = np.zeros((90, 120), np.float32)
    pixels[38:45, 68:75] = 255
    direction = np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
    bounding_points = np.array([[50, 20], [90, 20], [50, 60], [90, 60]])
    view = View(pixels, np.eye(3)).rotate_upright(direction, step_px, bounding_points)
    y, x = np.indices(view.pixels.shape)
    centre = [np.average(axis, weights=view.pixels) for axis in (x, y)]
    assert view.map_to_image(np.array(centre)) == pytest.approx(
        [71, 41], abs=0.2 * max(step_px, 1.5)
    )


def test_typical_interval_ignores_gaps_and_narrow_edges():
    assert compute_typical_interval([50, 100, 201, 102, 199]) == pytest.approx(101)


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ([(10, 0, 10, 900)], "outside"),
        ([(10, 0, 10, 99), (11, 0, 11, 99)], "on each other"),
        ([(10, 0, 10, 99), (50, 0, 50, 99), (0, 9, 99, 9)], "same way"),
    ],
)
def test_invalid_user_segments_are_rejected(segments, message):
    with pytest.raises(ArchiveToolError, match=message):
        parse_user_segments(segments, 100, 100)
