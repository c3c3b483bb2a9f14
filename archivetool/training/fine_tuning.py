"""Fine-tune any model on a user's labels, and measure the change on held-out images."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import torch

from archivetool.inference.weights import Weights, read_weights, select_initial_weights
from archivetool.options import Options
from archivetool.training.labels import LabelPair, split_by_object
from archivetool.training.loop import ScoreFunction
from archivetool.training.plan import TrainingPlan


class Measurement(NamedTuple):
    percent: float
    image_count: int


class ValidationChange(NamedTuple):
    metric: str
    before: float
    after: float
    image_count: int


def fine_tune_model[ExampleT](
    model: str,
    plan: TrainingPlan,
    initial_path: Path | None,
    *,
    read_examples: Callable[[], Mapping[LabelPair, ExampleT]],
    train: Callable[[list[ExampleT], Weights, ScoreFunction | None], None],
    measure: Callable[[Mapping[LabelPair, ExampleT], Options], Mapping[str, Measurement]],
) -> list[ValidationChange]:
    """Write `plan.out`, starting from `initial_path` or else the bundled weights of `model`.

    `train` takes the training examples, the initial weights, and a validation score with which it
    may select the best step. `measure` returns each metric, by its printed name, for examples
    analysed with the given options.
    """
    initial_weights = select_initial_weights(model, initial_path, plan.out)
    examples = read_examples()
    training_pairs, validation_pairs = split_by_object(list(examples), plan.seed)
    validation = {pair: examples[pair] for pair in validation_pairs}

    def measure_weights(weights: Weights) -> Mapping[str, Measurement]:
        options = Options(device=plan.device, weights=(weights.path,), previews=False)
        return measure(validation, options) if validation else {}

    def score_weights(weights: Weights) -> float:
        return sum(measurement.percent for measurement in measure_weights(weights).values())

    torch.manual_seed(plan.seed)
    training = [examples[pair] for pair in training_pairs]
    train(training, initial_weights, score_weights if validation else None)
    before, after = measure_weights(initial_weights), measure_weights(read_weights(plan.out))
    return [ValidationChange(metric, before[metric].percent, *after[metric]) for metric in before]
