"""Compare the materials found without labels against non-negative matrix factorization (NMF).

NMF factorizes the marks' unit spectra, and adds components while each lowers the residual by 15%.
The purest pixels of each component then train the same unmixer as the default's clusters.
"""

import tempfile
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import get_reference_data
from layers_accuracy import SEEDS, print_row, read_image, run_layers
from layers_common import write_captures
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import NMF

from archivetool.analyses.layers.learning import materials, model
from archivetool.simulation.cubes import drawing

MAX_RESIDUAL_RATIO, MIN_PURITY = 0.85, 0.7
SIMULATED_MATERIALS = (
    (drawing.CHALK, drawing.DILUTED_CHALK),
    (drawing.INK,),
    (drawing.GRAPHITE, drawing.CARBON_INK),
    (drawing.WASH,),
)


def discover_with_nmf(sample):
    spectra = materials.sample_marks(sample)[::4]
    hues, error = spectra.clip(0) / np.linalg.norm(spectra, axis=1, keepdims=True), np.inf
    for count in range(1, materials.MAX_MATERIALS + 1):
        nmf = NMF(count, init="nndsvda", max_iter=400, random_state=0)
        amounts = nmf.fit_transform(hues) * np.linalg.norm(nmf.components_, axis=1)
        if nmf.reconstruction_err_ > MAX_RESIDUAL_RATIO * error:
            break
        error, fractions = nmf.reconstruction_err_, amounts / amounts.sum(axis=1, keepdims=True)
    low, high = np.quantile(fractions, [0.05, 0.98], axis=0)
    purity = (fractions - low) / (high - low + 1e-9)
    members = np.where(purity.max(axis=1) > MIN_PURITY, purity.argmax(axis=1), -1)
    return [
        materials.Material((class_id,), spectra[members == component])
        for class_id, component in enumerate(np.unique(members[members >= 0]), 2)
    ]


def score_best_assignment(predicted, true_masks, is_scored):
    """Return the mean F1 of `true_masks`, each matched to a different predicted class."""
    masks = [
        (predicted == class_id) & is_scored for class_id in range(2, 2 + materials.MAX_MATERIALS)
    ]
    scores = np.array(
        [[200 * (a & b).sum() / (a.sum() + b.sum()) for b in masks] for a in true_masks]
    )
    return scores[linear_sum_assignment(-scores)].mean()


def main():
    warnings.simplefilter("ignore")  # NMF stops at its iteration limit
    page = get_reference_data() / "spectral/mstex-z35"
    ground_truth = read_image(page / "truth.png")
    print("| measure | mean | range |\n|---|---|---|")
    for name, method in (("clusters", materials.discover_materials), ("NMF", discover_with_nmf)):
        with (
            tempfile.TemporaryDirectory() as scratch,
            patch.object(model, "discover_materials", method),
        ):
            directory, scores = Path(scratch), []
            predicted = run_layers(page / "bands", directory)[0]
            score = score_best_assignment(predicted, [ground_truth == 2], True)
            print_row(f"{name}: z35, F1 of handwriting", [score])
            for seed in SEEDS:
                bare = write_captures(directory, seed).bare
                true_masks = [np.isin(bare, class_ids) for class_ids in SIMULATED_MATERIALS]
                predicted = run_layers(directory / "H2.hdr", directory)[0]
                scores.append(score_best_assignment(predicted, true_masks, bare > 0))
            print_row(f"{name}: simulated, mean F1 of four materials", scores)


if __name__ == "__main__":
    main()
