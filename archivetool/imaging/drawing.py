"""Draw lines and text on RGB previews."""

import textwrap
from collections.abc import Sequence

import cv2
import numpy as np

Colour = tuple[int, int, int]
# Okabe and Ito's colours, which stay apart for colour-blind readers.
RED, AMBER, BLUE, GREEN = (213, 60, 0), (240, 170, 0), (0, 114, 178), (0, 158, 115)
BLACK, WHITE = (20, 20, 20), (255, 255, 255)
SUBPIXEL_BITS = 4


def draw_polyline(
    canvas: np.ndarray,
    points: np.ndarray,
    colour: Colour | int,
    thickness_px: float,
    *,
    closed: bool = False,
    smooth: bool = True,
) -> None:
    fixed = np.rint(points * 2**SUBPIXEL_BITS).astype(np.int32)
    line_type = cv2.LINE_AA if smooth else cv2.LINE_8
    cv2.polylines(
        canvas, [fixed], closed, colour, max(round(thickness_px), 1), line_type, SUBPIXEL_BITS
    )


def draw_label(
    canvas: np.ndarray, text: str, centre: np.ndarray, size_px: float, colour: Colour = BLACK
) -> None:
    """Draw `text` on a white rectangle at `centre`, shifted to lie inside `canvas`."""
    font, size = cv2.FontFace("sans"), max(round(size_px), 9)
    _, _, width, _ = cv2.getTextSize((0, 0), text, (0, 0), font, size)
    half = np.array([width + size * 0.4, size * 1.3]) / 2
    centre = np.minimum(np.maximum(centre, half), np.array(canvas.shape[1::-1]) - half)
    cv2.rectangle(canvas, (centre - half).astype(int), (centre + half).astype(int), WHITE, -1)
    origin = (int(centre[0] - width / 2), int(centre[1] + size * 0.36))
    cv2.putText(canvas, text, origin, colour, font, size)


def append_caption(canvas: np.ndarray, paragraphs: Sequence[str], size_px: float) -> np.ndarray:
    """Return `canvas` with a band of wrapped `paragraphs` below it."""
    font, size = cv2.FontFace("sans"), max(round(size_px), 9)
    columns = max(int(canvas.shape[1] / (size * 0.58)) - 2, 12)
    lines = [line for text in paragraphs for line in textwrap.wrap(text, columns)]
    band = np.full((round(size * (1.5 * len(lines) + 0.6)), canvas.shape[1], 3), 255, np.uint8)
    for index, line in enumerate(lines):
        cv2.putText(band, line, (size // 2, round(size * (1.5 * index + 1.4))), BLACK, font, size)
    return np.vstack([canvas, band])
