import numpy as np
import pytest

from archivetool.analyses.layers.capture.band_mixing import (
    interpolate_missing_bands,
    make_averaging_weights,
)
from archivetool.analyses.layers.capture.preparation import prepare_cube
from archivetool.analyses.layers.cube import LayerInputs
from archivetool.errors import UnreadableError, UsageError
from archivetool.simulation.cubes.camera import BLUE_FOCUS_NM
from archivetool.sources.cubes import open_cube
from tests.layers.cube_factories import (
    read_cube,
    read_image,
    run_layers,
    write_capture,
    write_envi_cube,
)

RNG = np.random.default_rng(0)
REFLECTANCE = RNG.uniform(0.1, 0.9, (6, 12, 10)).astype(np.float32)
WHITE = RNG.uniform(2000, 3000, (6, 1, 10)).astype(np.float32)
DARK = 100


def convert_to_counts(reflectance):
    return np.rint(reflectance * WHITE + DARK).astype(np.uint16)


def write_references(directory, lines=3, extra="", exposure=1.0):
    white = np.repeat(WHITE * np.float32(exposure) + DARK, lines, axis=1)
    write_envi_cube(directory / "WHITEREF_x.hdr", white, extra, interleave="bip")
    write_envi_cube(
        directory / "DARKREF_x.hdr", np.full((6, 5, 10), DARK, np.uint8), interleave="bsq"
    )


def open_prepared_cube(header, **references):
    return prepare_cube(open_cube(header, **references), LayerInputs())


@pytest.mark.parametrize("lines", [1, 3, 12, 30])
def test_references_of_another_type_interleave_and_line_count(tmp_path, lines):
    write_references(tmp_path, lines)
    prepared = open_prepared_cube(
        write_envi_cube(tmp_path / "x.hdr", convert_to_counts(REFLECTANCE))
    )
    assert read_cube(prepared.cube) == pytest.approx(REFLECTANCE, abs=1e-3)
    assert (prepared.calibration[0].white, prepared.calibration[0].dark) == (
        "WHITEREF_x.hdr",
        "DARKREF_x.hdr",
    )


@pytest.mark.parametrize("key", ["tint", "Integration Time", ";Exposure (ms)"])
def test_exposure_is_compensated(tmp_path, key):
    write_references(tmp_path, extra=f"{key} = 5.0", exposure=0.25)
    prepared = open_prepared_cube(
        write_envi_cube(tmp_path / "x.hdr", convert_to_counts(REFLECTANCE), f"{key} = 20")
    )
    assert read_cube(prepared.cube) == pytest.approx(REFLECTANCE, abs=1e-3)
    assert prepared.calibration[0].exposure_ratio == 0.25


@pytest.mark.parametrize(
    ("cube", "extra"),
    [
        (REFLECTANCE, ""),
        ((REFLECTANCE * 10000).astype(np.uint16), "reflectance scale factor = 10000"),
    ],
)
def test_reflectance_is_not_calibrated_twice(tmp_path, cube, extra):
    write_references(tmp_path)
    prepared = open_prepared_cube(write_envi_cube(tmp_path / "x.hdr", cube, extra))
    assert read_cube(prepared.cube) == pytest.approx(REFLECTANCE, abs=1e-3)
    assert [note.code for note in prepared.notes] == ["already_reflectance"]


def test_invalid_references_are_rejected(tmp_path):
    write_references(tmp_path)
    header = write_envi_cube(tmp_path / "x.hdr", convert_to_counts(REFLECTANCE))
    with pytest.raises(UnreadableError, match="swapped"):
        open_prepared_cube(
            header, white=tmp_path / "DARKREF_x.hdr", dark=tmp_path / "WHITEREF_x.hdr"
        )
    with pytest.raises(UnreadableError, match=r"4 bands.*has 6"):
        open_prepared_cube(header, white=write_envi_cube(tmp_path / "other.hdr", WHITE[:4]))


def test_missing_bands_are_interpolated():
    prepared = interpolate_missing_bands(
        np.array([[np.nan, 1, np.nan, 3, 4], [1, np.nan, np.nan, np.nan, 2]])
    )
    assert prepared[0].tolist() == [1, 1, 2, 3, 4]
    assert np.isnan(prepared[1]).all()


def test_saturation_is_masked_and_bad_bands_are_excluded(tmp_path):
    header = write_capture(tmp_path)
    cube = read_cube(open_cube(header)).astype(np.uint16)
    cube[:, 10:20, 10:20] = cube[8:10, 100:110, 100:110] = 4095
    maps = []
    for level in (0, 4000):
        cube[3] = level * RNG.random(cube.shape[1:])
        write_envi_cube(header, cube, "bbl = {1,1,1,0" + ",1" * 20 + "}")
        prepared, record = run_layers(header, tmp_path / "out")
        maps.append(prepared)
    assert np.array_equal(*maps)
    assert (prepared == 0).sum() == 100 and not prepared[10:20, 10:20].any()
    assert not read_image(tmp_path / "out" / record.confidence)[10:20, 10:20].any()
    assert record.bad_bands == [4] and [note.code for note in record.notes] == ["masked"]


def test_each_capture_is_calibrated_aligned_and_used_where_sharpest(tmp_path):
    red = open_cube(write_capture(tmp_path, "red"))
    expected = read_cube(
        open_prepared_cube(write_capture(tmp_path, "still", focus_nm=BLUE_FOCUS_NM)).cube
    )
    blue = write_capture(tmp_path, "blue", focus_nm=BLUE_FOCUS_NM, shift_px=(2.5, -1.5))
    for name in ("blue", "WHITEREF_blue", "DARKREF_blue"):  # this capture was half as bright
        write_envi_cube(
            tmp_path / f"{name}.hdr", read_cube(open_cube(tmp_path / f"{name}.hdr")) / 2
        )
    stack = prepare_cube(red, LayerInputs(other_captures=[open_cube(blue)]))
    assert stack.calibration[1].white == "WHITEREF_blue.hdr"
    assert stack.calibration[1].bands_used in (list(range(1, n)) for n in (9, 10, 11))

    def measure_error(cube):
        return np.abs(read_cube(cube) - expected)[3:6, 5:-5, 5:-5].mean()

    assert measure_error(stack.cube) < measure_error(open_prepared_cube(blue).cube) / 2
    bins = np.arange(24) // 5
    averaged = np.tensordot(make_averaging_weights(bins), read_cube(stack.cube), 1)
    assert read_cube(stack.cube.bin_bands(bins)) == pytest.approx(averaged, abs=1e-4)
    split = prepare_cube(red, LayerInputs(other_captures=[open_cube(blue)], split_band=5))
    assert split.calibration[0].bands_used == [1, 2, 3, 4, 5]
    with pytest.raises(UsageError, match="24 and 12 bands"):
        prepare_cube(
            red, LayerInputs(other_captures=[open_cube(write_capture(tmp_path, "few", bands=12))])
        )
