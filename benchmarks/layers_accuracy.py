"""Measure accuracy on real cubes and simulated drawings, against the paper's forest.

Pass `real` or `simulated` to run one part.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import get_reference_data
from layers_common import iterate_feature_sets, predict_forest_map, write_captures
from PIL import Image

from archivetool.analyses.layers.learning.unmixing import PRESENT, UNKNOWN
from archivetool.api.layers import separate_layers
from archivetool.simulation.cubes.drawing import CARBON_INK, CHALK, INK
from archivetool.simulation.cubes.labelling import sample_random_labels, sample_stroke_labels
from archivetool.training.metrics.classes import compute_class_scores

SEEDS = range(10, 15)
"""These seeds were not used to design the method."""


def read_image(path):
    return np.asarray(Image.open(path))


def run_layers(cube, directory, labels=None, **options):
    if labels is not None:
        Image.fromarray(labels).save(options.setdefault("labels", directory / "labels.png"))
    record = separate_layers(cube, directory / "out", previews=False, **options).layers
    return read_image(directory / "out" / record.map), record


def print_row(what, values):
    print(
        f"| {what} | {np.mean(values):.1f} | {min(values):.1f} to {max(values):.1f} |", flush=True
    )


def measure_real_cubes(directory):
    data = get_reference_data() / "spectral"
    for name, cube, measure in (
        ("z35, F1 of handwriting", data / "mstex-z35/bands", lambda scores: scores.f1[2]),
        ("Indian Pines, OA", data / "indian-pines/cube.hdr", lambda scores: scores.oa),
    ):
        ground_truth = read_image(cube.with_name("truth.png"))
        draws = [read_image(cube.with_name(f"labels-{draw}.png")) for draw in range(5)]
        print_row(
            name,
            [
                measure(compute_class_scores(ground_truth, run_layers(cube, directory, labels)[0]))
                for labels in draws
            ],
        )
        if cube.is_dir():
            predicted, record = run_layers(cube, directory)
            layers = (
                (predicted == layer_class.id).astype(np.uint8) + 1 for layer_class in record.classes
            )
            print_row(
                f"{name}, no labels",
                [max(measure(compute_class_scores(ground_truth, mask)) for mask in layers)],
            )
            strokes = [
                sample_stroke_labels(ground_truth, np.random.default_rng(draw), 6)
                for draw in range(5)
            ]
            print_row(
                f"{name}, strokes",
                [
                    measure(
                        compute_class_scores(ground_truth, run_layers(cube, directory, labels)[0])
                    )
                    for labels in strokes
                ],
            )


def measure_simulated_drawings(directory):
    errors, under_ink, unknown = defaultdict(lambda: defaultdict(list)), [], []
    stack = {"focus_stack": [directory / "H1.hdr"]}
    for seed in SEEDS:
        drawing, rng = write_captures(directory, seed), np.random.default_rng(seed)
        ground_truth = drawing.truth
        labellings = {
            "random": sample_random_labels(ground_truth, rng),
            "strokes": sample_stroke_labels(ground_truth, rng),
        }
        for name, pixels in iterate_feature_sets(directory):
            for kind, labels in labellings.items():
                predicted = predict_forest_map(pixels, labels)
                errors[kind][name].append(
                    100 - compute_class_scores(ground_truth * (labels == 0), predicted).oa
                )
        for kind, labels in labellings.items():
            predicted, _ = run_layers(directory / "H2.hdr", directory, labels, **stack)
            errors[kind]["default"].append(
                100 - compute_class_scores(ground_truth * (labels == 0), predicted).oa
            )
        bare = sample_stroke_labels(drawing.bare * np.isin(drawing.bare, (CHALK, INK)), rng)
        _, record = run_layers(directory / "H2.hdr", directory, bare, **stack)
        mask = read_image(
            directory
            / "out"
            / next(layer.mask for layer in record.layers if CHALK in layer.classes)
        )
        inked = drawing.layers[INK] & ~drawing.layers[CARBON_INK]
        chalk = (drawing.layers[CHALK].astype(np.uint8) + 1) * inked
        under_ink.append(compute_class_scores(chalk, (mask == PRESENT).astype(np.uint8) + 1).f1[2])
        unknown.append(100 * (mask[drawing.layers[CARBON_INK]] == UNKNOWN).mean())
    for kind, by_method in errors.items():
        print_row(f"simulated, {kind}: error of the default", by_method.pop("default"))
        best = min(by_method, key=lambda name: np.mean(by_method[name]))
        print_row(f"simulated, {kind}: error of the best of the twelve, {best}", by_method[best])
    print_row("simulated: F1 of chalk under translucent ink", under_ink)
    print_row("simulated: per cent of opaque ink called unknown", unknown)


def main():
    print("| measure | mean | range |\n|---|---|---|")
    parts = {"real": measure_real_cubes, "simulated": measure_simulated_drawings}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
