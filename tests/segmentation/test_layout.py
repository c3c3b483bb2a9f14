import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from archivetool.training.metrics.masks import compute_box_iou
from archivetool.training.reference import is_held_out, list_layout_pages
from tests.segmentation.pages import (
    SyntheticPage,
    add_scanner_bed,
    compute_iou,
    draw_leaf,
    save_image,
)

SAMPLE_SHEETS = Path(__file__).parents[2] / "sample_data/sheets"


def draw_opening(left_width_px, inner_crop_px=0, shadow_depth=0.5):
    """Return two facing leaves, with `inner_crop_px` of each inner margin hidden in the gutter."""
    left = draw_leaf(1).rgb[:, : 420 - inner_crop_px][:, -left_width_px:]
    rgb = np.hstack([left, draw_leaf(2).rgb[:, inner_crop_px:]])
    shadow = 1 - shadow_depth * np.exp(-np.abs(np.arange(rgb.shape[1]) - left.shape[1]) / 6)
    return SyntheticPage((rgb * shadow[:, None]).astype(np.uint8), np.zeros(rgb.shape[:2], bool))


def draw_colour_chart(rgb, left, top):
    patches = np.random.default_rng(0).integers(256, size=(2, 8, 3), dtype=np.uint8)
    chart = cv2.resize(patches, (320, 70), interpolation=cv2.INTER_NEAREST)
    rgb[top : top + 70, left : left + 320] = chart


def get_boxes(shapes):
    return np.array([[*np.min(s.polygon, axis=0), *np.max(s.polygon, axis=0)] for s in shapes])


@pytest.mark.parametrize(("inner_crop_px", "shadow_depth"), [(0, 0.5), (40, 0.2)])
def test_an_opening_gives_two_pages_from_left_to_right(segment, inner_crop_px, shadow_depth):
    width = 420 - inner_crop_px
    opening = draw_opening(width, inner_crop_px, shadow_depth)
    record = segment(add_scanner_bed(opening, ((30, 30), (40, 40)))[0].rgb).record
    expected = [[40, 30, 40 + width, 590], [40 + width, 30, 40 + 2 * width, 590]]
    assert get_boxes(record.pages) == pytest.approx(np.array(expected), abs=12)


def test_a_sliver_of_the_facing_page_and_a_chart_are_excluded(segment):
    rgb = add_scanner_bed(draw_opening(90), ((30, 120), (0, 40)))[0].rgb
    draw_colour_chart(rgb, 120, 615)
    expected = np.zeros(rgb.shape[:2], bool)
    expected[30:590, 90:510] = True
    result = segment(rgb)
    assert compute_iou(result.images["page.png"], expected) > 0.96
    assert result.record.ornaments == []


def test_a_pale_bed_with_a_ruler_and_a_chart_is_excluded(segment):
    capture, expected = add_scanner_bed(draw_leaf(), ((40, 150), (90, 90)), bed=200)
    capture.rgb[615:650] = 245
    capture.rgb[615:630, ::8] = 30
    draw_colour_chart(capture.rgb, 120, 665)
    assert compute_iou(segment(capture.rgb).images["page.png"], expected) > 0.97


@pytest.mark.parametrize("leaf_count", [2, 4])
def test_stacked_leaves_are_separate_and_ordered_from_the_top(segment, leaf_count):
    rgb, expected = np.full((40 + 190 * leaf_count, 1100, 3), 25, np.uint8), []
    for index in range(leaf_count):
        left, top = 60 - 12 * index, 25 + 190 * index
        rgb[top : top + 178, left : left + 1000] = draw_leaf(index, (178, 1000), 0.5).rgb * 0.7
        expected.append([left, top, left + 1000, top + 178])
    assert get_boxes(segment(rgb).record.pages) == pytest.approx(np.array(expected), abs=12)


@pytest.mark.parametrize("angle", [12, -30])
def test_a_rotated_page_keeps_its_corners(segment, angle):
    rgb = add_scanner_bed(draw_leaf(), ((110, 110), (160, 160)))[0].rgb
    matrix = cv2.getRotationMatrix2D((370, 390), angle, 1)
    (page,) = segment(cv2.warpAffine(rgb, matrix, (740, 780), borderValue=(18,) * 3)).record.pages
    expected = np.array([[160, 110, 1], [580, 110, 1], [580, 670, 1], [160, 670, 1]]) @ matrix.T
    assert len(page.polygon) == 4
    assert np.linalg.norm(page.polygon - expected[:, None], axis=2).min(axis=1).max() < 8


def test_a_printed_frame_is_not_the_edge_of_a_scan_that_is_all_paper(segment):
    result = segment(cv2.rectangle(draw_leaf().rgb, (34, 34), (386, 526), (40, 35, 30), 3))
    assert len(result.record.pages) == 1
    assert result.images["page.png"].mean() > 0.98


def test_the_page_mask_covers_a_card_with_mounted_photographs(segment):
    """The photograph is matplotlib's sample, which the model is not trained on."""
    from matplotlib.cbook import get_sample_data

    portrait = Image.open(get_sample_data("grace_hopper.jpg")).convert("L").resize((300, 380))
    rgb = np.full((600, 900, 3), (205, 198, 170), np.uint8)
    for left, top, right, bottom in ([100, 90, 400, 470], [490, 110, 790, 490]):
        rgb[top:bottom, left:right] = np.asarray(portrait)[..., None] * (0.95, 0.9, 0.8)
    result = segment(rgb)
    assert result.images["page.png"].mean() > 0.95


@pytest.mark.parametrize("shape", [(32, 32), (33, 3000), (2000, 40)])
def test_a_blank_image_of_any_shape_is_one_page(segment, shape):
    result = segment(np.full((*shape, 3), 220, np.uint8))
    assert (len(result.record.pages), result.record.ornaments) == (1, [])
    assert result.images["page.png"].mean() > 0.95


def test_ornaments_of_a_held_out_book_are_found_and_cropped(cli, reference_data, tmp_path):
    path, labels = next(
        (path, labels)
        for path, labels in list_layout_pages(reference_data)
        if is_held_out(path.parent.name)
        and "imprime-17e" in str(path)
        and sorted(label["type"] for label in labels["ornaments"]) == ["graphic", "initial"]
    )
    arguments = ("detect", path, "--only", "segmentation", "--json", "--out", tmp_path)
    record = json.loads(cli(*arguments, "--crops").stdout)["segmentation"]
    assert sorted(ornament["type"] for ornament in record["ornaments"]) == ["graphic", "initial"]
    for ornament in record["ornaments"]:
        (label,) = (label for label in labels["ornaments"] if label["type"] == ornament["type"])
        assert compute_box_iou(np.array(ornament["polygon"]), np.array(label["polygon"])) > 0.6
        size = Image.open(tmp_path / ornament["crop"]).size
        assert size == pytest.approx(np.ptp(ornament["polygon"], axis=0), abs=2)


def test_detect_writes_three_masks_and_a_preview(cli, tmp_path):
    save_image(tmp_path / "leaf.png", add_scanner_bed(draw_leaf())[0].rgb)
    output = cli("detect", "leaf.png", "--only", "segmentation", "--json", cwd=tmp_path).stdout
    record = json.loads(output)["segmentation"]
    sizes = {Image.open(tmp_path / "results" / name).size for name in record["masks"].values()}
    assert (sizes, len(record["masks"])) == ({(530, 690)}, 3)
    assert Image.open(tmp_path / "results" / record["preview"]).mode == "RGB"
    assert record["needs_review"] == []


def test_no_preview_is_drawn_unless_requested(segment):
    result = segment(draw_leaf().rgb, previews=False)
    assert result.record.preview is None
    assert sorted(result.images) == ["ink.png", "ornament.png", "page.png"]


@pytest.mark.parametrize("name", ["letter-1", "letter-2", "letter-3"])
def test_a_backlit_letter_has_no_ornament(segment, name):
    assert segment(SAMPLE_SHEETS / f"{name}.jpg").record.ornaments == []


def test_a_close_view_of_writing_has_no_ornament(segment):
    assert segment(draw_leaf(0, (500, 900), 3.5, worn=True).rgb).record.ornaments == []
