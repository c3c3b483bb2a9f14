import numpy as np
import pytest
from PIL import Image

import archivetool


@pytest.fixture
def detect_sidecar(tmp_path):
    """Return a function that saves pixels with an optional tag and runs `detect` on them."""

    def detect(pixels, tag_dpi=None, **options):
        path = tmp_path / f"sheet-{len(list(tmp_path.glob('*.tif')))}.tif"
        tags = {"dpi": (tag_dpi, tag_dpi)} if tag_dpi else {}
        Image.fromarray(np.ascontiguousarray(pixels)).save(path, **tags)
        return archivetool.detect(path, out=tmp_path / "results", only="chain-lines", **options)

    return detect
