"""Compose a simulated photograph of a sheet, with its ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from archivetool.imaging.resample import rescale_points
from archivetool.simulation.paper import background, surface_marks
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.structure import (
    View,
    WireAppearance,
    generate_formation,
    render_wires,
)
from archivetool.simulation.random_fields import (
    choose_item,
    generate_smooth_field,
    sample_log_uniform,
    sample_sign,
)


@dataclass(frozen=True)
class SourceImages:
    """Real images that the simulator samples backgrounds and ink from."""

    pages: Sequence[np.ndarray] = ()
    """Grey pages without chain lines."""
    inks: Sequence[np.ndarray] = ()
    """The ink coverage of writing and print, from 0 to 255."""
    prints: Sequence[np.ndarray] = ()
    """The ink coverage of dense prints, from 0 to 255."""


@dataclass(frozen=True)
class SheetImage:
    pixels: np.ndarray
    lines: list[np.ndarray]
    """The polyline of each chain line, which may extend beyond the sheet."""
    wires_bright: bool
    paper: np.ndarray | None
    """The mask of the sheet; None on a real page, whose outline is unknown."""
    labelled: np.ndarray | None = None
    """The mask of the region in which `lines` is complete; None if that is the whole image."""

    def resized(self, factor: float) -> "SheetImage":
        size = [round(side * factor) for side in self.pixels.shape[::-1]]
        paper = self.paper
        if paper is not None:
            paper = cv2.resize(paper.view(np.uint8), size, interpolation=cv2.INTER_NEAREST) > 0
        pixels = cv2.resize(self.pixels, size, interpolation=cv2.INTER_AREA)
        lines = [rescale_points(line, factor) for line in self.lines]
        return SheetImage(pixels, lines, self.wires_bright, paper)


NO_SOURCE_IMAGES = SourceImages()


def simulate_photograph(
    rng: np.random.Generator,
    mould: Mould | None,
    view: View,
    source_images: SourceImages = NO_SOURCE_IMAGES,
    *,
    has_watermark: bool = True,
) -> SheetImage:
    """Return a sheet with random ink, damage and lighting; it is wove if `mould` is None.

    Some sheets show a watermark, unless `has_watermark` is false.
    """
    if mould and not has_watermark:
        mould = replace(mould, watermark=[])
    if source_images.pages and rng.random() < (0.12 if mould else 0.5):
        return _render_on_real_page(rng, mould, view, source_images)
    shape, px_per_mm, polarity = view.shape, view.px_per_mm, sample_sign(rng)
    structure = generate_formation(rng, shape, px_per_mm)
    lines: list[np.ndarray] = []
    if mould:
        wires, lines = render_wires(rng, mould, view, WireAppearance.random(rng))
        structure += polarity * wires
    elif (
        rng.random() < 0.15
    ):  # ribbed paper, or a scanner's banding: laid lines without chain lines
        ribbed = WireAppearance(
            0,
            1,
            0,
            laid=sample_log_uniform(rng, 0.2, 1.5),
            watermark=rng.uniform(0, 2) * has_watermark,
        )
        structure += render_wires(rng, Mould.random(rng), view, ribbed)[0]
    for _ in range(rng.choice([0, 1, 2, 4], p=[0.5, 0.28, 0.16, 0.06])):
        height = sample_log_uniform(rng, 0.8, 6) * (-polarity if rng.random() < 0.7 else polarity)
        structure += surface_marks.generate_fold(rng, shape, px_per_mm, view.skew_degrees) * height
    writing = None
    if rng.random() < (0.07 if mould else 0.6):
        ruled, writing = surface_marks.draw_ruling(rng, shape, px_per_mm, view.skew_degrees)
        if rng.random() < 0.3:  # only the show-through of the verso's rows
            show_through = cv2.GaussianBlur(writing, (0, 0), sample_log_uniform(rng, 0.6, 3))
            structure += show_through * sample_log_uniform(rng, 0.8, 6) * sample_sign(rng)
            ruled, writing = ruled * rng.integers(2), None
        structure -= ruled * sample_log_uniform(rng, 0.6, 14) * (1 if rng.random() < 0.85 else -0.4)
    if rng.random() < 0.35:  # ink that shows through, or that was subtracted imperfectly
        show_through = surface_marks.generate_ink_coverage(
            rng, shape, px_per_mm, source_images.inks
        )
        show_through = cv2.GaussianBlur(show_through, (0, 0), sample_log_uniform(rng, 0.4, 2))
        structure += show_through * sample_log_uniform(rng, 0.7, 6) * sample_sign(rng)
    contrast = sample_log_uniform(rng, 0.012, 0.22)
    illumination = generate_smooth_field(
        rng, shape, sample_log_uniform(rng, 15, 90) * px_per_mm
    ) * rng.uniform(0, 1.3)
    image = np.exp((structure + illumination).clip(-12, 12) * contrast)
    image *= rng.uniform(0.3, max(0.92 - 2 * contrast, 0.35))
    if writing is not None:
        image *= 1 - writing * rng.uniform(0.2, 0.9)
    elif rng.random() < (0.3 if mould else 0.2):
        image *= 1 - surface_marks.generate_print_coverage(
            rng, shape, px_per_mm, source_images.prints
        ) * rng.uniform(0.5, 0.97)
    elif rng.random() < 0.4:
        image *= 1 - surface_marks.generate_ink_coverage(
            rng, shape, px_per_mm, source_images.inks
        ) * rng.uniform(0.2, 0.97)
    paper = np.ones(shape, bool)
    right_edge_point = np.array([[shape[1] - 1], [shape[0] / 2]])
    overhang_mm = view.map_to_mould(*right_edge_point)[0][0] - mould.chain_mm[-1] if mould else 0
    shows_mould_edge = overhang_mm > 0  # the sheet ends a little beyond the mould's last wire
    if shows_mould_edge or rng.random() < 0.5:
        margins = np.repeat(shape[::-1], 2) * rng.uniform(0.01, 0.27, 4)
        margins[rng.random(4) < 0.45] = -max(shape)
        if shows_mould_edge:
            margins[1] = (overhang_mm - rng.uniform(3, 22)) * px_per_mm
        skew = view.skew_degrees + rng.normal(0, 0.6)
        deckle = sample_log_uniform(rng, 0.1, 0.8) * px_per_mm if rng.random() < 0.5 else 0
        distance = background.compute_edge_distance(rng, shape, margins, skew, deckle)
        image, paper = background.add_background(rng, image, distance, px_per_mm), distance > 0
    return SheetImage(apply_camera_model(rng, image, contrast), lines, polarity > 0, paper)


def _render_on_real_page(
    rng: np.random.Generator, mould: Mould | None, view: View, source_images: SourceImages
) -> SheetImage:
    page = choose_item(rng, source_images.pages)
    if mould:  # crop to the centre, which lies on the leaf
        page = page[tuple(slice(side // 8, -side // 8) for side in page.shape)]
    zoom = sample_log_uniform(rng, 0.7 if mould else 0.35, 2.2) * view.px_per_mm / 4
    image = surface_marks.extract_random_window(rng, page, view.shape, zoom) / np.float32(255)
    polarity, paper = sample_sign(rng), None
    lines: list[np.ndarray] = []
    detail = np.abs(image - cv2.blur(image, (15, 15)))[::4, ::4] / (image[::4, ::4] + 0.05)
    contrast = max(2.5 * float(np.quantile(detail, 0.3)), 0.012)
    if mould:
        wires, lines = render_wires(rng, mould, view, WireAppearance.random(rng))
        image *= np.exp(polarity * wires * min(contrast, 0.08) * 1.2) * 0.9
        paper = np.ones(view.shape, bool)
    if rng.random() < 0.5:
        image *= 1 + generate_formation(rng, view.shape, view.px_per_mm) * contrast * rng.uniform(
            0, 0.6
        )
    return SheetImage(apply_camera_model(rng, image, contrast / 3), lines, polarity > 0, paper)


def apply_camera_model(rng: np.random.Generator, image: np.ndarray, contrast: float) -> np.ndarray:
    image = image.astype(np.float32, copy=False)
    if rng.random() < 0.4:
        image = cv2.GaussianBlur(image, (0, 0), sample_log_uniform(rng, 0.4, 1.4))
    elif rng.random() < 0.2:  # sharpened
        image = cv2.addWeighted(image, 1.7, cv2.GaussianBlur(image, (0, 0), 1.2), -0.7, 0)
    if rng.random() < 0.3:
        image += rng.standard_normal(image.shape, np.float32) * contrast * rng.uniform(0, 0.3)
    pixels = cv2.convertScaleAbs(np.maximum(image, 0), alpha=255)
    if rng.random() < 0.5:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))]
        decoded = cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], cv2.IMREAD_GRAYSCALE)
        assert decoded is not None
        return decoded
    return pixels
