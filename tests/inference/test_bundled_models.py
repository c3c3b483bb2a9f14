"""Every model of the default analyses must run in a GPU's inference process. No GPU is needed."""

import pickle
from pathlib import Path

import pytest
import torch

import archivetool
from archivetool.inference import model, predictor
from archivetool.inference.device import CPU
from archivetool.inference.model import DeviceModel

SAMPLE_IMAGE = Path(__file__).parents[2] / "sample_data" / "sheets" / "letter-1.jpg"


@pytest.fixture(scope="module")
def recorded_calls(tmp_path_factory):
    """Return each model's pickled specification, with its first request and that one's outputs."""
    calls = {}

    class RecordingModel(DeviceModel):
        def __init__(self, spec, device):
            self.pickled_spec = pickle.dumps(spec)
            super().__init__(spec, device)

        def run_requests(self, requests):
            outputs = super().run_requests(requests)
            first_items = [
                tuple(tensor[:1].clone() for tensor in side[0]) for side in (requests, outputs)
            ]
            calls.setdefault(self.pickled_spec, first_items)
            return outputs

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARCHIVETOOL_PRECISION", "float32")
        patch.setattr(predictor, "DeviceModel", RecordingModel)
        # No other test uses this batch size, so these models are not in the process's cache.
        output_directory = tmp_path_factory.mktemp("results")
        archivetool.detect(SAMPLE_IMAGE, output_directory, device="cpu", batch_size=7)
    assert len(calls) >= 4
    return calls


def test_padding_changes_no_models_output(recorded_calls):
    for pickled_spec, (inputs, expected) in recorded_calls.items():
        spec = pickle.loads(pickled_spec)
        (actual,) = DeviceModel(spec, CPU, is_shared=True).run_requests([inputs])
        for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
            assert actual_tensor.shape == expected_tensor.shape
            is_close = torch.isclose(actual_tensor.float(), expected_tensor.float(), atol=1e-3)
            assert is_close.float().mean() > 0.999, type(spec.network).__name__


def test_no_model_reads_values_on_the_host_or_mixes_devices_or_types(recorded_calls, monkeypatch):
    """Tensors on the meta device have no values, and reject operands that are on the CPU."""
    monkeypatch.setattr(model, "select_precision", lambda _: torch.float16)
    monkeypatch.setattr(DeviceModel, "_check_for_overflow", lambda _: None)
    for pickled_spec, (inputs, expected) in recorded_calls.items():
        meta_model = DeviceModel(pickle.loads(pickled_spec), torch.device("meta"), is_shared=True)
        for actual in meta_model.run_requests([inputs] * 3):
            assert [(tensor.shape, tensor.dtype) for tensor in actual] == [
                (tensor.shape, tensor.dtype) for tensor in expected
            ]
