"""Determine the materials on a sheet, from labelled classes or from unlabelled spectra."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.optimize import nnls

from archivetool.analyses.layers.labels.training_set import TrainingSet
from archivetool.analyses.layers.sheet.sampling import CubeSample

SAME_MATERIAL_DEGREES = 4.5
"""Spectra within this angle, after allowing for density, are one material."""
DRIFT_DEGREES = 11
"""The maximum hue variation of one ink across a page."""
OVERLAP_DEGREES = 2.5
PURE_FRACTION = 0.7
"""The fraction of a class's samples that is retained; the rest may overlap other materials."""
CLUSTER_COUNT = 16
MAX_MATERIALS = 6
MIN_MASS_FRACTION = 0.02
"""A cluster with a smaller fraction of the total absorbance is not a material."""
MIN_PIXELS = 20
MARK_TOLERANCE_FACTOR = 3
"""Pixels beyond this multiple of the paper's tolerance are marks."""
MAX_SAMPLES = 8000


@dataclass(frozen=True, eq=False)
class Material:
    classes: tuple[int, ...]
    samples: np.ndarray
    """The absorbance of the material on bare paper, as (pixels, bins)."""

    @cached_property
    def spectrum(self) -> np.ndarray:
        return np.median(self.samples, axis=0)


def derive_materials(training_set: TrainingSet) -> list[Material]:
    """Merge the classes of `training_set` that differ only in density, and split overlaps."""
    ids = [
        int(class_id)
        for class_id in np.unique(training_set.ids)
        if class_id not in training_set.paper_ids
    ]
    classes = [
        Material((class_id,), training_set.spectra[training_set.ids == class_id])
        for class_id in ids
    ]
    # White heightening absorbs nothing, so it cannot be unmixed.
    classes = [material for material in classes if material.spectrum.sum() > 0]
    materials: list[Material] = []
    for material in sorted(classes, key=lambda material: np.linalg.norm(material.spectrum)):
        residual_angles = [
            _compute_residual_angle(material.spectrum, [other]) for other in materials
        ]
        residual_angles = [
            min(a, _compute_residual_angle(other.spectrum, [material]))
            for a, other in zip(residual_angles, materials, strict=True)
        ]
        if min(residual_angles, default=90) < SAME_MATERIAL_DEGREES:
            duplicate = materials.pop(int(np.argmin(residual_angles)))
            materials.append(
                Material(
                    (material.classes[0], *duplicate.classes),
                    np.vstack([material.samples, duplicate.samples]),
                )
            )
        elif pair := _find_overlap_pair(material, materials):
            for index in pair:
                materials[index] = replace(
                    materials[index], classes=materials[index].classes + material.classes
                )
        else:
            materials.append(material)
    return sorted(
        (_remove_impure_samples(material, materials) for material in materials),
        key=lambda material: material.classes,
    )


def sample_marks(sample: CubeSample) -> np.ndarray:
    """Return up to MAX_SAMPLES absorbance spectra from the centres of clear, dark marks."""
    is_marked = sample.is_core & (sample.strength > MARK_TOLERANCE_FACTOR * sample.paper.tolerance)
    spectra = sample.spectra[is_marked & (sample.spectra.sum(axis=1) > 0)]
    return spectra[:: len(spectra) // MAX_SAMPLES + 1]


def discover_materials(sample: CubeSample) -> list[Material]:
    """Return the most frequent hues that are not mixtures of others. Class ids start at 2."""
    spectra = sample_marks(sample)
    if len(spectra) < MIN_PIXELS:
        return []
    strengths = np.linalg.norm(spectra, axis=1)
    members = cluster_samples(
        spectra / strengths[:, None], min(CLUSTER_COUNT, len(spectra) // MIN_PIXELS), strengths
    )
    mass = np.bincount(members, strengths) / strengths.sum()
    clusters = [
        Material((), spectra[members == cluster_id])
        for cluster_id in np.argsort(-mass)
        if mass[cluster_id] >= MIN_MASS_FRACTION
    ]
    hues = spectra / strengths[:, None]
    groups: list[list[Material]] = []
    for cluster in clusters:
        leaders = [group[0] for group in groups]
        residual_angles = [
            _compute_residual_angle(cluster.spectrum, [material]) for material in leaders
        ]
        near = (
            index for index in np.argsort(residual_angles) if residual_angles[index] < DRIFT_DEGREES
        )
        same = (
            i
            for i in near
            if residual_angles[i] < SAME_MATERIAL_DEGREES
            or _is_continuum(cluster, leaders[i], hues)
        )
        if (index := next(same, None)) is not None:
            groups[index].append(cluster)
        elif (
            not leaders
            or _compute_residual_angle(cluster.spectrum, leaders) > SAME_MATERIAL_DEGREES
        ):
            groups.append([cluster])
    materials = [
        Material((), np.vstack([material.samples for material in group])) for group in groups
    ]
    # An overlap may be more frequent than either of its layers, and so lead a group.
    for index in reversed(range(len(materials))):
        if _find_overlap_pair(materials[index], materials[:index] + materials[index + 1 :]):
            del materials[index]
    materials.sort(key=lambda material: -np.linalg.norm(material.samples, axis=1).sum())
    return [
        replace(material, classes=(number,))
        for number, material in enumerate(materials[:MAX_MATERIALS], 2)
    ]


def _is_continuum(first: Material, other: Material, hues: np.ndarray) -> bool:
    """Return whether `hues` is as dense between the two materials as at either of them."""
    start, end = (
        material.spectrum / np.linalg.norm(material.spectrum) for material in (first, other)
    )
    step = end - start
    along = (hues - start) @ step / (step @ step)
    aside = np.linalg.norm(hues - start - along[:, None] * step, axis=1)
    counts = np.histogram(along[aside < np.linalg.norm(step)], 5, (-0.125, 1.125))[0]
    return bool(counts[1:-1].min() >= 0.7 * min(counts[0], counts[-1]))


def cluster_samples(
    samples: np.ndarray, count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    from sklearn.cluster import KMeans

    count = min(count, len(np.unique(samples.round(4), axis=0)))
    return KMeans(count, n_init=2, random_state=0).fit_predict(samples, sample_weight=weights)


def make_density_basis(spectrum: np.ndarray) -> np.ndarray:
    """Return a (bins, 3) basis for `spectrum` at any density, since absorbance saturates."""
    relative = spectrum / np.abs(spectrum).max()
    return np.column_stack([relative, np.expm1(0.7 * relative), -np.expm1(-0.7 * relative)])


def _compute_residual_angle(spectrum: np.ndarray, materials: list[Material]) -> float:
    """Return the angle in degrees between `spectrum` and the nearest mixture of `materials`."""
    basis = np.hstack([make_density_basis(material.spectrum) for material in materials])
    residual = nnls(basis, spectrum, maxiter=50 * basis.shape[1])[1]
    return float(np.degrees(np.arcsin(min(residual / np.linalg.norm(spectrum), 1))))


def _find_overlap_pair(material: Material, others: list[Material]) -> tuple[int, int] | None:
    """Return the indices of two lighter `others` whose overlap explains `material`, if any."""
    darkness = np.linalg.norm(material.spectrum)
    lighter = [
        i
        for i, other in enumerate(others)
        if np.quantile(np.linalg.norm(other.samples, axis=1), 0.3) < darkness
    ]
    residual_angles = {
        (a, b): _compute_residual_angle(material.spectrum, [others[a], others[b]])
        for a, b in combinations(lighter, 2)
    }
    best = min(residual_angles, key=residual_angles.__getitem__, default=None)
    return (
        best
        if best and residual_angles[best] < OVERLAP_DEGREES and len(material.spectrum) > 3
        else None
    )


def _remove_impure_samples(material: Material, materials: list[Material]) -> Material:
    density_basis = make_density_basis(material.spectrum)
    basis = np.column_stack(
        [density_basis, *(other.spectrum for other in materials if other is not material)]
    )
    amounts = np.array(
        [nnls(basis, spectrum, maxiter=50 * basis.shape[1])[0] for spectrum in material.samples]
    )
    foreign = np.linalg.norm(amounts[:, 3:] @ basis[:, 3:].T, axis=1)
    impurity = foreign / (np.linalg.norm(material.samples, axis=1) + 1e-6)
    return replace(
        material,
        samples=material.samples[impurity <= max(np.quantile(impurity, PURE_FRACTION), 0.15)],
    )
