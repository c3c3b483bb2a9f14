import os
import time

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from archivetool.errors import UsageError
from archivetool.inference.weights import read_weights
from archivetool.training import loop
from archivetool.training.batches import SamplePool
from archivetool.training.plan import TrainingPlan


def make_batch(rng):
    inputs = rng.random((2, 1, 4, 4), np.float32)
    return inputs, 2 * inputs


def make_tensor_batch(_rng):
    inputs = torch.rand(2, 1, 4, 4)
    return inputs, 2 * inputs


def train_toy_model(out, batches=make_batch, interrupt_at=None, score=None, augment=None, **plan):
    """Return the number of steps that ran."""
    torch.manual_seed(0)
    losses = []

    def compute_loss(outputs, targets):
        if len(losses) == interrupt_at:
            raise KeyboardInterrupt
        losses.append(torch.nn.functional.mse_loss(outputs, targets))
        return losses[-1]

    loop.train_network(
        torch.nn.Conv2d(1, 1, 1),
        batches,
        compute_loss,
        TrainingPlan(out, **{"steps": 12, "device": "cpu"} | plan),
        metadata={"model": "toy"},
        score=score,
        augment=augment,
    )
    return len(losses)


@pytest.fixture(autouse=True)
def checkpoint_every_step(monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)


@pytest.mark.parametrize("batches", [make_batch, make_tensor_batch])
def test_a_resumed_run_equals_an_uninterrupted_run(tmp_path, batches):
    train_toy_model(tmp_path / "complete", batches)
    with pytest.raises(KeyboardInterrupt):
        train_toy_model(tmp_path / "resumed", batches, interrupt_at=5)
    with pytest.raises(UsageError, match="other options"):
        train_toy_model(tmp_path / "resumed", batches, steps=99)
    assert train_toy_model(tmp_path / "resumed", batches) == 7
    assert load_file(tmp_path / "resumed") == load_file(tmp_path / "complete")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["complete", "resumed"]


def test_the_best_weights_are_kept_instead_of_the_last(tmp_path):
    train_toy_model(tmp_path / "w", score=lambda weights: -abs(int(weights.metadata["steps"]) - 4))
    assert read_weights(tmp_path / "w").metadata["steps"] == "4"


def test_worker_processes_do_not_change_the_weights(tmp_path):
    for worker_count in (0, 2):
        train_toy_model(tmp_path / str(worker_count), workers=worker_count)
    assert load_file(tmp_path / "0") == load_file(tmp_path / "2")


def test_a_time_budget_ends_the_run_and_drives_the_schedule(tmp_path):
    step_count = train_toy_model(tmp_path / "w", steps=10**9, max_seconds=0.3)
    assert read_weights(tmp_path / "w").metadata["steps"] == str(step_count)
    assert [path.name for path in tmp_path.iterdir()] == ["w"]
    plan = TrainingPlan(tmp_path, steps=99, max_seconds=10)
    assert [plan.compute_progress(49, seconds) for seconds in (1, 8, 20)] == [0.5, 0.8, 1]


def test_a_step_with_a_non_finite_gradient_is_skipped(tmp_path):
    factors = iter([1, np.nan, np.inf, *[1] * 9])
    train_toy_model(
        tmp_path / "w", augment=lambda inputs, targets: (inputs, next(factors) * targets)
    )
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / "w").values())


def make_sample(rng):
    image = rng.integers(100, size=(3, 3), dtype=np.uint8)
    return image, 2 * image, np.array(os.getpid())


@pytest.mark.parametrize("worker_count", [0, 2])
def test_a_sample_pool_keeps_arrays_paired_and_replaces_them(tmp_path, worker_count):
    plan = TrainingPlan(tmp_path, steps=1, device="cpu", workers=worker_count)
    distinct_images, deadline = set(), time.monotonic() + 30
    with SamplePool(make_sample, 7, plan) as pool:
        while len(distinct_images) < 30 and time.monotonic() < deadline:
            images, doubled, process_ids = pool.sample(4)
            assert images.shape == (4, 3, 3) and torch.equal(2 * images, doubled)
            assert (os.getpid() in process_ids) == (worker_count == 0)
            distinct_images.update(image.numpy().tobytes() for image in images)
    assert len(distinct_images) >= 30


def test_a_sample_pool_raises_the_errors_of_its_workers(tmp_path):
    def fail_sometimes(rng):
        return (np.zeros(1 // int(rng.random() > 0.1)),)

    plan = TrainingPlan(tmp_path, steps=1, device="cpu", workers=1)
    with pytest.raises(ZeroDivisionError), SamplePool(fail_sometimes, 1000, plan) as pool:
        pool.fill(1000)
