from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivetool.errors import UsageError
from archivetool.sources.cubes.spectra import read_spectra, read_wavelengths, read_white_reflectance

TABLE = b"wavelength_nm,ink,chalk\n400,0.1,0.25\n500,0.15,\n600,0.2,0.5\n"


@pytest.mark.parametrize(
    "content",
    [
        b"400,0.9\n500,0.95\n",
        b"400.0\t90\r\n500.0\t95\r\n",
        b'Standard 17\nLambda R\n"400","0.9"\n"500","0.95"\n',
        b"nm,R,remarks\n400,0.9,checked\n500,0.95,\n",
        b"400;0,9\n\n500;0,95\n",
        b"0,5 0,95\n0,4 0,9\n",
        b"\xef\xbb\xbfCertificate\nWavelength (nm);R\n400;90%\n500;95 %\n",
        b"band,nm,R\n1,400,0.9\n2,500,0.95\n",
    ],
)
def test_white_reflectance_curve_variants(tmp_path, content):
    (tmp_path / "x.txt").write_bytes(content)
    wavelengths_nm, _, values = read_white_reflectance(tmp_path / "x.txt")
    assert wavelengths_nm == pytest.approx([400, 500]) and values[0] == pytest.approx([0.9, 0.95])


@pytest.mark.parametrize(
    "content", ["400\n500\n600\n", "400, 500, 600", "wavelength\n0.4\n0.5\n0.6", TABLE.decode()]
)
def test_wavelength_file_variants(tmp_path, content):
    (tmp_path / "x.csv").write_text(content)
    assert read_wavelengths(tmp_path / "x.csv", 3) == pytest.approx([400, 500, 600])


@pytest.mark.parametrize("text", ["400:600", "400-600", "0.4:0.6", "400,500,600", "400 500; 600"])
def test_wavelength_text_variants(text):
    assert read_wavelengths(text, 3) == pytest.approx([400, 500, 600])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE.replace(b"500", b"400"), "row 3: wavelength 400 is repeated"),
        (TABLE.replace(b"0.15", b"dark"), "row 3: ink is 'dark'"),
        (b"wavelength\n400\n500\n", "no spectrum"),
        (b"400,0.1\n500\n", "number of columns"),
    ],
)
def test_invalid_table_error_names_the_cause(tmp_path, content, message):
    (tmp_path / "x.csv").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_spectra(tmp_path / "x.csv")


@given(
    st.booleans(), st.integers(0, 60), st.text("0123456789.,;-e \n", max_size=5), st.integers(0, 6)
)
def test_damaged_table_is_read_or_rejected(
    tmp_path_factory, has_header, offset, inserted, deleted_count
):
    path, content = tmp_path_factory.mktemp("table") / "x.csv", TABLE[0 if has_header else 24 :]
    path.write_bytes(content[:offset] + inserted.encode() + content[offset + deleted_count :])
    with suppress(UsageError):
        wavelengths_nm, names, values = read_spectra(path)
        assert values.shape == (len(names), len(wavelengths_nm))


def test_real_libraries_and_standards(reference_data):
    libraries, tables = (
        reference_data / "formats/envi/enmap-box",
        reference_data / "spectral/spectra",
    )
    for path, shape, first_name, first_nm in (
        (libraries / "library_berlin.sli", (75, 177), "red clay tile 1", 460),
        (libraries / "gamsberg_field_library.hdr", (27, 2151), "16_03_12_2_C1_mica_shist", 350),
        (tables / "cmt-kremer/supports_380-730.csv", (5, 36), "Fabriano 4", 380),
    ):
        wavelengths_nm, names, values = read_spectra(path)
        assert (values.shape, names[0], round(wavelengths_nm[0])) == (shape, first_name, first_nm)
    for name, expected in (
        ("hylite-spectralon/R50.txt", 0.5),
        ("hyperdoc/white_sphereoptics.csv", 0.97),
    ):
        assert np.median(read_white_reflectance(tables / name)[2]) == pytest.approx(
            expected, abs=0.05
        )
    with pytest.raises(UsageError, match="not a spectral library"):
        read_spectra(libraries / "cubus_gamsberg_subset.hdr")
