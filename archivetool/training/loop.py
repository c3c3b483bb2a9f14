"""The training loop of every network: seeded batches, a weight average and checkpoints.

A step never waits for the device, so the host queues the next step while the GPU runs this one.
"""

import copy
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from archivetool.inference.device import select_precision
from archivetool.inference.weights import Weights, read_weights
from archivetool.progress import track_progress
from archivetool.training.batches import BatchFunction, iterate_batches
from archivetool.training.checkpoints import load_checkpoint, save_checkpoint, save_weights
from archivetool.training.plan import TrainingPlan

__all__ = ["BatchFunction", "LossFunction", "TrainingPlan", "train_network"]

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 60
WARM_UP_FRACTION = 0.03
AVERAGE_DECAY = 0.995
MAX_GRADIENT_NORM = 2.0

LossFunction = Callable[..., Tensor]
"""Takes the network's output as float32, then the rest of the batch."""
ScoreFunction = Callable[[Weights], float]
"""Scores weights on validation data; higher is better."""


class _TrainingState(nn.Module):
    """Everything but the optimizer that a checkpoint restores. The counters stay on the host."""

    step_count: Tensor
    elapsed_seconds: Tensor
    best_score: Tensor

    def __init__(self, network: nn.Module, adversary: nn.Module | None, device: torch.device):
        super().__init__()
        self.network, self.adversary = network, adversary
        self.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = copy.deepcopy(network).requires_grad_(False)
        self.register_buffer("step_count", torch.tensor(0))
        self.register_buffer("elapsed_seconds", torch.tensor(0, dtype=torch.float64))
        self.register_buffer("best_score", torch.tensor(-torch.inf))
        self._averaged, self._current = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (self.average, network)
        )

    def update_average(self, long_average: bool) -> None:
        """Count one step and average it in. The window starts short, to forget the random start."""
        count = int(self.step_count)
        weight = 2.5 / (3 + count) if long_average else max(1 - AVERAGE_DECAY, 9 / (10 + count))
        torch._foreach_lerp_(self._averaged, self._current, weight if count else 1.0)
        self.step_count += 1


def train_network(
    network: nn.Module,
    make_batch: BatchFunction,
    loss: LossFunction,
    plan: TrainingPlan,
    *,
    metadata: dict[str, str],
    learning_rate: float = 3e-3,
    weight_decay: float = 0.02,
    betas: tuple[float, float] = (0.9, 0.999),
    constant_rate_fraction: float = 1 / 3,
    long_average: bool = False,
    adversary: nn.Module | None = None,
    score: ScoreFunction | None = None,
    augment: Callable[..., Sequence[Tensor]] | None = None,
) -> None:
    """Train `network`, and keep the average of its weights in `plan.out`.

    A run resumes from its checkpoint if one exists. The learning rate decays linearly after
    `constant_rate_fraction` of the run. `long_average` averages the weights over most of the run,
    which suits data sets small enough to overfit. An `adversary` that `loss` uses is trained too,
    but not saved in `plan.out`. With `score`, the best weights are kept instead of the last.
    `augment` maps the tensors of each batch, on the device, to the network's input and the targets.
    """
    if plan.out.exists():  # only a weights file is ever overwritten
        read_weights(plan.out)
    device = plan.torch_device
    use_autocast = select_precision(device) != torch.float32
    state = _TrainingState(network, adversary, device)
    parameters = [parameter for parameter in state.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(
        parameters, learning_rate, betas, weight_decay=weight_decay, fused=True
    )
    run_metadata = {**metadata, "planned_steps": str(plan.steps), "seed": str(plan.seed)}
    if plan.checkpoint.exists():
        load_checkpoint(state, optimizer, plan.checkpoint, run_metadata)
    first_step = int(state.step_count)
    started_at = time.monotonic() - float(state.elapsed_seconds)

    def compute_rate_factor(steps_since_resume: int) -> float:
        done = plan.compute_progress(first_step + steps_since_resume, time.monotonic() - started_at)
        return min(done / WARM_UP_FRACTION, 1, (1 - done) / (1 - constant_rate_fraction))

    schedule = LambdaLR(optimizer, compute_rate_factor)
    saved_at, saved_step, loss_sum = time.monotonic(), first_step, torch.zeros((), device=device)
    with (
        track_progress("steps", first_step) as show_progress,
        closing(iterate_batches(make_batch, plan, first_step)) as batches,
    ):
        for step, batch in enumerate(batches, first_step + 1):
            with torch.no_grad():
                inputs, *targets = augment(*batch) if augment else batch
            with torch.autocast(device.type, torch.bfloat16, enabled=use_autocast):
                outputs = network(inputs.contiguous(memory_format=torch.channels_last))
            batch_loss = loss(outputs.float(), *targets)
            _update_parameters(optimizer, parameters, batch_loss)
            schedule.step()
            state.update_average(long_average)
            loss_sum += batch_loss.detach()
            elapsed_seconds = time.monotonic() - started_at
            is_last_step = plan.compute_progress(step, elapsed_seconds) >= 1
            show_progress(step, plan.estimate_steps(step, elapsed_seconds))
            if is_last_step or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                mean_loss = float(loss_sum) / (step - saved_step)
                log.info("step %d after %.0f s: loss %.4f", step, elapsed_seconds, mean_loss)
                _publish_weights(state, plan.out, run_metadata | {"steps": str(step)}, score)
                state.elapsed_seconds.fill_(elapsed_seconds)
                save_checkpoint(state, optimizer, plan.checkpoint, run_metadata)
                saved_at, saved_step = time.monotonic(), step
                loss_sum.zero_()
            if is_last_step:
                break
    plan.checkpoint.unlink(missing_ok=True)


def _update_parameters(
    optimizer: torch.optim.Optimizer, parameters: Sequence[Tensor], batch_loss: Tensor
) -> None:
    optimizer.zero_grad()
    batch_loss.backward()
    gradient_norm = nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM)
    # As under GradScaler, the fused step reads `found_inf` on the device and skips the update.
    optimizer.found_inf = (~gradient_norm.isfinite()).float()  # type: ignore[attr-defined]
    optimizer.step()


def _publish_weights(
    state: _TrainingState, path: Path, metadata: dict[str, str], score: ScoreFunction | None
) -> None:
    """Replace `path` with the averaged weights, unless `score` rates them below the best so far."""
    candidate = path.with_name(path.name + ".candidate")
    save_weights(state.average, candidate, metadata)
    if score:
        validation_score = score(read_weights(candidate))
        log.info("validation: %.1f", validation_score)
        if validation_score < state.best_score:
            return candidate.unlink()
        state.best_score.fill_(validation_score)
    candidate.replace(path)
