"""Run the watermark network on a view."""

import numpy as np
from torch import Tensor

from archivetool.analyses.watermarks import MODEL
from archivetool.analyses.watermarks.features import compute_features
from archivetool.analyses.watermarks.network import STRIDE_PX, WatermarkNetwork
from archivetool.analyses.watermarks.views import WireView
from archivetool.inference.predictor import Predictor, load_weights
from archivetool.inference.weights import select_weights
from archivetool.options import Options


def _encode_probabilities(logits: Tensor, _pixels: Tensor) -> Tensor:
    return (logits.sigmoid() * 255).round().byte()


class WirePredictor:
    def __init__(self, options: Options) -> None:
        network = load_weights(WatermarkNetwork(), select_weights(MODEL, options.weights))
        self._predictor = Predictor(
            network, options, compute_features, _encode_probabilities, (STRIDE_PX, STRIDE_PX)
        )

    def predict_planes(self, wire_view: WireView) -> np.ndarray:
        """Return the network's two probability planes, as 8-bit images of the view's size."""
        height, width = wire_view.view.pixels.shape
        return self._predictor(wire_view.get_network_input()[None])[0, :, :height, :width]
