import cv2
import numpy as np
import pytest

from archivetool.simulation.cubes.camera import RED_FOCUS_NM, make_camera
from archivetool.simulation.cubes.drawing import CHALK, INK, PAPER
from archivetool.simulation.cubes.labelling import sample_random_labels
from archivetool.training.metrics.classes import compute_class_scores
from tests.layers.cube_factories import SIZE_PX, get_drawing, run_layers, write_envi_cube

MARGINS = ((25, 35), (40, 20))
TRUTH = np.pad(get_drawing().truth, MARGINS)
MOUNT = 9


def write_uncalibrated_capture(directory, reflectance):
    camera = make_camera(0, reflectance.shape[1], 16)
    counts = camera.capture(reflectance, RED_FOCUS_NM) - np.float32(160)
    return write_envi_cube(directory / "x.hdr", counts, nm=camera.wavelengths_nm)


def write_mounted_capture(directory, tone, ruled=False):
    reflectance = np.pad(get_drawing().reflectance, ((0, 0), *MARGINS), constant_values=tone)
    if ruled:
        reflectance[:, :, 15] = 0.3
    return write_uncalibrated_capture(directory, reflectance)


@pytest.mark.parametrize("tone", [0.92, 0.05], ids=["white and ruled", "black"])
def test_mount_is_mapped_as_background(tmp_path, tone):
    predicted, record = run_layers(
        write_mounted_capture(tmp_path, tone, ruled=tone > 0.5), tmp_path / "out"
    )
    assert (predicted[TRUTH == PAPER] == 1).mean() > 0.9 and (
        predicted[:, 20:][TRUTH[:, 20:] == 0] == 1
    ).mean() > 0.99
    clear_of_the_edge = cv2.erode(TRUTH, np.ones((11, 11))) > 0
    assert (predicted[np.isin(TRUTH, (CHALK, INK)) & clear_of_the_edge] > 1).mean() > 0.9
    assert [note.code for note in record.notes] == ["mount"]


def test_a_labelled_mount_is_a_class_but_no_layer(tmp_path):
    header, ground_truth = (
        write_mounted_capture(tmp_path, 0.92),
        np.where(TRUTH, TRUTH, MOUNT).astype(np.uint8),
    )
    predicted, record = run_layers(
        header, tmp_path / "a", sample_random_labels(ground_truth, np.random.default_rng(0))
    )
    scores = compute_class_scores(ground_truth, predicted)
    assert scores.f1[MOUNT] > 98 and scores.f1[PAPER] > 93
    assert not any(MOUNT in layer.classes for layer in record.layers)
    again, _ = run_layers(header, tmp_path / "b", weights=tmp_path / "a" / record.weights)
    assert np.array_equal(again, predicted)


@pytest.mark.parametrize("shape", ["swatch", "sky"])
def test_wash_is_not_detected_as_sheet_or_mount(tmp_path, shape):
    wash = np.zeros((SIZE_PX, SIZE_PX), np.uint8)
    if shape == "swatch":
        sheet = np.full_like(get_drawing().reflectance, 0.8)
        cv2.rectangle(wash, (50, 50), (110, 110), 1, -1)
    else:
        sheet = get_drawing().reflectance
        wash[np.arange(SIZE_PX)[:, None] < 30 + 14 * np.sin(np.arange(SIZE_PX) / 12)] = 1
    predicted, record = run_layers(
        write_uncalibrated_capture(tmp_path, sheet * (1 - np.float32(0.3) * wash)), tmp_path / "o"
    )
    assert not record.notes and (predicted[wash > 0] > 1).mean() > 0.9


@pytest.mark.parametrize("angle_deg", [0, 4])
def test_marks_at_the_edge_of_a_sheet_on_a_dark_mount_are_kept(tmp_path, angle_deg):
    drawing, scale = get_drawing(), 3
    matrix = cv2.getRotationMatrix2D((0, 0), angle_deg, scale) + np.array([[0, 0, 40], [0, 0, 70]])

    def place_on_mount(plane, fill, interpolation=cv2.INTER_NEAREST):
        return cv2.warpAffine(plane, matrix, (600, 600), flags=interpolation, borderValue=fill)

    crop = np.s_[..., 15:-15, 15:-15]  # strokes run off the edge of the cropped sheet
    truth = place_on_mount(np.ascontiguousarray(drawing.truth[crop]), 0)
    reflectance = np.array([place_on_mount(plane, 0.05) for plane in drawing.reflectance[crop]])
    predicted, record = run_layers(
        write_uncalibrated_capture(tmp_path, reflectance), tmp_path / "o"
    )
    depth = cv2.distanceTransform((truth > 0).view(np.uint8), cv2.DIST_L2, 3)
    assert [note.code for note in record.notes] == ["mount"]
    assert (predicted[np.isin(truth, (CHALK, INK)) & (depth > 3) & (depth < 8)] > 1).mean() > 0.85
    assert (predicted[(truth <= PAPER) & (depth < 8)] == 1).mean() > 0.995
    assert (predicted[(truth == PAPER) & (depth < 8)] == 1).mean() > 0.95
