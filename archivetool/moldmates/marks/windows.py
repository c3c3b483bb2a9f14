"""Descriptors of square windows of a mark: the wire length by grid cell and orientation.

An indexed mark has a few windows. A query has windows at every position and size, so one of them
covers the same wires whatever the overlap and the scale.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

GRID_CELLS, ORIENTATION_BINS = 6, 4
DESCRIPTOR_SIZE = GRID_CELLS**2 * ORIENTATION_BINS
CELL_SIGMA = 0.45
"""The width of a cell's Gaussian weighting, in cells."""
INDEXED_WINDOWS = ((1.0, 1), (0.6, 4), (0.36, 9))
"""The side and the count of the windows of an indexed mark."""
WINDOW_COUNT = sum(count for _, count in INDEXED_WINDOWS)
QUERY_SIDES = 2.0 ** (np.arange(-8, 4) / 5)
MIN_WINDOW_MASS = 0.12
"""A query window holds at least this fraction of the wires."""
MAX_CENTROID_OFFSET = 0.25
"""In window sides. Indexed windows are centred on their wires, so others would match nothing."""
SPATIAL_WHITENING, ANGULAR_WHITENING, WHITENING_SIGMA = 0.6, 0.7, 1.2
"""The fractions of a cell's neighbourhood mean and of its mean over orientations that are
subtracted. The outline of the wire density, which many marks share, then counts for less."""
QUANTIZATION = 350
ORIENTATION_COUNT = 8
"""Orientation k mirrors y if k is odd, and then rotates by k // 2 quarter turns."""


class QueryWindows(NamedTuple):
    """In the order of increasing side."""

    centres: np.ndarray
    sides: np.ndarray
    descriptors: np.ndarray


def describe_windows(
    positions: np.ndarray, angles: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return x, y and side of a mark's indexed windows, and their quantised descriptors."""
    centres = np.concatenate(
        [_choose_centres(positions, weights, side, count) for side, count in INDEXED_WINDOWS]
    )
    sides = np.repeat(*np.transpose(np.array(INDEXED_WINDOWS, object)).tolist())
    cells = (positions - centres[:, None]) / sides[:, None] * GRID_CELLS
    offsets = np.arange(GRID_CELLS) - (GRID_CELLS - 1) / 2
    rows, columns = (_weigh_cells(values, offsets) for values in (cells.imag, cells.real))
    channels = columns[..., None] * _weigh_orientations(angles, weights)[:, None]
    histograms = rows.transpose(0, 2, 1) @ channels.reshape(*cells.shape, -1)
    descriptors = _normalise(np.sqrt(histograms.reshape(len(sides), -1))) * QUANTIZATION
    return np.column_stack([centres.real, centres.imag, sides]), descriptors.round().clip(-127, 127)


def describe_query_windows(
    positions: np.ndarray, angles: np.ndarray, weights: np.ndarray
) -> QueryWindows:
    """Return the windows of all `QUERY_SIDES`, at strides of half a cell."""
    orientations, parts = _weigh_orientations(angles, weights), []
    span = 2 * GRID_CELLS - 1
    for side in QUERY_SIDES:
        cells = positions / side * GRID_CELLS
        limits = (
            int(min(np.abs(axis).max(), 4 * GRID_CELLS) * 2) for axis in (cells.imag, cells.real)
        )
        y, x = (np.arange(-limit - span // 2, limit + span // 2 + 1) / 2 for limit in limits)
        channels = _weigh_cells(cells.real, x)[..., None] * orientations[:, None]
        histogram = _weigh_cells(cells.imag, y).T @ channels.reshape(len(cells), -1)
        histogram = histogram.reshape(len(y), len(x), -1)
        masses = sliding_window_view(histogram.sum(axis=2), (span, span))[..., ::2, ::2]
        offsets = (np.arange(GRID_CELLS) - (GRID_CELLS - 1) / 2) / GRID_CELLS
        by_row, by_column = masses.sum(axis=3), masses.sum(axis=2)
        totals = by_row.sum(axis=2)
        selected = np.hypot(by_row @ offsets, by_column @ offsets) < MAX_CENTROID_OFFSET * totals
        selected &= totals > MIN_WINDOW_MASS * histogram.sum() / 4
        windows = sliding_window_view(np.sqrt(histogram), (span, span), (0, 1))[..., ::2, ::2]
        rows, columns = np.nonzero(selected)
        centres = (x[columns + span // 2] + 1j * y[rows + span // 2]) * side / GRID_CELLS
        descriptors = windows[rows, columns].transpose(0, 2, 3, 1).reshape(-1, DESCRIPTOR_SIZE)
        parts.append((centres, np.full(len(rows), side), _normalise(descriptors)))
    return QueryWindows(*map(np.concatenate, zip(*parts, strict=True)))


def orient_positions(positions: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    turns = np.array([1, 1j, -1, -1j], np.complex64)[orientations // 2]
    return np.where(orientations % 2, positions.conj(), positions) * turns


@cache
def get_orientation_permutations() -> np.ndarray:
    """Return for each orientation the indices that turn a descriptor into the oriented mark's."""
    grid, permutations = np.arange(DESCRIPTOR_SIZE).reshape(GRID_CELLS, GRID_CELLS, -1), []
    for orientation in range(ORIENTATION_COUNT):
        turns, bins = orientation // 2, np.arange(ORIENTATION_BINS)
        mirrored = grid[::-1][..., -bins] if orientation % 2 else grid
        permutations.append(np.roll(np.rot90(mirrored, -turns), turns * len(bins) // 2, axis=2))
    return np.reshape(permutations, (ORIENTATION_COUNT, -1))


def _choose_centres(
    positions: np.ndarray, weights: np.ndarray, side: float, count: int
) -> np.ndarray:
    """Return `count` centroids of the wires, spread over the mark by k-means."""
    if count == 1:
        return np.zeros(1, complex)
    centres = [positions[(np.abs(positions) * weights).argmax()]]
    for _ in range(count - 1):
        distances = np.abs(positions - np.array(centres)[:, None]).min(axis=0)
        centres.append(positions[(distances * weights).argmax()])
    means = np.array(centres)
    for _ in range(4):
        membership = np.exp(-np.square(np.abs(positions - means[:, None]) / (0.3 * side))) + 1e-9
        membership *= weights / membership.sum(axis=0)
        means = membership @ positions / membership.sum(axis=1)
    return means


def _weigh_cells(values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    distances = (values[..., None] - centres).astype(np.float32)
    # The clip keeps products of weights clear of denormal numbers, which are slow.
    return np.exp(np.maximum(np.square(distances) * np.float32(-0.5 / CELL_SIGMA**2), -20))


def _weigh_orientations(angles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Split each point's weight between the two nearest orientation bins."""
    bins = angles[:, None] / np.pi * ORIENTATION_BINS - np.arange(ORIENTATION_BINS)
    distances = np.abs((bins + ORIENTATION_BINS / 2) % ORIENTATION_BINS - ORIENTATION_BINS / 2)
    return ((1 - distances).clip(0) * weights[:, None]).astype(np.float32)


@cache
def _get_whitening_matrix() -> np.ndarray:
    cells = np.arange(GRID_CELLS)
    blur = np.exp(-0.5 * np.square((cells - cells[:, None]) / WHITENING_SIGMA))
    blur /= blur.sum(axis=1, keepdims=True)
    spatial = np.eye(GRID_CELLS**2) - SPATIAL_WHITENING * np.kron(blur, blur)
    angular = np.eye(ORIENTATION_BINS) - ANGULAR_WHITENING / ORIENTATION_BINS
    return np.kron(spatial, angular).T.astype(np.float32)


def _normalise(histograms: np.ndarray) -> np.ndarray:
    descriptors = histograms @ _get_whitening_matrix()
    centred = descriptors - descriptors.mean(axis=1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + np.float32(1e-9))
