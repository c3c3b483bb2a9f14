import cv2
import numpy as np
import pytest
import tifffile

from archivetool.analyses.segmentation import masks
from archivetool.analyses.segmentation.ink import tiled_inference
from archivetool.storage.image_encoding import write_image
from tests.segmentation.pages import (
    PAPER,
    add_scanner_bed,
    compute_f_measure,
    compute_iou,
    draw_leaf,
)

METHODS = ["trained", "unsupervised"]


@pytest.mark.parametrize("method", METHODS)
def test_ink_excludes_stain_bleed_through_and_background(segment, method):
    page, page_mask = add_scanner_bed(draw_leaf(worn=True))
    result = segment(page.rgb, method=method)
    ink = result.images["ink.png"]
    assert compute_f_measure(ink, page.ink) > 80
    near_writing = cv2.dilate(page.ink.view(np.uint8), np.ones((5, 5))) > 0
    assert (ink & ~near_writing).sum() < 0.01 * page.ink.sum()
    assert len(result.record.pages) == 1
    assert compute_iou(result.images["page.png"], page_mask) > 0.96


@pytest.mark.parametrize("size", [0.6, 2.4, 5])
def test_ink_is_accurate_at_any_resolution(segment, size):
    page = draw_leaf(shape=(round(300 * size), round(340 * size)), size=size, worn=True)
    assert compute_f_measure(segment(page.rgb).images["ink.png"], page.ink) > 80


def test_pale_writing_in_a_soft_capture_is_not_lost(segment):
    page = draw_leaf(shape=(400, 340))
    rgb = cv2.addWeighted(page.rgb, 0.4, np.full_like(page.rgb, PAPER), 0.6, 0)
    soft = cv2.resize(cv2.GaussianBlur(rgb, (0, 0), 0.7), None, None, 2.5, 2.5, cv2.INTER_CUBIC)
    ink = cv2.resize(page.ink * np.uint8(255), None, None, 2.5, 2.5) > 127
    assert compute_f_measure(segment(soft).images["ink.png"], ink) > 80


@pytest.mark.parametrize("method", METHODS)
def test_a_blank_page_has_no_ink(segment, method):
    result = segment(add_scanner_bed(draw_leaf(blank=True))[0].rgb, method=method)
    assert not result.images["ink.png"].any()
    assert result.record.ornaments == []


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("shape", "tone"), [((1, 1), 9), ((10, 10), 200), ((33, 33), 0), ((35, 3000), 255)]
)
def test_degenerate_images_give_empty_masks_of_their_size(segment, method, shape, tone):
    result = segment(np.full(shape, tone, np.uint8), method=method)
    assert {result.images[name].shape for name in result.record.masks.values()} == {shape}
    assert not result.images["ink.png"].any()
    assert result.record.ornaments == []


def test_tiles_leave_no_seams(segment, monkeypatch):
    rgb = draw_leaf(worn=True).rgb
    whole = segment(rgb).images["ink.png"]
    monkeypatch.setattr(tiled_inference, "MAX_TILE_PX", 128)
    assert (segment(rgb).images["ink.png"] != whole).mean() < 0.001


def test_a_streamed_image_gets_the_same_masks_as_tiled_tiff(segment, monkeypatch, tmp_path):
    rgb = add_scanner_bed(draw_leaf(shape=(1001, 1003), size=2))[0].rgb
    in_memory = segment(rgb)
    monkeypatch.setattr(masks, "MAX_IN_MEMORY_PIXELS", 1000)
    tiled = segment(rgb)
    for name, key in tiled.record.masks.items():
        write_image(tiled.images[key], tmp_path / key)
        assert np.array_equal(
            tifffile.imread(tmp_path / key), 255 * in_memory.images[f"{name}.png"]
        )


@pytest.mark.parametrize("white", [4095, 16383, 65535])
def test_a_master_that_fills_only_some_of_its_16_bits_gives_the_same_ink(segment, tmp_path, white):
    rgb = draw_leaf().rgb
    tifffile.imwrite(tmp_path / "deep.tif", (rgb / 255 * white).round().astype(np.uint16))
    deep, plain = (segment(source).images["ink.png"] for source in (tmp_path / "deep.tif", rgb))
    assert plain.any()
    assert np.array_equal(deep, plain)


@pytest.mark.parametrize("zoom", [3, 4])
def test_a_real_page_keeps_its_ink_when_it_is_enlarged(segment, reference_data, zoom):
    (path,) = reference_data.glob("layout/images/*/*/btv1b84260029_f275.jpg")
    rgb = cv2.imread(str(path))[200:600, 100:500, ::-1]
    enlarged = cv2.resize(rgb, None, None, zoom, zoom, cv2.INTER_CUBIC)
    ink_fractions = [segment(source).images["ink.png"].mean() for source in (rgb, enlarged)]
    assert ink_fractions[1] == pytest.approx(ink_fractions[0], 0.25)
