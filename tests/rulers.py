"""Simulated captures with a ruler in the frame."""

import cv2
import numpy as np

from tests.sheets import simulate_sheet

KINDS = {  # mm per tick; then each rank's period in ticks and length in mm; the last is numbered
    "mm": (1, {1: 2.5, 5: 4, 10: 5.5}),
    "mm, long": (1, {1: 4, 5: 5.2, 10: 7}),
    "mm, no fives": (1, {1: 3, 10: 5.5}),
    "mm, two ranks": (1, {1: 2.2, 5: 4.2, 10: 4.2}),
    "half mm": (0.5, {1: 1.6, 2: 2.8, 10: 4, 20: 5.2}),
    "sixteenths": (25.4 / 16, {1: 2.2, 2: 3.2, 4: 4.4, 8: 5.8, 16: 7.5}),
    "eighths": (25.4 / 8, {1: 3, 2: 4.5, 4: 6, 8: 8}),
}
AMBIGUOUS = {
    "tenths of an inch": (2.54, {1: 3, 5: 4.5, 10: 6.5}),
    "half centimetres": (5, {1: 3, 2: 6}),
    "comb": (1, {1: 4}),
}
DRAWING_PX_PER_MM = 20  # the resolution at which a ruler is drawn before compositing


def draw_ruler(rng, pitch_mm, ranks, length_mm):
    ruler = np.zeros((20 * DRAWING_PX_PER_MM, int((length_mm + 8) * DRAWING_PX_PER_MM)), np.uint8)
    half_width = min(rng.uniform(0.08, 0.18), pitch_mm / 5) * DRAWING_PX_PER_MM
    base = int(rng.choice([0, 2 * DRAWING_PX_PER_MM]))
    for tick in range(int(length_mm / pitch_mm) + 1):
        x = (4 + tick * pitch_mm) * DRAWING_PX_PER_MM
        length = max(mm for period, mm in ranks.items() if tick % period == 0)
        ruler[
            base : base + int(length * DRAWING_PX_PER_MM),
            round(x - half_width) : round(x + half_width),
        ] = 255
        if len(ranks) > 1 and tick % max(ranks) == 0:
            position = (int(x - DRAWING_PX_PER_MM), base + int((length + 4) * DRAWING_PX_PER_MM))
            cv2.putText(ruler, str(tick // max(ranks)), position, 0, 3, 255, 7)
    ruler[base : base + 4] = 255 * rng.integers(2)
    return ruler


def simulate_ruler_capture(seed, graduation, px_per_mm):
    """Return a blurred, noisy image of a sheet under a ruler of random angle and polarity."""
    rng = np.random.default_rng(seed)
    side = int(190 * px_per_mm)
    pixels = simulate_sheet(seed, (side, side), px_per_mm * 25.4, margin_mm=25).pixels.astype(
        np.float32
    )
    ruler = draw_ruler(rng, *graduation, length_mm=rng.uniform(100, 160)) / np.float32(255)
    body, ink = (rng.uniform(190, 250), rng.uniform(10, 70))[:: rng.choice([1, -1])]
    ruler = cv2.GaussianBlur(
        body + (ink - body) * ruler, (0, 0), 0.4 * DRAWING_PX_PER_MM / px_per_mm
    )
    centre = np.array(ruler.shape[::-1]) / 2
    angle = rng.uniform(0, 360) if rng.random() < 0.6 else 90 * rng.integers(4) + rng.normal(0, 1)
    matrix = cv2.getRotationMatrix2D(tuple(centre), angle, px_per_mm / DRAWING_PX_PER_MM)
    matrix[:, 2] += side / 2 + rng.uniform(-10, 10, 2) * px_per_mm - centre
    cv2.warpAffine(ruler, matrix, (side, side), pixels, borderMode=cv2.BORDER_TRANSPARENT)
    pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.2, 0.6))
    return (pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
