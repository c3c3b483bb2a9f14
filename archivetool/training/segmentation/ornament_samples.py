"""Samples of the ornament network: crops of labelled pages, simulated mounts, and negatives."""

from collections.abc import Sequence

import cv2
import numpy as np

from archivetool.analyses.segmentation.layout.networks import ORNAMENT_CELL_PX
from archivetool.simulation.pages import copy_paste
from archivetool.simulation.pages.copy_paste import PatchLibrary, TrainingCrop
from archivetool.simulation.pages.labelled_page import (
    LabelledPage,
    OrnamentLabel,
    apply_shading,
    compute_coverage,
    estimate_paper_colour,
    resize_image,
)
from archivetool.simulation.pages.photographs import mount_photographs, sample_card_colour
from archivetool.simulation.pages.plain_sheets import render_backlit_crop, render_handwriting_crop
from archivetool.simulation.random_fields import choose_item, generate_grain, sample_log_uniform
from archivetool.training.segmentation.layout_data import LayoutData

SAMPLE_SIDE_PX = 480
SAMPLE_SHAPE = (SAMPLE_SIDE_PX, SAMPLE_SIDE_PX)
MAX_ORNAMENT_COUNT = 24
CENTRED_FRACTION = 0.4
"""The fraction of crops that are placed on an ornament; the others are placed uniformly."""
UNMODIFIED_FRACTION = 0.15
ROTATED_FRACTION = 0.06
PASTE_OPERATIONS = (
    (copy_paste.swap_initial, 0.25),
    (copy_paste.add_border, 0.07),
    (copy_paste.add_graphic, 0.42),
    *[(copy_paste.add_initial, 0.4)] * 4,
    (copy_paste.add_distractor, 0.45),
    (copy_paste.add_stamp, 0.25),
    (copy_paste.add_dirt, 0.2),
)
"""Each operation with the probability that it is tried on a crop of a page."""


class OrnamentSampler:
    """Generates an image, its ornament and ignore planes, and its boxes as x0, y0, x1, y1, class.

    The class is 1 for a graphic. Unused rows of the boxes are zero.
    """

    def __init__(self, data: LayoutData) -> None:
        self._data = data
        self._pages = [page for page in data.pages if page.ornaments is not None]
        self._library = PatchLibrary.extract(self._pages, data.photographs)
        self._writing = [
            *data.handwriting,
            *(page.rgb for page in data.other_pages if not page.ornaments),
        ]
        weights = {
            self._crop_book_page: 0.54,
            self._crop_newspaper: 0.1 * bool(data.newspapers),
            self._crop_other_page: 0.04 * bool(data.other_pages),
            self._simulate_mount: 0.17 if data.photographs else 0.03,
            self._crop_handwriting: 0.1 * bool(self._writing),
            self._simulate_backlit_sheet: 0.05,
        }
        self._sources = list(weights)
        self._probabilities = np.array(list(weights.values())) / sum(weights.values())

    def __call__(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        crop = self._sources[rng.choice(len(self._sources), p=self._probabilities)](rng)
        visible = [
            label
            for label in crop.ornaments
            if np.ptp(label.polygon.clip(0, SAMPLE_SIDE_PX), axis=0).min() > 0
        ]
        polygons = [label.polygon for label in visible]
        boxes = np.zeros((MAX_ORNAMENT_COUNT, 5), np.float32)
        for box, (ornament_type, polygon) in zip(boxes, visible, strict=False):
            box[:] = (
                *polygon.min(axis=0) + 0.5,
                *polygon.max(axis=0) + 0.5,
                ornament_type == "graphic",
            )
        groups = polygons[:MAX_ORNAMENT_COUNT], polygons[MAX_ORNAMENT_COUNT:] + crop.ignored_regions
        planes = np.stack(
            [compute_coverage(SAMPLE_SHAPE, group, ORNAMENT_CELL_PX) for group in groups]
        )
        return np.ascontiguousarray(crop.rgb), planes, boxes

    def _crop_book_page(self, rng: np.random.Generator) -> TrainingCrop:
        crop = _crop_page(rng, self._pages)
        if rng.random() >= UNMODIFIED_FRACTION:
            for paste, probability in PASTE_OPERATIONS:
                if rng.random() < probability:
                    paste(rng, crop, self._library)
        if not crop.ornaments and not crop.ignored_regions and rng.random() < 0.3:
            crop.rgb = np.rot90(crop.rgb, rng.integers(4))  # The books have no rotated text.
        return crop

    def _crop_newspaper(self, rng: np.random.Generator) -> TrainingCrop:
        return _crop_page(rng, self._data.newspapers, max_scale=1.6)

    def _crop_other_page(self, rng: np.random.Generator) -> TrainingCrop:
        crop = _crop_page(rng, self._data.other_pages)
        if rng.random() < 0.4:
            copy_paste.add_graphic(rng, crop, self._library)
        return crop

    def _simulate_mount(self, rng: np.random.Generator) -> TrainingCrop:
        width, height = (SAMPLE_SIDE_PX * rng.uniform(0.8, 1.45, 2)).astype(int)
        card = np.full((height, width, 3), sample_card_colour(rng), np.uint8)
        outlines = mount_photographs(rng, card, self._data.photographs)
        labels = [OrnamentLabel("graphic", outline) for outline in outlines]
        crop = _crop_page(rng, [LabelledPage(card, ornaments=labels)], min_scale=0.8)
        grain = generate_grain(rng, SAMPLE_SHAPE, 0.3) * sample_log_uniform(rng, 0.002, 0.03)
        apply_shading(crop.rgb, 1 + grain)
        if rng.random() < 0.2:
            copy_paste.add_stamp(rng, crop, self._library)
        return crop

    def _crop_handwriting(self, rng: np.random.Generator) -> TrainingCrop:
        rgb = render_handwriting_crop(rng, choose_item(rng, self._writing), SAMPLE_SIDE_PX)
        crop = TrainingCrop(rgb, estimate_paper_colour(rgb))
        for paste in (copy_paste.add_dirt, copy_paste.add_stamp):
            if rng.random() < 0.25:
                paste(rng, crop, self._library)
        return crop

    def _simulate_backlit_sheet(self, rng: np.random.Generator) -> TrainingCrop:
        rgb = resize_image(render_backlit_crop(rng), SAMPLE_SHAPE)
        return TrainingCrop(rgb, estimate_paper_colour(rgb))


def _crop_page(
    rng: np.random.Generator,
    pages: Sequence[LabelledPage],
    min_scale: float = 0.58,
    max_scale: float = 1.2,
) -> TrainingCrop:
    """Return a randomly scaled and rotated crop of one of `pages`."""
    with_ornaments = [page for page in pages if page.ornaments]
    is_centred = with_ornaments and rng.random() < CENTRED_FRACTION
    page = choose_item(rng, with_ornaments if is_centred else pages)
    ornaments, size = page.ornaments or [], np.array(page.rgb.shape[1::-1])
    scale = sample_log_uniform(rng, min_scale, max_scale)
    radius = SAMPLE_SIDE_PX / scale * 0.42
    centre = rng.uniform(0, size)
    if is_centred:
        polygon = choose_item(rng, ornaments).polygon
        centre = polygon.mean(axis=0) + rng.uniform(-radius, radius, 2) * 0.7
    centre = centre.clip(np.minimum(radius, size / 2), np.maximum(size - radius, size / 2))
    is_rotated = rng.random() < ROTATED_FRACTION
    linear = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 9 if is_rotated else 0.8), scale)[:, :2]
    linear *= rng.lognormal(0, 0.07, (2, 1))
    offset = SAMPLE_SIDE_PX / 2 - linear @ centre
    bed = (choose_item(rng, [10, 128, 245]),) * 3
    rgb = cv2.warpAffine(page.rgb, np.column_stack([linear, offset]), SAMPLE_SHAPE, borderValue=bed)
    columns = [
        polygon @ linear.T + offset for polygon in copy_paste.select_columns(page.text_regions)
    ]
    return TrainingCrop(
        rgb,
        page.paper_colour,
        [label._replace(polygon=label.polygon @ linear.T + offset) for label in ornaments],
        [
            column
            for column in columns
            if not is_rotated and 0 < column[:, 0].min() < SAMPLE_SIDE_PX - 20
        ],
        [polygon @ linear.T + offset for polygon in page.ignored_regions],
    )
