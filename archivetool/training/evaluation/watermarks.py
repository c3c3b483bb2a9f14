"""Score stored watermark masks against traced ones."""

from pathlib import Path

import numpy as np

from archivetool.errors import UsageError
from archivetool.storage.result_store import ResultStore
from archivetool.training.evaluation import Metrics, compute_mean
from archivetool.training.evaluation.label_files import match_label_files
from archivetool.training.labels import IMAGE_SUFFIXES, read_rgb
from archivetool.training.metrics import wires
from archivetool.training.segmentation.ink_labels import read_ink_mask


def evaluate_watermarks(store: ResultStore, label_directory: Path) -> Metrics:
    """Return wire F1 and the count of located marks; a blank mask labels a sheet without one."""
    f1_scores, located_count, blank_count, false_count = [], 0, 0, 0
    for sidecar, label_path in match_label_files(
        store, label_directory, IMAGE_SUFFIXES, "watermarks", ".watermarks"
    ):
        record, source, ground_truth = sidecar.watermarks, sidecar.source, read_ink_mask(label_path)
        assert record
        if ground_truth.shape != (source.height, source.width):
            raise UsageError(
                f"{label_path}: mask shape {ground_truth.shape} differs from that of "
                f"{sidecar.id}, {(source.height, source.width)}"
            )
        if not ground_truth.any():
            blank_count, false_count = blank_count + 1, false_count + bool(record.marks)
            continue
        predicted = np.zeros_like(ground_truth)
        if record.mask:
            predicted = read_rgb(store.get_image_path(sidecar.id, record.mask))[..., 0] > 127
        tolerance_px = wires.TOLERANCE_MM * (source.px_per_mm or 0) or wires.DEFAULT_TOLERANCE_PX
        f1_scores.append(wires.compute_wire_f1(ground_truth, predicted, tolerance_px))
        located_count += wires.is_located(ground_truth, predicted)
    return {
        "images_with_mark": len(f1_scores),
        "wire_f1": compute_mean(f1_scores),
        "located": located_count,
        "images_without_mark": blank_count,
        "false_marks": false_count,
    }
