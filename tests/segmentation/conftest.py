from contextlib import closing

import pytest

from archivetool.analyses import segmentation
from archivetool.options import Options
from archivetool.sources.images import open_image
from tests.segmentation.pages import save_image


@pytest.fixture(scope="session")
def segment(tmp_path_factory):
    """Return a function that analyses an array or a file, and loads each method once."""
    directory, segmenters = tmp_path_factory.mktemp("pages"), {}

    def run_segmentation(source, **options):
        options = Options(**options)
        if options not in segmenters:
            segmenters[options] = segmentation.load(options)
        path = save_image(directory / "page.png", source) if hasattr(source, "shape") else source
        with closing(open_image(path)) as image:
            return segmenters[options](image)

    return run_segmentation
