import gzip
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivetool.errors import ArchiveToolError, UnreadableError
from archivetool.interfaces import Region
from archivetool.sources.cubes import discovery, open_cube
from archivetool.sources.cubes.envi import DATA_TYPES
from archivetool.sources.cubes.envi_header import parse_header, read_header_text
from tests.layers.cube_factories import read_cube, write_envi_cube

CUBE = np.arange(5 * 6 * 7, dtype=np.uint16).reshape(5, 6, 7) * 3 + 1
NM = np.array([400, 500, 600, 700, 800])


def edit_header(header, old, new):
    assert old in header.read_text()
    header.write_text(header.read_text().replace(old, new))
    return header


@given(
    st.sampled_from(["bil", "Bil", "BSQ", "bsq", "bIp"]),
    st.sampled_from(["uint8", "int16", "uint16", "float32", "float64"]),
    st.booleans(),
    st.integers(0, 9),
    st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(1, 4), st.integers(1, 3)),
)
def test_any_region_of_any_layout(tmp_path_factory, interleave, dtype, big_endian, offset, box):
    header, cube = tmp_path_factory.mktemp("envi") / "x.hdr", (CUBE % 250).astype(dtype)
    write_envi_cube(header, cube.byteswap() if big_endian else cube, interleave=interleave.lower())
    edit_header(header, f"= {interleave.lower()}", f"= {interleave}")
    edit_header(header, "order = 0", f"order = {big_endian:d}")
    edit_header(header, "offset = 0", f"offset = {offset}")
    data = header.with_suffix(".raw")
    data.write_bytes(b"?" * offset + data.read_bytes())
    x, y, width, height = box
    assert np.array_equal(
        open_cube(header).read(Region(*box)), cube[:, y : y + height, x : x + width]
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= bil", "= bli", "interleave is 'bli'"),
        ("interleave = bil", "", "interleave is 'missing'"),
        ("lines = 6", "lines = 7", "420 bytes.*490"),
        (", 800.00", "", "4 wavelengths for 5 bands"),
        ("type = 12", "type = 6", "data type 6"),
        ("samples = 7", "samples = seven", "'samples'"),
        ("800.00}", "800.00", "closing brace"),
        ("ENVI Standard", "ENVI Spectral Library", "Spectral Library, not a cube"),
        ("byte order = 0", "bbl = {1, 0}", "2 entries .* for 5 bands"),
        ("byte order = 0", "major frame offsets = {4, 0}", "frame offsets"),
    ],
)
def test_invalid_header_error_names_the_cause(tmp_path, old, new, message):
    with pytest.raises(UnreadableError, match=message):
        open_cube(edit_header(write_envi_cube(tmp_path / "x.hdr", CUBE, nm=NM), old, new))


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_compressed_data_is_read(tmp_path, interleave):
    header = write_envi_cube(
        tmp_path / "x.hdr", CUBE, "file compression = 1", interleave=interleave
    )
    data = header.with_suffix(".raw")
    data.write_bytes(gzip.compress(data.read_bytes()))
    assert np.array_equal(read_cube(open_cube(header)), CUBE)
    data.write_bytes(gzip.compress(b"short"))
    with pytest.raises(UnreadableError, match=r"5 bytes.*420"):
        read_cube(open_cube(header))


def test_ignored_values_bad_bands_gains_and_offsets(tmp_path):
    extra = (
        "data ignore value = 4\nbbl = {1, 0, 1.0, 1, 1}\n"
        "data gain values = {2, 2, 2, 2, 0.5}\ndata offset values = {1, 1, 1, 1, -1}"
    )
    cube = open_cube(write_envi_cube(tmp_path / "x.hdr", CUBE, extra))
    expected = (
        CUBE * np.array([2, 2, 2, 2, 0.5])[:, None, None]
        + np.array([1, 1, 1, 1, -1])[:, None, None]
    )
    assert np.array_equal(read_cube(cube), np.where(CUBE == 4, np.nan, expected), equal_nan=True)
    assert cube.good_bands.tolist() == [True, False, True, True, True]


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text.replace("byte order = 0\n", "").encode(),
        lambda text: text.replace("800.00}", "800.00,}").encode(),
        lambda text: text.replace("{400", "{\n,400").replace(", ", "\n,").encode(),
        lambda text: text.replace("= {", "=\n{").encode(),
        lambda text: (
            text.replace("lines", "; lines = 99\nlines")
            .replace("600.00,", "600.00,\n;x\n")
            .encode()
        ),
        lambda text: text.replace("bands = 5", "Bands   = 5 ; of 5").encode(),
        lambda text: (text + "description = {\nlines = 1\n}\nsensor type =\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: (text + "description = {pitch 5 \u00b5m}\n").encode("latin-1"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
)
def test_nonstandard_headers_parse_like_standard_headers(tmp_path, rewrite):
    header = write_envi_cube(tmp_path / "x.hdr", CUBE, nm=NM)
    header.write_bytes(rewrite(header.read_text()))
    cube = open_cube(header)
    assert np.array_equal(read_cube(cube), CUBE)
    assert cube.wavelengths_nm.tolist() == NM.tolist()


@pytest.mark.parametrize(
    ("header", "data"),
    [
        *(("x.hdr", f"x{suffix}") for suffix in (".raw", ".img", ".bil", ".hyp", "", ".DAT")),
        ("x.bip.hdr", "x.bip"),
        ("x.bip.hdr", "x.raw"),
        ("X.HDR", "x.raw"),
        ("scan 1.5.hdr", "scan 1.5"),
    ],
)
def test_cube_opens_from_header_or_data_file(tmp_path, header, data):
    write_envi_cube(tmp_path / "first.hdr", CUBE).rename(tmp_path / header)
    (tmp_path / "first.raw").rename(tmp_path / data)
    for name in (header, data):
        assert np.array_equal(read_cube(open_cube(tmp_path / name)), CUBE)


@pytest.mark.parametrize(
    ("lines", "has_wavelengths"),
    [
        ("wavelength units = Micrometers\nwavelength = {0.4, 0.5, 0.6, 0.7, 0.8}", True),
        ("wavelength units = \u00b5m\nwavelength = {0.4, 0.5, 0.6, 0.7, 0.8}", True),
        ("wavelength = {0.4, 0.5, 0.6, 0.7, 0.8}", True),
        ("band names = {400nm, 500 nm, 600nm, 700nm, 800nm}", True),
        ("band names = {" + ",".join(f"Band {n} ({n}00.0)" for n in range(4, 9)) + "}", True),
        ("band names = {1, 2, 3, 4, 5}", False),
        ("wavelength units = SP1\nwavelength = {0, 0.5, 0.6, 0.7, 0.8}", False),
        ("", False),
    ],
)
def test_wavelengths(tmp_path, lines, has_wavelengths):
    header = write_envi_cube(tmp_path / "x.hdr", CUBE)
    header.write_bytes(header.read_bytes() + lines.encode("latin-1"))
    wavelengths_nm = open_cube(header).wavelengths_nm
    assert wavelengths_nm == pytest.approx(NM) if has_wavelengths else wavelengths_nm is None


@given(st.integers(0, 220), st.binary(max_size=6), st.integers(0, 6))
def test_a_damaged_header_is_read_or_rejected(tmp_path_factory, offset, inserted, deleted_count):
    header = write_envi_cube(tmp_path_factory.mktemp("envi") / "x.hdr", CUBE, nm=NM)
    text = header.read_bytes()
    header.write_bytes(text[:offset] + inserted + text[offset + deleted_count :])
    try:
        assert read_cube(open_cube(header)).ndim == 3
    except ArchiveToolError as error:
        assert "\n" not in str(error)


def test_real_headers(reference_data, tmp_path):
    headers = sorted((reference_data / "formats/envi").glob("*/*.hdr"))
    opened = {}
    for path in headers:
        metadata = parse_header(read_header_text(path))
        if (
            discovery.NON_CUBE_TYPE_PATTERN.search(read_header_text(path))
            or "file compression" in metadata
        ):
            continue
        if not discovery.find_data_file(path):
            path = shutil.copy(path, tmp_path / path.name)
            with path.with_suffix(".raw").open("wb") as file:
                sizes = [int(metadata[key]) for key in ("samples", "lines", "bands")]
                item_size = int(DATA_TYPES[int(metadata["data type"])][1])
                file.truncate(int(metadata.get("header offset", 0)) + item_size * np.prod(sizes))
        cube = opened[path.name] = open_cube(path)
        assert cube.read(Region(0, 0, 1, 1)).shape == (int(metadata["bands"]), 1, 1)
    assert len(opened) >= 20
    assert 400 < opened["enmap_berlin.hdr"].wavelengths_nm[0] < 500
    assert opened["cubus_gamsberg_subset.hdr"].wavelengths_nm[0] == pytest.approx(426.82)
    assert opened["house_crop_4b_RAW.hdr"].wavelengths_nm is None
    assert opened["w01_p02_corrected.hdr"].is_reflectance
    assert opened["HySpexNIR.hdr"].exposure
