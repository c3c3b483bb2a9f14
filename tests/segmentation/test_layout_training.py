import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from archivetool.analyses.segmentation.layout.networks import LayoutModel
from archivetool.errors import UsageError
from archivetool.inference.weights import BUNDLED_WEIGHTS_DIRECTORY
from archivetool.simulation.pages.labelled_page import UNIT_SQUARE, LabelledPage, OrnamentLabel
from archivetool.training.plan import TrainingPlan
from archivetool.training.reference import is_held_out, list_layout_pages
from archivetool.training.segmentation import ornament_loss, page_samples
from archivetool.training.segmentation.layout import load_trunk
from archivetool.training.segmentation.layout_data import (
    MODEL_LABELS_PATH,
    LayoutData,
    is_validation_book,
)
from archivetool.training.segmentation.layout_fine_tuning import fine_tune_layout
from archivetool.training.segmentation.ornament_samples import SAMPLE_SIDE_PX, OrnamentSampler
from tests.segmentation.pages import add_scanner_bed, compute_iou, draw_leaf, save_image

LEAF_SHAPE = (240, 280)
BOX = [[50, 40], [329, 40], [329, 279], [50, 279]]


def fine_tune_on(directory, *label_files):
    for seed, labels in enumerate(label_files):
        save_image(directory / f"{seed}.png", add_scanner_bed(draw_leaf(seed, LEAF_SHAPE))[0].rgb)
        text = labels if isinstance(labels, str) else json.dumps(labels)
        (directory / f"{seed}.json").write_text(text)
    plan = TrainingPlan(directory / "own.safetensors", 2)
    return fine_tune_layout(plan, directory, directory, None)


def convert_to_batch(sample):
    return [torch.from_numpy(np.asarray(array))[None] for array in sample]


@pytest.fixture(scope="module")
def layout_data():
    rgb = draw_leaf(0).rgb
    rgb[300:450, 100:300] = (160, 40, 60)
    ornaments = [
        OrnamentLabel("initial", UNIT_SQUARE * 40 + 50),
        OrnamentLabel("graphic", UNIT_SQUARE * (200, 150) + (100, 300)),
    ]
    outline, column, stamp = (
        UNIT_SQUARE * (410, 550) + 5,
        UNIT_SQUARE * (330, 470) + 45,
        UNIT_SQUARE * 60,
    )
    pages = [LabelledPage(rgb, [outline], labels, [column], [stamp]) for labels in (ornaments, [])]
    return LayoutData(pages, pages, pages, [rgb], [rgb])


@pytest.fixture(scope="module")
def samplers(layout_data):
    return page_samples.PageSampler(layout_data, 0.3), OrnamentSampler(layout_data)


@pytest.mark.parametrize(
    ("labels", "changed_network", "mask_name"),
    [
        ({"page": BOX}, "page", "page"),
        ({"segmentation": {"pages": [{"polygon": BOX}]}}, "page", "page"),
        ({"ornaments": [{"type": "graphic", "polygon": BOX}]}, "ornaments", "ornament"),
    ],
)
def test_only_the_labelled_network_is_tuned(tmp_path, labels, changed_network, mask_name):
    changes = fine_tune_on(tmp_path, labels, labels)
    assert [change.metric for change in changes] == [f"{mask_name}: F-measure"]
    before = load_file(BUNDLED_WEIGHTS_DIRECTORY / "layout.safetensors")
    after = load_file(tmp_path / "own.safetensors")
    changed = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert changed == {changed_network}
    assert [path.name for path in tmp_path.glob("own*")] == ["own.safetensors"]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("{", "Invalid JSON"),
        ({}, "neither pages nor ornaments"),
        ({"page": BOX, "size": [780, 740]}, "labelled at 780 x 740"),
        ({"page": (np.array(BOX) * 3).tolist()}, "outside the image"),
        ({"page": (np.array(BOX) / 400).tolist()}, "in pixels"),
        ({"page": BOX[:2]}, "at least 3"),
        ({"ornaments": [{"type": "stamp", "polygon": BOX}]}, "'initial' or 'graphic'"),
    ],
)
def test_invalid_polygons_are_named(tmp_path, labels, cause):
    with pytest.raises(UsageError, match=f"0.png with 0.json: .*{cause}"):
        fine_tune_on(tmp_path, labels)


def test_another_networks_weights_are_refused_as_the_trunk(tmp_path):
    save_file({"stem.0.weight": torch.zeros(40, 3, 4, 4)}, path := tmp_path / "other.safetensors")
    with pytest.raises(UsageError, match=r"not ResNet-18.*timm/resnet18"):
        load_trunk(LayoutModel(), path)


@given(seed=st.integers(0, 10**6))
def test_page_samples_have_cores_inside_their_pages(samplers, seed):
    torch.manual_seed(seed)
    batch = convert_to_batch(samplers[0](np.random.default_rng(seed)))
    inputs, targets = page_samples.augment_batch(*batch)
    page, core = targets[0] > 0.5
    assert inputs.isfinite().all()
    assert core.any()
    assert (core & ~page).sum() <= 0.02 * core.sum()


@given(seed=st.integers(0, 10**6))
def test_ornament_samples_give_a_finite_loss(samplers, seed):
    torch.manual_seed(seed)
    batch = convert_to_batch(samplers[1](np.random.default_rng(seed)))
    inputs, targets = ornament_loss.augment_batch(*batch)
    assert inputs.isfinite().all()
    assert ornament_loss.compute_loss(torch.randn_like(targets[:, :3]), targets).isfinite()


@pytest.mark.parametrize("seed", range(12))
def test_augmentation_moves_a_box_with_its_pixels(seed):
    torch.manual_seed(seed)
    image = np.full((SAMPLE_SIDE_PX, SAMPLE_SIDE_PX, 3), 220, np.uint8)
    planes = np.zeros((2, SAMPLE_SIDE_PX // 4, SAMPLE_SIDE_PX // 4), np.uint8)
    image[140:300, 160:240], planes[0, 35:75, 40:60] = 0, 255
    boxes = np.array([[160, 140, 240, 300, 1]], np.float32)
    inputs, targets = ornament_loss.augment_batch(*convert_to_batch((image, planes, boxes)))
    grey, (coverage, _, core, _) = inputs[0, 1, 2::4, 2::4].numpy(), targets[0].numpy() > 0.5
    contrast = np.abs(grey - np.median(grey))
    assert compute_iou(contrast > 0.6 * contrast.max(), coverage) > 0.85
    assert core.sum() / coverage.sum() == pytest.approx(ornament_loss.CORE_SCALE**2, abs=0.06)
    assert np.argwhere(core).mean(axis=0) == pytest.approx(
        np.argwhere(coverage).mean(axis=0), abs=1
    )


def test_no_scored_book_has_model_labels_or_validates(reference_data):
    scored_books = {
        path.parent.name
        for path, labels in list_layout_pages(reference_data)
        if labels["page"] or is_held_out(path.parent.name)
    }
    labelled_books = {name.split("/")[-2] for name in json.loads(MODEL_LABELS_PATH.read_bytes())}
    assert not labelled_books & scored_books
    assert not any(is_held_out(book) for book in scored_books if is_validation_book(book))
