import cv2
import numpy as np
import pytest
import tifffile

from archivetool.analyses.layers.learning.unmixing import PRESENT, UNKNOWN
from archivetool.analyses.layers.sheet import sampling
from archivetool.api.layers import separate_layers
from archivetool.errors import UsageError
from archivetool.imaging import planes
from archivetool.imaging.register import RegistrationError, register_images
from archivetool.simulation.cubes.drawing import CARBON_INK, CHALK, DRAWING_ORDER, INK, PAPER
from archivetool.simulation.cubes.labelling import sample_random_labels, sample_stroke_labels
from archivetool.sources.cubes import open_cube
from archivetool.training.metrics.classes import compute_class_scores
from tests.layers.cube_factories import (
    compute_f1,
    get_drawing,
    read_cube,
    read_image,
    run_layers,
    save_image,
    write_capture,
    write_envi_cube,
)

TRUTH, LAYERS = get_drawing().truth, get_drawing().layers
LABELS = sample_random_labels(TRUTH, np.random.default_rng(0))


@pytest.fixture(scope="module")
def header(tmp_path_factory):
    return write_capture(tmp_path_factory.mktemp("sheet"))


@pytest.fixture(scope="module")
def trained(header):
    return *run_layers(header, header.with_name("out"), LABELS), header.with_name("out")


def test_random_labels_map_the_drawing(trained):
    assert compute_class_scores(TRUTH, trained[0]).oa > 94


def test_chalk_under_ink_from_strokes_on_bare_chalk_and_bare_ink(header, tmp_path):
    bare = get_drawing().bare
    strokes = sample_stroke_labels(bare * np.isin(bare, (CHALK, INK)), np.random.default_rng(0))
    predicted, record = run_layers(header, tmp_path / "out", strokes, classes="2=chalk,4=ink")
    assert [(layer_class.id, layer_class.name) for layer_class in record.classes] == [
        (2, "chalk"),
        (4, "ink"),
        (5, "paper"),
    ]
    assert (predicted[TRUTH == PAPER] == 5).mean() > 0.95
    mask, image = (
        read_image(tmp_path / "out" / name)
        for name in (record.layers[0].mask, record.layers[0].image)
    )
    inked = LAYERS[INK] & ~LAYERS[CARBON_INK]
    assert compute_f1((mask == PRESENT) & inked, LAYERS[CHALK] & inked) > 80
    assert np.median(image[bare == INK]) > 240 > 200 > np.median(image[inked & LAYERS[CHALK]])
    assert (mask[LAYERS[CARBON_INK]] == UNKNOWN).mean() > 0.95
    assert (mask[bare == INK] == UNKNOWN).mean() < 0.03


def test_opaque_ink_is_present_in_its_layer_mask(trained):
    _, record, output_directory = trained
    mask = read_image(
        output_directory
        / next(layer.mask for layer in record.layers if CARBON_INK in layer.classes)
    )
    assert (mask[LAYERS[CARBON_INK]] == PRESENT).mean() > 0.97


def test_overlap_class_is_assigned_to_both_layers(header, tmp_path):
    ground_truth = get_drawing().bare * np.isin(get_drawing().bare, (CHALK, INK))
    ground_truth[LAYERS[CHALK] & LAYERS[INK] & ~LAYERS[CARBON_INK]] = 9
    _, record = run_layers(
        header, tmp_path / "out", sample_random_labels(ground_truth, np.random.default_rng(0))
    )
    assert [layer.classes for layer in record.layers] == [[CHALK, 9], [INK, 9]]


def test_materials_are_found_with_no_labels_and_no_references(header, tmp_path):
    alone = write_envi_cube(tmp_path / "x.hdr", read_cube(open_cube(header)) - 160)
    predicted, record = run_layers(alone, tmp_path / "out", save_cube=True)
    assert (record.lighting, record.classes_from) == ("estimated from paper", "found")
    for material in (PAPER, CHALK, INK):
        assert (
            max(
                compute_f1(predicted == layer_class.id, material == TRUTH)
                for layer_class in record.classes
            )
            > 70
        )
    assert all(len(layer_class.spectrum) == 24 for layer_class in record.classes)
    is_corrected, raw = (
        read_cube(open_cube(path))[12][TRUTH == PAPER]
        for path in (tmp_path / "out" / record.calibrated_cube, alone)
    )
    assert (
        np.subtract(*np.quantile(is_corrected, [0.75, 0.25]))
        < np.subtract(*np.quantile(raw, [0.75, 0.25])) / 5
    )


def test_a_saved_classifier_maps_other_cubes_of_its_camera_only(header, trained, tmp_path):
    first, record, output_directory = trained
    weights = output_directory / record.weights
    assert np.array_equal(run_layers(header, tmp_path / "a", weights=weights)[0], first)
    predicted, applied = run_layers(
        write_capture(tmp_path, seed=5), tmp_path / "b", weights=weights
    )
    assert (
        compute_class_scores(get_drawing(5).truth, predicted).oa > 85
        and applied.classes_from == "weights"
    )
    with pytest.raises(UsageError, match=r"for 24 bands, but few\.hdr has 12"):
        run_layers(write_capture(tmp_path, "few", bands=12), tmp_path / "b", weights=weights)
    infrared = write_envi_cube(
        tmp_path / "ir.hdr", read_cube(open_cube(header)), nm=np.linspace(900, 1700, 24)
    )
    with pytest.raises(UsageError, match="at 1000 nm, but"):
        run_layers(infrared, tmp_path / "b", weights=weights)


def test_out_of_core_output_matches_in_memory_output(header, trained, tmp_path, monkeypatch):
    _, record, output_directory = trained
    monkeypatch.setattr(sampling, "TILE_PX", 48)
    monkeypatch.setattr(planes, "MAX_HELD_BYTES", 0)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    tiled = separate_layers(
        header, tmp_path, weights=output_directory / record.weights, previews=False
    ).layers
    assert (
        tifffile.imread(tmp_path / tiled.map) == read_image(output_directory / record.map)
    ).mean() > 0.99
    images = (
        tifffile.imread(tmp_path / tiled.layers[0].image),
        read_image(output_directory / record.layers[0].image),
    )
    assert cv2.absdiff(*images).max() <= 1


def test_regions_without_paper(tmp_path):
    rng = np.random.default_rng(0)
    ground_truth = np.kron(np.arange(1, 5).reshape(2, 2), np.ones((30, 30))).astype(np.uint8)
    cube = (
        rng.uniform(0.2, 0.8, (8, 5))[:, ground_truth] + rng.normal(0, 0.06, (8, 60, 60))
    ).astype(np.float32)
    header = write_envi_cube(tmp_path / "x.hdr", cube)
    predicted, record = run_layers(
        header, tmp_path / "out", sample_random_labels(ground_truth, rng, 5)
    )
    assert record.ground == "regions" and compute_class_scores(ground_truth, predicted).oa > 97
    assert np.array_equal(
        run_layers(header, tmp_path / "b", weights=tmp_path / "out" / record.weights)[0], predicted
    )
    assert (
        len(np.unique(run_layers(header, tmp_path / "c")[0][[15, 15, 45, 45], [15, 45, 15, 45]]))
        == 4
    )


@pytest.mark.parametrize("shape", [(5, 2, 2), (1, 10, 10), (40, 2, 60), (6, 70, 70)])
@pytest.mark.parametrize("spread", [0, 0.01])
def test_a_blank_or_tiny_cube_is_all_paper(tmp_path, shape, spread):
    cube = np.random.default_rng(0).normal(0.8, spread, shape).astype(np.float32)
    predicted, record = run_layers(
        write_envi_cube(tmp_path / "x.hdr", cube),
        tmp_path / "out",
        previews=shape == (5, 2, 2) and not spread,
    )
    assert (predicted == 1).all() and not record.layers


def rotate_image(pixels, kind=cv2.INTER_CUBIC, fill=230):
    matrix = cv2.getRotationMatrix2D((80, 80), 97, 1.6) + np.array([[0, 0, 70], [0, 0, 65]])
    return cv2.warpAffine(pixels, matrix, (300, 290), flags=kind, borderValue=(fill,) * 3)


def test_labels_painted_on_a_scan_are_registered(header, tmp_path):
    labels = rotate_image(LABELS, cv2.INTER_NEAREST, 0)
    with pytest.raises(UsageError, match=r"300 x 290 px, but the cube is 160 x 160 px.*--rgb"):
        run_layers(header, tmp_path / "out", labels)
    predicted, record = run_layers(
        header,
        tmp_path / "out",
        labels,
        rgb=save_image(tmp_path / "scan.png", rotate_image(get_drawing().steps[-1])),
    )
    assert compute_class_scores(TRUTH, predicted).oa > 92
    assert read_image(tmp_path / "out" / record.registration.overlay).shape == (160, 160, 3)


@pytest.mark.parametrize("refinement", ["flow", "residual-complexity"])
def test_warped_image_is_registered_and_unrelated_image_is_rejected(refinement):
    fixed = get_drawing().steps[-1][..., 1]
    x, y = np.meshgrid(*[np.arange(160, dtype=np.float32)] * 2)
    moving = cv2.remap(fixed, 159 - x + 2 * np.sin(y / 30), y, cv2.INTER_CUBIC, borderValue=230) * (
        0.5 + x / 320
    )
    predicted = register_images(fixed, moving, refinement)
    errors = np.linalg.norm(
        predicted.compute_positions() - np.dstack([159 - x + 2 * np.sin(y / 30), y]), axis=2
    )
    assert np.median(errors[TRUTH != PAPER]) < 0.3
    with pytest.raises(RegistrationError):
        register_images(fixed, get_drawing(5).steps[-1][..., 1], refinement)


@pytest.mark.parametrize(
    ("first", "factor"),
    [(0, 4), (1, 1)],
    ids=["finer scans, from the blank sheet", "from the first step"],
)
def test_labels_from_scans_of_each_step(header, tmp_path, first, factor):
    scans = (cv2.resize(scan, None, fx=factor, fy=factor) for scan in get_drawing().steps)
    steps = [save_image(tmp_path / f"{n}.png", scan) for n, scan in enumerate(scans)]
    predicted, _ = run_layers(header, tmp_path / "out", steps=steps[first:])
    assert (
        compute_class_scores(
            get_drawing().bare, np.array([0, *DRAWING_ORDER, PAPER], np.uint8)[predicted]
        ).oa
        > 93
    )


def test_rgb_scan_as_cube(tmp_path):
    predicted, record = run_layers(
        save_image(tmp_path / "scan.png", get_drawing().steps[-1]), tmp_path / "out", LABELS
    )
    assert compute_class_scores(TRUTH, predicted).oa > 90 and record.bands == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": TRUTH * 0}, "mark no pixel"),
        ({"labels": LABELS * (LABELS == PAPER)}, "only one class"),
        ({"labels": np.resize(np.arange(66, dtype=np.uint8), TRUTH.shape)}, "65 classes"),
        ({"white": ["a", "b"]}, "2 --white for 1 capture"),
        ({"split_band": 3}, "--focus-stack"),
        ({"features": "HSI"}, "emap-forest"),
        ({"classes": "a,b"}, "--labels"),
        ({"method": "magic"}, "the methods are"),
    ],
)
def test_invalid_options_are_rejected(header, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        run_layers(header, tmp_path / "out", **options)


def test_real_cubes(reference_data, tmp_path):
    page, fields = reference_data / "spectral/mstex-z35", reference_data / "spectral/indian-pines"
    predicted, _ = run_layers(page / "bands", tmp_path / "a", read_image(page / "labels-0.png"))
    assert compute_class_scores(read_image(page / "truth.png"), predicted).f1[2] > 93.9
    predicted, _ = run_layers(page / "bands", tmp_path / "b")
    assert compute_f1(predicted == 2, read_image(page / "truth.png") == 2) > 88
    predicted, _ = run_layers(
        fields / "cube.hdr", tmp_path / "c", read_image(fields / "labels-3.png")
    )
    assert compute_class_scores(read_image(fields / "truth.png"), predicted).oa > 90
