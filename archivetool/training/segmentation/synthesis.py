"""Write a DCGAN's pages, with the masks that the unsupervised method gives them."""

from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from archivetool.analyses import segmentation
from archivetool.inference.weights import read_weights
from archivetool.options import Options
from archivetool.progress import track_progress
from archivetool.sources.images import open_image
from archivetool.storage.image_encoding import write_image
from archivetool.training.segmentation.dcgan import generate_image, load_generator

PAGE_CELLS = (8, 6)
WHOLE_PAGE_SIZE = (192, 256)
"""The width and height that restore a page that was resized to a square for training."""


def write_pages(output_directory: Path, weights: Path, count: int, seed: int = 0) -> list[Path]:
    """Write `count` pages and masks to `images/`, `page/`, `ornament/` and `ink/` in
    `output_directory`, and return the image paths."""
    generator_weights = read_weights(weights)
    generator = load_generator(generator_weights)
    analyse = segmentation.load(Options(method=(segmentation.UNSUPERVISED,), previews=False))
    paths = [output_directory / "images" / f"page-{seed}-{index:04}.png" for index in range(count)]
    with track_progress("pages") as report:
        for index, path in enumerate(paths):
            rng = np.random.default_rng([seed, index])
            if generator_weights.metadata["view"] == "page":
                page = cv2.resize(generate_image(rng, generator, (1, 1)), WHOLE_PAGE_SIZE)
            else:
                page = generate_image(rng, generator, PAGE_CELLS)
            _write_image_file(page, path)
            with closing(open_image(path)) as image:
                result = analyse(image)
            for name, key in result.record.masks.items():
                _write_image_file(
                    np.asarray(result.images[key]), output_directory / name / path.name
                )
            report(index + 1, count)
    return paths


def _write_image_file(image: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_image(image, path)
