"""Extend brush strokes to the edges of the marks that they lie on.

Users paint the centre of a line, so without expansion the classifier never sees its edges, and
classifies the edge of black ink as graphite.
"""

import numpy as np

from archivetool.analyses.layers.labels.training_set import TrainingSet
from archivetool.analyses.layers.points import Points
from archivetool.analyses.layers.sheet.sampling import CubeSample

RADIUS_PX = 4
SAMPLES_PER_SEED = 3
INSIDE_FRACTION, OUTSIDE_FRACTION = 0.55, 0.42
"""A mark ends at half its central absorptance; fractions between these stay unlabelled."""
MAX_HUE_RESIDUAL = 0.05
"""The largest residual of a neighbour's projection onto its seed, relative to the seed."""
PAPER_FRACTION = 0.25
"""Samples added outside marks, relative to those inside; more would swamp labelled paper."""


def expand_labels(training_set: TrainingSet, labels: np.ndarray, sample: CubeSample) -> TrainingSet:
    """Return `training_set` with same-hue neighbours of the strokes in `labels` added."""
    if not training_set.paper_ids:
        return training_set
    rng, limits = np.random.default_rng(0), np.array(labels.shape)[:, None] - 1
    coordinates = np.array(training_set.points)
    adjacent_labels = [
        labels[tuple((coordinates + step).clip(0, limits))]
        for step in np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])[..., None]
    ]
    in_stroke = (np.sum(adjacent_labels == training_set.ids, axis=0) >= 2) & ~np.isin(
        training_set.ids, training_set.paper_ids
    )
    seeds = np.tile(np.flatnonzero(in_stroke), SAMPLES_PER_SEED)
    if not len(seeds):
        return training_set
    candidates = Points(
        *(coordinates[:, seeds] + rng.integers(-RADIUS_PX, RADIUS_PX + 1, (2, len(seeds)))).clip(
            0, limits
        )
    )
    spectra, valid_mask = sample.read_spectra(candidates)
    seed_absorptance, candidate_absorptance = (
        -np.expm1(-training_set.spectra[seeds]),
        -np.expm1(-spectra),
    )
    power = (seed_absorptance**2).sum(axis=1) + 1e-9
    fraction = (seed_absorptance * candidate_absorptance).sum(axis=1) / power
    has_same_hue = ((candidate_absorptance - fraction[:, None] * seed_absorptance) ** 2).sum(
        axis=1
    ) < MAX_HUE_RESIDUAL**2 * power
    usable = valid_mask & has_same_hue & (labels[candidates] == 0)
    inside = np.flatnonzero(
        usable & (fraction > INSIDE_FRACTION) & (fraction < 1 / INSIDE_FRACTION)
    )
    outside = rng.permutation(
        np.flatnonzero(usable & (fraction < OUTSIDE_FRACTION) & (fraction > 0.05))
    )
    outside = outside[: int(PAPER_FRACTION * len(inside))]
    added = np.concatenate([inside, outside])
    ids = np.append(
        training_set.ids[seeds[inside]], np.full(len(outside), training_set.paper_ids[0], np.uint8)
    )
    return training_set._replace(
        from_strokes=True,
        points=Points(*np.hstack([coordinates, candidates.select(added)])),
        ids=np.append(training_set.ids, ids),
        spectra=np.vstack([training_set.spectra, spectra[added]]),
    )
