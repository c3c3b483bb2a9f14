"""The appearance of one leaf: real or simulated content on paper, with shading and soiling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from archivetool.imaging.drawing import draw_polyline
from archivetool.simulation.pages import degradation
from archivetool.simulation.pages.labelled_page import (
    PAPER_LEVEL,
    UNIT_SQUARE,
    LabelledPage,
    apply_shading,
    crop_polygon,
    crop_randomly,
    estimate_paper_colour,
    overprint_patch,
    resize_image,
    scale_channels,
    shrink_polygon,
)
from archivetool.simulation.pages.photographs import mount_photographs, render_photograph
from archivetool.simulation.random_fields import (
    choose_item,
    generate_grain,
    sample_log_uniform,
    sample_sign,
)

TEXTURE_SIDE_PX = 288
MIN_CONTENT_PX = 128
MIN_STRIP_ASPECT = 2.2
"""A leaf that is this many times as wide as it is high is a palm leaf or a pothi leaf."""


class PageContent(NamedTuple):
    """The writing of a real page, separated from its paper."""

    transmittance: np.ndarray
    paper: np.ndarray
    """The paper's colour on a grid of 6 x 6 cells."""

    @classmethod
    def extract(cls, rgb: np.ndarray) -> Self:
        """Separate `rgb`, which shows no page edge, into transmittance and paper colour."""
        rgb = cv2.resize(rgb, (TEXTURE_SIDE_PX,) * 2, interpolation=cv2.INTER_AREA)
        paper = cv2.blur(cv2.dilate(cv2.medianBlur(rgb, 3), np.ones((41, 41), np.uint8)), (55, 55))
        transmittance = rgb / (paper + np.float32(1))
        bare = np.quantile(transmittance[::4, ::4], 0.88, axis=(0, 1)) + 1e-3
        return cls(
            cv2.convertScaleAbs(transmittance / bare, alpha=PAPER_LEVEL),
            cv2.resize(scale_channels(paper, bare), (6, 6), interpolation=cv2.INTER_AREA),
        )


@dataclass(frozen=True)
class LeafLibrary:
    """The real material from which leaves are simulated."""

    contents: list[PageContent]
    leaves: list[np.ndarray]
    """Whole leaves with their margins, cut just inside their outlines."""
    strips: list[np.ndarray]
    """The same for leaves of at least `MIN_STRIP_ASPECT`."""
    photographs: Sequence[np.ndarray]

    @classmethod
    def extract(cls, pages: Sequence[LabelledPage], photographs: Sequence[np.ndarray] = ()) -> Self:
        """Collect the outlined leaves of `pages`, and the text blocks of all of them."""
        library = cls([], [], [], photographs)
        for page in pages:
            for outline in page.pages or []:
                width, height = np.ptp(outline, axis=0)
                textures = library.strips if width > MIN_STRIP_ASPECT * height else library.leaves
                textures.append(_rectify_leaf(page.rgb, outline))
            for block in _find_text_blocks(page):
                if min((rgb := crop_polygon(page.rgb, block)).shape[:2]) > MIN_CONTENT_PX:
                    library.contents.append(PageContent.extract(rgb))
        if not library.contents:
            library.contents.extend(map(PageContent.extract, library.leaves + library.strips))
        return library


def _rectify_leaf(rgb: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Warp the quadrilateral just inside `outline` to a square texture."""
    diagonals = outline @ (2 * UNIT_SQUARE - 1).T
    corners = shrink_polygon(outline[diagonals.argmax(axis=0)], 0.975).astype(np.float32)
    side = 2 * TEXTURE_SIDE_PX
    homography = cv2.getPerspectiveTransform(corners, UNIT_SQUARE * side)
    texture = cv2.warpPerspective(rgb, homography, (side, side), borderMode=cv2.BORDER_REPLICATE)
    return resize_image(texture, (TEXTURE_SIDE_PX,) * 2)


def _find_text_blocks(page: LabelledPage) -> list[np.ndarray]:
    """Return point sets whose bounding boxes hold writing and no page edge."""
    height, width = page.rgb.shape[:2]
    polygons = [*page.text_regions, *(label.polygon for label in page.ornaments or [])]
    if width > height:
        polygons = [polygon for polygon in polygons if polygon[:, 0].max() < width / 2]
    if page.text_regions and polygons:
        return [np.concatenate(polygons)]
    return [shrink_polygon(outline, 0.86) for outline in page.pages or []]


class LeafStyle(NamedTuple):
    """What the leaves of one capture have in common."""

    content: PageContent
    paper_colour: np.ndarray
    margins: np.ndarray
    """The left (inner), top, right and bottom margins, as fractions of the leaf."""
    has_frame: bool
    is_vertical: bool
    real_leaf: np.ndarray | None
    gutter_darkness: float = 0
    gutter_width: float = 1

    @classmethod
    def sample(cls, rng: np.random.Generator, library: LeafLibrary) -> Self:
        """Draw a random style from `library`."""
        content = choose_item(rng, library.contents)
        tint = np.exp(rng.normal(0, 0.14) * (1 - degradation.BROWN))
        paper_colour = content.paper.mean(axis=(0, 1)) * rng.uniform(0.85, 1.12) * tint
        margins = rng.uniform(0.1, 1, 4) * [0.16, 0.18, 0.25, 0.27] * rng.uniform(0.25, 1.15)
        is_real = library.leaves and rng.random() < 0.35
        return cls(
            content,
            paper_colour.clip(1, 255),
            margins,
            has_frame=rng.random() < 0.28,
            is_vertical=rng.random() < 0.15,
            real_leaf=choose_item(rng, library.leaves) if is_real else None,
        )


def render_leaf(
    rng: np.random.Generator, library: LeafLibrary, style: LeafStyle, size: np.ndarray
) -> np.ndarray:
    """Return the RGB texture of a leaf of `size` (width, height) whose gutter is on the left."""
    width, height = size.clip(24).astype(int)
    if style.real_leaf is not None:
        leaf = resize_image(style.real_leaf[:, :: sample_sign(rng)], (width, height))
        leaf = scale_channels(leaf, style.paper_colour / estimate_paper_colour(leaf))
    else:
        gains = style.paper_colour / (style.content.paper.mean(axis=(0, 1)) + 1)
        leaf = cv2.resize(scale_channels(style.content.paper, gains), (width, height))
        _draw_content(rng, leaf, library, style)
    apply_shading(leaf, _sample_shading(rng, (height, width), style))
    return leaf


def render_mount(
    rng: np.random.Generator, library: LeafLibrary, style: LeafStyle, size: np.ndarray
) -> np.ndarray:
    """Return the RGB texture of a card or plate of `size` that carries pictures."""
    width, height = size.clip(48).astype(int)
    card = np.full((height, width, 3), style.paper_colour, np.uint8)
    mount_photographs(rng, card, library.photographs)
    apply_shading(card, _sample_shading(rng, (height, width), style))
    return card


def _draw_content(
    rng: np.random.Generator, leaf: np.ndarray, library: LeafLibrary, style: LeafStyle
) -> None:
    """Draw a text block on `leaf`, and optionally a frame, ruling, a picture and marginalia."""
    size = np.array(leaf.shape[1::-1])
    corner = style.margins[:2] * size
    block_size = size * (1 - style.margins[:2] - style.margins[2:])
    writing = style.content.transmittance
    if rng.random() < 0.4:
        writing = crop_randomly(rng, writing, 0.35)
    if style.is_vertical:
        writing = writing.transpose(1, 0, 2)
    text_size = block_size * (1, rng.uniform(0.15, 1) if rng.random() < 0.12 else 1)
    # A facing leaf is drawn mirrored, so the direction of writing must carry no information.
    text = resize_image(writing[:, :: sample_sign(rng)], text_size)
    opacity = choose_item(rng, [0, 0.15, 0.5, *[1] * 14, 1.3])
    overprint_patch(
        leaf, cv2.addWeighted(text, opacity, text, 0, (1 - opacity) * PAPER_LEVEL), corner
    )
    if rng.random() < 0.08:
        picture_size = block_size * rng.uniform(0.4, 1, 2)
        picture = render_photograph(rng, library.photographs, picture_size)
        overprint_patch(leaf, picture, corner + (block_size - picture_size) * rng.random(2))
    ink = tuple(style.paper_colour * rng.uniform(0.1, 0.85))
    if style.has_frame:
        for gap in rng.uniform(0, 6, rng.integers(1, 3)):
            frame = corner - gap + UNIT_SQUARE * (block_size + 2 * gap)
            draw_polyline(leaf, frame, ink, choose_item(rng, [1, 1, 1, 2, 3]), closed=True)
    if rng.random() < 0.15:  # The columns of a register or a newspaper must not count as pages.
        top, bottom = (0, size[1]) if rng.random() < 0.3 else (corner[1], corner[1] + block_size[1])
        count = rng.integers(1, 9)
        for x in corner[0] + block_size[0] * (np.arange(count) + rng.uniform(0.8, 1.2, count)) / (
            count + 1
        ):
            draw_polyline(leaf, np.array([[x, top], [x, bottom]]), ink, 1)
    for _ in range(rng.integers(3)):  # A running title, a note or a stamp.
        note = style.content.transmittance[
            100 : 100 + rng.integers(6, 20), 60 : rng.integers(75, 150)
        ]
        overprint_patch(
            leaf, note, rng.uniform(0, 0.9, 2) * size * choose_item(rng, [(1, 0.08), (1, 1)])
        )


def _sample_shading(
    rng: np.random.Generator, shape: tuple[int, int], style: LeafStyle
) -> np.ndarray:
    """Return the gain of soiled edges, the gutter's shadow, folds, grain and stains."""
    y, x = (np.linspace(0, 1, side, dtype=np.float32) for side in shape)
    soiling, radius = rng.uniform(0, 0.55) ** 2, sample_log_uniform(rng, 0.004, 0.08)
    row_gain = 1 - soiling * (np.exp(-y / radius) + np.exp((y - 1) / radius))
    column_gain = 1 - soiling * np.exp((x - 1) / radius) + rng.normal(0, 0.05) * (x - 0.5)
    gutter = np.exp(-x / (style.gutter_width * rng.uniform(0.5, 2)))
    column_gain *= 1 - style.gutter_darkness * rng.uniform(0.3, 1) * gutter
    if rng.random() < 0.25:
        gain, position = choose_item(rng, [(row_gain, y), (column_gain, x)])
        distance = np.abs(position - rng.uniform(0.1, 0.9)) / sample_log_uniform(rng, 0.003, 0.08)
        gain *= 1 - rng.uniform(0, 0.16) * np.exp(-distance.clip(0, 30))
    shading = np.outer(row_gain, column_gain)
    shading += generate_grain(rng, shape, rng.uniform(-0.3, 0.8)) * sample_log_uniform(
        rng, 0.003, 0.04
    )
    if rng.random() < 0.12:
        shading *= 1 - 0.4 * degradation.simulate_stain(rng, shape)
    return shading
