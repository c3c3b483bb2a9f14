"""Render previews of a cube and its map."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from archivetool.analyses.layers.output.mapping import OutputMaps
from archivetool.analyses.layers.sheet.sampling import CubeSample
from archivetool.imaging.drawing import BLACK, append_caption
from archivetool.interfaces import Region
from archivetool.records.layers import LayerClass

PREVIEW_PX = 1024
"""A preview's longer side is 1 to 2 times this, unless the cube is smaller."""
MIN_PREVIEW_PX = 600
PAPER_LEVEL = 0.8
MAX_BLACK_LEVEL = 0.5
"""The limit of the false-colour stretch, beyond which a blank sheet shows only noise."""
VISIBLE_NM = (490, 620)
"""A true-colour image requires wavelengths that span this range."""
FALSE_COLOUR_NM = (860, 650, 540)
XYZ_TO_SRGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]]
)
CIE_LOBES = (
    ((1.056, 599.8, 37.9, 31.0), (0.362, 442.0, 16.0, 26.7), (-0.065, 501.1, 20.4, 26.2)),
    ((0.821, 568.8, 46.9, 40.5), (0.286, 530.9, 16.3, 31.1)),
    ((1.217, 437.0, 11.8, 36.0), (0.681, 459.0, 26.0, 13.8)),
)
"""Wyman, Sloan and Shirley's (2013) fit to the CIE 1931 observer: height, centre and two widths."""


class ColourViews(NamedTuple):
    true_colour: np.ndarray | None
    false_colour: np.ndarray
    reduction: int


def render_colour_views(sample: CubeSample, *, is_reflectance: bool, is_scan: bool) -> ColourViews:
    binned = sample.binned
    reduction = sample.get_reduction(PREVIEW_PX)
    true_weights = np.eye(3)[::-1] if is_scan else _make_true_colour_weights(binned.wavelengths_nm)
    false_weights = _make_false_colour_weights(binned.wavelengths_nm, binned.count)
    weights = np.vstack(
        [false_weights] if true_weights is None else [false_weights, true_weights]
    ).astype(np.float32)
    white = np.quantile(sample.log_reflectance, 0.95, axis=0).astype(np.float32)[:, None, None]

    def render_tile(tile: Region) -> np.ndarray:
        log_reflectance, valid_mask = binned.read(tile)
        if not (is_reflectance or is_scan):  # use the paper as the white point
            log_reflectance -= (
                sample.paper.interpolate(tile) if sample.is_sheet else white
            ) - np.float32(np.log(PAPER_LEVEL))
        return (
            np.tensordot(np.exp(log_reflectance, out=log_reflectance), weights, (0, 1))
            * valid_mask[..., None]
        )

    light = sample.render_reduced(render_tile, reduction)
    true_colour = None if true_weights is None else _encode_gamma(light[..., 3:])
    return ColourViews(
        true_colour, _encode_gamma(_stretch_contrast(light[..., :3]), 1.3), reduction
    )


def _stretch_contrast(light: np.ndarray) -> np.ndarray:
    """Normalize each channel's white level, and subtract one black level to preserve hue."""
    light = light / np.maximum(np.quantile(light[::4, ::4], 0.99, axis=(0, 1)), 1e-9)
    black = min(float(np.quantile(light[::4, ::4], 0.002)), MAX_BLACK_LEVEL)
    return (light - black) / (1 - black)


def render_preview(
    views: ColourViews, maps: OutputMaps, classes: Sequence[LayerClass]
) -> np.ndarray:
    """Return the sheet and its class map side by side, above a legend."""
    colours = np.full((256, 3), 128, np.uint8)
    for layer_class in classes:
        colours[layer_class.id] = list(bytes.fromhex((layer_class.colour or "#000000")[1:]))
    sheet = views.false_colour if views.true_colour is None else views.true_colour
    pair = np.hstack([sheet, maps.render_class_colours(colours, views.reduction)])
    factor = max(MIN_PREVIEW_PX // max(sheet.shape), 1)
    pair = cv2.resize(pair, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
    pair = np.pad(
        pair, ((0, 0), (0, max(MIN_PREVIEW_PX - pair.shape[1], 0)), (0, 0)), constant_values=255
    )
    size, cell = max(pair.shape[1] // 70, 12), pair.shape[1] // 3
    cells = []
    for layer_class in classes:
        text = append_caption(
            np.empty((0, cell - 2 * size, 3), np.uint8),
            [f"{layer_class.id} {layer_class.name}"],
            size,
        )
        cells.append(np.pad(text[: 2 * size], ((0, 0), (2 * size, 0), (0, 0)), constant_values=255))
        corners = (size // 2, size // 2), (size * 3 // 2, size * 3 // 2)
        cv2.rectangle(cells[-1], *corners, colours[layer_class.id].tolist(), -1)
        cv2.rectangle(cells[-1], *corners, BLACK, 1)
    rows = (np.hstack(cells[first : first + 3]) for first in range(0, len(cells), 3))
    return np.vstack(
        [
            pair,
            *(
                np.pad(
                    row, ((0, 0), (0, pair.shape[1] - row.shape[1]), (0, 0)), constant_values=255
                )
                for row in rows
            ),
        ]
    )


def _encode_gamma(light: np.ndarray, gamma: float = 2.2) -> np.ndarray:
    return (255.49 * light.clip(0, 1) ** np.float32(1 / gamma)).astype(np.uint8)


def _make_true_colour_weights(wavelengths_nm: np.ndarray | None) -> np.ndarray | None:
    """Return the (3, bins) matrix to linear sRGB, balanced so that a flat spectrum is grey."""
    if (
        wavelengths_nm is None
        or wavelengths_nm.min() > VISIBLE_NM[0]
        or wavelengths_nm.max() < VISIBLE_NM[1]
    ):
        return None
    nm = np.arange(380, 731, 5)
    observer = [
        sum(
            height * np.exp(-0.5 * ((nm - centre) / np.where(nm < centre, left, right)) ** 2)
            for height, centre, left, right in lobes
        )
        for lobes in CIE_LOBES
    ]
    weights = XYZ_TO_SRGB @ np.array(observer) @ _make_interpolation_weights(nm, wavelengths_nm)
    return weights / weights.sum(axis=1, keepdims=True)


def _make_false_colour_weights(wavelengths_nm: np.ndarray | None, count: int) -> np.ndarray:
    """Return weights for infrared, red and green, or else for three evenly spaced bins."""
    if (
        wavelengths_nm is not None
        and wavelengths_nm.min() < FALSE_COLOUR_NM[2] < 800 < wavelengths_nm.max()
    ):
        return _make_interpolation_weights(np.array(FALSE_COLOUR_NM), wavelengths_nm)
    return np.eye(count)[[count * 5 // 6, count // 2, count // 6]]


def _make_interpolation_weights(at_nm: np.ndarray, wavelengths_nm: np.ndarray) -> np.ndarray:
    order = np.argsort(wavelengths_nm)
    return np.column_stack(
        [np.interp(at_nm, wavelengths_nm[order], row[order]) for row in np.eye(len(order))]
    )
