"""The ink mask on the kinds of material that archives scan."""

import csv

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from archivetool.analyses.segmentation.ink import tiled_inference
from archivetool.analyses.segmentation.ink.features import BLACK_LEVEL, estimate_background
from archivetool.analyses.segmentation.ink.network import InkNetwork, load_ink_network
from archivetool.analyses.segmentation.ink.torch_features import compute_features
from archivetool.errors import UsageError
from archivetool.imaging.resample import reduce_by
from archivetool.inference.weights import read_weights
from archivetool.interfaces import Region
from archivetool.training.checkpoints import save_weights
from archivetool.training.labels import read_rgb
from tests.segmentation.pages import PAPER, compute_f_measure, draw_leaf, draw_text

SHAPE = (400, 420)


def print_on_paper(*layers):
    """Return paper under each (coverage, RGB opacity) of `layers`."""
    light = np.ones((*layers[0][0].shape, 3))
    for coverage, opacity in layers:
        light *= 1 - cv2.GaussianBlur(coverage, (0, 0), 0.5)[..., None] * opacity
    light += np.random.default_rng(0).normal(0, 0.006, (*light.shape[:2], 1))
    return (light * PAPER).clip(0, 255).astype(np.uint8)


def draw_headline(shape, size_px):
    canvas = np.zeros(shape, np.uint8)
    cv2.putText(canvas, "NEWS", (60, size_px), 255, cv2.FontFace("sans"), size_px, 900)
    return canvas / np.float32(255)


def list_review_codes(result):
    return [note.code for note in result.record.needs_review if note.code.startswith("ink")]


def test_a_negative_gives_the_mask_of_its_positive(segment):
    page = draw_leaf(shape=SHAPE, worn=True)
    positive, negative = segment(page.rgb), segment(~page.rgb)
    assert compute_f_measure(negative.images["ink.png"], positive.images["ink.png"]) > 99
    assert list_review_codes(positive) == list_review_codes(negative) == []


@pytest.mark.parametrize("is_negative", [False, True])
def test_a_one_bit_scan_gives_its_black_without_the_border(segment, is_negative):
    expected = np.vstack([draw_headline((240, 700), 190), draw_text(0, (500, 700))]) > 0.5
    black = expected.copy()
    black[:, :14] = black[-20:] = True
    ink = segment(black if is_negative else ~black).images["ink.png"]
    assert np.array_equal(ink, expected)


@pytest.mark.parametrize(
    "opacity", [(0.15, 0.7, 0.75), (0.5, 0.5, 0.5), (0.6, 0.45, 0.1)], ids=["red", "grey", "blue"]
)
def test_a_second_ink_is_kept_beside_black(segment, opacity):
    text = draw_text(0, SHAPE)
    second = text * (np.arange(SHAPE[0]) > 245)[:, None]
    ink = segment(print_on_paper((text - second, 0.85), (second, opacity))).images["ink.png"]
    assert compute_f_measure(ink[246:], second[246:] > 0.5) > 80


def test_a_headline_and_small_type_are_both_kept(segment):
    headline, text = draw_headline((460, 1200), 400), draw_text(0, (260, 1200), 0.55)
    ink = segment(print_on_paper((np.vstack([headline, text]), 0.8))).images["ink.png"]
    assert compute_f_measure(ink[:460], headline > 0.5) > 93
    assert compute_f_measure(ink[460:], text > 0.5) > 80


def test_dense_hatching_is_kept(segment):
    y, x = np.mgrid[: SHAPE[0], : SHAPE[1]]
    lines = (np.sin((x + y + 12 * np.sin(y / 40)) * 0.7) * 1.5 + 0.5).clip(0, 1)
    hatching = (lines * (np.hypot(x - 210, y - 200) < 150)).astype(np.float32)
    ink = segment(print_on_paper((hatching, 0.8))).images["ink.png"]
    assert compute_f_measure(ink, hatching > 0.5) > 85


def test_faint_print_is_kept_and_flagged_for_review(segment):
    text = draw_text(0, SHAPE)
    faint = print_on_paper((cv2.GaussianBlur(text, (0, 0), 1.2), 0.25))
    result = segment(faint)
    assert compute_f_measure(result.images["ink.png"], text > 0.5) > 75
    assert "ink_faint" in list_review_codes(result)


def test_ordinary_ink_cases_are_within_their_bounds(segment, reference_data):
    directory, failures = reference_data / "ordinary", {}
    with (directory / "cases.csv").open() as table:
        cases = [case for case in csv.DictReader(table) if case["check"].startswith("ink")]
    for case in cases:
        path = directory / "images" / case["file"]
        ink = segment(path, previews=False).images["ink.png"]
        region = np.full(ink.shape, not case["boxes"])
        for x0, y0, x1, y1 in np.array(case["boxes"].replace(";", " ").split(), int).reshape(-1, 4):
            region[y0:y1, x0:x1] = True
        value = ink[region].mean()
        if case["check"] == "ink_f_measure":
            expected = read_rgb(directory / "truth" / f"{path.stem}.png")[..., 0] < 128
            value = compute_f_measure(ink[region], expected[region]) / 100
        if not float(case["minimum"] or 0) <= value <= float(case["maximum"] or 1):
            failures[case["file"]] = value
    assert cases
    assert failures == {}


def test_weights_of_a_four_level_network_load(tmp_path):
    """Release 0.2.0 wrote fine-tuned weights of this shape."""
    expected = InkNetwork((32, 48, 64, 96), (1, 2, 2, 2)).half().float()
    save_weights(expected, tmp_path / "own.safetensors", {"model": "ink"})
    actual = load_ink_network(read_weights(tmp_path / "own.safetensors"))
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())


def test_weights_of_another_network_are_refused(tmp_path):
    save_weights(torch.nn.Linear(2, 2), tmp_path / "other.safetensors", {"model": "ink"})
    with pytest.raises(UsageError, match="do not match"):
        load_ink_network(read_weights(tmp_path / "other.safetensors"))


def test_torch_features_match_the_opencv_background():
    rgb = draw_leaf(shape=(256, 320), worn=True).rgb
    paper = estimate_background(rgb)
    grey_paper = cv2.cvtColor(paper, cv2.COLOR_RGB2GRAY)[..., None].astype(float)
    expected = 2 * (paper.astype(float) - rgb) / (grey_paper + BLACK_LEVEL) / 0.5
    actual = compute_features(torch.from_numpy(rgb)[None], torch.tensor([0.5]))
    assert np.abs(actual[0, :3].permute(1, 2, 0).numpy() - expected).max() < 0.06


class ArrayImage:
    def __init__(self, pixels):
        self.pixels, (self.height, self.width) = pixels, pixels.shape

    def read(self, region, reduction):
        x, y, width, height = region
        return reduce_by(self.pixels[y : y + height, x : x + width], reduction)


@given(st.integers(40, 700), st.integers(40, 300), st.sampled_from([1, 2, 4]), st.integers(0, 30))
def test_tiles_reassemble_to_the_untiled_mask(width, height, reduction, inset_px):
    image = ArrayImage(np.random.default_rng(0).integers(256, size=(height, width), dtype=np.uint8))
    scores = cv2.resize(reduce_by(image.pixels, reduction), None, None, reduction, reduction)
    expected = scores[:height, :width] > 127
    expected[:inset_px] = expected[:, :inset_px] = False
    area = Region(inset_px, inset_px, width - inset_px, height - inset_px)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiled_inference, "MAX_TILE_PX", 64)
        bands = tiled_inference.generate_ink_bands(image, reduction, lambda tiles: tiles, 127, area)
        assert np.array_equal(np.vstack(list(bands)), expected)
