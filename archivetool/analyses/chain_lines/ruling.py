"""Detect ruling and columns from the position of the ink between the lines."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from archivetool.analyses.chain_lines.geometry import Polyline
from archivetool.analyses.chain_lines.views import View

ROW_STEP = 4
PHASE_COUNT = 24
GUTTER_MARGIN = np.arange(3, 6)
"""The phases that lie in a column's text, but within the wider gap between written rows."""


class InkAlignment(NamedTuple):
    """Both values are near 0 for chain lines, whose position is independent of the ink."""

    periodicity: float
    """The modulation depth (0 to 1) of the ink at the period of the lines."""
    gutter_depth: float
    """The fraction (0 to 1) by which there is less ink at the lines than on both sides."""


def measure_ink_alignment(view: View, polylines: Sequence[Polyline]) -> InkAlignment:
    """Return how the ink in `view` is distributed across the intervals of `polylines`.

    Only gradients along the lines are used, which neither a wire nor its shadow produces.
    """
    energy = np.square(np.diff(view.pixels[:: ROW_STEP // 2], axis=0)[::2])
    rows, phases = np.arange(len(energy)) * ROW_STEP, np.arange(PHASE_COUNT) / PHASE_COUNT
    lines = [view.map_from_image(polyline.points) for polyline in polylines]
    columns = np.array([np.interp(rows, line[:, 1], line[:, 0]) for line in lines])
    x = (columns[:-1, :, None] + phases * np.diff(columns, axis=0)[..., None]).astype(np.float32)
    y = np.broadcast_to(np.arange(len(rows), dtype=np.float32)[:, None], x.shape[1:]).copy()
    profiles = np.array(
        [cv2.remap(energy, interval_x, y, cv2.INTER_LINEAR).mean(axis=0) for interval_x in x]
    )
    profiles /= profiles.mean(axis=1, keepdims=True) + 1e-9
    harmonics = profiles @ np.exp(2j * np.pi * phases) / PHASE_COUNT
    profile = np.median(profiles, axis=0)
    margin = min(profile[GUTTER_MARGIN].mean(), profile[-GUTTER_MARGIN].mean()) + 1e-9
    return InkAlignment(
        periodicity=float(np.hypot(np.median(harmonics.real), np.median(harmonics.imag))),
        gutter_depth=max(1 - float(profile[[-1, 0, 1]].min() / margin), 0),
    )
