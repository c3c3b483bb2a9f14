"""Recognise two views of one leaf by registering their formation.

Moldmates share their wire marks, and impressions of one print share their ink. Only views of one
leaf share the formation between those marks, so the correlation is measured there.
"""

from __future__ import annotations

import base64
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from archivetool.imaging.polylines import sample_polylines
from archivetool.records.formation import Formation

PATCH_CELLS, PATCH_COUNT = 48, 4
MIN_PEAK_Z = 5.3
"""The z-score of a patch's best shift from which the registration is refined."""
MAX_FIT_CELLS = 6000
TILE_CELLS, MIN_TILE_FILL = 12, 0.15
MIN_AGREEMENTS = ((0.15, 12.0), (0.5, 8.0))
"""Pairs of a correlation and its z-score, either of which shows one leaf. Registering two real
leaves has reached 0.16 and 7.7."""
MIN_SHARED_INK_CORRELATION = 0.3
"""From this correlation of the two ink masks on, cells near ink are no evidence."""
MAX_SHARED_INK_FRACTION, MIN_INKED_CORRELATION = 0.25, 0.6
"""Shared ink on more of the cells includes faint lines that no mask finds, so the correlation must
be as high as that of two exposures. Mirrored views are exempt: their shared ink is show-through."""
MIN_COPY_CORRELATION = 0.8
"""No two leaves correlate this well even near ink: the views are copies of one capture."""
CELLS_PER_SAMPLE = 1.5
"""The number of cells per independent sample: the sum of the squared autocorrelation."""
WIRE_MASK_RADIUS_CELLS = 1
SIGNATURE_FFT_SIZE, SIGNATURE_BINS = 320, slice(10, 70)


class FormationMap:
    """A decoded `Formation`. Cells around the watermark's `wires` are masked."""

    def __init__(self, record: Formation, wires: Sequence[np.ndarray]) -> None:
        shape = (3, record.rows, record.columns)
        data = np.frombuffer(zlib.decompress(base64.b64decode(record.cells)), np.uint8)
        valid, self.near_ink, brighter = np.unpackbits(data, count=np.prod(shape)).reshape(shape)
        x, y = record.row_step
        self.to_image = np.array([[y, x, record.origin[0]], [-x, y, record.origin[1]], [0, 0, 1]])
        self.cell_px = float(np.hypot(x, y))
        wire_points = sample_polylines(wires, self.cell_px)[0]
        cells = np.rint(apply_affine(np.linalg.inv(self.to_image), wire_points)).astype(int)
        offsets = np.arange(-WIRE_MASK_RADIUS_CELLS, WIRE_MASK_RADIUS_CELLS + 1)
        rows = (cells[:, 1, None, None] + offsets[:, None]).clip(0, record.rows - 1)
        valid[rows, (cells[:, 0, None, None] + offsets).clip(0, record.columns - 1)] = 0
        self.values = (2 * brighter.astype(np.float32) - 1) * valid

    @cached_property
    def signature(self) -> np.ndarray:
        """The speckle of the power spectrum as a unit vector, invariant to shifts and flips.

        Whole views of one leaf have similar signatures; a crop does not.
        """
        spectrum = np.abs(np.fft.rfft2(self.values, (SIGNATURE_FFT_SIZE,) * 2))
        folded = (spectrum + np.roll(spectrum[::-1], 1, axis=0))[SIGNATURE_BINS, SIGNATURE_BINS]
        bins = np.arange(len(folded))
        smoothing = np.exp(-0.5 * np.square((bins - bins[:, None]) / 3), dtype=np.float32)
        smoothing /= smoothing.sum(axis=1, keepdims=True)
        speckle = folded / (smoothing @ folded @ smoothing.T + 1e-9)
        speckle -= speckle.mean()
        return speckle.ravel() / (np.linalg.norm(speckle) + 1e-9)


class LeafRegistration(NamedTuple):
    matrix: np.ndarray
    """The affine matrix from the query's image pixels to the candidate's."""
    correlation: float
    """The median over tiles of the correlation of the cells that count as evidence."""
    z_score: float

    @property
    def is_same_leaf(self) -> bool:
        return any(self.correlation >= r and self.z_score >= z for r, z in MIN_AGREEMENTS)


def apply_affine(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def register_formations(
    query: FormationMap, candidate: FormationMap, linear_maps: Sequence[np.ndarray]
) -> LeafRegistration | None:
    """Return the best registration over all shifts, or None if no patch correlates.

    `linear_maps` are the 2 by 2 hypotheses to try, from the query's cells to the candidate's.
    """
    if np.count_nonzero(query.values) > np.count_nonzero(candidate.values):
        inverse = register_formations(candidate, query, list(np.linalg.inv(linear_maps)))
        return inverse and inverse._replace(matrix=np.linalg.inv(inverse.matrix))
    peak_z, centre, target, linear = _find_best_patch(query, candidate, linear_maps)
    if peak_z < MIN_PEAK_Z:
        return None
    cells = np.argwhere(query.values)[:, ::-1]
    positions = _refine_warp(query.values, candidate.values, cells, centre, target, linear)
    is_mirrored = bool(np.linalg.det(linear) < 0)
    correlation, cell_count = _measure_agreement(query, candidate, cells, positions, is_mirrored)
    z_score = correlation * (cell_count / CELLS_PER_SAMPLE) ** 0.5
    affine = np.linalg.lstsq(np.column_stack([cells, np.ones(len(cells))]), positions)[0].T
    matrix = candidate.to_image @ np.vstack([affine, [0, 0, 1]]) @ np.linalg.inv(query.to_image)
    return LeafRegistration(matrix, correlation, z_score)


def _find_best_patch(
    query: FormationMap, candidate: FormationMap, linear_maps: Sequence[np.ndarray]
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Cross-correlate patches of `query` with `candidate` under each of `linear_maps`.

    Return the highest z-score, that patch's centre in both grids, and its linear map.
    """
    half, source, target = PATCH_CELLS // 2, query.values, candidate.values
    shape = [-(-(side + half) // 32) * 32 for side in target.shape]
    spectrum, centres = np.fft.rfft2(target, shape), _select_patch_centres(source)
    offsets = np.moveaxis(np.mgrid[-half:half, -half:half][::-1], 0, -1).reshape(-1, 2)
    best = (0.0, centres[0], centres[0], linear_maps[0])
    for centre in centres:
        sources = centre + offsets @ np.linalg.inv(linear_maps).transpose(0, 2, 1)
        patches = _sample_bilinear(source, sources)[0].reshape(-1, PATCH_CELLS, PATCH_CELLS)
        products = np.fft.irfft2(spectrum * np.fft.rfft2(patches, shape).conj(), shape)
        index, row, column = np.unravel_index(products.argmax(), products.shape)
        energy = np.square(patches[index]).sum() * CELLS_PER_SAMPLE + 1e-9
        if (z_score := float(products[index, row, column] / np.sqrt(energy))) > best[0]:
            peak = (np.array([column, row]) + half) % shape[::-1]
            best = (z_score, centre, peak, linear_maps[index])
        if best[0] > 1.5 * MIN_PEAK_Z:
            break
    return best


def _select_patch_centres(values: np.ndarray) -> np.ndarray:
    """Return x and y of the fullest patch in each of `PATCH_COUNT` runs of the valid cells."""
    sums = np.pad(np.abs(values), PATCH_CELLS // 2).cumsum(axis=0).cumsum(axis=1)
    sums = sums[PATCH_CELLS:] - sums[:-PATCH_CELLS]
    counts, centres = sums[:, PATCH_CELLS:] - sums[:, :-PATCH_CELLS], []
    rows, columns = np.indices(counts.shape)
    # Two crops of a leaf most probably overlap in their middles.
    counts -= np.hypot(rows - rows.mean(), columns - columns.mean()).astype(np.float32) * 4
    for _ in range(PATCH_COUNT):
        row, column = np.unravel_index(counts.argmax(), counts.shape)
        centres.append((column, row))
        counts[np.maximum(abs(rows - row), abs(columns - column)) < 0.8 * PATCH_CELLS] -= 1e4
    return np.array(centres)


def _refine_warp(
    source: np.ndarray,
    target: np.ndarray,
    cells: np.ndarray,
    centre: np.ndarray,
    target_centre: np.ndarray,
    linear: np.ndarray,
) -> np.ndarray:
    """Return the positions in `target` of the `cells` of `source`.

    A quadratic warp, which covers perspective and curl, is fitted by Gauss-Newton steps on a
    region that grows from `centre`.
    """
    x, y = ((cells - centre) / PATCH_CELLS).T
    basis = np.column_stack([np.ones(len(x)), x, y, x * x, x * y, y * y])
    coefficients = np.vstack([target_centre, linear.T * PATCH_CELLS, np.zeros((3, 2))])
    damping, values = np.diag(np.repeat([1, 2, 2, 30, 30, 30], 2)), source[tuple(cells.T[::-1])]
    distances, radius = np.hypot(x, y), 0.6
    while radius < 2 * distances.max():
        rows = np.flatnonzero(distances < radius)
        rows = rows[:: len(rows) // MAX_FIT_CELLS + 1]
        for _ in range(3):
            positions = basis[rows] @ coefficients
            shifts = np.array([[0, 0], [0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]])[:, None]
            samples = _sample_bilinear(target, positions + shifts)[0]
            gradients = (samples[1::2] - samples[2::2]).T
            jacobian = (basis[rows, :, None] * gradients[:, None]).reshape(-1, 12)
            gain = max(values[rows] @ samples[0] / (samples[0] @ samples[0] + 1e-9), 0.25)
            gradient = jacobian.T @ (values[rows] / gain - samples[0])
            coefficients += np.linalg.solve(jacobian.T @ jacobian + damping, gradient).reshape(6, 2)
        radius *= 1.4
    return basis @ coefficients


def _measure_agreement(
    query: FormationMap,
    candidate: FormationMap,
    cells: np.ndarray,
    positions: np.ndarray,
    is_mirrored: bool,
) -> tuple[float, int]:
    """Return the median tile correlation of the registered cells, and their count."""
    samples, inside = _sample_bilinear(candidate.values, positions)
    used = inside & (_sample_bilinear(np.abs(candidate.values), positions)[0] > 0.7)
    cells, samples, positions = cells[used], samples[used], positions[used]
    values, query_ink = (plane[tuple(cells.T[::-1])] for plane in (query.values, query.near_ink))
    candidate_ink = _sample_bilinear(candidate.near_ink, positions)[0] > 0.3
    agreement = _correlate_tiles(cells, values, samples)
    if agreement[0] >= MIN_COPY_CORRELATION or not (query_ink.any() and candidate_ink.any()):
        return agreement
    both, expected = (query_ink & candidate_ink).mean(), query_ink.mean() * candidate_ink.mean()
    if both - expected < MIN_SHARED_INK_CORRELATION * (
        min(query_ink.mean(), candidate_ink.mean()) - expected
    ):
        return agreement
    clear = ~(query_ink.view(bool) | candidate_ink)
    agreement = _correlate_tiles(cells[clear], values[clear], samples[clear])
    is_doubtful = both > MAX_SHARED_INK_FRACTION and agreement[0] < MIN_INKED_CORRELATION
    return (0.0, 0) if is_doubtful and not is_mirrored else agreement


def _correlate_tiles(
    cells: np.ndarray, values: np.ndarray, samples: np.ndarray
) -> tuple[float, int]:
    """The median ignores a stamp, a fold or an undetected watermark that both views show."""
    tiles = cells // TILE_CELLS @ (1, 1000)
    counts, products, energies = (
        np.bincount(tiles, weights) for weights in (None, values * samples, samples * samples)
    )
    full = counts >= MIN_TILE_FILL * TILE_CELLS**2
    if not full.any():
        return 0.0, 0
    correlation = float(np.median(products[full] / np.sqrt(counts[full] * energies[full] + 1e-9)))
    return correlation, int(counts[full].sum())


def _sample_bilinear(plane: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of `plane` at `positions` (zero outside it), and which are inside."""
    x, y = np.moveaxis(positions.astype(np.float32), -1, 0)
    height, width = plane.shape
    inside = (x >= 0) & (x < width - 1) & (y >= 0) & (y < height - 1)
    left, top = np.floor(x), np.floor(y)
    index, flat = np.where(inside, top * width + left, 0).astype(np.intp), plane.ravel()
    x, y = x - left, y - top
    upper = flat[index] * (1 - x) + flat[index + 1] * x
    lower = flat[index + width] * (1 - x) + flat[index + width + 1] * x
    return (upper * (1 - y) + lower * y) * inside, inside
