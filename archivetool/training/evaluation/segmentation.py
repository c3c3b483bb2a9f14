"""Scores stored ink masks, page outlines and ornaments against labels."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw

from archivetool.errors import UsageError
from archivetool.records.base import Point
from archivetool.records.sidecar import Sidecar
from archivetool.storage.result_store import ResultStore
from archivetool.training.evaluation import Metrics, compute_mean
from archivetool.training.evaluation.label_files import match_label_files
from archivetool.training.labels import IMAGE_SUFFIXES, read_rgb
from archivetool.training.metrics import masks
from archivetool.training.metrics.lines import compute_f_measure
from archivetool.training.segmentation.ink_labels import read_ink_mask
from archivetool.training.segmentation.layout_labels import parse_layout

MIN_BOX_IOU = 0.5


def evaluate_ink(store: ResultStore, label_directory: Path) -> Metrics:
    scores = defaultdict(list)
    for sidecar, label_path in match_label_files(
        store, label_directory, IMAGE_SUFFIXES, "segmentation", ".ink"
    ):
        ground_truth, predicted = read_ink_mask(label_path), _read_mask(store, sidecar, "ink")
        if ground_truth.shape != predicted.shape:
            raise UsageError(
                f"{label_path}: mask shape {ground_truth.shape} differs from that of "
                f"{sidecar.id}, {predicted.shape}"
            )
        scores["fm"].append(compute_f_measure(*masks.count_pixel_matches(ground_truth, predicted)))
        scores["pseudo_fm"].append(masks.compute_pseudo_f_measure(ground_truth, predicted))
        scores["psnr"].append(masks.compute_psnr(ground_truth, predicted))
        scores["drd"].append(masks.compute_drd(ground_truth, predicted))
    return {
        "images": len(scores["fm"]),
        **{key: compute_mean(values) for key, values in scores.items()},
    }


def evaluate_layout(store: ResultStore, label_directory: Path) -> Metrics:
    ious, pixel_counts, image_count = [], np.zeros(3), 0
    box_counts = {"initial": np.zeros(3), "graphic": np.zeros(3)}
    for sidecar, label_path in match_label_files(
        store, label_directory, (".json",), "segmentation", ".ink"
    ):
        assert sidecar.segmentation
        try:
            ground_truth = parse_layout(label_path)
        except UsageError as error:
            raise UsageError(f"{label_path}: {error}") from error
        image_count += 1
        if ground_truth.page_polygons:
            page = masks.count_pixel_matches(
                _rasterize_polygons(ground_truth.page_polygons, sidecar),
                _read_mask(store, sidecar, "page"),
            )
            ious.append(masks.compute_iou(page))
        if ground_truth.ornaments is not None:
            expected = _rasterize_polygons(
                [ornament.polygon for ornament in ground_truth.ornaments], sidecar
            )
            pixel_counts += masks.count_pixel_matches(
                expected, _read_mask(store, sidecar, "ornament")
            )
            for name, counts in box_counts.items():
                counts += _count_box_matches(
                    [
                        np.array(ornament.polygon)
                        for ornament in ground_truth.ornaments
                        if ornament.type == name
                    ],
                    [
                        np.array(ornament.polygon)
                        for ornament in sidecar.segmentation.ornaments
                        if ornament.type == name
                    ],
                )
    return {
        "images": image_count,
        "page_iou": compute_mean(ious, 3),
        "ornament_iou": round(masks.compute_iou(pixel_counts), 3) if pixel_counts.any() else None,
        "ornament_pixel_f1": round(compute_f_measure(*pixel_counts), 2)
        if pixel_counts.any()
        else None,
        **{
            f"{name}_box_f1": round(compute_f_measure(*counts), 2)
            for name, counts in box_counts.items()
            if counts.any()
        },
    }


def _read_mask(
    store: ResultStore, sidecar: Sidecar, name: Literal["page", "ornament", "ink"]
) -> np.ndarray:
    assert sidecar.segmentation
    return (
        read_rgb(store.get_image_path(sidecar.id, sidecar.segmentation.masks[name]))[..., 0] > 127
    )


def _rasterize_polygons(polygons: Sequence[Sequence[Point]], sidecar: Sidecar) -> np.ndarray:
    canvas = Image.new("1", (sidecar.source.width, sidecar.source.height))
    for polygon in polygons:
        ImageDraw.Draw(canvas).polygon(list(polygon), fill=1)
    return np.asarray(canvas).view(np.uint8) > 0


def _count_box_matches(
    expected: list[np.ndarray], predicted: list[np.ndarray]
) -> tuple[int, int, int]:
    """Match polygons greedily by box IoU; return true positives, false positives and misses."""
    unmatched, match_count = list(predicted), 0
    for polygon in expected:
        ious = [masks.compute_box_iou(polygon, candidate) for candidate in unmatched]
        if max(ious, default=0) >= MIN_BOX_IOU:
            match_count += 1
            del unmatched[int(np.argmax(ious))]
    return match_count, len(unmatched), len(expected) - match_count
