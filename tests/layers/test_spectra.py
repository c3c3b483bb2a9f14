"""Spectra, white standards, reference matching and the saved cube."""

import csv
import io

import numpy as np
import pytest
import spectral

from archivetool.api.export import export_table
from archivetool.api.layers import separate_layers
from archivetool.errors import UsageError
from archivetool.simulation.cubes.camera import DARK_LEVEL, RED_FOCUS_NM, make_camera
from archivetool.simulation.cubes.drawing import CHALK, INK, PAPER, WAVELENGTHS_NM
from archivetool.simulation.cubes.labelling import sample_random_labels
from archivetool.sources.cubes import open_cube
from tests.layers.cube_factories import get_drawing, read_cube, run_layers, write_envi_cube

NM = np.linspace(400, 1000, 61)
SPECTRA = {
    "paper": 0.8 + 0 * NM,
    "red": 0.2 + 0.5 / (1 + np.exp((590 - NM) / 15)),
    "blue": 0.5 - NM / 3000,
}
SPECTRA["red"][40] -= 0.2  # a feature of one band, which binning would halve
NOISE = 0.004
IDS = np.ones((60, 70), np.uint8)
IDS[10:20, 8:60], IDS[35:45, 8:60] = 2, 3
CUBE = np.array(list(SPECTRA.values())).T[:, IDS - 1]
CUBE = np.random.default_rng(0).normal(CUBE, NOISE).astype(np.float32)
LABELS = sample_random_labels(IDS, np.random.default_rng(0), 30)


def write_references(path):
    rows = zip(NM / 1000, SPECTRA["blue"] / 2, SPECTRA["red"] * 100, strict=True)
    path.write_text(
        "Wavelength (\u00b5m),azurite,=haematite\n"
        + "".join(f"{a:.4f},{b:.4f},{c:.4f}\n" for a, b, c in rows)
    )
    return path


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    directory = tmp_path_factory.mktemp("spectra")
    header = write_envi_cube(directory / "x.hdr", CUBE, "bbl = {0" + ",1" * 60 + "}")
    _, record = run_layers(
        header,
        directory / "out",
        LABELS,
        classes="paper,red,blue",
        wavelengths="400:1000",
        reference_spectra=write_references(directory / "references.csv"),
        save_cube=True,
        cube_format="ENVI",
    )
    return record, directory / "out"


def test_classes_and_layers_have_a_spectrum_at_every_band(analysed):
    record, _ = analysed
    assert record.wavelengths_nm == pytest.approx(NM[1:]) and len(record.layers) == 2
    for material in (*record.classes, *record.layers):
        assert material.spectrum == pytest.approx(SPECTRA[material.name][1:], abs=0.002)
        assert material.spectrum_sd == pytest.approx([NOISE] * 60, rel=0.2)


def test_nearest_reference_ignores_brightness(analysed):
    for material in (*analysed[0].classes[1:], *analysed[0].layers):
        nearest, second = material.candidates
        assert nearest.name == {"red": "=haematite", "blue": "azurite"}[material.name]
        assert nearest.angle_deg < 0.2 and second.angle_deg > 20 and nearest.band_count == 60


def test_exports_have_rows_for_cubes(analysed):
    record, results = analysed
    rows = list(csv.DictReader(io.StringIO(export_table(results, "spectra"))))
    assert len(rows) == 5 * 60
    row = rows[3 * 60 + 39]
    assert [row[key] for key in ("id", "kind", "name", "band")] == ["x.hdr", "layer", "red", "41"]
    expected = 800, record.layers[0].spectrum[39], record.layers[0].spectrum_sd[39]
    assert tuple(float(row[key]) for key in ("wavelength_nm", "value", "sd")) == expected
    (row,) = csv.DictReader(io.StringIO(export_table(results)))
    assert (row["classes"], row["layers"], row["bands"]) == ("paper; red; blue", "red; blue", "61")


def test_saved_envi_cube_opens_in_spectral_and_as_reflectance(analysed):
    record, results = analysed
    image = spectral.open_image(str(results / record.calibrated_cube))
    assert np.array_equal(image.read_bands(range(60)).transpose(2, 0, 1), CUBE[1:])
    assert image.bands.centers == pytest.approx(NM[1:])
    cube = open_cube(results / record.calibrated_cube)
    assert cube.is_reflectance and np.array_equal(read_cube(cube), CUBE[1:])


def test_export_does_not_warn_about_the_saved_zarr(tmp_path, caplog):
    header = write_envi_cube(tmp_path / "x.hdr", CUBE[:5, :8, :8])
    run_layers(header, tmp_path / "out", save_cube=True)
    assert len(export_table(tmp_path / "out").splitlines()) == 2 and not caplog.records


@pytest.mark.parametrize("is_curve", [False, True])
def test_white_reflectance_scales_the_calibration(tmp_path, is_curve):
    standard = np.linspace(0.6, 0.4, 61) if is_curve else np.full(61, 0.5)
    np.savetxt(tmp_path / "standard.txt", np.column_stack([NM, 100 * standard]), delimiter=",")
    write_envi_cube(tmp_path / "WHITEREF_x.hdr", np.tile(3000 * standard[:, None, None], (2, 70)))
    header = write_envi_cube(tmp_path / "x.hdr", 3000 * CUBE, nm=NM)
    value = tmp_path / "standard.txt" if is_curve else 0.5
    _, record = run_layers(header, tmp_path / "out", white_reflectance=value)
    assert record.classes[0].spectrum == pytest.approx(SPECTRA["paper"], abs=0.002)


@pytest.mark.parametrize("placement", ["strip", "square"])
def test_white_region_calibrates_and_is_no_mount(tmp_path, placement):
    drawing, camera = get_drawing(), make_camera(4, 160, 16)
    reflectance = drawing.reflectance.copy()
    rows = slice(None) if placement == "strip" else slice(55, 100)
    reflectance[:, rows, :35] = 0.95
    counts = camera.capture(reflectance, RED_FOCUS_NM) - np.float32(DARK_LEVEL)
    header = write_envi_cube(tmp_path / "x.hdr", counts, nm=camera.wavelengths_nm)
    predicted, record = run_layers(
        header, tmp_path / "out", white_region="12,70,24,85", white_reflectance="95%"
    )
    assert (record.lighting, record.spectra_are, record.notes) == (
        "white region",
        "reflectance",
        [],
    )
    assert not predicted[rows, :35].any() and predicted[:, 45:].all()
    assert (predicted[:, 45:][np.isin(drawing.truth[:, 45:], (CHALK, INK))] > 1).mean() > 0.9
    paper = np.median(drawing.reflectance[:, drawing.truth == PAPER], axis=1)
    expected = np.interp(camera.wavelengths_nm, WAVELENGTHS_NM, paper)
    assert record.classes[0].spectrum == pytest.approx(expected, rel=0.05)


def test_white_region_on_blank_paper_masks_nothing(tmp_path):
    header = write_envi_cube(tmp_path / "x.hdr", 3000 * CUBE)
    predicted, record = run_layers(header, tmp_path / "out", white_region=(5, 50, 30, 58))
    assert predicted.all() and record.classes[0].spectrum == pytest.approx([1] * 61, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"white_region": "0,0,71,10"}, r"outside x\.hdr, which is 70 x 60"),
        ({"white_region": "5,5,5,10"}, "x0 < x1"),
        ({"white_region": "5,5,10"}, "expected x0,y0,x1,y1"),
        ({"white_region": "0,0,4,4"}, "saturated"),
        ({"white_reflectance": 0.9}, "needs a white standard"),
        ({"white_reflectance": 3}, "such as 0.95"),
        ({"wavelengths": [400, 500]}, "2 values, but the cube has 61 bands"),
        ({"wavelengths": "1:61"}, "expected wavelengths from 190"),
        ({"reference_spectra": "references.csv"}, "pass --wavelengths"),
        ({"reference_spectra": "references.csv", "wavelengths": "1100:2500"}, "covers 400 to 1000"),
        ({"cube_format": "envi"}, "requires --save-cube"),
    ],
)
def test_invalid_options_are_rejected(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    write_references(tmp_path / "references.csv")
    counts = (3000 * CUBE).clip(0).astype(np.uint16)
    counts[:, :4, :4] = 4095
    with pytest.raises(UsageError, match=message):
        separate_layers(write_envi_cube(tmp_path / "x.hdr", counts), "out", **options)
