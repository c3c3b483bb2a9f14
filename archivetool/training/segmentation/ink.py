"""Train the ink model from reference data, or fine-tune it on a user's pages."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from archivetool.analyses.segmentation import INK
from archivetool.analyses.segmentation.ink.network import (
    InkNetwork,
    build_ink_network,
    load_ink_network,
    select_tensors,
)
from archivetool.inference.device import copy_to_device
from archivetool.inference.weights import Weights, read_weights
from archivetool.simulation.ink.atlas import InkPage, PageAtlas
from archivetool.simulation.ink.simulator import InkSimulator
from archivetool.simulation.ink.typesetting import render_page
from archivetool.training.checkpoints import save_weights
from archivetool.training.loop import ScoreFunction, train_network
from archivetool.training.plan import TrainingPlan
from archivetool.training.segmentation.ink_data import load_labelled_pages, load_thresholded_pages
from archivetool.training.segmentation.ink_objective import (
    JointNetwork,
    compute_loss,
    prepare_batch,
)

log = logging.getLogger(__name__)


class TrainingSettings(NamedTuple):
    batch_size: int
    crop_px: int
    learning_rate: float
    simulation_size: int
    """The samples that are simulated at once, which spreads the cost of 1,400 kernel launches."""
    steps_per_simulation: int
    buffered_simulations: int
    """Batches are drawn from this many of the latest simulations."""


SETTINGS = {
    "cuda": TrainingSettings(48, 224, 6e-3, 144, 4, 16),
    "cpu": TrainingSettings(10, 160, 5e-3, 20, 5, 25),
}
FINE_TUNING_SETTINGS = TrainingSettings(6, 160, 1.5e-3, 12, 4, 10)
TEACHER_WIDTHS, TEACHER_DEPTHS = (32, 64, 96, 128, 160), (1, 2, 2, 2, 2)
LABELLED_FRACTION, THRESHOLDED_FRACTION, CLEAN_FRACTION = 0.55, 0.1, 0.15
"""The fractions of a batch with real pixels, and without effects. The rest is redrawn."""
RENDERED_PAGE_COUNT = 100
VALIDATION_BATCH_COUNT = 6

FINE_TUNING_LABELLED_FRACTION, FINE_TUNING_CLEAN_FRACTION = 0.85, 0.65


def train_ink_model(plan: TrainingPlan, data_directory: Path, start: Path | None = None) -> None:
    """Train on `data_directory` from scratch or from `start`, on a GPU together with a teacher.

    `plan.out` gets the U-Net. The file beside it that ends in
    `.teacher.safetensors` also holds the teacher, and is the one to continue from.
    """
    if plan.out.exists():  # only a weights file is ever overwritten
        read_weights(plan.out)
    torch.manual_seed(plan.seed)
    network = _load_joint_network(read_weights(start)) if start else None
    network = network or JointNetwork(InkNetwork())
    if plan.torch_device.type == "cuda":  # a teacher is too slow to train on a CPU
        network.teacher = network.teacher or InkNetwork(TEACHER_WIDTHS, TEACHER_DEPTHS)
    simulator, validation_pages = build_simulator(data_directory, plan)
    joint_plan = replace(plan, out=plan.out.with_suffix(".teacher.safetensors"))
    score = (
        _build_validation_score(validation_pages, plan.torch_device) if validation_pages else None
    )
    _run_training(network, simulator, joint_plan, SETTINGS[plan.torch_device.type], score)
    selected = read_weights(joint_plan.out)
    save_weights(load_ink_network(selected), plan.out, selected.metadata)


def fine_tune_ink_model(plan: TrainingPlan, pages: Sequence[InkPage], start: Weights) -> None:
    """Continue training the weights `start` on `pages`, most of them without effects."""
    torch.manual_seed(plan.seed)
    atlas = PageAtlas(pages, plan.torch_device)
    simulator = InkSimulator(
        [(atlas, FINE_TUNING_LABELLED_FRACTION)],
        [atlas],
        FINE_TUNING_CLEAN_FRACTION,
        FINE_TUNING_SETTINGS.crop_px,
    )
    network = JointNetwork(load_ink_network(start))
    _run_training(network, simulator, plan, FINE_TUNING_SETTINGS)


def build_simulator(data_directory: Path, plan: TrainingPlan) -> tuple[InkSimulator, list[InkPage]]:
    """Return the simulator of the training samples, and the pages reserved for validation."""
    training_pages, validation_pages = load_labelled_pages(data_directory)
    rng = np.random.default_rng(plan.seed)
    labelled, thresholded, rendered = (
        PageAtlas(pages, plan.torch_device)
        for pages in (
            training_pages,
            load_thresholded_pages(data_directory),
            [render_page(rng) for _ in range(RENDERED_PAGE_COUNT)],
        )
    )
    photographs = [(labelled, LABELLED_FRACTION), (thresholded, THRESHOLDED_FRACTION)]
    shapes = [labelled, labelled, rendered, rendered, thresholded]
    crop_px = SETTINGS[plan.torch_device.type].crop_px
    return InkSimulator(photographs, shapes, CLEAN_FRACTION, crop_px), validation_pages


class _ReplayBuffer:
    """Draws batches from recent samples of `simulator`, so that each is used more than once."""

    def __init__(self, simulator: InkSimulator, settings: TrainingSettings) -> None:
        self._simulator, self._settings = simulator, settings
        self._buffers: list[Tensor] = []
        self._step_count = 0

    def make_batch(self, rng: np.random.Generator) -> list[Tensor]:
        settings, size = self._settings, self._settings.simulation_size
        index, phase = divmod(self._step_count, settings.steps_per_simulation)
        self._step_count += 1
        if phase == 0:
            tensors = _simulate_samples(self._simulator, size, rng)
            self._buffers = self._buffers or [
                tensor.new_empty(settings.buffered_simulations, *tensor.shape) for tensor in tensors
            ]
            for buffer, tensor in zip(self._buffers, tensors, strict=True):
                buffer[index % len(buffer)] = tensor
        sample_count = size * min(index + 1, settings.buffered_simulations)
        indices = rng.choice(sample_count, settings.batch_size, replace=False)
        selection = copy_to_device(indices, self._buffers[0].device)
        return [buffer.flatten(0, 1).index_select(0, selection) for buffer in self._buffers]


def _run_training(
    network: JointNetwork,
    simulator: InkSimulator,
    plan: TrainingPlan,
    settings: TrainingSettings,
    score: ScoreFunction | None = None,
) -> None:
    train_network(
        network,
        _ReplayBuffer(simulator, settings).make_batch,
        compute_loss,
        plan,
        metadata={"model": INK},
        learning_rate=settings.learning_rate,
        betas=(0.9, 0.99),
        score=score,
    )


@torch.no_grad()
def _simulate_samples(
    simulator: InkSimulator, count: int, rng: np.random.Generator
) -> tuple[Tensor, ...]:
    return prepare_batch(rng, simulator.generate_batch(rng, count))


def _load_joint_network(weights: Weights) -> JointNetwork:
    teacher_tensors = select_tensors(load_file(weights.path), "teacher.")
    teacher = build_ink_network(teacher_tensors) if teacher_tensors else None
    return JointNetwork(load_ink_network(weights), teacher)


def _build_validation_score(pages: Sequence[InkPage], device: torch.device) -> ScoreFunction:
    """Return a function for the U-Net's F-measure on fixed crops of `pages`, half with effects."""
    atlas, rng = PageAtlas(pages, device), np.random.default_rng(0)
    settings = SETTINGS[device.type]
    simulator = InkSimulator([(atlas, 0.9)], [atlas], 0.5, settings.crop_px)
    batches = [
        _simulate_samples(simulator, settings.batch_size, rng)
        for _ in range(VALIDATION_BATCH_COUNT)
    ]

    @torch.inference_mode()
    def score_weights(weights: Weights) -> float:
        network, scores = _load_joint_network(weights).to(device).eval(), []
        for features, ink, _ in batches:
            predicted, expected, axes = network(features) > 0, ink > 0.5, (0, 2, 3)
            total = predicted.sum(axes) + expected.sum()
            scores.append(200 * (predicted & expected).sum(axes) / total.clamp(min=1))
        student, *teachers = torch.stack(scores).mean(0).tolist()
        for teacher in teachers:
            log.info("validation of the teacher: %.1f", teacher)
        return student

    return score_weights
