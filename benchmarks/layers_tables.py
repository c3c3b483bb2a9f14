"""Reproduce Tables I to III of the layer-separation paper on a simulated drawing."""

import tempfile
from pathlib import Path

import numpy as np
from layers_common import (
    compute_feature_matrix,
    iterate_feature_sets,
    load_calibrated_cube,
    predict_forest_map,
    write_captures,
)

from archivetool.simulation.cubes.drawing import CHALK, DILUTED_CHALK, INK
from archivetool.simulation.cubes.labelling import sample_random_labels
from archivetool.training.metrics.classes import compute_class_scores

DRAWS, SEED, SCANNER_NOISE = 25, 10, 1.5


def print_row(name, pixels, ground_truth):
    """Train the forest on 100 pixels of each of the paper's three classes; test on the rest."""
    scored = np.isin(ground_truth, (CHALK, DILUTED_CHALK, INK)).ravel()
    pixels, ground_truth, results = pixels[scored], ground_truth.ravel()[scored], []
    for draw in range(DRAWS):
        labels = sample_random_labels(ground_truth, np.random.default_rng(draw))
        scores = compute_class_scores(
            ground_truth * (labels == 0), predict_forest_map(pixels, labels, draw)
        )
        results.append((scores.aa, scores.oa, scores.kappa))
    figures = zip(np.mean(results, 0), np.std(results, 0), (1, 1, 3), strict=True)
    print(f"| {name} |", *(f"{a:.{n}f} ± {b:.{n}f} |" for a, b, n in figures), flush=True)


def print_heading(title):
    print(f"\n{title} (simulated)\n\n| features | AA | OA | kappa |\n|---|---|---|---|")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        drawing = write_captures(directory := Path(scratch), SEED)
        print_heading("Table I: focus stacking")
        cubes = {"H1": ["H1"], "H2": ["H2"], "stacked": ["H2", "H1"]}
        cubes = {label: load_calibrated_cube(directory, *names) for label, names in cubes.items()}
        for features in ("SimRGB-IC", "HSI-IC"):
            for label, cube in cubes.items():
                print_row(
                    f"{features}, {label}", compute_feature_matrix(cube, features), drawing.truth
                )
        print_heading("Table II: the twelve feature sets")
        for name, pixels in iterate_feature_sets(directory):
            print_row(name, pixels, drawing.truth)
        print_heading("Table III: an RGB scan")
        scan = np.random.default_rng(0).normal(drawing.steps[-1], SCANNER_NOISE)
        print_row("RGB scan", scan.reshape(-1, 3), drawing.truth)


if __name__ == "__main__":
    main()
