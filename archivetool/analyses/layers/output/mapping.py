"""Apply a model to every tile of a cube, and store the resulting planes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from archivetool.analyses.layers.array_ops import (
    Array,
    convert_to_numpy,
    convert_type,
    get_namespace,
    move_to_device,
)
from archivetool.analyses.layers.learning.model import LayerModel
from archivetool.analyses.layers.learning.unmixing import UNKNOWN
from archivetool.analyses.layers.sheet.sampling import CubeSample
from archivetool.imaging.planes import Planes, get_slices, map_tiles, pad_region, split_into_tiles
from archivetool.interfaces import TILE_PX, Region, TiledRaster
from archivetool.progress import track_progress

CLASS_PLANE, CONFIDENCE_PLANE, FIRST_LAYER_PLANE = 0, 1, 2


class OutputMaps:
    """The uint8 output planes: class id, confidence, then an image and a mask for each layer."""

    def __init__(
        self,
        model: LayerModel,
        sample: CubeSample,
        external_probabilities: Iterable[tuple[Region, np.ndarray]] | None = None,
        device: Any = None,
    ) -> None:
        """Predict all tiles, on the torch `device` if there is one.

        `external_probabilities` replace the model's classification.
        """
        self._model, self._device = move_to_device(model, device), device
        self._sample, binned = sample, sample.binned
        self._planes = Planes(
            FIRST_LAYER_PLANE + 2 * len(model.layers),
            binned.height,
            binned.width,
            np.uint8,
            binned.scratch,
        )
        self._uses_model_classes, all_tiles = external_probabilities is None, sample.list_tiles()
        with track_progress("tiles mapped") as report_progress:
            for completed_count, _ in enumerate(map_tiles(self._predict_tile, all_tiles), 1):
                report_progress(completed_count, len(all_tiles))
        for block, probabilities in external_probabilities or ():
            self._set_classes(block, probabilities, sample.read(block)[1])

    @property
    def suffix(self) -> str:
        return "png" if self._planes.is_held else "tif"

    def get_raster(self, plane: int) -> np.ndarray | TiledRaster:
        planes = self._planes
        if planes.is_held:
            return planes.held[plane]
        return TiledRaster(
            planes.width,
            planes.height,
            lambda: (planes.read(tile, [plane])[0] for tile in self._list_tiles()),
        )

    def compute_histogram(self, plane: int) -> np.ndarray:
        """Return the fraction of the pixels of `plane` at each of the 256 values."""
        counts = sum(
            np.bincount(self._planes.read(tile, [plane]).ravel(), minlength=256)
            for tile in self._list_tiles()
        )
        return np.divide(counts, np.sum(counts))

    def read_points(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._planes.at(rows, columns)

    def render_class_colours(self, colours: np.ndarray, reduction: int) -> np.ndarray:
        return self._sample.render_reduced(
            lambda tile: colours[self._planes.read(tile, [CLASS_PLANE])[0]], reduction
        )

    def _list_tiles(self) -> list[Region]:
        return split_into_tiles(self._planes.height, self._planes.width, TILE_PX, TILE_PX)

    def _predict_tile(self, tile: Region) -> None:
        model = self._model
        wide, inner = pad_region(tile, model.margin_px, self._planes.height, self._planes.width)
        crop = (..., *get_slices(inner))
        spectra, valid_mask = self._sample.read(wide)
        spectra, valid_mask = move_to_device(spectra, self._device), valid_mask[crop]
        if unmixed := model.unmixer(spectra) if model.unmixer else None:
            images = convert_to_numpy(unmixed.render_images())[crop]
            masks = convert_to_numpy(unmixed.render_masks())[crop]
            masks[:, ~valid_mask] = UNKNOWN
            planes = [plane for pair in zip(images, masks, strict=True) for plane in pair]
            self._planes.write(tile, planes, FIRST_LAYER_PLANE)
        if self._uses_model_classes:
            self._set_classes(tile, model.predict_probabilities(spectra, unmixed)[crop], valid_mask)

    def _set_classes(self, region: Region, probabilities: Array, valid_mask: np.ndarray) -> None:
        xp = get_namespace(probabilities)
        if self._model.grounds:
            paper, mount = np.searchsorted(self._model.ids, self._model.grounds).tolist()
            is_mount = xp.asarray(self._sample.is_mount(region), device=probabilities.device)
            blank = probabilities[paper] + probabilities[mount]
            probabilities[paper], probabilities[mount] = blank * ~is_mount, blank * is_mount
        ids = self._model.ids[convert_to_numpy(probabilities.argmax(axis=0))]
        confidence = convert_type(255.49 * xp.amax(probabilities, axis=0).clip(0, 1), "uint8")
        self._planes.write(region, [ids * valid_mask, convert_to_numpy(confidence) * valid_mask])
