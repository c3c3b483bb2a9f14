"""The torch path, which `--device cuda` selects, gives the results of the NumPy path."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from archivetool.analyses.layers.analysis import LayerSeparator
from archivetool.analyses.layers.array_ops import move_to_device
from archivetool.analyses.layers.capture.binning import BinnedCube
from archivetool.analyses.layers.capture.preparation import prepare_cube
from archivetool.analyses.layers.cube import LayerInputs
from archivetool.analyses.layers.learning.classifier import Classifier
from archivetool.analyses.layers.learning.features import SheetFeatures
from archivetool.analyses.layers.learning.model import fit_unsupervised_model
from archivetool.analyses.layers.learning.network import Network
from archivetool.analyses.layers.sheet.sampling import CubeSample
from archivetool.errors import UsageError
from archivetool.simulation.cubes.labelling import sample_random_labels
from archivetool.sources.cubes import open_cube
from tests.layers.cube_factories import get_drawing, run_layers, write_capture

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.mark.parametrize(
    ("method", "has_labels"), [("sheet", True), ("sheet", False), ("regions", True)]
)
def test_torch_matches_numpy(tmp_path, method, has_labels):
    header = write_capture(tmp_path, bands=8)
    labels = sample_random_labels(get_drawing().truth, np.random.default_rng(0), 20)
    inputs = LayerInputs(labels=labels if has_labels else None)
    expected, actual = (
        LayerSeparator(method, previews=False, device=device)
        .separate(open_cube(header), inputs)
        .result.images
        for device in (None, DEVICE)
    )
    assert expected.keys() == actual.keys()
    for name in (name for name in expected if name.endswith(".png")):
        assert (expected[name] == actual[name]).mean() > 0.998, name


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_rejected(tmp_path):
    with pytest.raises(UsageError, match="--device cuda"):
        run_layers(write_capture(tmp_path, bands=8), tmp_path / "out", device="cuda")


@pytest.mark.parametrize("is_sheet", [True, False])
def test_prediction_stays_on_its_device(tmp_path, is_sheet):
    """Like a GPU, torch's `meta` device rejects operations that mix in host arrays."""
    capture, inputs = open_cube(write_capture(tmp_path, bands=8)), LayerInputs()
    model = fit_unsupervised_model(
        CubeSample(BinnedCube(prepare_cube(capture, inputs).cube), is_sheet)
    )
    if is_sheet:
        features = SheetFeatures(np.ones((2, 8), np.float32))
        network = Network(np.ones((4, 8)), np.ones(4), np.ones((3, 4)), np.ones(3))
        classifier = Classifier(features, network, np.arange(3), 0, np.ones(3))
    models = [model, replace(model, classifier=classifier)] if is_sheet else [model]
    spectra = torch.empty((8, 9, 11), device="meta")
    for model in (move_to_device(model, spectra.device) for model in models):
        unmixed = model.unmixer(spectra) if is_sheet else None
        outputs = [model.predict_probabilities(spectra, unmixed)]
        outputs += [unmixed.render_images(), unmixed.render_masks()] if unmixed else []
        assert all(output.is_meta and output.shape[1:] == (9, 11) for output in outputs)
