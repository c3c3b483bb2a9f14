"""Run `train watermarks`: on simulated paper alone, or also on a user's wire masks."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from archivetool.analyses.watermarks import MODEL
from archivetool.errors import UsageError
from archivetool.inference.weights import Weights, select_initial_weights
from archivetool.training.chain_lines.runs import TrainingInputs
from archivetool.training.fine_tuning import ValidationChange, fine_tune_model
from archivetool.training.loop import ScoreFunction
from archivetool.training.plan import TrainingPlan
from archivetool.training.watermarks import fine_tuning, train


def train_watermark_model(inputs: TrainingInputs) -> list[ValidationChange]:
    if bool(inputs.images) != bool(inputs.labels):
        raise UsageError("give both --images and --labels to fine-tune, or neither")
    steps = inputs.steps or (fine_tuning.STEPS if inputs.images else train.STEPS)
    plan = TrainingPlan(inputs.out, steps, inputs.seed, inputs.device, inputs.max_seconds)
    if inputs.images and inputs.labels:
        return fine_tune_model(
            MODEL,
            plan,
            inputs.start,
            read_examples=partial(
                fine_tuning.read_labelled_sheets, inputs.images, inputs.labels, inputs.device
            ),
            train=partial(_train_on_sheets, plan, inputs.data),
            measure=fine_tuning.measure_wire_f1,
        )
    initial_weights = (
        select_initial_weights(MODEL, inputs.start, inputs.out) if inputs.start else None
    )
    train.train_watermark_network(plan, train.read_source_images(inputs.data), initial_weights)
    return []


def _train_on_sheets(
    plan: TrainingPlan,
    data: Path | None,
    sheets: Sequence[fine_tuning.LabelledSheet],
    initial_weights: Weights,
    score: ScoreFunction | None,
) -> None:
    train.train_watermark_network(
        plan,
        train.read_source_images(data),
        initial_weights,
        learning_rate=fine_tuning.LEARNING_RATE,
        sample_labelled_batch=partial(fine_tuning.sample_windows, sheets, plan.torch_device),
        score=score,
    )
