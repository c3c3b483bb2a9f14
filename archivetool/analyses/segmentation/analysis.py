"""Builds the segmentation record, masks, crops and preview of an image, for either method."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from archivetool.analyses.segmentation.ink.segmenter import InkResult
from archivetool.analyses.segmentation.layout.shapes import Layout
from archivetool.analyses.segmentation.masks import Mask, rasterize_polygon_bands
from archivetool.analyses.segmentation.previews import read_crop, render_preview
from archivetool.imaging.resample import choose_reduction, rescale_points
from archivetool.interfaces import AnalysisResult, Image, Region
from archivetool.options import Options
from archivetool.records.base import Point
from archivetool.records.segmentation import Ornament, Page, Segmentation

OVERVIEW_PX = 900
MIN_SIDE_PX = 32
"""An image with a shorter side gets empty masks."""
PREVIEW = "segmentation.jpg"


class Method(Protocol):
    def detect_layout(self, overview: np.ndarray) -> Layout:
        """Return the pages and ornaments, in pixels of `overview`."""

    def segment_ink(
        self, image: Image, overview: np.ndarray, page_polygons: Sequence[np.ndarray]
    ) -> InkResult:
        """Return the full-size ink mask of `image`. `page_polygons` are in pixels of `overview`."""


def analyse(image: Image, method: Method, options: Options) -> AnalysisResult[Segmentation]:
    size, reduction = (image.width, image.height), choose_reduction(image, OVERVIEW_PX)
    image.read(Region(0, 0, 1, 1))  # Read at full resolution first, so that it is decoded once.
    overview = image.read(reduction=reduction)
    if min(size) < MIN_SIDE_PX:
        layout, ink = Layout([], []), InkResult(Mask(rasterize_polygon_bands([], *size), *size), [])
    else:
        layout = method.detect_layout(overview)
        ink = method.segment_ink(image, overview, layout.pages)

    def convert_to_full_size(polygon: np.ndarray) -> list[Point]:
        points = rescale_points(polygon, reduction).clip(0, np.array(size) - 1)
        return [(x, y) for x, y in points.round(1).tolist()]

    record = Segmentation(
        pages=[Page(polygon=convert_to_full_size(page)) for page in layout.pages],
        ornaments=[
            Ornament(
                type=ornament_type,
                polygon=convert_to_full_size(polygon),
                confidence=round(confidence, 3),
            )
            for ornament_type, polygon, confidence in layout.ornaments
        ],
        masks={"page": "page.png", "ornament": "ornament.png", "ink": "ink.png"},
        needs_review=[*layout.review_notes, *ink.review_notes],
    )
    masks = {
        "page": Mask(
            rasterize_polygon_bands([shape.polygon for shape in record.pages], *size), *size
        ),
        "ornament": Mask(
            rasterize_polygon_bands([shape.polygon for shape in record.ornaments], *size), *size
        ),
        "ink": ink.mask,
    }
    result = AnalysisResult(record)
    for name in record.masks:
        record.masks[name] = f"{name}.{masks[name].extension}"
        result.images[record.masks[name]] = masks[name].to_raster()
    if options.crops:
        for number, ornament in enumerate(record.ornaments, 1):
            ornament.crop = f"ornament-{number:03}.png"
            result.images[ornament.crop] = read_crop(image, ornament.polygon)
    if options.previews:
        record.preview = PREVIEW
        result.images[PREVIEW] = render_preview(
            overview, layout, masks["ink"].downsample(reduction)
        )
    return result
