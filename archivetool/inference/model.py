"""A network on a device, with its preprocessing, postprocessing and batching."""

import hashlib
import pickle
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from archivetool.errors import UnavailableError
from archivetool.inference.cuda_graphs import GraphedNetwork
from archivetool.inference.device import select_precision
from archivetool.inference.padding import (
    MaskedNetwork,
    Shape,
    align_shape,
    crop_output,
    get_bucket_shape,
)

Tensors = tuple[Tensor, ...]
"""The inputs or the outputs of one request. The first axis of each is the batch."""

# Batches only push a CPU's working set out of its cache.
DEFAULT_BATCH_SIZE = {"cpu": 1, "cuda": 16}


class InferenceError(UnavailableError):
    """The device failed on this object, which the next scan retries."""


@dataclass(frozen=True)
class ModelSpec:
    """What an inference process needs to run a network. `Predictor` describes the fields."""

    network: nn.Module
    preprocess: Callable[..., Tensor] | None = None
    postprocess: Callable[..., Tensor | Tensors] | None = None
    alignment_px: Shape | None = None
    batch_size: int | None = None

    def compute_digest(self) -> str:
        """Return a hash that is equal in all processes that loaded the same model."""
        settings = (self.preprocess, self.postprocess, self.alignment_px, self.batch_size)
        digest = hashlib.sha256(pickle.dumps((repr(self.network), settings)))
        for tensor in self.network.state_dict().values():
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()


class DeviceModel:
    """Runs requests on `device`, in batches that are halved when they do not fit its memory.

    With `is_shared`, requests come from many images. They are then padded to few shapes and batch
    sizes, for which a GPU keeps CUDA graphs.
    """

    def __init__(self, spec: ModelSpec, device: torch.device, is_shared: bool = False) -> None:
        self.spec, self.device, self.is_shared = spec, device, is_shared
        self.precision = select_precision(device)
        self.batch_size = spec.batch_size or DEFAULT_BATCH_SIZE[device.type]
        self.network = _fuse_batch_norms(spec.network.eval()).to(device, self.precision)
        self.network.to(memory_format=torch.channels_last)
        self._is_masked = is_shared and spec.alignment_px is not None
        if self._is_masked:
            self.network = MaskedNetwork(self.network)
        self._forward: Callable[..., Tensor] = self.network
        self._output_sums: list[Tensor] = []
        if device.type == "cuda":
            torch.backends.cudnn.conv.fp32_precision = "ieee"  # type: ignore[attr-defined]
            if is_shared:
                self._forward = GraphedNetwork(self.network)

    @torch.inference_mode()
    def run_requests(self, requests: Sequence[Tensors]) -> list[Tensors]:
        """Return the outputs of each of `requests`, on the device."""
        pending = deque(enumerate(requests))
        self._output_sums.clear()
        output_chunks: list[list[Tensors]] = [[] for _ in requests]
        while pending:
            batch = _take_batch(pending, self.batch_size)
            try:
                outputs = self._run_batch([inputs for _, inputs in batch])
            except torch.OutOfMemoryError as error:
                self._reduce_memory_use(sum(len(inputs[0]) for _, inputs in batch), error)
                pending.extendleft(reversed(batch))
            else:
                for (index, _), chunk in zip(batch, outputs, strict=True):
                    output_chunks[index].append(chunk)
        self._check_for_overflow()
        return [tuple(map(_concatenate, zip(*chunks, strict=True))) for chunks in output_chunks]

    def _check_for_overflow(self) -> None:
        """Raise if an activation exceeded float16's range, which postprocessing could hide."""
        if self._output_sums and not torch.stack(self._output_sums).isfinite().all():
            raise InferenceError(
                f"{type(self.spec.network).__name__} overflows float16; "
                "set ARCHIVETOOL_PRECISION=float32"
            )

    def _reduce_memory_use(self, item_count: int, error: Exception) -> None:
        if item_count == 1 and self._forward is self.network:
            raise InferenceError(
                f"{self.device} is out of memory at a batch size of 1; "
                "free its memory, or use --device cpu"
            ) from error
        self.batch_size = max(item_count // 2, 1)
        self._forward = self.network  # releases the memory of the CUDA graphs

    def _run_batch(self, requests: Sequence[Tensors]) -> list[Tensors]:
        preprocess, postprocess = self.spec.preprocess, self.spec.postprocess
        requests = [
            tuple(tensor.to(self.device, non_blocking=True) for tensor in inputs)
            for inputs in requests
        ]
        features = [preprocess(*inputs) if preprocess else inputs[0] for inputs in requests]
        groups = defaultdict(list)
        for index, tensor in enumerate(features):
            groups[self._get_padded_shape(tensor.shape[2:])].append(index)
        results: list[Tensors] = [()] * len(requests)
        for shape, indices in groups.items():
            outputs = self._run_network([features[index] for index in indices], shape)
            for index, output in zip(indices, outputs, strict=True):
                result = postprocess(output, *requests[index]) if postprocess else output
                results[index] = (result,) if isinstance(result, Tensor) else tuple(result)
        return results

    def _get_padded_shape(self, shape: torch.Size) -> Shape:
        pad_shape = get_bucket_shape if self._is_masked else align_shape
        return pad_shape(shape, self.spec.alignment_px or (1, 1))

    def _run_network(self, features: Sequence[Tensor], shape: Shape) -> list[Tensor]:
        """Return the float32 output for each of `features`, run as one batch padded to `shape`."""
        item_counts = [len(tensor) for tensor in features]
        inputs = self._assemble_batch(features, shape)
        sizes = _split_into_powers_of_two(sum(item_counts)) if self.is_shared else item_counts
        chunks = zip(*(tensor.split(sizes) for tensor in inputs), strict=True)
        batch_output = _concatenate([self._forward(*chunk) for chunk in chunks])
        if self.precision == torch.float16:
            self._output_sums.append(batch_output.sum(dtype=torch.float32))
        outputs = batch_output.split(item_counts)
        if self.spec.alignment_px:
            outputs = tuple(
                crop_output(output, tensor.shape[2:], shape)
                for output, tensor in zip(outputs, features, strict=True)
            )
        return [output.float() for output in outputs]

    def _assemble_batch(self, features: Sequence[Tensor], shape: Shape) -> Tensors:
        """Return the arguments of `self.network`. One copy sets the type, layout and padding."""
        item_counts = [len(tensor) for tensor in features]
        batch = torch.empty(
            (sum(item_counts), features[0].shape[1], *shape),
            dtype=self.precision,
            device=self.device,
            memory_format=torch.channels_last,
        )
        if any(tensor.shape[2:] != shape for tensor in features):
            batch.zero_()
        for target, tensor in zip(batch.split(item_counts), features, strict=True):
            target[..., : tensor.shape[2], : tensor.shape[3]] = tensor
        if not self._is_masked:
            return (batch,)
        valid_mask = batch.new_zeros((len(batch), 1, *shape))
        for target, tensor in zip(valid_mask.split(item_counts), features, strict=True):
            height, width = align_shape(tensor.shape[2:], self.spec.alignment_px or (1, 1))
            target[..., :height, :width] = 1
        return batch, valid_mask


def _take_batch(pending: deque[tuple[int, Tensors]], batch_size: int) -> list[tuple[int, Tensors]]:
    """Remove up to `batch_size` items from the front of `pending`, splitting a larger request."""
    batch = []
    while pending and batch_size > 0:
        index, inputs = pending.popleft()
        if len(inputs[0]) > batch_size:
            pending.appendleft((index, tuple(tensor[batch_size:] for tensor in inputs)))
            inputs = tuple(tensor[:batch_size] for tensor in inputs)
        batch.append((index, inputs))
        batch_size -= len(inputs[0])
    return batch


def _split_into_powers_of_two(count: int) -> list[int]:
    return [1 << bit for bit in reversed(range(count.bit_length())) if count >> bit & 1]


def _concatenate(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors))


def _fuse_batch_norms(network: nn.Module) -> nn.Module:
    """Fold each batch norm of `network` into the convolution that is declared before it."""
    for parent in list(network.modules()):
        for (name, layer), (next_name, next_layer) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(next_layer, nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(layer, next_layer))
                setattr(parent, next_name, nn.Identity())
    return network
