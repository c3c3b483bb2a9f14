"""Weights and checkpoint files of a training run."""

import logging
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from archivetool.errors import UsageError
from archivetool.inference.weights import read_weights
from archivetool.storage.atomic_write import write_atomically

log = logging.getLogger(__name__)


def save_weights(network: nn.Module, path: Path, metadata: dict[str, str]) -> None:
    """Write the state of `network` to `path`, with floating-point tensors as float16."""
    tensors = {
        name: tensor.half() if tensor.is_floating_point() else tensor
        for name, tensor in network.state_dict().items()
    }
    _save_tensors(tensors, path, metadata)


def save_checkpoint(
    state: nn.Module, optimizer: torch.optim.Optimizer, path: Path, metadata: dict[str, str]
) -> None:
    moments = {
        f"optimizer.{index}.{name}": tensor
        for index, parameter_state in optimizer.state_dict()["state"].items()
        for name, tensor in parameter_state.items()
    }
    _save_tensors(state.state_dict() | moments, path, metadata)


def load_checkpoint(
    state: nn.Module, optimizer: torch.optim.Optimizer, path: Path, metadata: dict[str, str]
) -> None:
    """Restore `state` and `optimizer` from `path`, which must have been saved with `metadata`."""
    if read_weights(path).metadata != metadata:
        raise UsageError(
            f"{path}: checkpoint was saved with other options; delete it, or choose another --out"
        )
    tensors, optimizer_state = load_file(path), optimizer.state_dict()
    parameters = optimizer.param_groups[0]["params"]
    for key in [key for key in tensors if key.startswith("optimizer.")]:
        _, index, name = key.split(".")
        tensor = tensors.pop(key)
        if tensor.ndim:  # the fused step requires each moment to have its parameter's strides
            tensor = torch.empty_like(parameters[int(index)]).copy_(tensor)
        optimizer_state["state"].setdefault(int(index), {})[name] = tensor
    state.load_state_dict(tensors)
    optimizer.load_state_dict(optimizer_state)
    log.info("Resuming from %s", path)


def _save_tensors(tensors: Mapping[str, Tensor], path: Path, metadata: dict[str, str]) -> None:
    host_tensors = {name: tensor.contiguous().cpu() for name, tensor in tensors.items()}
    write_atomically(path, save(host_tensors, metadata))
