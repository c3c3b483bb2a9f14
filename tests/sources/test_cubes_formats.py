import subprocess
import sys

import h5py
import numpy as np
import pytest
import tifffile
import zarr

from archivetool.errors import UnreadableError
from archivetool.imaging import planes
from archivetool.sources.cubes import discovery, is_cube, open_cube, reader
from archivetool.sources.directories import DirectoryListing
from archivetool.sources.listing import Globs, Selection
from tests.layers.cube_factories import read_cube, save_image, write_envi_cube

CUBE = np.random.default_rng(0).integers(1, 1000, (6, 40, 50)).astype(np.uint16)
BANDS_LAST = np.moveaxis(CUBE, 0, 2)
NM = [400.0, 500.0, 600.0, 700.0, 800.0, 900.0]


def read_in_blocks(cube):
    values = np.zeros((cube.bands, cube.height, cube.width))
    for block in cube.list_blocks():
        values[(slice(None), *planes.get_slices(block))] += cube.read(block)
    return values


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_SAMPLES", 2000)
    monkeypatch.setattr(planes, "MAX_HELD_BYTES", 0)


@pytest.mark.parametrize(
    ("data", "settings", "is_declared_cube"),
    [
        (BANDS_LAST, {"planarconfig": "contig"}, True),
        (CUBE, {"planarconfig": "separate", "byteorder": ">"}, True),
        (BANDS_LAST, {"planarconfig": "contig", "compression": "zlib", "tile": (16, 16)}, True),
        (CUBE, {"planarconfig": "separate", "compression": "lzw"}, True),
        (CUBE, {"metadata": {"axes": "CYX"}, "ome": True}, True),
        (CUBE, {"metadata": {"axes": "CYX"}, "imagej": True}, True),
        (CUBE, {}, False),
        (CUBE, {"compression": "zlib"}, False),
        (CUBE.astype(np.float32), {"compression": "zlib"}, False),
        (CUBE.astype(np.float32), {"compression": "zlib", "metadata": None}, False),
    ],
)
def test_tiff(tmp_path, data, settings, is_declared_cube):
    tifffile.imwrite(tmp_path / "x.tif", data, photometric="minisblack", **settings)
    assert is_cube(tmp_path / "x.tif") == is_declared_cube
    assert np.array_equal(read_in_blocks(open_cube(tmp_path / "x.tif", tmp_path)), CUBE)
    assert [path.name for path in tmp_path.iterdir()] == ["x.tif"]


def test_colour_images_are_not_cubes(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", BANDS_LAST[..., :4], photometric="rgb")
    tifffile.imwrite(
        tmp_path / "y.tif", BANDS_LAST[..., :5], photometric="separated", extrasamples=[2]
    )
    zarr.save_array(tmp_path / "x.zarr", BANDS_LAST[..., :3])
    assert not any(is_cube(path) for path in tmp_path.iterdir())


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("data", "chunks"), [(CUBE, (1, 40, 50)), (BANDS_LAST, (16, 16, 6)), (CUBE[None], (1, 2, 9, 9))]
)
def test_zarr(tmp_path, data, chunks, version):
    zarr.create_array(
        tmp_path / "x.zarr",
        data=data,
        chunks=chunks,
        attributes={"wavelengths": NM},
        zarr_format=version,
    )
    cube = open_cube(tmp_path / "x.zarr")
    assert is_cube(tmp_path / "x.zarr")
    assert np.array_equal(read_in_blocks(cube), CUBE)
    assert cube.wavelengths_nm.tolist() == NM


def test_axis_names_override_shape_heuristic(tmp_path):
    group = zarr.create_group(tmp_path / "x.zarr")
    group.create_array("radiance", data=CUBE, dimension_names=("x", "wavelength", "y"))
    group.create_array("wavelength", data=np.linspace(0.4, 1, 40))
    cube = open_cube(tmp_path / "x.zarr")
    assert np.array_equal(read_in_blocks(cube), CUBE.transpose(1, 2, 0))
    assert cube.wavelengths_nm[-1] == 1000


@pytest.mark.parametrize(("data", "settings"), [(BANDS_LAST, {}), (CUBE, {"compression": "gzip"})])
def test_hdf5(tmp_path, data, settings):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("scan/data", data=data, **settings)
        file["scan/Wavelengths"], file["preview"] = NM, BANDS_LAST[..., :3]
    cube = open_cube(tmp_path / "x.h5")
    assert np.array_equal(read_in_blocks(cube), CUBE)
    assert cube.wavelengths_nm.tolist() == NM


def test_hdf5_without_a_cube_is_rejected(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["table"] = CUBE[0]
    with pytest.raises(UnreadableError, match="not a cube"):
        open_cube(tmp_path / "x.h5")


def test_band_directory_uses_natural_order(tmp_path):
    for number in (10, 2, 1):
        band = np.full((8, 9), number, np.uint8)
        save_image(tmp_path / f"F{number}.png", np.dstack([band] * 3) if number == 2 else band)
    (tmp_path / "._F3.png").touch()
    values = read_cube(open_cube(tmp_path))[:, 0, 0]
    assert (values / values[0]).tolist() == [1, 2, 10]
    save_image(tmp_path / "notes.png", np.zeros((4, 4), np.uint8))
    with pytest.raises(UnreadableError, match=r"F1\.png is 9 x 8, notes\.png is 4 x 4"):
        open_cube(tmp_path)


def test_float_bands_keep_their_values_and_names_give_wavelengths(tmp_path):
    for nm, band in zip(NM, CUBE, strict=True):
        tifffile.imwrite(tmp_path / f"leaf12_{nm + 100:.0f}nm.tif", band.astype(np.float32) / nm)
    cube = open_cube(tmp_path)
    assert read_cube(cube) == pytest.approx(CUBE / np.array(NM)[:, None, None])
    assert cube.wavelengths_nm[-1] == 1000


def write_specim_directory(directory):
    (directory / "capture").mkdir(parents=True)
    for prefix in ("", "WHITEREF_", "DARKREF_"):
        write_envi_cube(directory / f"capture/{prefix}leaf.hdr", CUBE)
    save_image(directory / "leaf.png", BANDS_LAST[..., :3].astype(np.uint8))
    return directory


def test_a_scan_lists_captures_and_none_of_their_parts(tmp_path):
    root = tmp_path / "masters"
    write_specim_directory(root / "leaf")
    for name, kind in (
        ("inks", "Spectral Library"),
        ("map", "Classification"),
        ("plain", "Standard"),
    ):
        header = write_envi_cube(root / f"{name}.hdr", CUBE)
        header.write_text(header.read_text().replace("Standard", kind))
    (root / "sky.hdr").write_text("#?RADIANCE")
    (root / "bands").mkdir()
    for path in ("labels.png", "bands/1.png", "bands/2.png"):
        save_image(root / path, CUBE[0])
    for path in ("plain.png", "photograph.png"):
        save_image(root / path, CUBE[0, 1:])
    listing = DirectoryListing(root, None, Selection(cube=Globs(["bands"])), tmp_path / "out")
    assert {entry.id: entry.kind for entry in listing.iter_entries()} == {
        "masters/bands": "cube",
        "masters/leaf/capture/leaf.hdr": "cube",
        "masters/photograph.png": "file",
        "masters/plain.hdr": "cube",
    }


def test_references_belong_to_their_capture(tmp_path):
    directory = write_specim_directory(tmp_path / "leaf")
    assert {key: reference.name for key, reference in open_cube(directory).references.items()} == {
        "white": "WHITEREF_leaf.hdr",
        "dark": "DARKREF_leaf.hdr",
    }
    before = discovery.get_cube_stamp(directory), discovery.compute_cube_hash(directory)
    write_envi_cube(directory / "capture/WHITEREF_leaf.hdr", CUBE[:, :5])
    assert discovery.get_cube_stamp(directory) != before[0]
    assert discovery.compute_cube_hash(directory) != before[1]
    (directory / "capture/DARKREF_leaf.raw").unlink()
    with pytest.raises(UnreadableError, match=r"DARKREF_leaf\.hdr: no data file"):
        open_cube(directory)


def test_discovery_does_not_import_numpy():
    code = "import sys, archivetool.sources.cubes.discovery; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
