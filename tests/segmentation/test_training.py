import re

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from archivetool.analyses import segmentation
from archivetool.errors import UsageError
from archivetool.options import Options
from archivetool.training.labels import LabelPair, split_by_object
from archivetool.training.loop import TrainingPlan
from archivetool.training.segmentation import dcgan
from archivetool.training.segmentation.fine_tuning import fine_tune_ink
from archivetool.training.segmentation.ink_labels import read_ink_pair
from archivetool.training.segmentation.synthesis import write_pages
from tests.segmentation.pages import draw_leaf, save_image

SMALL_SHAPE = (240, 280)


def test_fine_tuning_learns_a_collections_own_rule(cli, tmp_path):
    """Here strokes are labelled bolder than the shipped model draws them."""
    for seed in range(3):
        page = draw_leaf(seed, SMALL_SHAPE)
        save_image(tmp_path / f"images/{seed}.png", page.rgb)
        bold = cv2.dilate(page.ink.view(np.uint8), np.ones((3, 3)))
        save_image(tmp_path / f"masks/{seed}.png", bold > 0)
    arguments = "train ink --images images --labels masks --out own.safetensors --steps 25"
    output = cli(*arguments.split(), cwd=tmp_path).stdout
    before, after = map(float, re.findall(r"\d+\.\d", output))
    assert 100 - after < (100 - before) / 2
    tuned = segmentation.SegmentationAnalysis(
        Options(weights=tmp_path / "own.safetensors")
    ).recipe.weights
    shipped = segmentation.SegmentationAnalysis(Options()).recipe.weights
    assert (tuned["ink"] == shipped["ink"], tuned["layout"] == shipped["layout"]) == (False, True)


def test_every_wrong_mask_is_named_before_training(tmp_path):
    page = draw_leaf(0, SMALL_SHAPE)
    masks = {"good": page.ink, "small": page.ink[:-5], "other": np.roll(page.ink, 20, 0)}
    for name in [*masks, "bare"]:
        save_image(tmp_path / f"images/{name}.png", page.rgb)
    for name, mask in masks.items():
        save_image(tmp_path / f"masks/{name}.png", mask)
    with pytest.raises(UsageError) as raised:
        fine_tune_ink(
            TrainingPlan(tmp_path / "w", 1), tmp_path / "images", tmp_path / "masks", None
        )
    assert re.search(
        "bare.png has no labels.*other.png.*does not lie on.*small.png.*280 x 235",
        str(raised.value),
    )
    assert "good.png" not in str(raised.value)
    assert not list(tmp_path.glob("w*"))


@pytest.mark.parametrize(("paper", "mark"), [(0, 255), (255, 0), (0, 1)])
def test_a_mask_may_have_either_colour(tmp_path, paper, mark):
    page = draw_leaf(0, SMALL_SHAPE)
    mask = save_image(tmp_path / "mask.png", np.where(page.ink, mark, paper).astype(np.uint8))
    assert np.array_equal(
        read_ink_pair(LabelPair(save_image(tmp_path / "a.png", page.rgb), mask, ""))[1], page.ink
    )


@given(st.lists(st.sampled_from("abcdefgh"), min_size=1), st.integers(0, 9))
def test_no_object_is_on_both_sides_of_the_split(books, seed):
    training, validation = split_by_object(
        [LabelPair(n, n, book) for n, book in enumerate(books)], seed
    )
    assert len(training) + len(validation) == len(books)
    assert not {pair.object for pair in training} & {pair.object for pair in validation}
    assert training
    assert bool(validation) == (len(set(books)) > 1)


@pytest.mark.parametrize(("whole_pages", "size"), [(False, (384, 512)), (True, (192, 256))])
def test_generated_pages_come_with_their_masks(tmp_path, whole_pages, size):
    save_image(tmp_path / "real/a.png", draw_leaf(0, SMALL_SHAPE).rgb)
    dcgan.train_dcgan(
        TrainingPlan(tmp_path / "gan.safetensors", 20), tmp_path / "real", 4, whole_pages
    )
    (path,) = write_pages(tmp_path / "made", tmp_path / "gan.safetensors", 1)
    assert Image.open(path).size == size
    for mask in ("page", "ornament", "ink"):
        assert Image.open(tmp_path / "made" / mask / path.name).size == size


def test_each_dcgan_network_gets_gradients_from_its_own_loss_only():
    model = dcgan.Dcgan(4)
    for term, learner in enumerate(["discriminator", "discriminator", "generator"]):
        model.zero_grad()
        model(torch.randn(4, 3, 64, 64))[term].square().sum().backward()
        updated_names = [
            n for n, p in model.named_parameters() if p.grad is not None and p.grad.any()
        ]
        assert {name.split(".")[0] for name in updated_names} == {learner}
