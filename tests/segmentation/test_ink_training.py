"""The ink simulator, and training from reference data."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from archivetool.analyses.segmentation.ink.network import (
    InkNetwork,
    load_ink_network,
)
from archivetool.inference.weights import read_weights
from archivetool.simulation.ink.atlas import InkPage, PageAtlas
from archivetool.simulation.ink.sampling import choose_slice
from archivetool.simulation.ink.simulator import InkSimulator
from archivetool.simulation.ink.typesetting import render_page
from archivetool.training.checkpoints import save_weights
from archivetool.training.plan import TrainingPlan
from archivetool.training.segmentation import ink
from archivetool.training.segmentation.ink_data import label_by_threshold, load_labelled_pages
from archivetool.training.segmentation.ink_objective import JointNetwork, prepare_batch
from tests.segmentation.pages import compute_f_measure, draw_leaf, save_image

SHAPE = (240, 280)


@pytest.fixture(scope="module")
def atlas():
    pages = [InkPage.from_arrays(*draw_leaf(0, SHAPE)), render_page(np.random.default_rng(0))]
    return PageAtlas(pages, torch.device("cpu"))


@pytest.mark.parametrize("seed", range(4))
def test_simulated_labels_stay_on_the_dark_pixels(atlas, seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    batch = InkSimulator([(atlas, 0.5)], [atlas], 0.1, 160).generate_batch(rng, 24)
    tensors = prepare_batch(rng, batch)
    assert all(tensor.isfinite().all() for tensor in tensors)
    darkness, targets = tensors[0][:, 1:2], tensors[1]
    assert targets.min() == 0
    assert targets.max() == 1
    assert darkness[targets == 1].median() > darkness[targets == 0].median() + 0.8


@pytest.mark.parametrize("probability", [0.05, 0.5, 0.8])
def test_slices_hold_every_index_with_the_same_probability(probability):
    rng, counts = np.random.default_rng(0), np.zeros(6)
    for _ in range(4000):
        counts[choose_slice(rng, len(counts), probability)] += 1
    assert counts / 4000 == pytest.approx(probability, abs=0.03)


def test_threshold_labels_match_the_strokes_and_leave_out_show_through():
    page = draw_leaf(worn=True)
    labelled = label_by_threshold(page.rgb, 1, 0.6)
    assert compute_f_measure(labelled.coverage > 0, page.ink[80:-80, 60:-60]) > 90


def test_training_writes_the_networks_without_the_teacher(tmp_path, monkeypatch):
    for index in range(8):
        page = draw_leaf(index, SHAPE)
        save_image(tmp_path / f"ink/own/images/{index}.png", page.rgb)
        save_image(tmp_path / f"ink/own/truth/{index}.png", ~page.ink)
    save_image(tmp_path / "layout/images/set/book/0.jpg", draw_leaf().rgb)
    (labels := tmp_path / "layout/truth/set/book").mkdir(parents=True)
    (labels / "0.json").write_text('{"page": null}')
    for name in ("RENDERED_PAGE_COUNT", "VALIDATION_BATCH_COUNT"):
        monkeypatch.setattr(ink, name, 1)
    start = JointNetwork(InkNetwork(), teacher=InkNetwork((8, 8), (1, 1)))
    save_weights(start, tmp_path / "start", {"model": "ink"})
    training, validation = load_labelled_pages(tmp_path)
    assert len(training) > len(validation) > 0

    plan = TrainingPlan(tmp_path / "ink.safetensors", 2, device="cpu")
    ink.train_ink_model(plan, tmp_path, tmp_path / "start")

    load_ink_network(read_weights(tmp_path / "ink.safetensors"))
    joint, shipped = (load_file(tmp_path / f"ink{part}.safetensors") for part in (".teacher", ""))
    assert {name.split(".")[0] for name in joint.keys() - shipped.keys()} == {"teacher"}
    torch.testing.assert_close(shipped, {name: joint[name] for name in shipped})
