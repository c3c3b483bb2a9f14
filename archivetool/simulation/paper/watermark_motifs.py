"""Generate the motifs that watermarks are composed of.

Each function returns wires: polylines of x and y, with y pointing down, in arbitrary units.
"""

from functools import cache
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from archivetool.imaging.centre_lines import trace_centre_lines
from archivetool.simulation.random_fields import choose_item, sample_log_uniform

Wires = list[np.ndarray]
LETTER_FONTS = (
    "DejaVuSerif",
    "DejaVuSerif-Bold",
    "STIXGeneral",
    "STIXGeneralBol",
    "STIXGeneralBolIta",
    "cmb10",
    "cmr10",
    "DejaVuSans",
)
LETTERS = "ABCDEFGHIKLMNOPRSTVWXYZ&AEHIMRS14789"
SYMBOLS = "☀☂☃☄★☆☎☕☘☙☚☛☠☤☥☦☧☨☩☸☺☼☽♁♃♆♔♕♖♗♘♙♚♛♜♝♞♠♣♥♧⚒⚓⚔⚕⚖⚘⚚⚜⚱✂✌✠✤✥✪✯✵✺✾✿❀❁❂❖❦❧➳➹§¶"


def smooth_polyline(points: np.ndarray, iteration_count: int = 3) -> np.ndarray:
    """Round the corners of `points` by Chaikin's subdivision, keeping both end points."""
    for _ in range(iteration_count):
        cuts = np.stack([3 * points[:-1] + points[1:], points[:-1] + 3 * points[1:]], axis=1) / 4
        points = np.concatenate([points[:1], cuts.reshape(-1, 2), points[-1:]])
    return points


def fit_wires(wires: Wires, centre: tuple[float, float], width: float, height: float) -> Wires:
    """Scale and translate `wires` so that their bounding box has the given `centre` and size."""
    points = np.concatenate(wires)
    low, high = points.min(axis=0), points.max(axis=0)
    scale = np.array([width, height]) / np.maximum(high - low, 1e-6)
    return [(wire - (low + high) / 2) * scale + centre for wire in wires]


def mirror_wires(wires: Wires) -> Wires:
    """Return `wires` together with their reflections in the y axis."""
    return wires + [wire * (-1, 1) for wire in wires]


def rotate_wires(wires: Wires, angle: float) -> Wires:
    """Rotate `wires` about the origin by `angle` radians."""
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return [wire @ rotation for wire in wires]


def generate_circle(x: float, y: float, radius: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 33)
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


def _bend_wire(rng: np.random.Generator, *coordinates: float, jitter: float = 0.04) -> np.ndarray:
    """Return a curve along the control points x0, y0, x1, y1..., each displaced by `jitter`."""
    points = np.reshape(coordinates, (-1, 2)).astype(float)
    points[1:-1] += rng.normal(0, jitter, points[1:-1].shape)
    return smooth_polyline(points)


def generate_lily(rng: np.random.Generator) -> Wires:
    belly, droop = rng.uniform(0.25, 0.5), rng.uniform(-0.1, 0.25)
    half = [
        _bend_wire(rng, 0, -1.1, belly, -0.65, 0.14, -0.2, 0.06, 0.2),
        _bend_wire(rng, 0.1, 0.2, 0.3, -0.35, 0.8, -0.45, 1, 0, 0.68, droop + 0.1),
        _bend_wire(rng, 0.68, droop + 0.1, 0.72, -0.1, 0.42, -0.12, 0.25, 0.2),
        _bend_wire(rng, 0.2, 0.35, 0.3, 0.55, 0.55, 0.6),
        _bend_wire(rng, 0.55, 0.6, 0.35, 0.75, 0.1, 0.5, 0.22, 0.75, 0, 1),
    ]
    if rng.random() < 0.75:
        half.append(_bend_wire(rng, 0, 0.2, 0.42, 0.18, 0.42, 0.37, 0, 0.35, jitter=0.02))
    return mirror_wires(half)


def generate_crown(rng: np.random.Generator) -> Wires:
    sag, band, flare = rng.uniform(-0.25, 0.2), rng.uniform(0.15, 0.3), rng.uniform(0.85, 1.2)
    half = [_bend_wire(rng, 0, y + sag, 0.45, y + sag, 0.8, y, jitter=0.01) for y in (0, -band)]
    half.append(_bend_wire(rng, 0.8, 0, 0.85, -0.4, flare, -0.85, jitter=0.08))
    tips = np.linspace(0, flare, rng.integers(2, 5))
    for left, right in pairwise(tips):
        depth = rng.uniform(-0.45, -0.25)
        half.append(
            _bend_wire(rng, left, -0.85, left + 0.08, depth, right - 0.08, depth, right, -0.85)
        )
    finial = rng.integers(4)
    for x in tips if finial < 2 else ():
        lobes = [(0, -0.95)] if finial == 0 else [(-0.1, -0.92), (0.1, -0.92), (0, -1.08)]
        half += [generate_circle(x + dx, y, 0.085) for dx, y in lobes]
    if rng.random() < 0.5:
        half += [generate_circle(x, sag * (1 - x) - band / 2, band * 0.4) for x in (0, 0.5)]
    if rng.random() < 0.4:
        half.append(_bend_wire(rng, flare, -0.85, flare, -1.6, 0.3, -1.6, 0, -1.3))
        half += [
            generate_circle(0, -1.5, 0.14),
            np.array([[0, -1.64], [0, -2], [0, -1.85], [0.15, -1.85]]),
        ]
    return mirror_wires(half)


def generate_shield(rng: np.random.Generator) -> Wires:
    """Return the outline of an escutcheon that spans -1 to 1 on both axes."""
    match rng.integers(4):
        case 0:
            half = [np.array([[0, -1], [1, -1.0]]), _bend_wire(rng, 1, -1, 1, 0.1, 0.9, 0.8, 0, 1)]
        case 1:
            half = [
                _bend_wire(rng, 0, -1, 0.4, -0.75, 1, -1),
                _bend_wire(rng, 1, -1, 0.65, -0.4, 0.75, 0.2, 1.05, 0.55),
                _bend_wire(rng, 1.05, 0.55, 0.5, 0.6, 0.2, 0.8, 0, 1.15),
            ]
        case 2:
            control_points = (
                0,
                -1,
                0.5,
                -1.1,
                0.7,
                -0.8,
                1.2,
                -0.8,
                0.8,
                -0.2,
                1.15,
                0.4,
                0.5,
                0.8,
                0,
                1,
            )
            half = [_bend_wire(rng, *control_points, jitter=0.1)]
        case _:
            half = [generate_circle(0, 0, 1)]
    if rng.random() < 0.3:
        half += [wire * rng.uniform(1.1, 1.13) for wire in half]
    return mirror_wires(half)


def generate_bars(rng: np.random.Generator) -> Wires:
    """Return the parallel divisions of a shield, often crossed by a bend."""
    rows = np.linspace(-1, 1, rng.integers(3, 11))
    is_paired = rng.random() < 0.4
    wires = [
        np.array([[-1, y + offset], [1, y + offset + rng.normal(0, 0.03)]])
        for y in (rows[::2] if is_paired else rows)
        for offset in ((0, 0.14) if is_paired else (0,))
    ]
    if rng.random() < 0.6:
        bend = _bend_wire(rng, -1, -1, rng.uniform(0, 0.5), -0.3, 0.8, 1)
        wires += [bend, np.add(bend, (0.22, -0.05))]
    return rotate_wires(wires, np.pi / 2) if rng.random() < 0.3 else wires


def generate_star(rng: np.random.Generator) -> Wires:
    ray_count, inner = choose_item(rng, (5, 6, 6, 8, 8, 12, 16)), rng.uniform(0.2, 0.5)
    step, short_ray = 2 * np.pi / ray_count, rng.choice([1, rng.uniform(0.55, 0.8)])
    has_petals, wires = rng.random() < 0.35, []
    for index in range(ray_count):
        radii = np.array([inner, (short_ray if index % 2 else 1) * rng.normal(1, 0.05), inner])
        angles = step * (index + np.array([-0.5, 0, 0.5]))
        if has_petals:
            radii, angles = radii[[0, 1, 1, 2]], angles[[0, 0, 2, 2]]
        ray = radii[:, None] * np.column_stack([np.sin(angles), -np.cos(angles)])
        wires.append(smooth_polyline(ray) if has_petals else ray)
    return [*wires, generate_circle(0, 0, inner)] if rng.random() < 0.7 else wires


def generate_pot(rng: np.random.Generator) -> Wires:
    radii = rng.uniform([0.3, 0.15, 0.5, 0.5, 0.05, 0.1], [0.5, 0.35, 0.8, 0.8, 0.2, 0.2])
    profile = np.column_stack([[*radii, 0.45], [-1, -0.5, 0, 0.5, 0.65, 0.85, 1]])
    half = [smooth_polyline(profile), np.array([[0, 1], [0.45, 1]])]
    half.append(_bend_wire(rng, 0, -1.1, 0.2, -1.1, radii[0], -1))
    half += [np.array([[0, y], [radii[2:4].mean() * 0.9, y]]) for y in (0, 0.35)[: rng.integers(3)]]
    handle = _bend_wire(rng, radii[0], -0.85, 0.9, -1, 0.95, -0.4, radii[2] * 0.9, 0, jitter=0.08)
    return [*mirror_wires(half), handle, (handle - (0.4, -0.45)) * 0.72 + (0.4, -0.45)]


def generate_horn(rng: np.random.Generator) -> Wires:
    return [
        _bend_wire(rng, -1, -0.3, -0.6, 0.5, 0.5, 0.7, 1.1, 0),
        _bend_wire(rng, -0.92, -0.35, -0.5, 0.25, 0.4, 0.3, 0.7, -0.35),
        _bend_wire(rng, 0.7, -0.35, 1.05, -0.3, 1.1, 0, 0.8, -0.05, 0.7, -0.35),
        _bend_wire(rng, -0.45, 0.2, 0.35, -0.6, 0, -1, -0.35, -0.6, 0.4, 0.2),
    ]


def generate_grapes(rng: np.random.Generator) -> Wires:
    row_count = int(rng.integers(3, 7))
    wires = [
        generate_circle(column - (row_count - row - 1) / 2, row * 0.87, rng.uniform(0.42, 0.52))
        for row in range(row_count)
        for column in range(row_count - row)
    ]
    return [*wires, _bend_wire(rng, 0, -0.5, 0, -1.5, 1, -2.5, 1.2, -1.5, jitter=0.3)]


def generate_staff(rng: np.random.Generator) -> Wires:
    """Return a cross, a merchant's 4, a pair of arrows or a sword."""
    match rng.integers(4):
        case 0:
            return [
                np.array([[0, 1], [0, -1], [-0.5, -0.2], [0.5, -0.2]]),
                generate_circle(0, 1.2, 0.2),
            ]
        case 1:
            width = rng.uniform(0.06, 0.14)
            x = [0, 2 * width, width, 0.6, 0.6, width, width, 0]
            y = [-1, -1, -0.5, -0.55, -0.25, -0.3, 1, 1.2]
            return mirror_wires([np.column_stack([x, y])])
        case 2:
            head = np.array([[0, -1], [0, 1], [0.15, 0.7], [-0.15, 0.7], [0, 1]])
            feather = _bend_wire(rng, 0, -0.4, 0.25, -0.9, 0, -1.1, -0.25, -0.9, 0, -0.4)
            return mirror_wires(rotate_wires([head, feather], rng.uniform(0.2, 0.7)))
        case _:
            bell = _bend_wire(rng, 0, -1, 0.5, -0.9, 0.5, 0.3, 0.65, 1)
            return mirror_wires([bell, np.array([[0, 1], [0.65, 1], [0.6, 0.8], [0, 0.8]])])


def generate_scroll(rng: np.random.Generator) -> Wires:
    """Return a tendril whose curvature varies smoothly, with loops and often a parallel wire."""
    knots = rng.normal(0, sample_log_uniform(rng, 0.06, 0.3), rng.integers(4, 14))
    curvature = np.interp(np.linspace(0, len(knots) - 1, 90), np.arange(len(knots)), knots)
    angles = rng.uniform(0, 2 * np.pi) + np.cumsum(curvature)
    tangents = np.column_stack([np.cos(angles), np.sin(angles)])
    wire = np.cumsum(tangents, axis=0)
    if rng.random() < 0.6:
        return [wire]
    width = np.sin(np.linspace(0, np.pi, len(wire)))[:, None] ** 0.5 * rng.uniform(1.5, 4)
    return [wire, wire + tangents[:, ::-1] * (1, -1) * width]


def generate_figure(rng: np.random.Generator) -> Wires:
    """Return the outline of a body with branching limbs, as of an animal, a branch or a leaf."""
    canvas = np.zeros((200, 200), np.uint8)
    thickness = sample_log_uniform(rng, 8, 45)
    joints = [(np.array([100.0, 100]), rng.uniform(0, 2 * np.pi), thickness)]
    for _ in range(rng.integers(7, 30)):
        start, angle, thickness = choose_item(rng, joints)
        angle += rng.normal(0, 1.1)
        for _ in range(rng.integers(1, 4)):
            angle += rng.normal(0, 0.5)
            end = (start + rng.uniform(10, 26) * np.array([np.cos(angle), np.sin(angle)])).clip(
                24, 176
            )
            cv2.line(canvas, start.astype(int), end.astype(int), 255, round(thickness))
            start, thickness = end, max(thickness * rng.uniform(0.5, 0.9), 5)
            joints.append((start, angle, thickness))
    if rng.random() < 0.35:
        canvas[:, :100] = canvas[:, :99:-1]
    contours = cv2.findContours(canvas, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    outlines = [np.concatenate([contour[::4, 0], contour[0]]) for contour in contours]
    return [smooth_polyline(outline, 1) for outline in outlines]


def generate_symbol(rng: np.random.Generator) -> Wires:
    """Return the outline of a pictorial glyph."""
    return list(_get_glyph_outline(SYMBOLS[rng.integers(len(SYMBOLS))], "DejaVuSans"))


def generate_text(rng: np.random.Generator, letter_count: int) -> Wires:
    """Return a row of double-line or single-line capitals, whose height is about 1."""
    font, is_single_line = choose_item(rng, LETTER_FONTS), rng.random() < 0.2
    gap = rng.uniform(0.1, 0.4) if letter_count > 3 else sample_log_uniform(rng, 0.1, 1.6)
    small_capital_scale = rng.choice([1, rng.uniform(0.55, 0.8)])
    wires, x = [], 0.0
    for index in range(letter_count):
        letter = LETTERS[rng.integers(len(LETTERS))]
        glyph = (_get_glyph_skeleton if is_single_line else _get_glyph_outline)(letter, font)
        scale = rng.normal(1, 0.05, 2) * (small_capital_scale if index else 1)
        placed = [wire * scale + (x, 0) for wire in glyph]
        x = max(wire[:, 0].max() for wire in placed) + gap
        wires += placed
    return wires


@cache
def _get_glyph_outline(character: str, font: str) -> tuple[np.ndarray, ...]:
    """Return the contours of `character` in one of the fonts that matplotlib ships."""
    from matplotlib import get_data_path
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import TextPath

    properties = FontProperties(fname=Path(get_data_path(), "fonts", "ttf", f"{font}.ttf"))
    contours = TextPath((0, 0), character, size=140, prop=properties).to_polygons()
    return tuple(np.asarray(contour) * (0.01, -0.01) for contour in contours)


@cache
def _get_glyph_skeleton(character: str, font: str) -> tuple[np.ndarray, ...]:
    canvas = np.zeros((160, 200), np.uint8)
    outline = _get_glyph_outline(character, font)
    cv2.fillPoly(canvas, [(contour * 100 + (20, 120)).astype(np.int32) for contour in outline], 1)
    return tuple((wire - (20, 120)) / 100 for wire in trace_centre_lines(canvas > 0, 8))
