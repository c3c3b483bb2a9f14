"""Batching, padding and out-of-memory handling of a model on a device."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from archivetool.inference.device import CPU
from archivetool.inference.model import DeviceModel, InferenceError, ModelSpec
from archivetool.inference.predictor import Predictor
from archivetool.options import Options
from tests.inference.toy_networks import (
    DoublingNetwork,
    build_local_network,
    scale_pixels,
    summarize_output,
)


def test_batches_are_halved_until_they_fit():
    predictor = Predictor(DoublingNetwork(max_batch_size=3), Options(device="cpu", batch_size=16))
    inputs = np.arange(13, dtype=np.float32).reshape(13, 1, 1, 1)
    outputs = predictor(inputs)
    assert outputs[:, :1].tolist() == (2 * inputs).tolist()
    assert outputs[:, 1].ravel().tolist() == [3] * 12 + [1]


def test_out_of_memory_at_batch_size_one_is_a_retryable_error():
    predictor = Predictor(DoublingNetwork(max_batch_size=0), Options(device="cpu", batch_size=4))
    with pytest.raises(InferenceError, match="out of memory at a batch size of 1") as raised:
        predictor(np.ones((4, 1, 2, 2), np.float32))
    assert raised.value.code == "unavailable"


def test_preprocess_and_postprocess_receive_every_input():
    options = Options(device="cpu", batch_size=2)
    predictor = Predictor(DoublingNetwork(), options, scale_pixels, summarize_output)
    pixels = np.arange(3 * 4 * 5, dtype=np.uint8).reshape(3, 4, 5)[:, ::-1]
    gains = np.float32([1, 2, 4])
    masks, sums = predictor(pixels, gains)
    assert (masks == (2 * pixels * gains[:, None, None] > 100)).all()
    assert sums.tolist() == (2 * pixels.sum((1, 2))).tolist()


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*map(st.integers, (1, 1, 1), (3, 300, 70))), min_size=1, max_size=4))
def test_a_padded_batch_equals_its_requests_run_alone(shapes):
    shared, single = (
        DeviceModel(ModelSpec(build_local_network(), None, None, (4, 4), size), CPU, size > 1)
        for size in (5, 1)
    )
    requests = [(torch.randn(count, 1, height, width),) for count, height, width in shapes]
    for request, (output,) in zip(requests, shared.run_requests(requests), strict=True):
        assert output.shape[2:] == tuple(-(-side // 2) for side in request[0].shape[2:])
        torch.testing.assert_close(output, single.run_requests([request])[0][0])


def test_requests_of_similar_shapes_share_a_forward_pass():
    spec = ModelSpec(DoublingNetwork(), alignment_px=(1, 1), batch_size=8)
    requests = [(torch.ones(1, 1, *shape),) for shape in ((20, 200), (256, 31), (257, 31))]
    outputs = DeviceModel(spec, CPU, is_shared=True).run_requests(requests)
    assert [int(output[0, 1, 0, 0]) for (output,) in outputs] == [2, 2, 1]


def test_a_float16_overflow_is_an_error_instead_of_a_result(monkeypatch):
    monkeypatch.setattr("archivetool.inference.model.select_precision", lambda _: torch.float16)
    predictor = Predictor(DoublingNetwork(), Options(device="cpu"))
    with pytest.raises(InferenceError, match="overflows float16"):
        predictor(np.full((1, 1, 2, 2), 4e4, np.float32))
    assert predictor(np.full((1, 1, 2, 2), 3e4, np.float32))[0, 0, 0, 0] == 6e4
