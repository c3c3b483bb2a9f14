"""Measure the ridge that each trace has in the pixels, independently of the network.

The network sees a line's neighbours, and can predict a line from the spacing alone. These
measurements let the classifier require evidence of the line itself.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from archivetool.analyses.chain_lines.tracing import Trace

RADIUS_PX = 30
PEAK_RADIUS_PX = 2
WIRE_SIGMAS_PX = (1.1, 4)
SEGMENT_COUNT = 8
SIDE_OFFSET_PX = 7
RELIABLE_CONTRAST = 4
"""At this contrast, the ridge locates its line as accurately as the network does."""


class Ridges(NamedTuple):
    """One value per trace."""

    contrasts: np.ndarray
    """The ridge height in standard deviations of the same measure beside the lines."""
    offsets_px: np.ndarray
    """The distance from the trace to the centre of the ridge."""
    coverages: np.ndarray
    """The median ridge height over segments of the line, relative to that of the set."""
    depths: np.ndarray
    """The ridge height as a fraction of the grey level, which is large for ink and folds."""
    roughnesses: np.ndarray
    """The mean variation of the grey level along the line, which is large under writing."""
    asymmetries: np.ndarray
    """The log ratio of the grey levels on the two sides, which is large at an edge."""
    backgrounds: np.ndarray
    """The log of the grey level beside the line, relative to that of the set."""


def measure_ridges(
    traces: Sequence[Trace],
    pixels: np.ndarray,
    feature_maps: Sequence[np.ndarray],
    wires_bright: bool,
) -> Ridges:
    """Return the ridges of `traces` in `pixels` and in the clearest of `feature_maps`."""
    strips = [_sample_strips(trace, [pixels, *feature_maps]) for trace in traces]
    segments = np.array(
        [
            strip.reshape(len(strip), SEGMENT_COUNT, -1, strip.shape[2]).mean(axis=2)
            for strip in strips
        ]
    )
    centres = [
        strip[0, :, RADIUS_PX - SIDE_OFFSET_PX : RADIUS_PX + SIDE_OFFSET_PX] for strip in strips
    ]
    grey, features = np.log(segments[:, 0].clip(0) + 8), segments[:, 1:].swapaxes(0, 1)
    polarity = 1 if wires_bright else -1
    # Scaling by the root of the length gives short and long lines equal noise.
    responses = _filter_ridges(features) * polarity
    profiles = responses.mean(axis=2) * np.sqrt([[trace.length] for trace in traces])
    offsets = np.arange(-RADIUS_PX, RADIUS_PX + 1)
    is_peak, is_background = np.abs(offsets) <= PEAK_RADIUS_PX, np.abs(offsets) > 3 * PEAK_RADIUS_PX
    deviations = 1.48 * np.median(np.abs(profiles[..., is_background]), axis=(1, 2), keepdims=True)
    peaks = profiles[..., is_peak] / (deviations + 1e-9)
    best_map = np.median(peaks.max(axis=2), axis=1).argmax()
    best_peaks = peaks[best_map]
    heights = best_peaks.max(axis=1)
    weights = (best_peaks - heights[:, None] / 2).clip(0) + 1e-9
    centroids = weights @ offsets[is_peak] / weights.sum(axis=1)
    coverages = np.median(responses[best_map][..., is_peak], axis=1).max(axis=1)
    sides = np.median(grey[..., [RADIUS_PX - SIDE_OFFSET_PX, RADIUS_PX + SIDE_OFFSET_PX]], axis=1)
    return Ridges(
        contrasts=peaks.max(axis=(0, 2)),
        offsets_px=centroids * heights**2 / (heights**2 + RELIABLE_CONTRAST**2),
        coverages=coverages / max(np.median(coverages), 1e-3),
        depths=np.abs(_filter_ridges(grey).mean(axis=1)[:, np.abs(offsets) <= 4]).max(axis=1),
        roughnesses=np.array([np.diff(centre, axis=0).std() + 0.3 for centre in centres]),
        asymmetries=np.ptp(sides, axis=1),
        backgrounds=sides.max(axis=1) - np.median(sides.max(axis=1)),
    )


def centre_traces(traces: Sequence[Trace], ridges: Ridges) -> list[Trace]:
    """Return `traces`, each moved onto the centre of its ridge."""
    return [
        replace(
            trace, points=trace.points + np.array([offset, 0]), position=trace.position + offset
        )
        for trace, offset in zip(traces, ridges.offsets_px, strict=True)
    ]


def _sample_strips(trace: Trace, maps: Sequence[np.ndarray]) -> np.ndarray:
    """Return, for each of `maps`, the values along `trace` by row and offset."""
    row_count = max(int(trace.length) // SEGMENT_COUNT, 1) * SEGMENT_COUNT
    rows = (trace.points[0, 1] + np.arange(row_count)).round().astype(np.float32)
    path = np.interp(rows, trace.points[:, 1], trace.points[:, 0]).astype(np.float32)
    x = path[:, None] + np.arange(-RADIUS_PX, RADIUS_PX + 1, dtype=np.float32)
    y = np.repeat(rows[:, None], x.shape[1], axis=1)
    strips = (
        cv2.remap(values, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for values in maps
    )
    return np.array(list(strips))


def _filter_ridges(profiles: np.ndarray) -> np.ndarray:
    """Return the wire-sized difference of Gaussians along the last axis of `profiles`."""
    rows = profiles.reshape(-1, profiles.shape[-1])
    narrow, wide = (cv2.GaussianBlur(rows, (25, 1), sigma) for sigma in WIRE_SIGMAS_PX)
    return (narrow - wide).reshape(profiles.shape)
