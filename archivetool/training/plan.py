"""The settings of one training run."""

import os
from dataclasses import dataclass
from pathlib import Path

import torch

from archivetool.inference.device import select_device


@dataclass(frozen=True)
class TrainingPlan:
    out: Path
    steps: int
    seed: int = 0
    device: str = "auto"
    max_seconds: float | None = None
    """A wall-clock budget. The schedule follows whichever of it and `steps` runs out first."""
    workers: int | None = None
    """Processes that generate data. The default is none on a CPU; on a GPU, all cores but one."""

    @property
    def checkpoint(self) -> Path:
        return self.out.with_name(self.out.name + ".checkpoint")

    @property
    def torch_device(self) -> torch.device:
        return select_device(self.device)

    @property
    def worker_count(self) -> int:
        if self.workers is not None:
            return self.workers
        return len(os.sched_getaffinity(0)) - 1 if self.torch_device.type == "cuda" else 0

    def compute_progress(self, step: int, elapsed_seconds: float) -> float:
        """Return the fraction of the run that is complete after zero-based `step`."""
        time_fraction = elapsed_seconds / self.max_seconds if self.max_seconds else 0
        return min(max((step + 1) / (self.steps + 1), time_fraction), 1)

    def estimate_steps(self, step_count: int, elapsed_seconds: float) -> int:
        """Return the expected length of a run that made `step_count` steps in `elapsed_seconds`."""
        if not self.max_seconds:
            return self.steps
        affordable_steps = round(step_count * self.max_seconds / elapsed_seconds)
        return max(min(affordable_steps, self.steps), step_count)
