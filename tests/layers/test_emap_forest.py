import higra as hg
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivetool.analyses.layers.emap_forest import profiles
from archivetool.analyses.layers.emap_forest.feature_sets import (
    FEATURE_SETS,
    compute_hyper_hue,
    make_feature_cube,
)
from archivetool.errors import TooLargeError, UsageError
from archivetool.simulation.cubes.labelling import sample_random_labels
from archivetool.sources.cubes import open_cube
from archivetool.training.metrics.classes import compute_class_scores
from tests.layers.cube_factories import (
    get_drawing,
    read_cube,
    run_layers,
    write_capture,
    write_envi_cube,
)


@given(st.integers(3, 12), st.integers(0, 99))
def test_hyper_hue_is_the_papers_projection(bands, seed):
    x, basis = np.random.default_rng(seed).random(bands), np.zeros((bands - 1, bands))
    for row, m in zip(basis, range(bands, 1, -1), strict=True):
        row[-m:] = np.array([m - 1, *[-1] * (m - 1)]) / np.sqrt(m * (m - 1))
    projected = basis.T @ (basis @ x)
    assert compute_hyper_hue(x) == pytest.approx(projected / np.linalg.norm(projected))


def test_area_profile_equals_filtering_at_each_threshold():
    image = np.random.default_rng(0).integers(0, 30, (40, 40)).astype(np.uint16)
    expected = [image]
    for build in (hg.component_tree_max_tree, hg.component_tree_min_tree):
        tree, levels = build(hg.get_4_adjacency_graph(image.shape), image)
        area = hg.attribute_area(tree)
        expected += [
            hg.reconstruct_leaf_data(tree, levels, area < threshold)
            for threshold in profiles.THRESHOLDS["area"]
        ]
    assert np.array_equal(list(profiles.compute_attribute_profile(image, ["area"])), expected)


def test_moment_keeps_lines_and_deviation_keeps_texture():
    image = np.full((30, 30), 10, np.uint16)
    image[2, 2:28] = image[10:18, 10:18] = 50
    image[12, 12] = 200
    lines, textured = (
        list(profiles.compute_attribute_profile(image, [attribute]))[1]
        for attribute in ("moment", "deviation")
    )
    assert (lines[2, 5], lines[11, 11]) == (50, 10)
    assert (textured[2, 5], textured[11, 11]) == (10, 50)


def test_feature_set_dimensions(tmp_path):
    rng = np.random.default_rng(0)
    cube = np.tensordot(rng.random((10, 2)), rng.random((2, 20, 20)), 1).astype(np.float32)
    opened = open_cube(write_envi_cube(tmp_path / "x.hdr", cube, nm=np.linspace(420, 780, 10)))
    features = {
        name: read_cube(make_feature_cube(opened, feature_set))
        for name, feature_set in FEATURE_SETS.items()
    }
    sizes = {
        "SimRGB": 3,
        "SimRGB-IC-SI": 5,
        "SimRGB-IC-EMAP": 123,
        "HSI-DR": 2,
        "HSIhSI": 22,
        "HSI-EMAP": 82,
    }
    assert len(features) == 12 and {name: len(features[name]) for name in sizes} == sizes
    assert features["SimRGB"][2] == pytest.approx(cube[:2].mean(axis=0))


def test_forest_accuracy_and_limits(tmp_path, monkeypatch):
    header, ground_truth = write_capture(tmp_path), get_drawing().truth
    labels = sample_random_labels(ground_truth, np.random.default_rng(0))
    settings = {"method": "emap-forest", "features": "hsi-emap", "attributes": "area,moment"}
    assert (
        compute_class_scores(
            ground_truth, run_layers(header, tmp_path / "out", labels, **settings)[0]
        ).oa
        > 80
    )
    with pytest.raises(UsageError, match="requires labels"):
        run_layers(header, tmp_path / "out", method="emap-forest")
    write_envi_cube(header, read_cube(open_cube(header)))
    with pytest.raises(UsageError, match="needs wavelengths"):
        run_layers(header, tmp_path / "out", labels, method="emap-forest", features="SimRGB")
    monkeypatch.setattr(profiles, "MAX_PIXELS", 1000)
    with pytest.raises(TooLargeError, match="default method"):
        run_layers(header, tmp_path / "out", labels, method="emap-forest")


def test_class_scores_of_a_known_confusion_matrix():
    ground_truth = np.array([0, 1, 1, 1, 1, 2, 2], np.uint8)
    scores = compute_class_scores(ground_truth, np.array([2, 1, 1, 1, 2, 2, 3], np.uint8))
    assert scores[:3] == pytest.approx((400 / 6, 62.5, 0.4))
    assert scores.f1 == pytest.approx({1: 600 / 7, 2: 50})
    single_class = np.ones(4, np.uint8)
    assert compute_class_scores(single_class, single_class) == (100, 100, 1, {1: 100})
