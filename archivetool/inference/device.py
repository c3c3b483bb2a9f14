"""Select the device, and the precision that is fastest on it."""

import logging
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from archivetool.errors import UsageError
from archivetool.inference.session import get_worker_index

log = logging.getLogger(__name__)

CPU = torch.device("cpu")


def list_gpus(name: str) -> list[torch.device]:
    """Return the visible GPUs that `--device name` allows, without creating a CUDA context."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UsageError(f"--device {name}: expected auto, cpu, cuda or cuda:N")
    gpu_count = 0 if name == "cpu" else torch.cuda.device_count()
    if ":" not in name or not gpu_count:
        return [torch.device("cuda", index) for index in range(gpu_count)]
    if (index := int(name.partition(":")[2])) >= gpu_count:
        raise UsageError(f"--device {name}: only {gpu_count} GPU(s) are visible, numbered from 0")
    return [torch.device("cuda", index)]


def probe_device(device: torch.device) -> str | None:
    """Run one kernel on `device`. Return the cause of its failure, or None if it ran."""
    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        return f"{device} cannot run this build of torch ({summarize_error(error)})"
    return None


def summarize_error(error: BaseException) -> str:
    """Return the first line of `error`; torch appends several lines of debugging advice."""
    return str(error).strip().partition("\n")[0]


def find_working_device(
    name: str, probe: Callable[[torch.device], str | None], worker_index: int = 0
) -> torch.device:
    """Return a GPU that `--device name` allows and `probe` accepts; under auto, else the CPU.

    The search starts at GPU `worker_index`, modulo their number, which spreads workers evenly.
    """
    gpus = list_gpus(name)
    cause: str | None = (
        "CUDA finds no usable GPU" if torch.version.cuda else "this torch is a CPU-only build"
    )
    for offset in range(len(gpus)):
        gpu = gpus[(worker_index + offset) % len(gpus)]
        if (cause := probe(gpu)) is None:
            return gpu
    if name.startswith("cuda"):
        raise UsageError(f"--device {name}: {cause}; use --device cpu, or see docs/gpu.md")
    has_driver = Path("/dev/nvidiactl").exists() and os.environ.get("CUDA_VISIBLE_DEVICES") != ""
    if name == "auto" and (gpus or has_driver) and worker_index == 0:
        log.warning("An NVIDIA GPU is present, but %s; running on the CPU", cause)
    return CPU


@cache
def select_device(name: str) -> torch.device:
    """Return the device on which this process itself runs networks under `--device name`."""
    return find_working_device(name, probe_device, get_worker_index())


def copy_to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Return `array` as a tensor on `device`, without waiting for the device's queued work."""
    tensor = array if isinstance(array, Tensor) else torch.from_numpy(array)
    if device.type == "cuda" and not tensor.is_cuda:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def select_precision(device: torch.device) -> torch.dtype:
    if os.environ.get("ARCHIVETOOL_PRECISION") == "float32":
        return torch.float32
    if device.type == "cuda":
        return torch.float16
    # Native bfloat16 doubles the speed; emulated bfloat16 is many times slower than float32.
    flags = torch.cpu.get_capabilities()
    return torch.bfloat16 if flags.get("avx512_bf16") or flags.get("amx_bf16") else torch.float32
