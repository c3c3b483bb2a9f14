"""Run `train` for either chain-line model: on simulated paper, or also on a user's labels."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archivetool.analyses.chain_lines import CHAINLINENET, MODEL
from archivetool.errors import UsageError
from archivetool.inference.weights import Weights, select_initial_weights
from archivetool.simulation.paper.photograph import SheetImage
from archivetool.simulation.random_fields import Shape, sample_log_uniform
from archivetool.training.chain_lines import chainlinenet, fine_tuning, samples, train
from archivetool.training.chain_lines.fine_tuning import LabelledImage
from archivetool.training.fine_tuning import ValidationChange, fine_tune_model
from archivetool.training.loop import ScoreFunction, TrainingPlan


class TrainingInputs(NamedTuple):
    out: Path
    images: Path | None
    labels: Path | None
    start: Path | None
    data: Path | None
    steps: int | None
    seed: int
    device: str
    max_seconds: float | None = None


def train_compact_model(inputs: TrainingInputs) -> list[ValidationChange]:
    training_images = samples.read_training_images(inputs.data)

    def train_on_examples(
        plan: TrainingPlan,
        examples: Sequence[LabelledImage],
        initial_weights: Weights | None,
        score: ScoreFunction | None,
    ) -> None:
        def make_sample(rng: np.random.Generator, shape: Shape) -> SheetImage:
            if examples and rng.random() < fine_tuning.USER_SAMPLE_FRACTION:
                return fine_tuning.sample_user_window(rng, shape, examples)
            return samples.simulate_window(rng, shape, training_images)

        rate = train.LEARNING_RATE * (fine_tuning.LEARNING_RATE_FACTOR if examples else 1)
        train.train_compact_network(plan, make_sample, initial_weights, rate, score)

    return _run_training(inputs, MODEL, train.STEPS, train_on_examples)


def train_chainlinenet_model(
    inputs: TrainingInputs, width: int, losses: Sequence[str], learning_rate: float
) -> list[ValidationChange]:
    if not losses or set(losses) - set(chainlinenet.LOSSES):
        raise UsageError(f"--losses: expected one or more of {', '.join(chainlinenet.LOSSES)}")
    training_images = samples.read_training_images(inputs.data)

    def train_on_examples(
        plan: TrainingPlan,
        examples: Sequence[LabelledImage],
        initial_weights: Weights | None,
        score: ScoreFunction | None,
    ) -> None:
        def make_sample(rng: np.random.Generator, size: chainlinenet.ModelSize) -> SheetImage:
            if not examples or rng.random() >= fine_tuning.USER_SAMPLE_FRACTION:
                return chainlinenet.simulate_patch(rng, size, training_images.source_images)
            spacing_px = size.side_px / sample_log_uniform(rng, *chainlinenet.INTERVALS_PER_SIDE)
            skew_degrees = rng.uniform(-1, 1) * chainlinenet.MAX_ROTATION_DEGREES
            shape = (size.patch_px, size.patch_px)
            return fine_tuning.crop_window(rng, examples, shape, spacing_px, skew_degrees)

        size = chainlinenet.ModelSize(
            int(initial_weights.metadata["width"]) if initial_weights else width
        )
        chainlinenet.train_chainlinenet(
            plan, make_sample, size, losses, initial_weights, learning_rate, score
        )

    return _run_training(inputs, CHAINLINENET, chainlinenet.STEPS, train_on_examples)


def _run_training(
    inputs: TrainingInputs, model: str, default_steps: int, train_on_examples: Callable[..., None]
) -> list[ValidationChange]:
    if bool(inputs.images) != bool(inputs.labels):
        raise UsageError("give both --images and --labels to fine-tune, or neither")
    steps = inputs.steps or (fine_tuning.STEPS if inputs.images else default_steps)
    plan = TrainingPlan(inputs.out, steps, inputs.seed, inputs.device, inputs.max_seconds)
    if inputs.images and inputs.labels:
        return fine_tune_model(
            model,
            plan,
            inputs.start,
            read_examples=partial(fine_tuning.read_labelled_sheets, inputs.images, inputs.labels),
            train=partial(train_on_examples, plan),
            measure=fine_tuning.measure_line_f1,
        )
    initial_weights = inputs.start and select_initial_weights(model, inputs.start, inputs.out)
    train_on_examples(plan, [], initial_weights, None)
    return []
