"""Decoding of ideal network outputs, which are built from the training targets."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from archivetool.analyses.segmentation.layout.ornaments import extract_ornaments
from archivetool.analyses.segmentation.layout.page_refinement import resolve_undecided_cells
from archivetool.analyses.segmentation.layout.pages import (
    extract_pages,
    fit_page_polygons,
    sort_pages,
)
from archivetool.analyses.segmentation.layout.review import review_ornaments, review_pages
from archivetool.analyses.segmentation.layout.shapes import DetectedOrnament, split_instances
from archivetool.simulation.pages.labelled_page import UNIT_SQUARE, compute_coverage
from archivetool.training.segmentation.ornament_loss import build_targets
from tests.segmentation.pages import compute_iou

SIDE_PX = 320
SHAPE = (SIDE_PX, SIDE_PX)


def build_rectangle(left, top, right, bottom):
    return np.array([left, top]) + UNIT_SQUARE * (right - left, bottom - top)


def build_ideal_logits(boxes):
    coverage = compute_coverage(SHAPE, [build_rectangle(*box[:4]) - 0.5 for box in boxes], 4) / 255
    planes = torch.tensor(np.stack([coverage, 0 * coverage]), dtype=torch.float32)
    targets = build_targets(planes[None], torch.tensor([boxes], dtype=torch.float32))
    return targets[0, :3].numpy() * 20 - 10


@given(st.floats(-45, 45), st.integers(60, 150), st.integers(60, 150))
def test_a_rectangle_keeps_its_four_corners(angle, width, height):
    corners = cv2.boxPoints(((110, 110), (width, height), angle))
    (polygon,) = fit_page_polygons([compute_coverage((220, 220), [corners]) > 127])
    assert len(polygon) == 4
    assert np.linalg.norm(polygon[:, None] - corners, axis=2).min(axis=0).max() < 2.5


def test_a_rotated_page_that_the_frame_cuts_keeps_its_area():
    mask = compute_coverage(SHAPE, [cv2.boxPoints(((160, 160), (260, 310), 14))]) > 127
    (polygon,) = fit_page_polygons([mask])
    assert compute_iou(compute_coverage(SHAPE, [polygon]) > 127, mask) > 0.985


def test_touching_shapes_are_split_between_their_cores():
    inside, cores = np.zeros((2, 60, 40), bool)
    inside[10:50, 10:30] = cores[14:26, 14:26] = cores[34:46, 14:26] = True
    assert [mask.sum() for mask in split_instances(inside, cores, 10)] == [400, 400]


@pytest.mark.parametrize(("aspect", "page_count"), [(0.7, 1), (1.3, 2), (6, 1)])
def test_a_valley_in_the_core_splits_only_the_shape_of_an_opening(aspect, page_count):
    logits = np.full((2, 128, 128), -8, np.float32)
    logits[0, 4:124, 4:124], logits[1, 16:112, 16:112], logits[1, 16:112, 62:66] = 8, 8, 2
    assert len(extract_pages(logits, np.array([round(500 * aspect), 500]))) == page_count


@pytest.mark.parametrize(("aspect", "page_count"), [(0.7, 1), (1.3, 2), (6, 1)])
def test_two_columns_or_the_halves_of_a_palm_leaf_are_one_page(aspect, page_count):
    logits = np.full((2, 128, 128), -8, np.float32)
    logits[0, 4:124, 4:124], logits[1, 16:112, 16:112], logits[1, 16:112, 58:70] = 8, 8, -8
    assert len(extract_pages(logits, np.array([round(500 * aspect), 500]))) == page_count


@pytest.mark.parametrize(
    ("colours", "is_margin"),
    [
        ([(225, 210, 180)], False),
        ([(200, 200, 200)], True),
        ([(240, 220, 0), (150, 190, 240)], True),
    ],
)
def test_an_undecided_area_is_the_bed_only_around_a_sheet_of_another_colour(colours, is_margin):
    logits, rgb = np.zeros((128, 128), np.float32), np.full((256, 256, 3), 200, np.uint8)
    logits[24:104, 24:104], rgb[48:208, 48:128], rgb[48:208, 128:208] = 8, colours[0], colours[-1]
    inside = resolve_undecided_cells(logits, rgb) > 0
    assert compute_iou(inside, (logits > 0) | is_margin) > 0.99


def test_an_image_without_a_detected_page_is_one_page():
    (polygon,) = extract_pages(np.full((2, 128, 128), -5, np.float32), np.array([600, 900]))
    assert polygon == pytest.approx(build_rectangle(-0.5, -0.5, 599.5, 899.5), abs=0.01)


@given(st.integers(1, 3), st.integers(1, 5), st.floats(0.2, 5), st.integers(0, 10**6))
def test_pages_are_sorted_in_rows(column_count, row_count, aspect, seed):
    rng = np.random.default_rng(seed)
    expected = [
        (UNIT_SQUARE * 0.9 + (column, row) + rng.uniform(-0.1, 0.1, 2)) * (aspect, 1)
        for row in range(row_count)
        for column in range(column_count)
    ]
    assert np.array_equal(sort_pages(list(rng.permutation(expected))), expected)


@given(st.integers(10, 60), st.integers(10, 60), st.integers(30, 110), st.integers(30, 110))
def test_ornaments_that_touch_keep_their_boxes_and_types(left, top, width, height):
    boxes = [
        [left, top, left + width, top + height, 0],
        [left, top + height, left + width, top + 2 * height, 0],
        [left + width + 12, top + 12, 300, 300, 1],
    ]
    ornaments = extract_ornaments(build_ideal_logits(boxes), np.array(SHAPE))
    assert [ornament.type for ornament in ornaments] == ["initial", "graphic", "initial"]
    for ornament, box in zip(ornaments, [boxes[0], boxes[2], boxes[1]], strict=True):
        assert ornament.polygon == pytest.approx(build_rectangle(*box[:4]) - 0.5, abs=5)


def test_a_border_around_the_text_is_reported_as_its_four_sides():
    border = np.zeros((80, 80), np.float32)
    border[4:76, 4:76], border[16:64, 16:64] = 1, 0
    ornaments = extract_ornaments(np.stack([border * 20 - 10] * 3), np.array(SHAPE))
    assert [ornament.type for ornament in ornaments] == ["graphic"] * 4
    coverage = compute_coverage(SHAPE, [ornament.polygon for ornament in ornaments], 4)
    assert compute_iou(coverage > 127, border > 0) > 0.95


@pytest.mark.parametrize(("logit", "codes"), [(5, []), (0.3, ["uncertain_page_outline"])])
def test_an_uncertain_part_of_the_page_is_noted(logit, codes):
    logits = np.full((2, 128, 128), -5, np.float32)
    logits[0, 10:120, 10:90], logits[0, 10:120, 90:120], logits[1, 40:100, 30:80] = 5, logit, 5
    assert [note.code for note in review_pages(logits)] == codes


@pytest.mark.parametrize(("confidence", "note_count"), [(0.5, 0), (0.7, 1), (0.97, 0)])
def test_a_borderline_ornament_is_noted(confidence, note_count):
    candidate = DetectedOrnament("graphic", build_rectangle(10, 10, 200, 200), confidence)
    assert len(review_ornaments([candidate], np.array(SHAPE))) == note_count
