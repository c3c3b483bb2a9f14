"""Copy-paste augmentation: ornaments from other books, and drawn ones, in a crop of a page.

Text and blank paper are pasted in the same way, so that a seam does not predict an ornament.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from archivetool.simulation.pages import degradation, drawings
from archivetool.simulation.pages.labelled_page import (
    PAPER_LEVEL,
    UNIT_SQUARE,
    LabelledPage,
    OrnamentLabel,
    crop_polygon,
    crop_randomly,
    overprint_patch,
    place_patch,
    resize_image,
    scale_channels,
)
from archivetool.simulation.pages.photographs import render_photograph
from archivetool.simulation.random_fields import (
    choose_item,
    generate_smooth_field,
    sample_log_uniform,
    sample_sign,
)

MIN_DONOR_PX = 16
"""A smaller ornament is a paragraph mark, which few books' labels include."""
MIN_COLUMN_PX = 100
MIN_PAINTING_CHROMA = 23
MAX_DONOR_ASPECT = 2.5
"""A longer initial is mostly flourish, and its box is full of text."""
BLANK = np.full((4, 4, 3), PAPER_LEVEL, np.uint8)


@dataclass(frozen=True)
class PatchLibrary:
    """Patches to paste. All but `photographs` are 8-bit transmittance images."""

    initials: list[np.ndarray]
    graphics: list[np.ndarray]
    columns: list[np.ndarray]
    stamps: list[np.ndarray]
    photographs: Sequence[np.ndarray]

    @cached_property
    def paintings(self) -> list[np.ndarray]:
        """The large graphics that are in colour."""
        return [
            patch
            for patch in self.graphics
            if min(patch.shape[:2]) > MIN_COLUMN_PX
            and np.ptp(patch[::8, ::8], axis=2).mean() > MIN_PAINTING_CHROMA
        ]

    @classmethod
    def extract(cls, pages: Sequence[LabelledPage], photographs: Sequence[np.ndarray] = ()) -> Self:
        """Collect the ornaments and stamps of `pages`, and the text of those with no ornament."""
        library = cls([], [], [], [], photographs)
        for page in pages:
            for ornament_type, polygon in page.ornaments or []:
                short, long = sorted(crop_polygon(page.rgb, polygon).shape[:2])
                if short >= MIN_DONOR_PX and ornament_type == "graphic":
                    library.graphics.append(_extract_patch(page, polygon))
                elif short >= MIN_DONOR_PX and long < MAX_DONOR_ASPECT * short:
                    library.initials.append(_extract_patch(page, polygon))
            library.stamps.extend(_extract_patch(page, polygon) for polygon in page.stamps)
            if not page.ornaments:
                columns = select_columns(page.text_regions)
                library.columns.extend(_extract_patch(page, polygon) for polygon in columns)
        return library


def select_columns(text_regions: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the `text_regions` that are at least `MIN_COLUMN_PX` wide and high."""
    return [polygon for polygon in text_regions if np.ptp(polygon, axis=0).min() > MIN_COLUMN_PX]


def _extract_patch(page: LabelledPage, polygon: np.ndarray) -> np.ndarray:
    return scale_channels(crop_polygon(page.rgb, polygon), PAPER_LEVEL / page.paper_colour)


@dataclass
class TrainingCrop:
    """A square crop and its labels, which the paste operations modify in place."""

    rgb: np.ndarray
    paper_colour: np.ndarray
    ornaments: list[OrnamentLabel] = field(default_factory=list)
    columns: list[np.ndarray] = field(default_factory=list)
    ignored_regions: list[np.ndarray] = field(default_factory=list)

    @cached_property
    def background(self) -> np.ndarray:
        """An estimate of the bare paper under the crop's original content."""
        reduced = cv2.blur(self.rgb[::4, ::4].copy(), (2, 2))
        paper = cv2.blur(
            cv2.morphologyEx(reduced, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8)), (7, 7)
        )
        paper = np.maximum(paper, (self.paper_colour * 0.93).astype(np.uint8))
        return cv2.resize(paper, self.rgb.shape[1::-1])

    def is_free(self, corner: np.ndarray, size: np.ndarray) -> bool:
        """Return whether the box of `size` at `corner` overlaps no ornament."""
        return not any(
            (polygon.min(axis=0) < corner + size).all() and (polygon.max(axis=0) > corner).all()
            for _, polygon in self.ornaments
        )

    def paste(
        self, patch: np.ndarray, corner: np.ndarray, size: np.ndarray, ornament_type: str = ""
    ) -> None:
        """Replace the box of `size` at `corner` with `patch`, labelled `ornament_type` if given."""
        region, visible = place_patch(self.rgb, resize_image(patch, size), corner)
        if not visible.size:
            return
        pasted = cv2.multiply(self.background[region], visible, scale=1 / PAPER_LEVEL)
        self.rgb[region] = cv2.addWeighted(self.rgb[region], 0.5, pasted, 0.5, 0)
        self.rgb[region][1:-1, 1:-1] = pasted[1:-1, 1:-1]
        if ornament_type:
            self.ornaments.append(OrnamentLabel(ornament_type, corner + size * UNIT_SQUARE))

    def sample_corner(self, rng: np.random.Generator, size: np.ndarray) -> np.ndarray:
        """Return a random top left corner for a box of `size` whose centre is in the crop."""
        return rng.uniform(0.12, 0.88, 2) * len(self.rgb) - size / 2


def swap_initial(rng: np.random.Generator, crop: TrainingCrop, library: PatchLibrary) -> None:
    """Replace one of the crop's initials with another book's."""
    indices = [
        index
        for index, (ornament_type, polygon) in enumerate(crop.ornaments)
        if ornament_type == "initial"
        and np.ptp(polygon, axis=0).max() < 2 * np.ptp(polygon, axis=0).min()
    ]
    if indices and library.initials:
        polygon = crop.ornaments.pop(choose_item(rng, indices)).polygon
        patch = _recolour_patch(rng, choose_item(rng, library.initials))
        crop.paste(patch, polygon.min(axis=0), np.ptp(polygon, axis=0), "initial")


def add_initial(rng: np.random.Generator, crop: TrainingCrop, library: PatchLibrary) -> None:
    """Paste an initial at a column's left edge, since position is much of what defines one."""
    if not (crop.columns and library.initials):
        return
    column, patch = choose_item(rng, crop.columns), choose_item(rng, library.initials)
    size = patch.shape[1::-1] * rng.lognormal(0, 0.1, 2) * sample_log_uniform(rng, 0.55, 1.3)
    if size.min() > 60 and rng.random() < 0.3:  # As large as a woodcut.
        size *= rng.uniform(1.3, 2)
    elif rng.random() < 0.15:  # An I, or a P with its stem in the margin.
        size *= rng.uniform(0.55, 0.8), rng.uniform(1, 1.5)
    size *= max(18 / np.sqrt(size.prod()), 1)
    (left, top), (_, bottom) = column.min(axis=0), column.max(axis=0)
    top, bottom = max(top, -size[1] / 4), min(bottom, len(crop.rgb)) - size[1] * 0.75
    corner = np.array([left + 3 - size[0] * rng.uniform(0, 0.8) ** 2, 0])
    corner[1] = top + (bottom - top) * max(rng.uniform(-0.15, 1), 0)
    if top < bottom and crop.is_free(corner, size):
        crop.paste(_recolour_patch(rng, patch), corner, size, "initial")


def add_graphic(rng: np.random.Generator, crop: TrainingCrop, library: PatchLibrary) -> None:
    """Paste a real graphic, a diagram, unframed figures or a photograph on cleared paper."""
    if not library.graphics:
        return
    patch, variant = choose_item(rng, library.graphics), rng.random()
    size = patch.shape[1::-1] * rng.lognormal(0, 0.15, 2) * sample_log_uniform(rng, 0.4, 1.4)
    if variant < 0.4:
        size = sample_log_uniform(rng, 70, 420) * rng.lognormal(0, 0.2, 2)
    elif variant < 0.47 and size[0] > 3 * size[1]:  # A rotated headpiece is a border.
        patch, size = patch.transpose(1, 0, 2), size[::-1]
    size *= min(1.2 * len(crop.rgb) / size.max(), 1)
    corner, margin = crop.sample_corner(rng, size), rng.uniform(0, 14, 2)
    if size.min() < MIN_DONOR_PX or not crop.is_free(corner - margin, size + 2 * margin):
        return
    if variant < 0.18:
        patch = drawings.render_diagram(rng, size)
    elif variant < 0.26:
        patch = render_photograph(rng, library.photographs, size)
    elif variant < 0.4 and library.paintings:
        patch = _mask_figures(rng, resize_image(choose_item(rng, library.paintings), size))
    else:
        patch = _recolour_patch(rng, patch)
    crop.paste(BLANK, corner - margin, size + 2 * margin)
    crop.paste(patch[:, :: sample_sign(rng)], corner, size, "graphic")


def add_border(rng: np.random.Generator, crop: TrainingCrop, library: PatchLibrary) -> None:
    """Paste up to four painted bands around the text."""
    if not library.paintings or crop.ornaments:
        return
    side, painting = len(crop.rgb), _recolour_patch(rng, choose_item(rng, library.paintings))
    tile = resize_image(painting, np.multiply(painting.shape[1::-1], rng.uniform(0.3, 0.7)))
    pattern = cv2.copyMakeBorder(tile, 0, 2 * side, 0, 2 * side, cv2.BORDER_REFLECT)
    low, high = rng.uniform(-0.25, 0.15, 2) * side, rng.uniform(0.85, 1.25, 2) * side
    for axis in rng.permutation(2):
        for is_far in (False, True):
            if rng.random() < 0.75:
                corner, size = low.copy(), high - low
                size[axis] = thickness = sample_log_uniform(rng, 18, 100)
                if is_far:
                    corner[axis], high[axis] = high[axis] - thickness, high[axis] - thickness
                else:
                    low[axis] += thickness
                crop.paste(pattern[: int(size[1]), : int(size[0])], corner, size, "graphic")


def add_stamp(rng: np.random.Generator, crop: TrainingCrop, library: PatchLibrary) -> None:
    """Overprint a library stamp, which resembles an ornament and often touches one."""
    size = sample_log_uniform(rng, 45, 130) * rng.lognormal(0, 0.08, 2)
    if library.stamps and rng.random() < 0.3:
        patch = np.rot90(choose_item(rng, library.stamps), int(rng.integers(4)))
        patch = _scale_density(patch, np.full(3, rng.uniform(1, 3)))
    else:
        emblem = choose_item(rng, library.initials) if library.initials else None
        patch = drawings.render_stamp(rng, emblem)
    corner = crop.sample_corner(rng, size)
    if crop.ornaments and rng.random() < 0.6:
        polygon, direction = choose_item(rng, crop.ornaments).polygon, rng.uniform(-1, 1, 2)
        distance = (np.ptp(polygon, axis=0) + size * rng.uniform(0.6, 1.3)) / 2
        corner = polygon.mean(axis=0) + direction / np.abs(direction).max() * distance - size / 2
    overprint_patch(crop.rgb, resize_image(patch, size), corner)


def add_dirt(rng: np.random.Generator, crop: TrainingCrop, library: PatchLibrary) -> None:
    """Overprint dirt or a pen flourish, neither of which is an ornament."""
    size = sample_log_uniform(rng, 60, 260) * rng.lognormal(0, 0.25, 2)
    patch = choose_item(rng, [drawings.render_dirt, drawings.render_flourish])(rng)
    overprint_patch(crop.rgb, resize_image(patch, size), crop.sample_corner(rng, size))


def add_distractor(rng: np.random.Generator, crop: TrainingCrop, library: PatchLibrary) -> None:
    """Paste another hand, a rubric, a headline, a stain or a gap, with no label."""
    size, variant = sample_log_uniform(rng, 25, 220) * rng.lognormal(0, 0.3, 2), rng.random()
    if library.columns and variant < 0.55:
        patch = crop_randomly(rng, choose_item(rng, library.columns), 0.5)
        patch = patch[: int(size[1] * 0.8) + 4, : int(size[0] * 1.6) + 4]
        size = np.multiply(patch.shape[1::-1], sample_log_uniform(rng, 0.8, 1.6))
        if rng.random() < 0.3:
            patch = _scale_density(patch, choose_item(rng, degradation.INK_COLOURS))
    elif variant < 0.7:
        size = sample_log_uniform(rng, 14, 80) * np.array([rng.uniform(4, 9), 1])
        patch = drawings.render_lettering(rng, size)
    else:
        patch = drawings.render_blot(rng) if variant < 0.8 else BLANK
    corner = crop.sample_corner(rng, size)
    if crop.columns and rng.random() < 0.5:
        corner[0] = choose_item(rng, crop.columns)[:, 0].min()
    if crop.is_free(corner, size):
        crop.paste(patch, corner, size)


def _scale_density(patch: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Multiply the optical density of each channel of `patch` by its value in `factors`."""
    curves = PAPER_LEVEL * (np.arange(256)[:, None] / PAPER_LEVEL).clip(0, 1.04) ** factors
    return cv2.LUT(patch, curves.clip(0, 255).astype(np.uint8)[None])


def _recolour_patch(rng: np.random.Generator, patch: np.ndarray) -> np.ndarray:
    """Return `patch` with permuted colours, in a single ink, faded or flipped, at random."""
    variant, factors = rng.random(), np.ones(3)
    if variant < 0.25:
        patch = cv2.transform(patch, np.eye(3)[rng.permutation(3)])
    elif variant < 0.45:
        red, green, blue = cv2.split(patch)
        patch = cv2.cvtColor(cv2.min(cv2.min(red, green), blue), cv2.COLOR_GRAY2RGB)
        factors = choose_item(rng, [*degradation.INK_COLOURS, *[drawings.BLACK_INK] * 3])
    if rng.random() < 0.4:
        factors = factors * sample_log_uniform(rng, 0.35, 1.6)
    return _scale_density(patch[:: -1 if rng.random() < 0.2 else 1], factors)


def _mask_figures(rng: np.random.Generator, patch: np.ndarray) -> np.ndarray:
    """Keep irregular parts of `patch`, like figures in pen and wash on bare paper."""
    shape = (64, 64)
    figures = np.zeros(shape, np.float32)
    figure_count = int(rng.integers(1, 5))
    for index in range(figure_count):
        centre = np.array([(index + 0.5) / figure_count, 0.5]) * shape
        extent = np.array([rng.uniform(0.5, 1) / figure_count, rng.uniform(0.75, 0.98)]) * shape
        cv2.ellipse(figures, (centre, extent, rng.normal(0, 8)), 1, -1)
    figures = degradation.blur_image(figures, 2.5)
    figures += 0.2 * generate_smooth_field(rng, shape, 6) * (figures > 0.05)
    opacity = ((cv2.resize(figures, patch.shape[1::-1]) - 0.5) * 12).clip(0, 1)
    patch = _scale_density(_recolour_patch(rng, patch), np.full(3, rng.uniform(0.25, 0.9)))
    return cv2.blendLinear(patch, np.full_like(patch, PAPER_LEVEL), opacity, 1 - opacity)
