"""How an analysis calls a network, whichever process and device run it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from archivetool.errors import UsageError
from archivetool.inference.client import connect_to_device
from archivetool.inference.device import CPU, select_device
from archivetool.inference.model import DeviceModel, ModelSpec, Tensors
from archivetool.inference.padding import Shape
from archivetool.inference.session import get_session_secret
from archivetool.inference.weights import Weights
from archivetool.options import Options


def load_weights(network: nn.Module, weights: Weights) -> nn.Module:
    try:
        network.load_state_dict(load_file(weights.path))
    except RuntimeError as error:
        raise UsageError(
            f"{weights.path}: tensors do not match this version's {weights.model} network; "
            "train it again"
        ) from error
    return network


class Predictor:
    """Runs `network` on arrays whose first axis is the batch.

    `preprocess(*inputs)` returns the network's (batch, channels, height, width) input; without it,
    the first array is that input. `postprocess(output, *inputs)` returns a tensor or a tuple of
    them. Both run on the device in float32, treat each item independently, and can be pickled.

    `alignment_px` is the total stride, in rows and columns, of a network whose only spatial
    layers are `nn.Conv2d` with zero padding and nearest-neighbour upsampling. Inputs are padded
    with zeros to a multiple of it, and inputs of different shapes can share a batch.
    """

    def __init__(
        self,
        network: nn.Module,
        options: Options,
        preprocess: Callable[..., Tensor] | None = None,
        postprocess: Callable[..., Tensor | Tensors] | None = None,
        alignment_px: Shape | None = None,
    ) -> None:
        spec = ModelSpec(network, preprocess, postprocess, alignment_px, options.batch_size)
        self._run: Callable[[Sequence[np.ndarray]], list[np.ndarray]]
        secret = get_session_secret()
        if secret and (client := connect_to_device(secret, options.device)):
            self._run = partial(client.run_model, spec, spec.compute_digest())
        else:
            device = CPU if secret else select_device(options.device)
            self._run = partial(_run_in_process, DeviceModel(spec, device))

    def __call__(self, *inputs: np.ndarray) -> Any:
        """Return the output array, or a tuple of arrays if `postprocess` returns several."""
        outputs = self._run(inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _run_in_process(model: DeviceModel, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    (outputs,) = model.run_requests([tuple(map(_wrap_array, inputs))])
    return [tensor.contiguous().cpu().numpy() for tensor in outputs]


def _wrap_array(array: np.ndarray) -> Tensor:
    is_supported = array.flags.writeable and min(array.strides) >= 0
    return torch.from_numpy(array if is_supported else array.copy())
