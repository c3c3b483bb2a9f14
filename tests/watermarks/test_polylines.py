import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from archivetool.imaging.centre_lines import trace_centre_lines, trace_drawing
from archivetool.imaging.polylines import (
    compute_length,
    decode_path,
    draw_polylines,
    encode_path,
    sample_polylines,
)
from archivetool.simulation.paper.watermark_designs import generate_watermark
from archivetool.simulation.paper.watermark_motifs import generate_circle


def compute_distances(polylines, reference_polylines):
    tree = KDTree(sample_polylines(reference_polylines, 0.25)[0])
    return tree.query(sample_polylines(polylines, 1)[0])[0]


def test_path_data_round_trips_to_a_tenth_of_a_pixel():
    rng = np.random.default_rng(0)
    polylines = [rng.uniform(-5, 90_000, (count, 2)) for count in (2, 7, 3)]
    for decoded, expected in zip(decode_path(encode_path(polylines)), polylines, strict=True):
        assert decoded == pytest.approx(expected, abs=0.051)
    assert decode_path(encode_path([])) == []


def test_sampling_skips_the_gap_between_polylines():
    polylines = [np.array([[0, 0], [4, 0.0]]), np.array([[50, 50], [50, 52.0]])]
    points, tangents, indices = sample_polylines(polylines, 2)
    assert points.tolist() == [[1, 0], [3, 0], [50, 51]]
    assert tangents.tolist() == [[1, 0], [1, 0], [0, 1]]
    assert indices.tolist() == [0, 0, 1]


def test_closed_loop_is_traced_whole():
    (loop,) = trace_centre_lines(draw_polylines([generate_circle(50, 50, 30)], (100, 100), 3) > 0)
    assert compute_length(loop) == pytest.approx(2 * np.pi * 30, rel=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_centre_lines_follow_random_designs(seed):
    wires = [wire * 5 + 500 for wire in generate_watermark(np.random.default_rng(seed))]
    traced = trace_centre_lines(draw_polylines(wires, (1000, 1000), 2) > 0)
    assert np.quantile(compute_distances(traced, wires), 0.95) < 1.5
    assert np.quantile(compute_distances(wires, traced), 0.9) < 2.5


def test_drawn_chain_lines_are_left_out_of_a_tracing():
    wires = [generate_circle(150, 150, 90)]
    drawing = draw_polylines(wires, (300, 300), 3)
    for x in (20, 150):
        cv2.line(drawing, (x, 5), (x + 2, 295), 255, 2)
    traced = trace_drawing(~drawing)
    assert compute_distances(traced, wires).max() < 8
    assert compute_distances(wires, traced).max() < 4


def test_blank_drawing_has_no_wires():
    assert trace_drawing(np.full((40, 30), 255, np.uint8)) == []
