import numpy as np
import pytest

from archivetool.analyses.chain_lines.classification import LINE_MODEL, SET_MODEL, Classifier
from archivetool.errors import UsageError
from archivetool.inference.weights import read_weights
from archivetool.options import Options
from archivetool.training.chain_lines.classifier import Example, fit_classifier, label_page


def simulate_examples(count):
    """Return examples whose log odds are 2 * value - 1."""
    rng = np.random.default_rng(0)
    return [
        Example(index, model, {"value": value}, rng.logistic() < 2 * value - 1)
        for model in (SET_MODEL, LINE_MODEL)
        for index, value in enumerate(rng.normal(0, 1.5, count))
    ]


def test_fitted_classifier_gives_calibrated_probabilities(tmp_path):
    metadata = fit_classifier(simulate_examples(3000), path := tmp_path / "classifier.safetensors")
    classifier = Classifier(read_weights(path))
    probabilities = classifier.predict_probability(
        LINE_MODEL, {"value": np.array([-0.5, 0.5, 1.5])}
    )
    assert probabilities == pytest.approx([0.12, 0.5, 0.88], abs=0.03)
    assert float(metadata["set_calibration_error"]) < 0.03
    with pytest.raises(UsageError, match="fitted to other features"):
        classifier.predict_probability(SET_MODEL, {"other": 1})


def test_too_few_examples_are_rejected(tmp_path):
    with pytest.raises(UsageError, match="raise --pages"):
        fit_classifier(simulate_examples(6), tmp_path / "classifier.safetensors")


def test_simulated_pages_give_labelled_sets_and_lines():
    examples = [example for index in range(8) for example in label_page(index, 0, None, Options())]
    assert {example.model for example in examples if example.is_positive} == {SET_MODEL, LINE_MODEL}
    assert np.isfinite([value for example in examples for value in example.features.values()]).all()
