"""A watermark as matching stores it: a fixed number of oriented points in a normalised frame.

Positions are complex numbers, x + iy. The frame's origin is the mark's centre, its unit is the
mark's longer side, and its y axis runs along the chain lines if there are any.
"""

from collections.abc import Sequence

import numpy as np

from archivetool.imaging.polylines import sample_polylines
from archivetool.moldmates.marks.windows import (
    DESCRIPTOR_SIZE,
    WINDOW_COUNT,
    describe_windows,
    orient_positions,
)

POINT_COUNT = 480
TANGENT_SAMPLES = 3
"""Each point's tangent is the mean of this many, since detected wires are jagged."""
MAX_LINES = 64
"""No hand mould has as many chain lines."""
FULL_CONFIDENCE = 0.7
"""Wires that the detector gives this probability weigh as much as those of a tracing."""
EXTENT_QUANTILES = (0.01, 0.99)
MIN_LENGTH_PX = 12
TRACING_MARGIN = 0.03
MARK_DTYPE = np.dtype(
    [
        ("x", "<f2", POINT_COUNT),
        ("y", "<f2", POINT_COUNT),
        ("angle", "u1", POINT_COUNT),  # of the tangent, in 256ths of 180 degrees
        ("confidence", "u1", POINT_COUNT),  # in 255ths
        ("step", "<f4"),  # the wire length that each point stands for
        ("origin_px", "<c8"),  # with `unit_px`, the map from the frame to the image
        ("unit_px", "<c8"),
        ("size_mm", "<f4"),  # NaN without a scale
        ("tagged_size_mm", "<f4"),  # by a tracing's dpi tag, which a table may override
        ("view", "<f4", 4),  # x0, y0, x1 and y1 of the area in which wires would have shown
        ("lines", "<f2", MAX_LINES),  # x of each chain line at y = 0, padded with NaN
        ("windows", "<f4", (WINDOW_COUNT, 3)),  # x, y and side
        ("descriptors", "i1", (WINDOW_COUNT, DESCRIPTOR_SIZE)),
    ]
)
NO_MARKS = np.empty(0, MARK_DTYPE)


def build_mark(
    wires: Sequence[np.ndarray],
    confidences: Sequence[float] | None = None,
    *,
    px_per_mm: float | None = None,
    view: np.ndarray | None = None,
    chain_lines: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """Return an array of one `MARK_DTYPE` element, or of none if `wires` are too short.

    All coordinates are image pixels. `view` holds points that span the visible paper, and defaults
    to the mark's own box. Each of `chain_lines` is a polyline.
    """
    if not len(wires):
        return NO_MARKS
    steps = np.abs(np.diff(_to_complex(np.concatenate(wires))))
    length_px = np.delete(steps, np.cumsum(list(map(len, wires)))[:-1] - 1).sum()
    if length_px < MIN_LENGTH_PX:
        return NO_MARKS
    samples = sample_polylines(wires, length_px / (POINT_COUNT * TANGENT_SAMPLES))
    points, tangents, indices = (a.reshape(POINT_COUNT, TANGENT_SAMPLES, -1) for a in samples)
    is_same_wire = (indices == indices[:, TANGENT_SAMPLES // 2, None])[..., 0]
    tangents = (tangents * is_same_wire[..., None]).sum(axis=1)
    points, indices = points[:, TANGENT_SAMPLES // 2], indices[:, TANGENT_SAMPLES // 2, 0]
    weights = np.ones(POINT_COUNT) if confidences is None else np.take(confidences, indices)
    weights = (weights / FULL_CONFIDENCE).clip(0.05, 1)
    along = sum(_to_complex(line[-1] - line[0]) for line in chain_lines) or 1j
    rotation = along / 1j / abs(along)
    upright = _to_complex(points) / rotation
    low, high = (
        np.quantile(
            [upright.real, upright.imag], level, axis=1, weights=weights**2, method="inverted_cdf"
        )
        for level in EXTENT_QUANTILES
    )
    origin = _to_complex(low + high) / 2 * rotation
    unit = max((high - low).max(), 1) * rotation
    positions = (_to_complex(points) - origin) / unit
    angles = np.angle(_to_complex(tangents) / rotation)

    mark = np.zeros(1, MARK_DTYPE)
    mark["x"], mark["y"] = positions.real, positions.imag
    mark["angle"] = np.rint(angles / np.pi * 256) % 256
    mark["confidence"] = np.rint(weights * 255)
    mark["step"] = length_px / POINT_COUNT / abs(unit)
    mark["origin_px"], mark["unit_px"] = origin, unit
    mark["size_mm"] = abs(unit) / px_per_mm if px_per_mm else np.nan
    corners = positions if view is None else np.r_[positions, (_to_complex(view) - origin) / unit]
    mark["view"] = np.add(
        [corners.real.min(), corners.imag.min(), corners.real.max(), corners.imag.max()],
        np.multiply([-1, -1, 1, 1], TRACING_MARGIN if view is None else 0),
    )
    mark["lines"] = mark["tagged_size_mm"] = np.nan
    for index, line in enumerate(chain_lines[:MAX_LINES]):
        course = (_to_complex(line) - origin) / unit
        mark["lines"][0, index] = np.interp(0, course.imag, course.real)
    mark["windows"], mark["descriptors"] = describe_windows(positions, angles, weights)
    return mark


def unpack_points(marks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the positions, tangent angles in radians and confidences of the points of `marks`."""
    positions = marks["x"].astype(np.complex64)
    positions.imag = marks["y"]
    angles = marks["angle"] * np.float32(np.pi / 256)
    return positions, angles, marks["confidence"] * np.float32(1 / 255)


def compute_image_matrix(
    query: np.ndarray, candidate: np.ndarray, orientation: np.ndarray, affine: np.ndarray
) -> np.ndarray:
    """Return a fit of two marks' frames as a 3 by 3 matrix from `candidate` to `query` pixels."""
    points = (np.array([0, 1, 1j]) - candidate["origin_px"]) / candidate["unit_px"]
    points = orient_positions(points, orientation)
    points = (affine[0] + affine[1] * points + affine[2] * points.conj()) * query["unit_px"]
    columns = np.array(
        [points[1] - points[0], points[2] - points[0], points[0] + query["origin_px"]]
    )
    return np.array([columns.real, columns.imag, [0, 0, 1]])


def _to_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]
