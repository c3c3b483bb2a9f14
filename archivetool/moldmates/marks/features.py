"""Measure how well an aligned candidate and the query explain each other's wires."""

import math
from typing import NamedTuple

import numpy as np

from archivetool.moldmates.marks.alignment import MarkFits, MarkQuery
from archivetool.moldmates.marks.shapes import unpack_points
from archivetool.moldmates.marks.windows import orient_positions

ANGLE_TOLERANCE = 0.45
"""In radians."""
CLUTTER_RADIUS = 4
"""In tolerances: the neighbourhood whose wire density gives the chance of a random match."""
STRIDE, CLUTTER_STRIDE = 3, 6
FINE_TOLERANCE = 0.45
"""In tolerances: about the precision with which one wire is located in two images."""


class FitFeatures(NamedTuple):
    """Each has the axes (candidate, hypothesis).

    Agreements are the matched fraction of the wires in the other mark's view, above chance.
    """

    query_agreement: np.ndarray
    candidate_agreement: np.ndarray
    rigid_agreement: np.ndarray
    """The mean of both directions, under the affine transform alone."""
    fine_agreement: np.ndarray
    """The same with `FINE_TOLERANCE`."""
    evidence: np.ndarray
    """The matched wire length above chance, in tolerances."""
    isotropy: np.ndarray
    """0 if all matched wires are parallel, and 1 if they have all directions."""
    query_overlap: np.ndarray
    """The fraction of the query's wires that lie in the candidate's view."""
    candidate_overlap: np.ndarray
    deformation: np.ndarray
    """The root mean square elastic displacement of the matched wires, in tolerances."""
    shear: np.ndarray
    log_scale: np.ndarray
    """The log of the candidate's size in the query's frame."""
    size_error: np.ndarray
    """The log ratio of the wires' physical sizes; NaN unless both marks have a scale."""


class _Points(NamedTuple):
    positions: np.ndarray
    angles: np.ndarray
    confidences: np.ndarray
    step: np.ndarray


def measure_fits(query: MarkQuery, candidates: np.ndarray, fits: MarkFits) -> FitFeatures:
    shift, linear, skew = np.moveaxis(fits.affine[..., None], -2, 0)
    scales = np.abs(linear).clip(0.05, 20)
    tolerances = query.get_tolerances(scales)
    shape = fits.angles.shape
    query_points = _Points(
        np.broadcast_to(query.positions, shape),
        np.broadcast_to(query.angles, shape),
        np.broadcast_to(query.confidences, shape),
        np.full_like(scales, query.step),
    )
    elastic_points = _Points(
        fits.elastic_positions,
        fits.angles,
        np.broadcast_to(unpack_points(candidates)[2][:, None], shape),
        candidates["step"][:, None, None] * scales,
    )
    rigid_points = elastic_points._replace(positions=fits.rigid_positions)
    # Mirroring is its own inverse, and a quarter turn is undone by three more.
    inverses = np.where(fits.orientations % 2, fits.orientations, -fits.orientations % 8)
    in_candidate_frame = orient_positions(
        (query.positions[::STRIDE] - shift) / linear, inverses[..., None]
    )
    query_visible = _is_within(in_candidate_frame, candidates["view"].T[..., None, None])
    candidate_visible = _is_within(fits.elastic_positions[..., ::STRIDE], query.mark["view"])

    agreements, lengths, overlaps = [], [], []
    for visible, elastic_pair, rigid_pair in (
        (query_visible, (query_points, elastic_points), (query_points, rigid_points)),
        (candidate_visible, (elastic_points, query_points), (rigid_points, query_points)),
    ):
        source = elastic_pair[0]
        all_weights = source.confidences[..., ::STRIDE]
        weights = all_weights * visible
        nearest, clutter = _match_points(*elastic_pair, tolerances)
        angles, confidences = (np.take_along_axis(v, nearest, -1) for v in elastic_pair[1][1:3])
        angle_errors = np.sin(source.angles[..., ::STRIDE] - angles) / ANGLE_TOLERANCE
        strengths = np.sqrt(confidences) * np.exp(-0.5 * np.square(np.square(angle_errors)))
        tangents = np.cos(angles) + 1j * np.sin(angles)
        squares, rigid_squares = (
            _measure_distances(*pair, nearest, tangents) / tolerances**2
            for pair in (elastic_pair, rigid_pair)
        )
        matched = strengths * np.exp(-0.5 * squares)
        excesses = [(weights * (matched - clutter)).sum(axis=-1)]
        for width in (1, FINE_TOLERANCE):
            rigid_matched = strengths * np.exp(-0.5 * rigid_squares / width**2)
            excesses.append((weights * (rigid_matched - width * clutter)).sum(axis=-1))
        capacity = (weights * (1 - 0.5 * clutter)).sum(axis=-1) + 2
        agreements.append(np.array(excesses).clip(0) / capacity)
        lengths.append(excesses[0].clip(0) * (STRIDE * source.step / tolerances)[..., 0])
        overlaps.append(weights.sum(axis=-1) / all_weights.sum(axis=-1))
    support = weights * matched + 1e-6  # of the candidate's points
    support /= support.sum(axis=-1, keepdims=True)
    displacements = (
        np.abs(fits.elastic_positions - fits.rigid_positions)[..., ::STRIDE] / tolerances
    )
    sizes = candidates["size_mm"][:, None] / (query.mark["size_mm"] * scales[..., 0])
    return FitFeatures(
        agreements[0][0],
        agreements[1][0],
        rigid_agreement=np.mean(agreements, axis=0)[1],
        fine_agreement=np.mean(agreements, axis=0)[2],
        evidence=np.minimum(*lengths),
        isotropy=1 - np.abs((support * np.exp(2j * fits.angles[..., ::STRIDE])).sum(axis=-1)),
        query_overlap=overlaps[0],
        candidate_overlap=overlaps[1],
        deformation=np.sqrt((support * displacements**2).sum(axis=-1)),
        shear=(np.abs(skew) / scales)[..., 0],
        log_scale=np.log(scales[..., 0]),
        size_error=np.log(sizes),
    )


def _is_within(positions: np.ndarray, box: np.ndarray) -> np.ndarray:
    x, y = positions.real, positions.imag
    return (x >= box[0]) & (y >= box[1]) & (x <= box[2]) & (y <= box[3])


def _match_points(
    source: _Points, target: _Points, tolerances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Match every `STRIDE`th point of `source` to `target`, by position and angle.

    Return the index of each nearest point, and the match that a random shift gives on average.
    """
    radius = CLUTTER_RADIUS * tolerances

    def embed_points(points: _Points, stride: int) -> list[np.ndarray]:
        positions, angles = points.positions[..., ::stride] / radius, points.angles[..., ::stride]
        directions = (wave(2 * angles) / (2 * ANGLE_TOLERANCE) for wave in (np.cos, np.sin))
        coordinates = [positions.real, positions.imag, *directions]
        return [*coordinates, -0.5 * sum(map(np.square, coordinates)), np.ones_like(angles)]

    # The product of the two embeddings is minus half the squared distance.
    left = np.stack(embed_points(source, STRIDE), -1, dtype=np.float32)
    *coordinates, norms, ones = embed_points(target, 1)
    right = np.stack([*coordinates, ones, norms], -2, dtype=np.float32)
    strengths = np.sqrt(target.confidences[..., ::CLUTTER_STRIDE, None])
    nearest, densities = np.empty(left.shape[:-1], np.intp), np.empty(left.shape[:-1], np.float32)
    for index in np.ndindex(left.shape[:2]):  # the matrix of one fit stays in the cache
        products = left[index] @ right[index]
        nearest[index] = products.argmax(axis=-1)
        kernel = np.exp(np.maximum(products[:, ::CLUTTER_STRIDE], -20))
        densities[index] = (kernel @ strengths[index])[:, 0]
    lengths = densities * CLUTTER_STRIDE * target.step
    return nearest, -np.expm1(-lengths / (math.sqrt(math.tau) * CLUTTER_RADIUS * radius))


def _measure_distances(
    source: _Points, target: _Points, nearest: np.ndarray, tangents: np.ndarray
) -> np.ndarray:
    """Return the squared distances from `source` to the segments at its `nearest` points."""
    offsets = source.positions[..., ::STRIDE] - np.take_along_axis(target.positions, nearest, -1)
    offsets *= tangents.conj()
    return offsets.imag**2 + np.maximum(np.abs(offsets.real) - target.step / 2, 0) ** 2
