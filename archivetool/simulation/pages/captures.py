"""Simulated captures for the page network: leaves, books and stacks on a scanner's bed.

A capture is drawn directly in the network's square input, so lengths along x and y have different
units. Objects are rotated before they are scaled to it.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from archivetool.analyses.segmentation.layout.networks import PAGE_SIDE_PX
from archivetool.imaging.drawing import draw_polyline
from archivetool.simulation.pages.bindings import draw_book
from archivetool.simulation.pages.labelled_page import (
    UNIT_SQUARE,
    LabelledPage,
    estimate_paper_colour,
    resize_image,
)
from archivetool.simulation.pages.leaf_geometry import (
    draw_texture,
    measure_sides,
    project_points,
    sample_outline,
)
from archivetool.simulation.pages.leaf_textures import (
    LeafLibrary,
    LeafStyle,
    render_leaf,
    render_mount,
)
from archivetool.simulation.pages.photographs import sample_card_colour
from archivetool.simulation.pages.scanner_beds import draw_accessories, draw_shadow, render_bed
from archivetool.simulation.random_fields import (
    choose_item,
    sample_log_uniform,
    sample_sign,
)

FRAME_SHAPE = (PAGE_SIDE_PX, PAGE_SIDE_PX)
WHOLE_FRAME = (UNIT_SQUARE * 1.2 - 0.1) * PAGE_SIDE_PX
"""The outline of a page that extends past the frame on all sides."""


class Capture(NamedTuple):
    frame: np.ndarray
    pages: list[np.ndarray]


def simulate_capture(rng: np.random.Generator, library: LeafLibrary) -> Capture:
    """Return a random scene made from the material in `library`."""
    scene = list(_SCENES)[rng.choice(len(_SCENES), p=list(_SCENES.values()))]
    return scene(rng, library, LeafStyle.sample(rng, library))


def reframe_capture(rng: np.random.Generator, page: LabelledPage) -> Capture:
    """Return the real `page` cropped slightly, or reduced and rotated on a simulated bed."""
    size = np.array(page.rgb.shape[1::-1])
    aspect = float(size[0] / size[1] * rng.lognormal(0, 0.06))
    outlines = [((outline + 0.5) / size).clip(0, 1) for outline in page.pages or []]
    is_cropped = rng.random() < 0.6
    if is_cropped:
        margins = -rng.exponential(0.012, 4) * rng.integers(2, size=4) - 0.002
        corners = (margins[:2] + UNIT_SQUARE * (1 - margins[:2] - margins[2:])) * PAGE_SIDE_PX
    else:
        corners = _place_object(rng, aspect, rotated_fraction=0.3)
    frame = render_bed(rng, FRAME_SHAPE, estimate_paper_colour(page.rgb))
    has_bed = all(outline.min() > 0.01 and outline.max() < 0.99 for outline in outlines)
    if has_bed and rng.random() < 0.6:  # The real bed continues.
        frame[:] = np.median(page.rgb[[0, -1], ::8], axis=(0, 1))
    texture = resize_image(page.rgb, measure_sides(corners))
    # Cutting out a single leaf replaces its real surroundings with the simulated bed.
    is_cut_out = not is_cropped and len(outlines) == 1 and rng.random() < 0.4
    visible = draw_texture(frame, texture, corners, outlines[0] if is_cut_out else UNIT_SQUARE)
    if not is_cropped:
        draw_accessories(rng, frame, visible)
    else:  # A page that the real frame cuts extends past the simulated one.
        outlines = [
            outline + 0.05 * (1.0 * (outline > 0.995) - (outline < 0.005)) for outline in outlines
        ]
    return Capture(frame, [project_points(outline, corners) for outline in outlines])


def _simulate_all_paper(
    rng: np.random.Generator, library: LeafLibrary, style: LeafStyle
) -> Capture:
    """Simulate a scan that is cropped inside the leaf."""
    texture = _render_sheet(rng, library, style, np.array(FRAME_SHAPE), mount_fraction=0.4)
    low, high = rng.exponential(8, (2, 2)).clip(0, 60).astype(int)
    texture = texture[low[0] : PAGE_SIDE_PX - high[0], low[1] : PAGE_SIDE_PX - high[1]]
    return Capture(resize_image(texture, FRAME_SHAPE), [WHOLE_FRAME])


def _simulate_loose_sheet(
    rng: np.random.Generator, library: LeafLibrary, style: LeafStyle
) -> Capture:
    """Simulate one unbound sheet or mount, at any rotation."""
    sheet_aspect = rng.uniform(0.55, 0.9) if rng.random() < 0.55 else rng.uniform(0.9, 1.8)
    corners = _place_object(rng, sheet_aspect, rotated_fraction=0.35)
    texture = _render_sheet(rng, library, style, measure_sides(corners), mount_fraction=0.22)
    frame = render_bed(rng, FRAME_SHAPE, style.paper_colour)
    outline = sample_outline(rng, sample_log_uniform(rng, 0.0003, 0.012))
    draw_shadow(rng, frame, project_points(outline, corners))
    polygon = draw_texture(frame, texture, corners, outline)
    draw_accessories(rng, frame, polygon)
    return Capture(frame, [polygon])


def _simulate_stack(rng: np.random.Generator, library: LeafLibrary, style: LeafStyle) -> Capture:
    """Simulate palm leaves or pothi leaves one above another, or a grid of loose sheets."""
    if rng.random() < 0.8:
        grid = np.array([1, choose_item(rng, [1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8])])
        leaf_aspect = max(sample_log_uniform(rng, 3, 11), grid[1] * 1.1)
        is_palm = library.strips and rng.random() < 0.45
        style = style._replace(
            real_leaf=choose_item(rng, library.strips) if is_palm else None,
            paper_colour=style.paper_colour * np.array([0.75, 0.6, 0.4]) ** rng.uniform(0, 1.6),
            margins=rng.uniform(0.02, 0.15, 2)[[0, 1, 0, 1]],
            has_frame=rng.random() < 0.5,
        )
    else:
        grid = np.array(choose_item(rng, [(2, 1), (2, 1), (1, 2), (2, 2), (3, 1), (3, 2)]))
        leaf_aspect = sample_log_uniform(rng, 0.55, 1.6)
    corners = _place_object(rng, leaf_aspect * grid[0] / grid[1], 0.06, is_elongated=True)
    frame, polygons = render_bed(rng, FRAME_SHAPE, style.paper_colour), []
    gap = sample_log_uniform(rng, 0.02, 0.35) * (grid > 1)
    roughness, rounding = sample_log_uniform(rng, 0.0005, 0.012), rng.uniform(-0.3, 0.4)
    for position in np.ndindex(*grid):
        cell = position + gap / 2 + UNIT_SQUARE * (1 - gap) + rng.normal(0, 0.008, (4, 2))
        cell[:, 1] += (UNIT_SQUARE[:, 0] - 0.5) * rng.normal(0, 0.02 + gap[1] / 5)
        cell[:, 0] += rng.normal(0, 0.01)
        leaf_corners = project_points(cell / grid, corners)
        outline = sample_outline(rng, roughness)
        if grid[0] == 1:  # A palm leaf tapers towards its ends.
            taper = max(rounding, 0) * np.abs(2 * outline[:, 0] - 1) ** 6
            outline[:, 1] += taper * (0.5 - outline[:, 1])
        colour = style.paper_colour * rng.lognormal(0, 0.3 if rng.random() < 0.12 else 0.04)
        leaf_style = style._replace(paper_colour=colour.clip(1, 255))
        texture = render_leaf(rng, library, leaf_style, measure_sides(leaf_corners))
        draw_shadow(rng, frame, project_points(outline, leaf_corners))
        polygons.append(draw_texture(frame, texture, leaf_corners, outline))
    draw_accessories(rng, frame, np.concatenate(polygons))
    return Capture(frame, polygons)


def _simulate_bound_page(
    rng: np.random.Generator, library: LeafLibrary, style: LeafStyle
) -> Capture:
    """Simulate one page of a book, with a sliver of the facing page on its left."""
    corners = _place_object(rng, rng.uniform(0.55, 0.85), 0.06, has_sliver=True)
    facing = project_points(UNIT_SQUARE * [-1, 1], corners)
    # The facing leaf is often held up, towards the camera.
    facing[1:3, 1] += np.array([-1, 1]) * rng.exponential(17) + rng.normal(0, 7, 2)
    frame = render_bed(rng, FRAME_SHAPE, style.paper_colour)
    bed = frame.copy()
    sides = [facing, corners] if rng.random() < 0.85 else [corners]
    polygon = draw_book(rng, frame, library, style, sides)[-1]
    if rng.random() < 0.25:  # The image was cropped beside the gutter and then padded.
        right = max(int(corners[[0, 3], 0].min() - rng.uniform(1, 18)), 0)
        frame[:, :right] = bed[:, :right]
    draw_accessories(rng, frame, polygon)
    return Capture(frame, [polygon])


def _simulate_opening(rng: np.random.Generator, library: LeafLibrary, style: LeafStyle) -> Capture:
    """Simulate two facing pages, often with the text running into a faint gutter."""
    corners = _place_object(rng, rng.uniform(1.05, 1.7), rotated_fraction=0.12)
    gutter_x = rng.normal(0.5, 0.018) + rng.normal(0, 0.003, 2)
    gutter = project_points(np.column_stack([gutter_x, rng.normal((0, 1), 0.008)]), corners)
    sides = [np.array([gutter[0], *corners[outer], gutter[1]]) for outer in ([0, 3], [1, 2])]
    if rng.random() < 0.55:
        margins = np.array([rng.uniform(0, 0.04), *style.margins[1:]])
        style = style._replace(margins=margins, real_leaf=None)
    frame = render_bed(rng, FRAME_SHAPE, style.paper_colour)
    if rng.random() < 0.25:  # The gap between the two halves of a book cradle.
        ends = gutter + (gutter - gutter[::-1]) + [rng.normal(0, 2), 0]
        draw_polyline(frame, ends, (int(rng.integers(50)),) * 3, rng.uniform(2, 12))
    polygons = draw_book(rng, frame, library, style, sides)
    draw_accessories(rng, frame, np.concatenate(polygons))
    return Capture(frame, polygons)


_SCENES: dict[Callable[[np.random.Generator, LeafLibrary, LeafStyle], Capture], float] = {
    _simulate_all_paper: 0.15,
    _simulate_loose_sheet: 0.2,
    _simulate_stack: 0.15,
    _simulate_bound_page: 0.25,
    _simulate_opening: 0.25,
}
"""Each scene with its probability."""


def _render_sheet(
    rng: np.random.Generator,
    library: LeafLibrary,
    style: LeafStyle,
    size: np.ndarray,
    mount_fraction: float,
) -> np.ndarray:
    """Return the texture of a written sheet or, with probability `mount_fraction`, of a mount."""
    if rng.random() >= mount_fraction:
        gain = rng.uniform(0.45, 1) if rng.random() < 0.25 else 1
        return render_leaf(
            rng, library, style._replace(paper_colour=style.paper_colour * gain), size
        )
    if rng.random() < 0.6:
        style = style._replace(paper_colour=sample_card_colour(rng))
    return render_mount(rng, library, style, size)


def _place_object(
    rng: np.random.Generator,
    object_aspect: float,
    rotated_fraction: float,
    *,
    has_sliver: bool = False,
    is_elongated: bool = False,
) -> np.ndarray:
    """Return an object's corners in the frame; `object_aspect` is its width over its height."""
    margins = rng.uniform(0.1, 1, 4) * choose_item(rng, [0.02, 0.04, 0.08, 0.08, 0.14, 0.25])
    margins[rng.random(4) < 0.1] = -0.02
    if rng.random() < 0.3:
        margins[rng.integers(4)] = rng.uniform(0.1, 0.3)
    if has_sliver:
        margins[0] = rng.uniform(0.08, 0.27) if rng.random() < 0.3 else rng.uniform(-0.01, 0.08)
        margins[2] += rng.uniform(0, 0.08)
    elif is_elongated and rng.random() < 0.4:
        margins[[1, 3]] = rng.uniform(0.02, 0.38, 2)
    elif rng.random() < 0.08:
        margins[[0, 2]] = rng.uniform(0.15, 0.3, 2)
    angle = rng.normal(0, 0.8)
    if rng.random() < rotated_fraction:
        angle = sample_sign(rng) * rng.uniform(2, 20 if rng.random() < 0.85 else 45)
    rotation = cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2]
    corners = (UNIT_SQUARE * (object_aspect, 1)) @ rotation.T
    extent, fractions = np.ptp(corners, axis=0), 1 - margins[:2] - margins[2:]
    corners = (margins[:2] + (corners - corners.min(axis=0)) / extent * fractions) * PAGE_SIDE_PX
    jitter_px = sample_log_uniform(rng, 0.3, 2 if is_elongated else 4)
    return corners + rng.normal(0, jitter_px, (4, 2))
