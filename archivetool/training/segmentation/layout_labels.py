"""Reads and validates the JSON file that holds an image's page and ornament polygons."""

from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, ValidationError

from archivetool.analyses.segmentation.layout.networks import compute_ornament_scale
from archivetool.errors import UsageError
from archivetool.imaging.resample import rescale_points
from archivetool.records.base import Point
from archivetool.simulation.pages.labelled_page import LabelledPage, OrnamentLabel
from archivetool.training.labels import LabelPair, read_rgb

Polygon = Annotated[list[Point], Field(min_length=3)]
MAX_OVERHANG = 0.1
"""How far a polygon may extend past the image, as a fraction of the image's size."""


class _Shape(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)
    polygon: Polygon


class _Region(BaseModel):
    type: str | None = None
    polygon: list[Point] = []


class _Ornament(_Shape):
    type: Literal["initial", "graphic"]


def _build_aliases(key: str) -> AliasChoices:
    """Accept `key` at the top level, or under `segmentation` as in a sidecar."""
    return AliasChoices(key, AliasPath("segmentation", key))


class LayoutLabels(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)
    size: tuple[int, int] | None = None
    page: Polygon | None = None
    pages: list[_Shape] | None = Field(None, validation_alias=_build_aliases("pages"))
    ornaments: list[_Ornament] | None = Field(None, validation_alias=_build_aliases("ornaments"))
    text_regions: list[_Region] | None = None
    other_regions: list[_Region] | None = None

    @property
    def page_polygons(self) -> list[list[Point]]:
        return [self.page] if self.page else [shape.polygon for shape in self.pages or []]


def parse_layout(path: Path) -> LayoutLabels:
    """Parse the label file at `path`, or raise `UsageError` naming the first invalid field."""
    try:
        return LayoutLabels.model_validate_json(path.read_text("utf-8-sig", "replace"))
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "the file"
        raise UsageError(f"{location}: {first_error['msg']}") from error


def read_layout(pair: LabelPair) -> LabelledPage:
    """Read and validate the image and the labels of `pair`."""
    return build_labelled_page(read_rgb(pair.image), parse_layout(pair.label))


def build_labelled_page(rgb: np.ndarray, labels: LayoutLabels) -> LabelledPage:
    """Validate `labels` against `rgb`, and resize both to the ornament network's scale."""
    size = np.array(rgb.shape[1::-1])
    _validate_labels(labels, size)
    scale = compute_ornament_scale(size)

    def rescale(polygon: list[Point]) -> np.ndarray:
        return rescale_points(np.array(polygon), scale)

    def select_regions(region_type: str) -> list[np.ndarray]:
        regions = labels.other_regions or []
        return [rescale(region.polygon) for region in regions if region.type == region_type]

    ornaments = [OrnamentLabel(item.type, rescale(item.polygon)) for item in labels.ornaments or []]
    return LabelledPage(
        cv2.resize(rgb, None, None, scale, scale, cv2.INTER_AREA),
        pages=[rescale(polygon) for polygon in labels.page_polygons] or None,
        ornaments=None if labels.ornaments is None else ornaments,
        text_regions=[rescale(item.polygon) for item in labels.text_regions or [] if item.polygon],
        stamps=select_regions("StampZone"),
        ignored_regions=select_regions("Advertisement"),
    )


def _validate_labels(labels: LayoutLabels, size: np.ndarray) -> None:
    if labels.size and labels.size != tuple(size):
        raise UsageError(
            "labelled at {} x {} px, but the image is {} x {}".format(*labels.size, *size)
        )
    if not labels.page_polygons and labels.ornaments is None:
        raise UsageError("has neither pages nor ornaments; see docs/segmentation.md for the format")
    ornament_polygons = [ornament.polygon for ornament in labels.ornaments or []]
    for polygon in map(np.array, [*labels.page_polygons, *ornament_polygons]):
        if (np.abs(polygon / size - 0.5) > 0.5 + MAX_OVERHANG).any():
            raise UsageError("a polygon lies outside the image of {} x {} px".format(*size))
        if polygon.max() <= 1:
            raise UsageError("a polygon's coordinates are all at most 1; give them in pixels")
