"""Training windows and validation from a user's labelled chain-line images."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from archivetool.analyses import chain_lines
from archivetool.analyses.chain_lines.features import SPACING_RANGE_PX, WORKING_SPACING_PX
from archivetool.analyses.chain_lines.geometry import (
    Polyline,
    compute_mean_direction,
    parse_user_segments,
    sort_polylines,
)
from archivetool.analyses.chain_lines.intervals import compute_typical_interval
from archivetool.analyses.chain_lines.views import View, read_base_view
from archivetool.errors import ArchiveToolError, UsageError
from archivetool.options import Options
from archivetool.simulation.paper.photograph import SheetImage
from archivetool.simulation.random_fields import Shape, choose_item, sample_log_uniform, sample_sign
from archivetool.sources.images import open_image
from archivetool.training.chain_lines.labels import LineLabels, read_line_labels
from archivetool.training.evaluation.chain_lines import compute_line_metrics
from archivetool.training.fine_tuning import Measurement
from archivetool.training.labels import LabelPair, join_errors, list_files

USER_SAMPLE_FRACTION = 0.6
"""The rest of each batch stays simulated, so that the model does not forget the negatives."""
LEARNING_RATE_FACTOR = 0.25
"""Multiplies the learning rate of training from scratch."""
STEPS = 3000
DEFAULT_INTERVAL_COUNT = 10
"""The number of intervals assumed across an image whose labels give no spacing."""


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    labels: LineLabels
    view: View
    """The image, resampled to about the working resolution."""
    polylines: list[Polyline]
    spacing_px: float
    wires_bright: bool


def read_labelled_sheets(images: Path, table: Path) -> dict[LabelPair, LabelledImage]:
    """Read each image that `table` labels. One error reports all invalid labels."""
    paths = {
        f"{images.resolve().name}/{path.relative_to(images).as_posix()}": path
        for path in list_files(images)
    }
    examples, errors = {}, []
    labels_by_name = read_line_labels(table, paths)
    has_subdirectories = len({paths[name].parent for name in labels_by_name}) > 1
    for name, labels in labels_by_name.items():
        path = paths[name]
        pair = LabelPair(path, table, str(path.parent if has_subdirectories else path))
        try:
            examples[pair] = _read_labelled_image(path, labels)
        except ArchiveToolError as error:
            errors.append(f"{name}: {error}")
    if errors:
        raise UsageError(f"{table}: {join_errors(errors)}")
    return examples


def _read_labelled_image(path: Path, labels: LineLabels) -> LabelledImage:
    with closing(open_image(path)) as image:
        polylines = parse_user_segments(
            labels.ends.reshape(-1, 4).tolist(), image.width, image.height
        )
        spacing_px = max(image.width, image.height) / DEFAULT_INTERVAL_COUNT
        if len(polylines) > 1:
            spacing_px = compute_typical_interval(sort_polylines(polylines)[1])
        view = read_base_view(image)
    view = view.resize(min(SPACING_RANGE_PX[1] * view.step_px / spacing_px, 1))
    return LabelledImage(
        path, labels, view, polylines, spacing_px, _are_wires_bright(view, polylines, spacing_px)
    )


def _are_wires_bright(view: View, polylines: Sequence[Polyline], spacing_px: float) -> bool:
    ridge_px = spacing_px / view.step_px / 60
    ridges = cv2.GaussianBlur(view.pixels, (0, 0), ridge_px) - cv2.GaussianBlur(
        view.pixels, (0, 0), 4 * ridge_px
    )
    line_mask = np.zeros(ridges.shape, np.uint8)
    cv2.polylines(
        line_mask,
        [view.map_from_image(polyline.points).round().astype(np.int32) for polyline in polylines],
        False,
        1,
    )
    return bool(polylines and np.median(ridges[line_mask > 0]) > np.median(ridges))


def crop_window(
    rng: np.random.Generator,
    examples: Sequence[LabelledImage],
    shape: Shape,
    spacing_px: float,
    skew_degrees: float,
) -> SheetImage:
    """Return a tone-jittered window of one of `examples`, with lines `spacing_px` apart."""
    example = choose_item(rng, examples)
    view, polylines = example.view, example.polylines
    direction = compute_mean_direction(polylines) if polylines else np.eye(2)[rng.integers(2)]
    angle = (
        np.arctan2(direction[0], direction[1]) + np.radians(skew_degrees) + np.pi * rng.integers(2)
    )
    cos, sin = np.array([np.cos(angle), np.sin(angle)]) * example.spacing_px / spacing_px
    axes = np.array([[cos, sin], [-sin, cos]]) * [sample_sign(rng), 1]
    centre = view.map_to_image(rng.uniform(0.2, 0.8, 2) * view.pixels.shape[::-1])
    if polylines:
        endpoints = choose_item(rng, polylines).points
        centre = (
            endpoints[0]
            + (endpoints[1] - endpoints[0]) * rng.uniform(0.25, 0.75)
            + rng.normal(0, example.spacing_px / 2, 2)
        )
    to_image = np.vstack([np.column_stack([axes, centre - axes @ shape[::-1] / 2]), [0, 0, 1]])
    window, labelled_mask = view.warp(to_image, shape), np.zeros(shape, np.uint8)
    # Pixels outside the image, or beyond the outer lines of a partial label, are unlabelled.
    corners = view.map_to_image(
        np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * view.pixels.shape[::-1]
    )
    lines = [window.map_from_image(polyline.points) for polyline in polylines]
    labelled_points = window.map_from_image(corners)
    if example.labels.partial and lines:
        labelled_points = (
            np.concatenate(lines)[:, None] + [[-spacing_px / 4, 0], [spacing_px / 4, 0]]
        ).reshape(-1, 2)
    cv2.fillConvexPoly(labelled_mask, cv2.convexHull(labelled_points.round().astype(np.int32)), 1)
    pixels = 255 * (window.pixels.clip(0, 255) / 255) ** sample_log_uniform(rng, 0.7, 1.4)
    if rng.random() < 0.3:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1))
    lines = [line[np.argsort(line[:, 1])] for line in lines]
    return SheetImage(pixels, lines, example.wires_bright, None, labelled_mask > 0)


def sample_user_window(
    rng: np.random.Generator, shape: Shape, examples: Sequence[LabelledImage]
) -> SheetImage:
    spacing_px = (
        WORKING_SPACING_PX if rng.random() < 0.5 else sample_log_uniform(rng, *SPACING_RANGE_PX)
    )
    return crop_window(
        rng, examples, shape, spacing_px * rng.lognormal(0, 0.07), rng.normal(0, 2.5)
    )


def measure_line_f1(
    examples: Mapping[LabelPair, LabelledImage], options: Options
) -> dict[str, Measurement]:
    analyse, results = chain_lines.load_detector(options), {}
    for example in examples.values():
        with closing(open_image(example.path)) as image:
            results[str(example.path)] = (analyse(image).record, (image.width, image.height), None)
    labels = {str(example.path): example.labels for example in examples.values()}
    metrics = compute_line_metrics(labels, results)
    f1 = float(metrics["f1"] or 0) if metrics["false"] or metrics["missed"] else 100
    return {"F1": Measurement(f1, len(examples))}
