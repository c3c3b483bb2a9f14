"""Simulated open books: covers, fore-edges, the gutter and the top leaves."""

import cv2
import numpy as np

from archivetool.imaging.drawing import draw_polyline
from archivetool.simulation.pages.labelled_page import (
    UNIT_SQUARE,
    apply_shading,
    fill_polygon,
)
from archivetool.simulation.pages.leaf_geometry import (
    POINTS_PER_SIDE,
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
from archivetool.simulation.pages.scanner_beds import draw_shadow
from archivetool.simulation.random_fields import (
    choose_item,
    generate_grain,
    sample_log_uniform,
)

COVER_COLOURS = np.array(
    [[95, 55, 35], [120, 40, 35], [50, 50, 50], [50, 75, 110], [190, 175, 150]]
)
STAINED_EDGE_GAINS = np.array([[0.85, 0.5, 0.45], [0.85, 0.7, 0.45]])


def draw_book(
    rng: np.random.Generator,
    frame: np.ndarray,
    library: LeafLibrary,
    style: LeafStyle,
    sides: list[np.ndarray],
) -> list[np.ndarray]:
    """Draw an open book, and return the outlines of its top leaves, whose corners are `sides`."""
    cover_colour = choose_item(rng, [*COVER_COLOURS, style.paper_colour]) * rng.uniform(0.4, 1.15)
    edge_colour = style.paper_colour * rng.uniform(0.6, 1.02)
    if rng.random() < 0.2:
        edge_colour = edge_colour * choose_item(rng, STAINED_EDGE_GAINS)
    overhang = rng.uniform(0.002, 0.035, 3) if rng.random() < 0.6 else None
    bow = rng.normal(0.003, 0.008)
    outlines = [sample_outline(rng, sample_log_uniform(rng, 0.0003, 0.003), bow) for _ in sides]
    for corners, outline in zip(sides, outlines, strict=True):
        _draw_text_block(rng, frame, corners, outline, edge_colour, cover_colour, overhang)
    apply_shading(
        frame, 1 + generate_grain(rng, frame.shape[:2], 0) * sample_log_uniform(rng, 0.002, 0.04)
    )
    style = style._replace(
        gutter_darkness=sample_log_uniform(rng, 0.04, 0.8),
        gutter_width=sample_log_uniform(rng, 0.004, 0.06),
    )
    polygons = []
    for corners, outline in zip(sides, outlines, strict=True):
        colour = (style.paper_colour * rng.lognormal(-0.01, 0.04)).clip(1, 255)
        leaf_style = style._replace(paper_colour=colour)
        if rng.random() < 0.3:
            leaf_style = leaf_style._replace(
                content=choose_item(rng, library.contents), real_leaf=None
            )
        render = render_mount if rng.random() < 0.04 else render_leaf
        texture = render(rng, library, leaf_style, measure_sides(corners))
        polygons.append(draw_texture(frame, texture, corners, outline))
    with_fold = frame.copy()
    fold_colour = style.paper_colour * (0.25 if rng.random() < 0.9 else 1.3)
    fold = polygons[-1][[0, -POINTS_PER_SIDE]]
    draw_polyline(with_fold, fold, tuple(fold_colour), choose_item(rng, [1, 1, 1, 1, 2, 4]))
    opacity = sample_log_uniform(rng, 0.08, 0.9)
    cv2.addWeighted(with_fold, opacity, frame, 1 - opacity, 0, frame)
    return polygons


def _draw_text_block(
    rng: np.random.Generator,
    frame: np.ndarray,
    corners: np.ndarray,
    outline: np.ndarray,
    edge_colour: np.ndarray,
    cover_colour: np.ndarray,
    overhang: np.ndarray | None,
) -> None:
    """Draw the cover, if it has an `overhang`, and the edges of the leaves under the top one."""
    fore_edge = sample_log_uniform(rng, 0.006, 0.15)
    head, tail = rng.exponential(0.006, 2)
    if overhang is not None:
        low, high = np.array([-0.02, -head - overhang[0]]), 1 + overhang[1:] + [fore_edge, tail]
        cover = project_points(low + UNIT_SQUARE * (high - low), corners)
        draw_shadow(rng, frame, cover)
        fill_polygon(frame, cover, tuple(cover_colour), antialiased=True)
    contrast, slant = sample_log_uniform(rng, 0.015, 0.12), rng.normal(0, 0.008)
    for depth in np.sort(rng.random(rng.integers(0, 4 + int(fore_edge * 70))))[::-1]:
        leaf = outline * (1 + depth * np.array([fore_edge, head + tail]))
        leaf[:, 1] += depth * (slant - head)
        leaf[:, 0] *= 1 + rng.normal(0, 0.004) * (leaf[:, 1] - 0.5)
        polygon, colour = project_points(leaf, corners), edge_colour * rng.lognormal(0, contrast)
        fill_polygon(frame, polygon, tuple(colour))
        line_colour = tuple(colour * (1 - rng.uniform(0, 3) * contrast))
        draw_polyline(frame, polygon, line_colour, 1, closed=True)
    draw_shadow(rng, frame, project_points(outline, corners))
