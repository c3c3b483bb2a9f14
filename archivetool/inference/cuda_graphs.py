"""Replay a network's kernels as one CUDA graph: launching them takes longer than running them."""

import logging
from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor, nn

from archivetool.inference.device import summarize_error

log = logging.getLogger(__name__)

EAGER_CALL_COUNT = 2
"""A shape is captured after this many calls, which also let cuDNN select its kernels."""
MAX_GRAPH_COUNT = 128
MAX_GRAPH_PIXELS = 4 << 20
"""The kernels of a larger batch take longer than their launches, so a graph gains nothing."""


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class GraphedNetwork:
    """Calls `network`, through a graph for each frequent input shape.

    The forward pass of `network` must not read a tensor's values on the host.
    """

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self._graphs: dict[torch.Size, _Graph] = {}
        self._call_counts: Counter[torch.Size] = Counter()
        self._max_graph_count = MAX_GRAPH_COUNT
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._capture_stream = torch.cuda.Stream()

    def __call__(self, *inputs: Tensor) -> Tensor:
        shape = inputs[0].shape
        if shape not in self._graphs:
            self._call_counts[shape] += 1
            if (
                self._call_counts[shape] <= EAGER_CALL_COUNT
                or len(self._graphs) >= self._max_graph_count
                or inputs[0][:, 0].numel() > MAX_GRAPH_PIXELS
            ):
                return self.network(*inputs)
            try:
                self._graphs[shape] = self._capture_graph([tensor.clone() for tensor in inputs])
            except RuntimeError as error:
                log.warning(
                    "CUDA graph capture failed (%s); continuing without graphs",
                    summarize_error(error),
                )
                self._max_graph_count = 0
                return self.network(*inputs)
        graph, static_inputs, output = self._graphs[shape]
        for static_input, tensor in zip(static_inputs, inputs, strict=True):
            static_input.copy_(tensor)
        graph.replay()
        return output.clone()  # the graphs share their memory, so the next replay overwrites it

    def _capture_graph(self, inputs: list[Tensor]) -> _Graph:
        # `torch.cuda.graph` would also empty the allocator's cache, which costs more than this.
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._capture_stream):
            graph.capture_begin(self._memory_pool, capture_error_mode="thread_local")
            try:
                output = self.network(*inputs)
            finally:
                graph.capture_end()
        return _Graph(graph, inputs, output)
