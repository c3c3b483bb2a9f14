"""Train a perceptron with one hidden layer, and run it from its four weight arrays."""

import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from archivetool.analyses.layers.array_ops import Array, get_namespace

CHUNK_PIXELS = 8192
"""The batch size that keeps the hidden layer in the CPU cache."""
REGRESSION_EPOCHS = 7
RIDGE = 1e-2


class Network(NamedTuple):
    hidden: Array
    hidden_bias: Array
    output: Array
    output_bias: Array

    def __call__(self, planes: Array) -> Array:
        """Return the outputs for `planes`. Features and outputs are on axis 0."""
        xp, inputs = get_namespace(planes), planes.reshape(len(planes), -1)
        pixel_count = inputs.shape[1]
        outputs = xp.empty((len(self.output), pixel_count), dtype=xp.float32, device=planes.device)
        step = CHUNK_PIXELS if xp is np else pixel_count
        for start in range(0, pixel_count, step):
            chunk = slice(start, start + step)
            outputs[:, chunk] = self.output @ self.activate_hidden(inputs[:, chunk])
        outputs += self.output_bias[:, None]
        return outputs.reshape(-1, *planes.shape[1:])

    def activate_hidden(self, inputs: Array) -> Array:
        hidden = self.hidden @ inputs
        hidden += self.hidden_bias[:, None]
        return get_namespace(hidden).clip(hidden, 0, None, out=hidden)


def apply_softmax(logits: Array, priors: Array | None = None) -> Array:
    """Return the probabilities over axis 0 of `logits`, which is overwritten."""
    xp = get_namespace(logits)
    if priors is not None:
        logits += xp.log(priors).reshape(-1, *[1] * (logits.ndim - 1))
    logits -= xp.amax(logits, axis=0)
    xp.exp(xp.clip(logits, -30, None, out=logits), out=logits)
    logits /= logits.sum(axis=0)
    return logits


def train_classification_network(
    samples: np.ndarray, classes: np.ndarray, penalty: float
) -> Network:
    """Return a network that outputs logits in ascending order of `classes`."""
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier((48,), alpha=penalty, solver="lbfgs", max_iter=120, random_state=0)
    network = _fit_network(model, samples, classes)
    if len(network.output) > 1:
        return network
    # scikit-learn gives two classes a single logit.
    output, bias = (np.concatenate([0 * array, array]) for array in network[2:])
    return network._replace(output=output, output_bias=bias)


def train_regression_network(samples: np.ndarray, targets: np.ndarray) -> Network:
    """Train the hidden layer briefly on shuffled `samples`, then solve for the output layer.

    The exact solution removes the noise of a high learning rate, and saves most of the epochs.
    """
    from sklearn.neural_network import MLPRegressor

    model = MLPRegressor(
        hidden_layer_sizes=(64,),
        learning_rate_init=0.03,
        batch_size=min(256, len(samples)),
        max_iter=REGRESSION_EPOCHS,
        shuffle=False,
        random_state=0,
    )
    network = _fit_network(model, samples, targets.astype(np.float32))
    hidden = np.vstack([network.activate_hidden(samples.T), np.ones(len(samples))])
    weights = np.linalg.solve(hidden @ hidden.T + RIDGE * np.eye(len(hidden)), hidden @ targets)
    weights = weights.astype(np.float32)
    return network._replace(output=np.ascontiguousarray(weights[:-1].T), output_bias=weights[-1])


def _fit_network(model: Any, samples: np.ndarray, targets: np.ndarray) -> Network:
    from sklearn.exceptions import ConvergenceWarning

    # NumPy's and SciPy's thread pools compete, which makes so small a fit three times slower.
    with warnings.catch_warnings(), _find_thread_pools().limit(limits=1):
        warnings.simplefilter("ignore", ConvergenceWarning)  # early stopping is intended
        model.fit(np.ascontiguousarray(samples, np.float32), targets)
    arrays = (model.coefs_[0].T, model.intercepts_[0], model.coefs_[1].T, model.intercepts_[1])
    return Network(*(np.ascontiguousarray(array, np.float32) for array in arrays))


@cache
def _find_thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
