"""CUDA graphs and real GPU faults. These tests are skipped without a GPU."""

import secrets

import numpy as np
import pytest
import torch

from archivetool.inference.client import InferenceClient
from archivetool.inference.device import CPU
from archivetool.inference.model import DeviceModel, InferenceError, ModelSpec
from archivetool.inference.session import SESSION_VARIABLE
from tests.inference.toy_networks import build_local_network, look_up_indices, select_first_input

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = torch.device("cuda:0")


def create_model(device, is_shared):
    return DeviceModel(ModelSpec(build_local_network(), alignment_px=(4, 4)), device, is_shared)


def test_replayed_graphs_equal_the_cpu_for_changing_shapes():
    gpu_model, cpu_model = create_model(GPU, True), create_model(CPU, False)
    rng = np.random.default_rng(0)
    for _ in range(30):
        requests = [(torch.randn(1, 1, *rng.integers(200, 300, 2)),) for _ in range(3)]
        for request, (output,) in zip(requests, gpu_model.run_requests(requests), strict=True):
            (expected,) = cpu_model.run_requests([request])[0]
            torch.testing.assert_close(output.cpu(), expected, atol=1e-4, rtol=0)


def test_batches_are_halved_under_a_real_memory_limit():
    model = create_model(GPU, True)
    torch.cuda.empty_cache()
    limit_bytes = torch.cuda.memory_reserved() + (400 << 20)
    torch.cuda.set_per_process_memory_fraction(limit_bytes / torch.cuda.mem_get_info()[1])
    try:
        ((output,),) = model.run_requests([(torch.ones(16, 1, 1536, 1536),)])
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert len(output) == 16 and model.batch_size < 16


def test_a_device_side_assertion_fails_only_its_request(monkeypatch):
    monkeypatch.setenv(SESSION_VARIABLE, secret := secrets.token_hex())
    client = InferenceClient(secret, GPU)
    spec = ModelSpec(build_local_network(), select_first_input, look_up_indices)

    def run_with_index(index):
        return client.run_model(spec, "toy", [np.ones((1, 1, 8, 8), np.float32), np.array([index])])

    expected = run_with_index(0)
    with pytest.raises(InferenceError, match="died"):
        run_with_index(5)
    assert np.array_equal(run_with_index(0), expected)
    client.disconnect()
