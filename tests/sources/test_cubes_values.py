"""Cubes give the values, axes and wavelengths that their formats define."""

import base64
import gzip

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image, ImageOps

from archivetool.api.layers import separate_layers
from archivetool.errors import UnreadableError
from archivetool.sources.cubes import discovery, is_cube, open_cube
from tests.layers.cube_factories import read_cube, write_envi_cube

CUBE = np.random.default_rng(0).integers(1, 1000, (6, 40, 50)).astype(np.uint16)
NM = np.linspace(400, 900, 6)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "uint32", "float32"])
@pytest.mark.parametrize("layout", ["pages", "directory"])
def test_bands_keep_their_stored_values(tmp_path, layout, dtype, compression):
    gain = 1 if dtype.endswith("16") else 1000
    cube = ((CUBE - 20.0 * (dtype[0] != "u")) * gain * 2 * np.arange(1, 7)[:, None, None]).astype(
        dtype
    )
    for index, band in enumerate(cube):
        path = tmp_path / f"{index * (layout == 'directory')}.tif"
        tifffile.imwrite(path, band, compression=compression, append=True, metadata=None)
    assert np.array_equal(read_cube(open_cube(path if layout == "pages" else tmp_path)), cube)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_band_orientation_is_applied(tmp_path, orientation):
    tags = [(274, "H", 1, orientation, False)]
    tifffile.imwrite(tmp_path / "x.tif", CUBE, extratags=tags)
    image = Image.fromarray(CUBE[2])
    image.getexif()[274] = orientation
    assert np.array_equal(
        read_cube(open_cube(tmp_path / "x.tif"))[2], ImageOps.exif_transpose(image)
    )


@pytest.mark.parametrize("axes", ["CYX", "ZYX"])
def test_imagej_stack_with_one_ifd_has_every_band(tmp_path, axes):
    metadata = {"axes": axes, "Labels": [f"{nm:.0f}nm" for nm in NM]}
    path = tmp_path / "x.tif"
    tifffile.imwrite(path, CUBE, imagej=True, truncate=True, byteorder=">", metadata=metadata)
    cube = open_cube(path)
    assert np.array_equal(read_cube(cube), CUBE) and cube.wavelengths_nm == pytest.approx(NM)


@pytest.mark.parametrize(
    ("photometric", "extrasamples", "expected"),
    [
        ("rgb", (0, 0), False),
        ("rgb", (0, 2), False),
        ("separated", (0,), False),
        ("rgb", (0,) * 5, True),
    ],
)
def test_colour_tiff_with_saved_channels_is_an_image(tmp_path, photometric, extrasamples, expected):
    shape = (9, 9, len(extrasamples) + (3 if photometric == "rgb" else 4))
    path = tmp_path / "x.tif"
    tifffile.imwrite(
        path, np.ones(shape, np.uint8), photometric=photometric, extrasamples=extrasamples
    )
    assert is_cube(path) == expected


@pytest.mark.parametrize("channel_count", [2, 4, 6])
@pytest.mark.parametrize("is_nested", [False, True], ids=["plain", "bioformats2raw"])
def test_ome_zarr_is_a_cube_above_four_channels(tmp_path, channel_count, is_nested):
    group = zarr.create_group(path := tmp_path / "x.zarr", zarr_format=2)
    if is_nested:
        group.attrs["bioformats2raw.layout"] = 3
        group = group.create_group("0")
    axes = [{"name": name} for name in ("channel", "y", "x")]
    group.attrs["multiscales"] = [{"axes": axes, "datasets": [{"path": "0"}]}]
    group.create_array("0", data=CUBE[:channel_count, :5])
    assert is_cube(path) == (channel_count > 4)
    assert np.array_equal(read_cube(open_cube(path)), CUBE[:channel_count, :5])


def write_store(directory, kind, data, attributes):
    if kind == "zarr":
        zarr.create_array(directory / "x.zarr", data=data, attributes=attributes)
        return directory / "x.zarr"
    with h5py.File(directory / "x.h5", "w") as file:
        file.create_dataset("x", data=data).attrs.update(attributes)
    return directory / "x.h5"


@pytest.mark.parametrize("kind", ["hdf5", "zarr"])
@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"scale_factor": 0.01, "add_offset": 5.0}, CUBE * 0.01),
        ({"add_offset": 500}, CUBE),
        ({"scale_factor": NM.tolist()}, (CUBE - 500.0) * NM[:, None, None]),
        ({"Scale_Factor": 10000}, CUBE - 500.0),
        (
            {"add_offset": 500, "missing_value": [-499, -498], "_FillValue": -497},
            np.where(CUBE <= 3, np.nan, CUBE),
        ),
        (
            {
                "add_offset": 500,
                "_FillValue": base64.b64encode(np.float64(-499).tobytes()).decode(),
            },
            np.where(CUBE == 1, np.nan, CUBE),
        ),
        (
            {"add_offset": 500, "valid_range": [0, 100]},
            np.where(abs(CUBE - 550.0) > 50, np.nan, CUBE),
        ),
        ({"_Unsigned": "true", "scale_factor": 1}, CUBE - np.uint16(500)),
    ],
)
def test_cf_attributes_are_applied(tmp_path, kind, attributes, expected):
    path = write_store(tmp_path, kind, CUBE.astype(np.int16) - 500, attributes)
    assert read_cube(open_cube(path)) == pytest.approx(expected, rel=1e-4, abs=1e-5, nan_ok=True)


def test_invalid_scale_factor_is_rejected(tmp_path):
    with pytest.raises(UnreadableError, match="scale_factor is 'ten'"):
        open_cube(write_store(tmp_path, "hdf5", CUBE, {"scale_factor": "ten"}))


@pytest.mark.parametrize(
    ("name", "values", "attributes"),
    [
        ("wavelength", NM / 1000, {"units": "um"}),
        ("centres", NM, {"units": "nm"}),
        ("k", NM * 1e-9, {"units": "m", "standard_name": "radiation_wavelength"}),
        ("band", (NM * 10).astype(np.int16), {"units": "nm", "scale_factor": 0.1}),
    ],
)
@pytest.mark.parametrize("kind", ["hdf5", "zarr"])
def test_coordinate_variables_give_axes_and_wavelengths(tmp_path, kind, name, values, attributes):
    expected = CUBE[:, :5, :6]  # the shape alone would select another axis
    data, path = expected.transpose(2, 0, 1), tmp_path / ("x.h5" if kind == "hdf5" else "x.zarr")
    if kind == "hdf5":
        with h5py.File(path, "w") as file:
            array = file.create_dataset("data", data=data)
            for axis, (key, scale) in enumerate({"x": np.arange(6), name: values}.items()):
                file.create_dataset(key, data=scale).make_scale(key)
                array.dims[axis].attach_scale(file[key])
            file[name].attrs.update(attributes)
    else:
        group = zarr.create_group(path)
        group.create_array("data", data=data, dimension_names=("x", name, "v"))
        group.create_array(name, data=values, attributes=attributes)
    cube = open_cube(path)
    assert np.array_equal(read_cube(cube), expected) and cube.wavelengths_nm == pytest.approx(NM)


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "expected_size"),
    [
        ("samples = 50", "samples = 49", 23520),
        ("type = 12", "type = 1", 12000),
        ("bands = 6", "bands = 5", 20000),
    ],
)
def test_envi_data_longer_than_declared_is_rejected(
    tmp_path, old, new, expected_size, is_compressed
):
    header = write_envi_cube(tmp_path / "x.hdr", CUBE, f"file compression = {is_compressed:d}")
    header.write_text(header.read_text().replace(old, new))
    if is_compressed:
        (tmp_path / "x.raw").write_bytes(gzip.compress((tmp_path / "x.raw").read_bytes()))
    with pytest.raises(
        UnreadableError, match=f"24000 bytes, but the header describes {expected_size}"
    ):
        read_cube(open_cube(header))


@pytest.mark.parametrize("trailer_bytes", [1, 100, 512, 1024])
def test_short_envi_trailer_is_ignored(tmp_path, trailer_bytes):
    header = write_envi_cube(tmp_path / "x.hdr", CUBE)
    with (tmp_path / "x.raw").open("ab") as file:
        file.write(bytes(trailer_bytes))
    assert np.array_equal(read_cube(open_cube(header)), CUBE)


@pytest.mark.parametrize(
    ("cube", "extra", "message"),
    [
        (CUBE[:, :1], "", r"single line \(50 x 1 px\)"),
        (CUBE[:, :1, :1], "", "single spectrum"),
        (
            CUBE[:3],
            "band names = {Longitude (WGS-84), Latitude (WGS-84), Elevation (m)}",
            "location",
        ),
    ],
)
def test_non_captures_are_skipped_in_a_scan_and_rejected_by_layers(tmp_path, cube, extra, message):
    header = write_envi_cube(tmp_path / "x.hdr", cube, extra)
    assert not discovery.classify_directory(str(tmp_path), ["x.hdr", "x.raw"]).cubes
    with pytest.raises(UnreadableError, match=f"not a capture: .*{message}"):
        separate_layers(header, tmp_path / "out")


def test_real_non_captures_are_skipped(reference_data):
    cubes = {
        name
        for directory in (reference_data / "formats/envi").iterdir()
        for name in discovery.classify_directory(
            str(directory), [path.name for path in directory.iterdir()]
        ).cubes
    }
    assert {"ang20170323t202244_rdn_7000-7010.hdr", "toy.hdr", "house_crop_4b_RAW.hdr"} <= cubes
    assert not [
        name for name in cubes if any(part in name for part in ("_loc_", "Radiometric", ".spec"))
    ]
