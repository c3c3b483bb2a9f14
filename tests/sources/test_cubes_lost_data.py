"""Cubes that lost data fail by name, and their intact originals are read."""

import gzip

import h5py
import numpy as np
import pytest
import tifffile
import zarr

from archivetool.errors import UnreadableError
from archivetool.sources.cubes import is_cube, open_cube
from tests.layers.cube_factories import read_cube, write_envi_cube

CUBE = np.random.default_rng(0).integers(1, 1000, (6, 40, 50)).astype(np.uint16)


def assert_intact(path, expected=CUBE):
    assert np.array_equal(read_cube(open_cube(path)), expected, equal_nan=True)


def assert_rejected(path, message):
    with pytest.raises(UnreadableError, match=message):
        read_cube(open_cube(path))


def shorten_segment(path, fraction):
    with tifffile.TiffFile(path, mode="r+b") as file:
        page = file.pages[len(file.pages) // 2].aspage()
        byte_counts = list(page.databytecounts)
        byte_counts[1] = int(byte_counts[1] * fraction)
        page.tags["TileByteCounts" if page.is_tiled else "StripByteCounts"].overwrite(byte_counts)


@pytest.mark.parametrize("fraction", [0, 0.5])
@pytest.mark.parametrize("compression", [None, "lzw", "packbits", "zlib"])
@pytest.mark.parametrize(
    "segments", [{"rowsperstrip": 8}, {"tile": (16, 16)}], ids=["strip", "tile"]
)
@pytest.mark.parametrize("layout", ["contig", "separate", "pages", "directory"])
def test_short_tiff_segment_is_rejected(tmp_path, layout, segments, compression, fraction):
    settings = {"photometric": "minisblack", "compression": compression, **segments}
    cube, path, damaged_path = CUBE.astype(np.int16), tmp_path / "3.tif", tmp_path / "3.tif"
    if layout == "directory":
        path = tmp_path
        for index, band in enumerate(cube):
            tifffile.imwrite(path / f"{index}.tif", band, **settings)
    else:
        data = np.moveaxis(cube, 0, 2) if layout == "contig" else cube
        tifffile.imwrite(path, data, planarconfig=None if layout == "pages" else layout, **settings)
    assert_intact(path)
    shorten_segment(damaged_path, fraction)
    assert_rejected(path, r"band 3\.tif: .*backup" if layout == "directory" else "backup")


@pytest.mark.parametrize("settings", [{"imagej": True, "metadata": {"axes": "CYX"}}, {}])
def test_truncated_stack_with_one_ifd_is_rejected(tmp_path, settings):
    tifffile.imwrite(path := tmp_path / "x.tif", CUBE, truncate=True, **settings)
    assert_intact(path)
    path.write_bytes(path.read_bytes()[:-5000])
    assert is_cube(path) == bool(settings)
    assert_rejected(path, r"has \d+ bytes, but its 6 bands need \d+")


@pytest.mark.parametrize("settings", [{"imagej": True}, {"ome": True}, {"compression": "zlib"}])
def test_stack_with_fewer_pages_than_declared_is_rejected(tmp_path, settings):
    tifffile.imwrite(path := tmp_path / "x.tif", CUBE, metadata={"axes": "CYX"}, **settings)
    with tifffile.TiffFile(path) as file:
        page = file.pages[3].aspage()
        link_offset = page.offset + 2 + 12 * len(page.tags)
    with path.open("r+b") as file:
        file.seek(link_offset)
        file.write(bytes(4))
    assert_rejected(path, "4 of the 6 bands")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("chunks", [(1, 40, 50), (6, 10, 10)])
@pytest.mark.parametrize("lost_fraction", [0.1, 0.5, 0.9])
def test_partly_copied_zarr_is_rejected(tmp_path, version, chunks, lost_fraction):
    zarr.create_array(path := tmp_path / "x.zarr", data=CUBE, chunks=chunks, zarr_format=version)
    assert_intact(path)
    files = sorted(file for file in path.rglob("[0-9]*") if file.is_file())
    for file in files[int(len(files) * (1 - lost_fraction)) :]:
        file.unlink()
    assert is_cube(path)
    assert_rejected(path, "chunks are missing")


@pytest.mark.parametrize("no_data", [None, 7])
def test_unwritten_hdf5_chunks_are_rejected_unless_they_are_no_data(tmp_path, no_data):
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        array = file.create_dataset("x", CUBE.shape, "u2", chunks=(6, 10, 50), fillvalue=no_data)
        array[:, :20] = CUBE[:, :20] + 7
        array.attrs.update({"_FillValue": no_data} if no_data else {})
    if no_data:
        assert_intact(path, np.where(np.arange(40)[:, None] < 20, CUBE + 7, np.nan))
    else:
        assert_rejected(path, "2 of the 4 HDF5 chunks")


def test_virtual_hdf5_without_its_source_is_rejected(tmp_path):
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["x"] = CUBE
    layout = h5py.VirtualLayout(CUBE.shape, CUBE.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "x", CUBE.shape)
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert_intact(path)
    (tmp_path / "part.h5").unlink()
    assert_rejected(path, r"part\.h5, a source .* is missing")


def test_compressed_envi_with_a_flipped_bit_is_rejected(tmp_path):
    header = write_envi_cube(tmp_path / "x.hdr", CUBE, "file compression = 1")
    data_path = header.with_suffix(".raw")
    data = bytearray(gzip.compress(data_path.read_bytes(), compresslevel=0))
    data[1000] ^= 1
    data_path.write_bytes(data)
    assert_rejected(header, "CRC")
