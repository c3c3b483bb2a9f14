"""Compute extended multi-attribute profiles from one max-tree and one min-tree."""

from collections.abc import Iterator, Sequence

import higra as hg
import numpy as np

from archivetool.analyses.layers.cube import Cube, DerivedCube
from archivetool.errors import TooLargeError, UsageError
from archivetool.imaging.planes import Planes, split_into_tiles
from archivetool.interfaces import Region

MAX_PIXELS = 16_000_000
"""A tree spans its whole component, and takes about 250 bytes a pixel to build."""
QUANTIZATION_LEVELS = 1000
THRESHOLDS = {
    "area": 50.0 * np.arange(1, 21),
    "deviation": 0.025 * np.arange(1, 5),  # times the component's mean
    "moment": np.array([0.2, 0.3, 0.4, 0.5]),
}
BLOCK_VALUES = 16_000_000


def check_emap(cube: Cube, attributes: Sequence[str]) -> None:
    if unknown := [name for name in attributes if name not in THRESHOLDS]:
        raise UsageError(f"--attributes {unknown[0]}: the attributes are {', '.join(THRESHOLDS)}")
    if cube.height * cube.width > MAX_PIXELS:
        raise TooLargeError(
            f"{cube.width} x {cube.height} px exceeds the limit of {MAX_PIXELS // 10**6} "
            "megapixels for EMAP; use the default method, or --features HSI-h"
        )


class EmapCube(DerivedCube):
    def __init__(self, cube: Cube, attributes: Sequence[str]) -> None:
        check_emap(cube, attributes)
        super().__init__(cube)
        components = Planes(cube.bands, self.height, self.width, np.float32, self.scratch)
        for block in cube.list_blocks():
            components.write(block, cube.read(block))
        length = 1 + 2 * sum(len(THRESHOLDS[name]) for name in attributes)
        self.bands = cube.bands * length
        self._planes = Planes(self.bands, self.height, self.width, np.uint16, self.scratch)
        for index in range(cube.bands):
            component = components.read(components.whole, [index])[0]
            levels = np.rint(
                (component - component.min()) * (QUANTIZATION_LEVELS / (np.ptp(component) or 1))
            )
            for offset, plane in enumerate(
                compute_attribute_profile(levels.astype(np.uint16), attributes)
            ):
                self._planes.write(components.whole, [plane], index * length + offset)

    def list_blocks(self) -> list[Region]:
        return split_into_tiles(
            self.height, self.width, BLOCK_VALUES // (self.bands * self.width) + 1, self.width
        )

    def read(self, region: Region) -> np.ndarray:
        return self._planes.read(region, dtype=np.float32)


def compute_attribute_profile(image: np.ndarray, attributes: Sequence[str]) -> Iterator[np.ndarray]:
    """Yield `image`, then its thinnings and thickenings by `attributes` (equation 3)."""
    yield image
    graph = hg.get_4_adjacency_implicit_graph(image.shape)
    for build in (hg.component_tree_max_tree, hg.component_tree_min_tree):
        tree, levels = build(graph, image)
        pixels, parents = tree.num_leaves(), tree.parents()
        # Filter only the inner nodes of the tree: excluding the leaves is many times faster.
        pixel_components, component_parents = parents[:pixels] - pixels, parents[pixels:] - pixels
        for attribute in attributes:
            values = _compute_attribute(tree, image, attribute)[pixels:]
            for threshold in THRESHOLDS[attribute]:
                ancestors = np.where(
                    values >= threshold, np.arange(len(component_parents)), component_parents
                )
                while not np.array_equal(next_ancestors := ancestors[ancestors], ancestors):
                    ancestors = next_ancestors
                yield levels[pixels:][ancestors][pixel_components].reshape(image.shape)


def _compute_attribute(tree: hg.Tree, image: np.ndarray, name: str) -> np.ndarray:
    if name == "area":
        return hg.attribute_area(tree)
    if name == "moment":
        return hg.attribute_moment_of_inertia(tree)
    variance = hg.attribute_gaussian_region_weights_model(tree, image.astype(float))[1]
    return np.sqrt(variance.clip(0)) / (image.mean() or 1)
