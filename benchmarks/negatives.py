"""Simulated pages that have no chain lines. They share no layout code with the training set."""

import cv2
import numpy as np

from archivetool.simulation.paper.structure import generate_formation
from archivetool.simulation.paper.surface_marks import draw_handwriting, draw_typescript

KINDS = ("ruled", "table", "binding", "chart", "newspaper", "music")


def simulate_negative_page(seed):
    rng = np.random.default_rng([99, seed])
    height, width = shape = tuple(rng.integers(600, 1300, 2).tolist())
    px_per_mm = max(shape) / rng.uniform(180, 340)
    page = 1 + generate_formation(rng, shape, px_per_mm) * rng.uniform(0.008, 0.05)
    rules, ink = np.zeros((2, *shape), np.uint8)
    kind, is_hand_ruled = KINDS[seed % len(KINDS)], rng.random() < 1 / 3

    def draw_rule(start, end, thickness=1):
        ends = np.add([start, end], rng.normal(0, 0.5 * is_hand_ruled, (2, 2)))
        cv2.line(rules, *(ends * 16).astype(int), 255, thickness, cv2.LINE_AA, 4)

    if kind == "ruled":
        rows = np.arange(rng.uniform(40, 120), height - 30, rng.uniform(6, 14) * px_per_mm)
        for row in rows:
            draw_rule((0, row), (width, row))
        draw_rule((x := rng.uniform(0.08, 0.25) * width, 0), (x, height))
        ink = draw_handwriting(rng, shape, px_per_mm, rows[: rng.integers(len(rows) + 1)] - 2)
    elif kind == "table":
        widths = rng.uniform(14, 45, rng.choice([1, 30])) * np.ones(30)
        for column in np.cumsum(widths) * px_per_mm:
            draw_rule((column, 60), (column, height - 60), int(rng.integers(1, 3)))
        rows = np.arange(60, height - 60, rng.uniform(7, 25) * px_per_mm)
        for row in rows[: rng.choice([2, len(rows)])]:
            draw_rule((0, row), (width, row))
        ink = draw_typescript(rng, shape, px_per_mm, rows[: rng.integers(len(rows) + 1)] - 4)
    elif kind == "binding":  # a cover with raised bands and tooled frames, and the leaves' edges
        page = page**3 * rng.uniform(0.3, 0.8)
        for inset in np.cumsum(rng.uniform(3, 20, 4)) * px_per_mm:
            cv2.rectangle(
                rules, (int(inset),) * 2, (int(width - inset), int(height - inset)), 255, 2
            )
        for band in np.linspace(0, height, rng.integers(5, 9)):
            draw_rule((0, band), (rng.uniform(0.1, 1) * width, band), int(rng.integers(2, 12)))
        for leaf in np.cumsum(rng.uniform(2, 5, 14)):
            draw_rule((width - leaf, 0), (width - leaf, height))
    elif kind == "chart":  # a colour chart, or the graticule of a map
        side, has_patches = rng.uniform(12, 40) * px_per_mm, rng.random() < 0.5
        for y, x in np.ndindex(int(height / side), int(width / side)):
            low, high = np.add([x, y], [[0.55], [1.45]]) * side
            if has_patches:
                page[int(low[1]) : int(high[1]), int(low[0]) : int(high[0])] *= rng.uniform(0.1, 1)
            elif x == 0:
                draw_rule((0, low[1]), (width, low[1]))
            elif y == 0:
                draw_rule((low[0], 0), (low[0], height))
    elif kind == "newspaper":
        column_width, has_rules = width // int(rng.integers(4, 9)), rng.random() < 0.6
        for left in range(0, width - column_width + 1, column_width):
            ink[:, left + 4 : left + column_width - 4] = typeset_column(
                rng, height, column_width - 8
            )
            if has_rules:
                draw_rule((left, 30), (left, height - 30))
    else:
        pitch = rng.uniform(16, 30) * px_per_mm
        for top in np.arange(50, height - pitch, pitch):
            for row in top + np.arange(5) * pitch / 9:
                draw_rule((40, row), (width - 40, row))
    marks = 1 - rules / 255 * np.exp(rng.uniform(np.log(0.04), np.log(0.8)))
    marks *= 1 - ink / 255 * rng.uniform(0.3, 0.85)
    if rng.random() < 0.2:  # the marks show through from the other side
        marks = 1 + (cv2.GaussianBlur(marks[:, ::-1], (0, 0), 1.5) - 1) * 0.25
    page = page * marks * rng.uniform(170, 230)
    rotation = cv2.getRotationMatrix2D(
        (width / 2, height / 2), rng.normal(0, 1), rng.uniform(0.88, 1.05)
    )
    page = cv2.warpAffine(page, rotation, (width, height), borderValue=float(rng.choice([15, 245])))
    page = cv2.GaussianBlur(page, (0, 0), rng.uniform(0.4, 0.9)).clip(0, 255).astype(np.uint8)
    return np.rot90(page, rng.integers(2))


def typeset_column(rng, height, width):
    """Return the ink of a column of random words, with about 20 rows to its width."""
    column = np.zeros((round(height * 400 / width), 400), np.uint8)
    for row in range(60, len(column) - 60, 20):
        text = "".join(rng.choice(list("etaoinshrdlu  "), rng.choice([20, 60], p=[0.1, 0.9])))
        cv2.putText(column, text, (0, row), cv2.FONT_HERSHEY_COMPLEX, 0.65, 255, 2)
    return cv2.resize(column, (width, height), interpolation=cv2.INTER_AREA)
