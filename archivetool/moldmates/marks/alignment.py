"""Align candidate marks to a query: hypotheses from window descriptors, then iterative fitting."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from archivetool.moldmates.marks.shapes import POINT_COUNT, unpack_points
from archivetool.moldmates.marks.windows import (
    ORIENTATION_COUNT,
    QUANTIZATION,
    describe_query_windows,
    get_orientation_permutations,
    orient_positions,
)

HYPOTHESIS_COUNT, REFINED_COUNT = 12, 4
MAX_SCALE_ERROR = 0.17
"""The log ratio within which a hypothesis agrees with the two marks' known sizes."""
MAX_SNAPPED_SCALE_ERROR = 0.11
WINDOW_SIDE_BONUS = 0.15
"""Small windows match by chance more often: this is added to a similarity per unit of log side."""
GRID_STEP, GRID_MARGIN, ANGLE_BINS = 0.012, 0.08, 8
COARSE_STRIDE, FINE_STRIDE = 5, 2
TOLERANCE, TOLERANCE_RANGE_MM, MIN_TOLERANCE_PX = 0.012, (0.55, 1.2), 1.5
"""The distance at which wires count as coinciding, as a fraction of the mark's size."""
COARSE_SIGMAS = (3, 2.5, 2, 1.7, 1.5)
"""The width of the robust loss in each iteration, in tolerances."""
RIGID_SIGMAS = (1.5, 1.2, 1)
ELASTIC_SIGMAS = (2, 1.6, 1.3, 1)
AFFINE_PRECISION = (0, 0, 0.007)
"""The prior precision of the shift, of scale and rotation, and of anisotropy and shear."""
BUMP_PRECISION = 0.015
BUMP_CENTRES = (np.arange(-1, 2)[:, None] * 1j + np.arange(-1, 2)).ravel().astype(
    np.complex64
) * 0.4
BUMP_SIGMA = 0.25


class MarkFits(NamedTuple):
    """Transforms of candidates into the query's frame, with the axes (candidate, hypothesis)."""

    orientations: np.ndarray
    affine: np.ndarray
    """The coefficients of 1, z and conj(z), for the points z of the oriented candidate."""
    rigid_positions: np.ndarray
    elastic_positions: np.ndarray
    angles: np.ndarray


class MarkQuery:
    """A mark with the lookup tables that aligning many candidates to it needs."""

    def __init__(self, mark: np.ndarray) -> None:
        self.mark = mark
        self.positions, self.angles, self.confidences = unpack_points(mark)
        self.tangents = np.exp(1j * self.angles)
        self.step = float(mark["step"])
        self.windows = describe_query_windows(self.positions, self.angles, self.confidences)

    def get_tolerances(self, scales: np.ndarray) -> np.ndarray:
        """Return the tolerance, in the query's frame, for candidates enlarged by `scales`."""
        low, high = np.divide(TOLERANCE_RANGE_MM, self.mark["size_mm"]).tolist()
        tolerances = np.fmin(np.fmax(TOLERANCE * np.maximum(scales, 1), low), high)
        return np.maximum(tolerances, MIN_TOLERANCE_PX / abs(complex(self.mark["unit_px"])))

    def align(self, candidates: np.ndarray, *, upright: bool = False) -> MarkFits:
        """Return the `REFINED_COUNT` best fits of each of `candidates`.

        With `upright`, quarter turns are not tried, as both frames follow the chain lines.
        """
        orientations, affine = self._propose(candidates, upright)
        positions, angles, confidences = (values[:, None] for values in unpack_points(candidates))
        weights = confidences * candidates["step"][:, None, None]

        def orient(stride: int) -> tuple[np.ndarray, np.ndarray]:
            turned = orientations[..., None]
            oriented_angles = (1 - 2 * (turned % 2)) * angles[
                ..., ::stride
            ] + turned // 2 * np.pi / 2
            return orient_positions(positions[..., ::stride], turned), np.float32(oriented_angles)

        points, point_angles = orient(COARSE_STRIDE)
        coarse_weights = weights[..., ::COARSE_STRIDE] * COARSE_STRIDE
        basis = _build_affine_basis(points)
        affine, support = self._fit(
            basis, affine, point_angles, coarse_weights, AFFINE_PRECISION, COARSE_SIGMAS
        )
        # A symmetrical mark fits several ways, so the best fit of each orientation comes first.
        is_beaten = (orientations[:, :, None] == orientations[:, None]) & (
            support[:, :, None] < support[:, None]
        )
        best = np.lexsort((-support, is_beaten.any(axis=2)), axis=1)[:, :REFINED_COUNT]
        orientations = np.take_along_axis(orientations, best, 1)
        affine = np.take_along_axis(affine, best[..., None], 1)

        points, point_angles = orient(1)
        basis = _build_affine_basis(points)
        fine_angles, fine_weights = (
            point_angles[..., ::FINE_STRIDE],
            FINE_STRIDE * weights[..., ::FINE_STRIDE],
        )
        affine = self._fit(
            basis[:, :, ::FINE_STRIDE],
            affine,
            fine_angles,
            fine_weights,
            AFFINE_PRECISION,
            RIGID_SIGMAS,
        )[0]
        rigid_positions = (basis @ affine[..., None])[..., 0]
        bumps = np.exp(np.square(np.abs(points[..., None] - BUMP_CENTRES)) / (-2 * BUMP_SIGMA**2))
        basis = np.concatenate([basis, bumps], axis=-1)
        elastic = self._fit(
            basis[:, :, ::FINE_STRIDE],
            np.pad(affine, ((0, 0), (0, 0), (0, len(BUMP_CENTRES)))),
            fine_angles,
            fine_weights,
            (*AFFINE_PRECISION, *[BUMP_PRECISION] * len(BUMP_CENTRES)),
            ELASTIC_SIGMAS,
        )[0]
        elastic_positions = (basis @ elastic[..., None])[..., 0]
        point_angles += np.angle(affine[..., 1:2])
        return MarkFits(orientations, affine, rigid_positions, elastic_positions, point_angles)

    def _propose(self, candidates: np.ndarray, upright: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the orientations and the transforms that the most similar windows imply."""
        tried = np.array([0, 1, 4, 5] if upright else range(ORIENTATION_COUNT))
        permutations, windows = get_orientation_permutations()[tried], self.windows
        orientations = np.empty((len(candidates), HYPOTHESIS_COUNT), np.intp)
        affine = np.zeros((*orientations.shape, 3), np.complex64)
        for index, candidate in enumerate(candidates):
            x, y, sides = candidate["windows"].T
            descriptors = candidate["descriptors"][:, permutations] / np.float32(QUANTIZATION)
            similarities = descriptors.reshape(len(sides) * len(tried), -1) @ windows.descriptors.T
            similarities = similarities.reshape(len(sides), len(tried), -1)
            log_scales = np.log(windows.sides / sides[:, None], dtype=np.float32)
            bonus = WINDOW_SIDE_BONUS * np.minimum(np.log(sides)[:, None], np.log(windows.sides))
            scale_errors = np.abs(log_scales - np.log(candidate["size_mm"] / self.mark["size_mm"]))
            similarities += np.float32(bonus + 0.15 * (scale_errors < MAX_SCALE_ERROR))[:, None]
            best = similarities.argmax(axis=2)
            peaks = np.take_along_axis(similarities, best[..., None], 2)[..., 0]
            # The best window of each orientation is favoured, so that the hypotheses differ.
            peaks += 0.12 * (peaks == peaks.max(axis=0))
            rows, columns = np.divmod(np.argsort(-peaks.ravel())[:HYPOTHESIS_COUNT], len(tried))
            scales = windows.sides[best[rows, columns]] / sides[rows]
            # The windows' sides are quantised, and known sizes give the scale exactly.
            is_known = scale_errors[rows, best[rows, columns]] < MAX_SNAPPED_SCALE_ERROR
            scales[is_known] = candidate["size_mm"] / self.mark["size_mm"]
            centres = orient_positions((x + 1j * y)[rows], tried[columns])
            orientations[index] = tried[columns]
            affine[index, :, 0] = windows.centres[best[rows, columns]] - scales * centres
            affine[index, :, 1] = scales
        return orientations, affine

    def _fit(
        self,
        basis: np.ndarray,
        coefficients: np.ndarray,
        angles: np.ndarray,
        weights: np.ndarray,
        precision: tuple[float, ...],
        sigmas: tuple[float, ...],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Minimise the robust distance from `basis @ coefficients` to the query's tangents.

        Return the new coefficients, and how well each fit matches. `precision` draws each
        coefficient towards zero.
        """
        scales = np.abs(coefficients[..., 1:2])
        prior = np.repeat(np.float32(precision), 2)
        bins = np.rint((angles + np.angle(coefficients[..., 1:2])) * (ANGLE_BINS / np.pi))
        bins, conjugates = bins.astype(np.intp) % ANGLE_BINS, basis.conj()
        for sigma in sigmas:
            positions = (basis @ coefficients[..., None])[..., 0]
            nearest = self._find_nearest(positions, bins)
            tangents = self.tangents[nearest]
            offsets = (self.positions[nearest] - positions) * tangents.conj()
            squares = offsets.imag**2 + np.maximum(np.abs(offsets.real) - self.step / 2, 0) ** 2
            # A large mark has a fine tolerance, which the first steps are too far off for.
            floor = TOLERANCE * (sigma - 1)
            squares /= np.square(np.maximum(sigma * self.get_tolerances(scales), floor))
            matched = weights * self.confidences[nearest] / np.square(1 + squares / 2)
            jacobian = ((1j * tangents)[..., None] * conjugates).view(np.float32)
            weighted = (jacobian * matched[..., None]).swapaxes(-1, -2)
            gradient = weighted @ offsets.imag[..., None]
            gradient -= (coefficients.view(np.float32) * prior)[..., None]
            update = np.linalg.solve(weighted @ jacobian + np.diag(prior + 1e-3), gradient)
            coefficients = coefficients + update[..., 0].view(np.complex64)
        support = (matched - 0.3 * weights * (squares < 25)).sum(axis=-1)
        return coefficients, support * np.minimum(np.abs(coefficients[..., 1]), 1)

    def _find_nearest(self, positions: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """Return the index of the nearest query point whose angle is close to each of `bins`."""
        origin, table = self._nearest_table
        cells = (positions - origin) * np.float32(1 / GRID_STEP)
        rows = cells.imag.clip(0, table.shape[1] - 1).astype(np.intp)
        columns = cells.real.clip(0, table.shape[2] - 1).astype(np.intp)
        return table.take((bins * table.shape[1] + rows) * table.shape[2] + columns)

    @cached_property
    def _nearest_table(self) -> tuple[np.complex64, np.ndarray]:
        from scipy.ndimage import distance_transform_edt

        subpoints = self.positions + self.tangents * self.step * np.array([[-1 / 3], [1 / 3], [0]])
        coordinates = np.array([subpoints.imag, subpoints.real]).clip(-1, 1)
        origin = coordinates.min(axis=(1, 2)) - GRID_MARGIN
        cells = ((coordinates - origin[:, None, None]) / GRID_STEP).astype(np.intp)
        shape = cells.max(axis=(1, 2)) + round(GRID_MARGIN / GRID_STEP)
        table = np.empty((ANGLE_BINS, *shape), np.intp)
        for angle_bin in range(ANGLE_BINS):
            alignments = np.cos(2 * (self.angles - angle_bin * np.pi / ANGLE_BINS))
            selected = alignments >= min(0.5, alignments.max())
            owners = np.full(shape, -1)
            owners[tuple(cells[:, :, selected])] = np.arange(POINT_COUNT)[selected]
            indices = distance_transform_edt(
                owners < 0, return_distances=False, return_indices=True
            )
            table[angle_bin] = owners[tuple(indices)]
        return np.complex64(origin[1] + 1j * origin[0]), table


def _build_affine_basis(points: np.ndarray) -> np.ndarray:
    return np.stack([np.ones_like(points), points, points.conj()], axis=-1)
