import numpy as np
import pytest

from archivetool.analyses.layers.capture.preparation import prepare_cube
from archivetool.analyses.layers.cube import LayerInputs
from archivetool.interfaces import Region
from archivetool.simulation.cubes.camera import DARK_LEVEL, RED_FOCUS_NM, make_camera
from archivetool.sources.cubes import open_cube
from tests.layers.cube_factories import SIZE_PX, get_drawing, read_cube, run_layers, write_envi_cube

CAMERA = make_camera(4, SIZE_PX, 24)
COUNTS = CAMERA.capture(get_drawing().reflectance, RED_FOCUS_NM)
WHITE, DARK = CAMERA.capture_white(8), CAMERA.capture_dark(8)


def damage(counts, bands, columns, gain):
    counts = counts.astype(np.float32)
    defect = counts[bands, :, columns]
    noise = np.random.default_rng(defect.size).normal(0, 9, defect.shape)
    counts[bands, :, columns] = DARK_LEVEL + gain * (defect - DARK_LEVEL) + noise
    return counts


def write_capture(directory, counts, white):
    directory.mkdir()
    write_envi_cube(directory / "DARKREF_x.hdr", DARK)
    if white is not None:
        write_envi_cube(directory / "WHITEREF_x.hdr", white)
    return write_envi_cube(directory / "x.hdr", counts)


@pytest.mark.parametrize("white_state", ["absent", "intact", "damaged"])
@pytest.mark.parametrize(
    ("bands", "columns", "gain"),
    [
        (slice(12, 13), slice(70, 71), 0),
        (slice(None), slice(70, 71), 0),
        (slice(None), slice(0, 1), 0.3),
        (slice(8, 14), slice(100, 102), 0.1),
        (slice(None), slice(159, 160), 0.02),
    ],
)
def test_defective_elements_are_repaired(tmp_path, bands, columns, gain, white_state):
    white = None if white_state == "absent" else WHITE
    intact = prepare_cube(open_cube(write_capture(tmp_path / "a", COUNTS, white)), LayerInputs())
    if white_state == "damaged":
        white = damage(WHITE, bands, columns, gain)
    header = write_capture(tmp_path / "b", damage(COUNTS, bands, columns, gain), white)
    repaired = prepare_cube(open_cube(header), LayerInputs())
    assert intact.calibration[0].repaired_columns == []
    assert repaired.calibration[0].repaired_columns == list(range(SIZE_PX))[columns]
    values = read_cube(repaired.cube)
    errors = np.abs(values[bands, :, columns] / read_cube(intact.cube)[bands, :, columns] - 1)
    assert np.median(errors) < 0.06
    column = repaired.cube.read(Region(columns.start, 5, 1, 9))
    assert np.array_equal(column, values[:, 5:14, columns.start, None])


@pytest.mark.parametrize("gain", [0, 0.85, 1.5])
def test_stripe_is_not_mapped_as_a_material(tmp_path, gain):
    counts = damage(COUNTS, slice(None), slice(70, 71), gain)
    predicted, _ = run_layers(write_capture(tmp_path / "a", counts, WHITE), tmp_path / "out")
    assert (predicted[:, [70]] == predicted[:, [69, 71]]).any(axis=1).mean() > 0.95


@pytest.mark.parametrize("width_px", [1, 2, 3])
def test_ruled_line_is_not_a_stripe(tmp_path, width_px):
    reflectance = get_drawing().reflectance.copy()
    reflectance[:, :, 15 : 15 + width_px] = 0.2
    header = write_capture(tmp_path / "a", CAMERA.capture(reflectance, RED_FOCUS_NM), WHITE)
    assert prepare_cube(open_cube(header), LayerInputs()).calibration[0].repaired_columns == []
