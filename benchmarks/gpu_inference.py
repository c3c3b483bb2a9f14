"""Time the chain-line network on a GPU: eager, as a CUDA graph, and under `torch.compile`.

python benchmarks/gpu_inference.py

With torchvision installed, it also times decoding a 12 MP JPEG on the GPU and on one core.
"""

import json
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import torch

from archivetool.analyses.chain_lines.network import ChainLineNetwork
from archivetool.inference.cuda_graphs import GraphedNetwork
from archivetool.inference.model import DeviceModel, ModelSpec

SAMPLE_IMAGE = Path(__file__).parents[1] / "sample_data" / "sheets" / "letter-1.jpg"
VIEW_SHAPE = (1024, 768)
REPEAT_COUNT = 30


def measure_milliseconds(function, repeat_count=REPEAT_COUNT):
    durations = []
    for _ in range(repeat_count):
        started = time.perf_counter()
        function()
        torch.cuda.synchronize()
        durations.append(1000 * (time.perf_counter() - started))
    return round(float(np.median(durations)), 2)


def prepare_forward_passes():
    """Return a function for each variant and batch size, and the time of its first call."""
    model = DeviceModel(ModelSpec(ChainLineNetwork()), torch.device("cuda:0"))
    plane_count = next(model.network.parameters()).shape[1]
    variants = {
        "eager": model.network,
        "CUDA graph": GraphedNetwork(model.network),
        "torch.compile": torch.compile(model.network, dynamic=False),
    }
    functions = {}
    for batch_size in (1, 4):
        batch = torch.randn(batch_size, plane_count, *VIEW_SHAPE, device=model.device)
        batch = batch.to(model.precision, memory_format=torch.channels_last)
        for name, network in variants.items():
            function = partial(network, batch)
            functions[f"{name}, batch of {batch_size}"] = (
                function,
                measure_milliseconds(function, 1),
            )
    return functions


def prepare_jpeg_decoders(path):
    from torchvision.io import decode_jpeg

    image = np.tile(cv2.imread(str(path)), (8, 8, 1))[:4000, :3000]
    content = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
    decoders = {
        "JPEG on one core": lambda: cv2.imdecode(content, cv2.IMREAD_COLOR),
        "JPEG on the GPU": lambda: decode_jpeg(torch.from_numpy(content), device="cuda"),
    }
    return {name: (decode, measure_milliseconds(decode, 1)) for name, decode in decoders.items()}


def print_timings(functions):
    for name, (function, first_call_ms) in functions.items():
        timings = {"median_ms": measure_milliseconds(function), "first_call_ms": first_call_ms}
        print(json.dumps({"variant": name, **timings}), flush=True)


if __name__ == "__main__":
    with torch.inference_mode():
        print_timings(prepare_forward_passes())
        if find_spec("torchvision"):
            print_timings(prepare_jpeg_decoders(SAMPLE_IMAGE))
