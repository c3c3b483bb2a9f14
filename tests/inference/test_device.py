"""Device selection, on simulated GPUs."""

import pytest
import torch

from archivetool.errors import UsageError
from archivetool.inference.device import CPU, find_working_device, probe_device

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture(autouse=True)
def simulate_three_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)


@pytest.fixture
def gpus_without_kernels(monkeypatch):
    def raise_missing_kernel(*_, **__):
        raise RuntimeError(f"{NO_KERNEL}\nCompile with TORCH_USE_CUDA_DSA")

    monkeypatch.setattr(torch, "ones", raise_missing_kernel)


def test_workers_take_the_working_gpus_in_turn():
    def reject_second_gpu(gpu):
        return "broken" if gpu.index == 1 else None

    def assign_gpus(name, probe):
        return [find_working_device(name, probe, worker).index for worker in range(4)]

    assert assign_gpus("auto", lambda gpu: None) == [0, 1, 2, 0]
    assert assign_gpus("cuda", reject_second_gpu) == [0, 2, 2, 0]
    assert assign_gpus("cuda:2", lambda gpu: None) == [2, 2, 2, 2]


def test_auto_falls_back_to_the_cpu_when_torch_has_no_kernels(gpus_without_kernels, caplog):
    assert find_working_device("auto", probe_device) == CPU
    assert NO_KERNEL in caplog.text and "running on the CPU" in caplog.text
    assert "TORCH_USE_CUDA_DSA" not in caplog.text


@pytest.mark.parametrize(
    ("name", "cause"), [("cuda", "no kernel image"), ("cuda:3", "only 3 GPU"), ("gpu", "expected")]
)
def test_an_unusable_explicit_device_is_a_usage_error(gpus_without_kernels, name, cause):
    with pytest.raises(UsageError, match=f"--device {name}: .*{cause}"):
        find_working_device(name, probe_device)
