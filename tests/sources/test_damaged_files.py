"""Seeded damage to small files of every format."""

import gzip
import random
import re
from contextlib import closing, suppress

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

from archivetool.errors import TooLargeError, UnreadableError
from archivetool.sources.cubes import open_cube
from archivetool.sources.images import count_pages, open_image
from tests.layers.cube_factories import read_cube, write_envi_cube

RGB = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
CUBE = np.random.default_rng(0).integers(1, 900, (6, 10, 12), np.uint16)


def read_pixels(path):
    with closing(open_image(path)) as image:
        return image.read()


def read_samples(path):
    with closing(open_cube(path, path.parent)) as cube:
        return read_cube(cube)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("cube", data=CUBE, compression="gzip")


def write_pages(path, **keywords):
    tifffile.imwrite(path, CUBE, photometric="minisblack", **keywords)


FILES = {
    **dict.fromkeys(("x.jpg", "x.png", "x.webp", "x.jp2"), Image.fromarray(RGB).save),
    "strips.tif": lambda path: tifffile.imwrite(path, RGB, rowsperstrip=8),
    "tiles.tif": lambda path: tifffile.imwrite(path, RGB, tile=(16, 16), compression="lzw"),
    "cube-pages.tif": write_pages,
    "cube-samples.tif": lambda path: write_pages(path, planarconfig="separate", compression="zlib"),
    "cube.h5": write_hdf5,
}


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_is_whole_or_refused_and_a_damaged_one_never_crashes(tmp_path, name):
    FILES[name](path := tmp_path / name)
    read = read_samples if name.startswith("cube") else read_pixels
    data, expected, rng = path.read_bytes(), read(path), random.Random(1)
    for number in range(30):
        path, damaged = tmp_path / f"{number}-{name}", bytearray(data)
        path.write_bytes(data[: rng.randrange(len(data))])
        with suppress(UnreadableError):
            assert np.array_equal(read(path), expected)
        damaged[rng.randrange(rng.choice([200, len(data)]))] = rng.randrange(256)
        path.write_bytes(damaged)
        with suppress(UnreadableError):
            assert read(path).ndim == 3


def test_the_first_lost_page_of_a_cut_tiff_fails_by_name(tmp_path):
    write_pages(path := tmp_path / "x.tif", metadata=None, compression="zlib")
    with tifffile.TiffFile(path) as file:
        end = file.pages[3].offset
    path.write_bytes(path.read_bytes()[:end])
    assert count_pages(path) == 4
    with closing(open_image(path, 3)) as page:
        assert np.array_equal(page.read(grey=True), CUBE[2])
    with pytest.raises(UnreadableError, match="ends before this page"):
        open_image(path, 4)


@pytest.mark.parametrize(
    ("key", "value", "error"),
    [
        ("bands", 10**12, TooLargeError),
        ("samples", 10**8, UnreadableError),
        ("reflectance scale factor", "10,000", UnreadableError),
    ],
)
def test_an_impossible_header_is_refused_before_its_data_is_read(tmp_path, key, value, error):
    header = write_envi_cube(
        tmp_path / "x.hdr", CUBE, "file compression = 1\nreflectance scale factor = 9"
    )
    data = header.with_suffix(".raw")
    data.write_bytes(gzip.compress(data.read_bytes()))
    header.write_text(re.sub(f"{key} = .*", f"{key} = {value}", header.read_text()))
    with pytest.raises(error):
        open_cube(header)
