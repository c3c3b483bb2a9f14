"""Trains the layout model: its page network, then its ornament network."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from archivetool.analyses.segmentation import LAYOUT
from archivetool.analyses.segmentation.layout.networks import LayoutModel
from archivetool.errors import UsageError
from archivetool.inference.weights import Weights, read_weights
from archivetool.training.batches import SampleFunction, SamplePool
from archivetool.training.checkpoints import save_weights
from archivetool.training.loop import LossFunction, ScoreFunction, train_network
from archivetool.training.plan import TrainingPlan
from archivetool.training.segmentation import ornament_loss, page_samples
from archivetool.training.segmentation.layout_data import LayoutData, load_reference_data
from archivetool.training.segmentation.ornament_samples import OrnamentSampler

TRUNK_MODEL = "timm/resnet18.a1_in1k"
REAL_FRACTION = 0.27
POOL_CAPACITY = 6_000
VALIDATION_BATCH_COUNT = 10


@dataclass(frozen=True)
class _Task:
    """How one network of the layout model is trained."""

    name: str
    augment: Callable[..., Sequence[Tensor]]
    loss: LossFunction
    measure_accuracy: Callable[..., Tensor]
    learning_rate: float
    batch_sizes: dict[str, int]
    """The batch size for each type of device."""


_PAGE_TASK = _Task(
    "page",
    page_samples.augment_batch,
    page_samples.compute_loss,
    page_samples.measure_accuracy,
    learning_rate=4e-3,
    batch_sizes={"cpu": 8, "cuda": 64},
)
_ORNAMENT_TASK = _Task(
    "ornaments",
    ornament_loss.augment_batch,
    ornament_loss.compute_loss,
    ornament_loss.measure_accuracy,
    learning_rate=1.2e-3,
    batch_sizes={"cpu": 6, "cuda": 48},
)


def train_layout(plan: TrainingPlan, data_directory: Path, trunk_path: Path) -> None:
    """Train both networks on the reference data, from the ImageNet weights at `trunk_path`."""
    torch.manual_seed(plan.seed)
    model = LayoutModel()
    load_trunk(model, trunk_path)
    training, validation = load_reference_data(data_directory)
    train_pages(model, plan, training, validation)
    train_ornaments(model, plan, training, validation)
    save_model(model, plan)


def load_trunk(model: LayoutModel, path: Path) -> None:
    """Initialise the ornament trunk of `model` from the weights of `TRUNK_MODEL` at `path`."""
    try:
        tensors = load_file(path)
        trunk = model.ornaments.trunk
        trunk.load_state_dict({name: tensors[name] for name in trunk.state_dict()})
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise UsageError(
            f"{path}: not ResNet-18 as safetensors; use model.safetensors of {TRUNK_MODEL}"
        ) from error


def train_pages(
    model: LayoutModel,
    plan: TrainingPlan,
    training: LayoutData,
    validation: LayoutData | None = None,
    *,
    learning_rate_factor: float = 1,
    real_fraction: float = REAL_FRACTION,
) -> None:
    """Train the page network; samples made from `validation` choose among the checkpoints."""
    build_sampler = partial(page_samples.PageSampler, real_fraction=real_fraction)
    _train_part(
        model.page, _PAGE_TASK, build_sampler, plan, training, validation, learning_rate_factor
    )


def train_ornaments(
    model: LayoutModel,
    plan: TrainingPlan,
    training: LayoutData,
    validation: LayoutData | None = None,
    *,
    learning_rate_factor: float = 1,
) -> None:
    """Train the ornament network; samples made from `validation` choose among the checkpoints."""
    network = model.ornaments
    for module in (
        network.trunk.conv1,
        network.trunk.bn1,
        network.trunk.layer1,
    ):  # Generic features.
        module.requires_grad_(False)
    _train_part(
        network, _ORNAMENT_TASK, OrnamentSampler, plan, training, validation, learning_rate_factor
    )


def save_model(model: LayoutModel, plan: TrainingPlan) -> None:
    """Write both networks to `plan.out`, and delete their separate files."""
    save_weights(
        model, plan.out, {"model": LAYOUT, "steps": str(plan.steps), "seed": str(plan.seed)}
    )
    for task in (_PAGE_TASK, _ORNAMENT_TASK):
        _get_part_path(plan, task).unlink(missing_ok=True)


def _get_part_path(plan: TrainingPlan, task: _Task) -> Path:
    return plan.out.with_name(f"{plan.out.name}.{task.name}")


def _train_part(
    network: nn.Module,
    task: _Task,
    build_sampler: Callable[[LayoutData], SampleFunction],
    plan: TrainingPlan,
    training: LayoutData,
    validation: LayoutData | None,
    learning_rate_factor: float,
) -> None:
    """Train `network` into a file of its own, so that a resumed run skips a finished network."""
    plan = replace(plan, out=_get_part_path(plan, task))
    is_finished = (
        plan.out.exists()
        and not plan.checkpoint.exists()
        and read_weights(plan.out).metadata.get("planned_steps") == str(plan.steps)
    )
    if not is_finished:
        batch_size = task.batch_sizes[plan.torch_device.type]
        with SamplePool(build_sampler(training), POOL_CAPACITY, plan) as pool:
            train_network(
                network,
                lambda _: pool.sample(batch_size),
                task.loss,
                plan,
                metadata={"model": f"{LAYOUT}-{task.name}"},
                learning_rate=task.learning_rate * learning_rate_factor,
                weight_decay=0.02,
                augment=task.augment,
                score=_build_scorer(network, task, build_sampler(validation), plan)
                if validation
                else None,
            )
    network.load_state_dict(load_file(plan.out))


def _build_scorer(
    network: nn.Module, task: _Task, make_sample: SampleFunction, plan: TrainingPlan
) -> ScoreFunction:
    """Return a function that scores weights of `network` on a fixed set of samples."""
    device, rng = plan.torch_device, np.random.default_rng(0)
    batches = []
    for _ in range(VALIDATION_BATCH_COUNT):
        samples = [make_sample(rng) for _ in range(task.batch_sizes[device.type])]
        columns = (torch.from_numpy(np.stack(arrays)) for arrays in zip(*samples, strict=True))
        batches.append(task.augment(*(column.to(device) for column in columns)))
    candidate = deepcopy(network).to(device).eval()

    @torch.no_grad()
    def score(weights: Weights) -> float:
        candidate.load_state_dict(load_file(weights.path))
        scores = [task.measure_accuracy(candidate(inputs), targets) for inputs, targets in batches]
        return float(torch.stack(scores).mean())

    return score
