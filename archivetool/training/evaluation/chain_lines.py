"""Evaluate chain lines at two tolerances: 1.5 mm, and the paper's 50 px in 2000."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from archivetool.analyses.chain_lines.rendering import render_line_mask
from archivetool.errors import UsageError
from archivetool.records.chain_lines import ChainLine, ChainLines
from archivetool.storage.result_store import ResultStore
from archivetool.training.chain_lines.labels import LineLabels, read_line_labels
from archivetool.training.evaluation import Metrics, compute_mean
from archivetool.training.metrics import lines as measures
from archivetool.training.metrics.masks import count_pixel_matches

Result = tuple[ChainLines, tuple[int, int], float | None]
"""The record, the image's width and height, and its scale."""


def evaluate_chain_lines(store: ResultStore, table: Path) -> Metrics:
    results = {
        sidecar.id: (
            sidecar.chain_lines,
            (sidecar.source.width, sidecar.source.height),
            sidecar.source.px_per_mm,
        )
        for sidecar in store.iter_sidecars()
        if sidecar.chain_lines
    }
    if not results:
        raise UsageError(f"{store.root}: holds no chain-line results; scan the images first")
    return compute_line_metrics(read_line_labels(table, results), results)


def compute_line_metrics(
    labelled: Mapping[str, LineLabels], results: Mapping[str, Result]
) -> Metrics:
    strict, lenient, pixels = [], [], np.zeros(3)
    interval_errors_mm, line_errors_px, aligned_mm = [], [], []
    for object_id, labels in labelled.items():
        record, size, source_px_per_mm = results[object_id]
        predicted = np.reshape([[line.start, line.end] for line in record.lines], (-1, 2, 2))
        to_paper_px = measures.PAPER_SIDE_PX / max(size)
        # With one label and no scale, assume that the image spans 12 typical intervals.
        default_px_per_mm = max(size) / (12 * measures.TYPICAL_SPACING_MM)
        px_per_mm = measures.estimate_px_per_mm(labels) or source_px_per_mm or default_px_per_mm
        strict_tolerance_px, lenient_tolerance_px = (
            measures.TOLERANCE_MM * px_per_mm,
            measures.PAPER_TOLERANCE_PX / to_paper_px,
        )
        strict.append(
            measures.match_lines(labels, predicted, strict_tolerance_px, strict_tolerance_px)
        )
        lenient.append(
            measures.match_lines(labels, predicted, lenient_tolerance_px, strict_tolerance_px)
        )
        interval_errors_mm += [error_px / px_per_mm for error_px in strict[-1].interval_errors_px]
        line_errors_px += [error_px * to_paper_px for error_px in lenient[-1].errors_px]
        difference = measures.compute_aligned_interval_difference(
            labels, record.intervals_px, lenient[-1]
        )
        aligned_mm += [] if difference is None else [difference / px_per_mm]
        pixels += _count_mask_pixels(labels, record, size)
    return {
        "images": len(labelled),
        **_compute_detection_metrics(strict, ""),
        "interval_error_mm": compute_mean(interval_errors_mm, 3),
        **_compute_detection_metrics(lenient, "paper_"),
        "paper_line_error_px": compute_mean(line_errors_px),
        "paper_interval_difference_mm": compute_mean(aligned_mm, 3),
        "paper_images_compared": len(aligned_mm),
        "dice": round(measures.compute_f_measure(*pixels) / 100, 3) if pixels.any() else None,
    }


def _compute_detection_metrics(
    match_counts: Sequence[measures.MatchCounts], prefix: str
) -> Metrics:
    true_count, false_count, missed_count = map(
        sum, zip(*(counts[:3] for counts in match_counts), strict=True)
    )
    metrics: Metrics = {
        "found": true_count,
        "false": false_count,
        "missed": missed_count,
        "precision": round(100 * true_count / max(true_count + false_count, 1), 2),
        "recall": round(100 * true_count / max(true_count + missed_count, 1), 2),
        "f1": round(measures.compute_f_measure(true_count, false_count, missed_count), 2),
    }
    return {prefix + key: value for key, value in metrics.items()}


def _count_mask_pixels(labels: LineLabels, record: ChainLines, size: tuple[int, int]) -> np.ndarray:
    """Return mask pixel counts against `labels` drawn at equal width, or zeros if partial."""
    if labels.partial:
        return np.zeros(3)
    label_lines = [
        ChainLine(start=a, end=b, points=[a, b], confidence=1) for a, b in labels.ends.tolist()
    ]
    return count_pixel_matches(
        render_line_mask(record.model_copy(update={"lines": label_lines}), *size),
        render_line_mask(record, *size),
    )
