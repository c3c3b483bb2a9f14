"""Encode, sample and draw polylines: arrays of shape (point count, 2) that hold x and y."""

from collections.abc import Sequence

import numpy as np

SUBPIXEL_BITS = 4


def encode_path(polylines: Sequence[np.ndarray], decimals: int = 1) -> str:
    """Return `polylines` as SVG path data, with one `M` command for each polyline."""
    return "".join(
        "M" + " ".join(f"{value:.9g}" for value in polyline.astype(float).round(decimals).ravel())
        for polyline in polylines
    )


def decode_path(path: str) -> list[np.ndarray]:
    """Return the polylines of a `path` that `encode_path` wrote."""
    return [np.array(subpath.split(), float).reshape(-1, 2) for subpath in path.split("M")[1:]]


def compute_length(polyline: np.ndarray) -> float:
    """Return the arc length of `polyline`."""
    return float(np.hypot(*np.diff(polyline, axis=0).T).sum())


def sample_polylines(
    polylines: Sequence[np.ndarray], step: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return points at arc-length intervals of `step`, their unit tangents and polyline indices."""
    if not len(polylines):
        return np.empty((0, 2)), np.empty((0, 2)), np.empty(0, int)
    vertices = np.concatenate(polylines)
    indices = np.repeat(np.arange(len(polylines)), [len(polyline) for polyline in polylines])
    segments = np.diff(vertices, axis=0)
    lengths = np.hypot(*segments.T) * (indices[1:] == indices[:-1])
    ends = np.cumsum(lengths)
    positions = np.arange(step / 2, ends[-1] if len(ends) else 0, step)
    selected = np.searchsorted(ends, positions).clip(max=len(ends) - 1)
    tangents = segments[selected] / np.maximum(lengths[selected, None], 1e-12)
    points = vertices[selected + 1] - tangents * (ends[selected] - positions)[:, None]
    return points, tangents, indices[selected]


def draw_polylines(
    polylines: Sequence[np.ndarray], shape: tuple[int, int], thickness: int = 1
) -> np.ndarray:
    """Return an 8-bit image of `shape` that is 255 on `polylines` and 0 elsewhere."""
    import cv2

    canvas = np.zeros(shape, np.uint8)
    fixed_point = [np.rint(polyline * 2**SUBPIXEL_BITS).astype(np.int32) for polyline in polylines]
    cv2.polylines(canvas, fixed_point, False, 255, thickness, cv2.LINE_8, SUBPIXEL_BITS)
    return canvas
