"""A master that lost data fails by name, and its intact original is decoded."""

import io
import json
import struct
from contextlib import closing

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from archivetool.errors import UnreadableError
from archivetool.sources.images import open_image, opened_image
from archivetool.sources.images.jpeg_stream import EOI, decode_jpeg
from tests.sheets import simulate_sheet

RGB = cv2.resize(np.random.default_rng(0).integers(20, 236, (20, 26, 3), np.uint8), (203, 149))
SOS, SOT = b"\xff\xda", b"\xff\x90\x00\x0a"


def read_pixels(path, reduction=1):
    with closing(open_image(path)) as image:
        return image.read(reduction=reduction)


def encode(image_format, pixels=RGB, mode=None, **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(buffer, image_format, **options)
    return buffer.getvalue()


def scale_byte_count(path, factor, index=-1):
    """Multiply the byte count of the strip or tile at `index` by `factor`."""
    with tifffile.TiffFile(path, mode="r+") as file:
        page = file.pages.first
        byte_counts = list(page.databytecounts)
        byte_counts[index] = int(byte_counts[index] * factor)
        page.tags["TileByteCounts" if page.is_tiled else "StripByteCounts"].overwrite(byte_counts)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("factor", [0, 0.4])
@pytest.mark.parametrize(
    "layout", [{"rowsperstrip": 32}, {"rowsperstrip": 149}, {"tile": (64, 64)}]
)
@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd", "jpeg"])
def test_short_tiff_segment_fails(tmp_path, monkeypatch, compression, layout, factor, is_streamed):
    if is_streamed:
        monkeypatch.setattr(opened_image, "MAX_IN_MEMORY_PIXELS", 100)
    for name in ("intact.tif", "short.tif"):
        tifffile.imwrite(tmp_path / name, RGB, compression=compression, **layout)
    assert np.abs(read_pixels(tmp_path / "intact.tif").astype(int) - RGB).mean() < 8
    scale_byte_count(tmp_path / "short.tif", factor, index=0)
    with pytest.raises(UnreadableError):
        read_pixels(tmp_path / "short.tif")


@pytest.mark.parametrize("compression", ["group4", "group3", "tiff_ccitt", "raw"])
def test_short_bilevel_strip_fails(tmp_path, compression):
    bilevel = RGB[..., 0] > 128
    (path := tmp_path / "fax.tif").write_bytes(encode("TIFF", bilevel, compression=compression))
    assert np.array_equal(read_pixels(path)[..., 0] > 0, bilevel)
    scale_byte_count(path, 0.6)
    with pytest.raises(UnreadableError):
        read_pixels(path)


@pytest.mark.parametrize(
    "name", ["ycbcr-cat.tif", "tiff_strip_cmyk_jpeg.tif", "g4-fillorder-test.tif"]
)
def test_short_strip_in_real_tiff_fails(reference_data, tmp_path, name):
    (path := tmp_path / name).write_bytes((reference_data / "formats/images" / name).read_bytes())
    read_pixels(path)
    scale_byte_count(path, 0.5)
    with pytest.raises(UnreadableError):
        read_pixels(path)


JPEG_OPTIONS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"mode": "CMYK"}]
JPEG_DAMAGE = {
    "cut, with EOI": lambda data: data[: len(data) * 4 // 10] + EOI,
    "hole": lambda data: data[:2000] + data[4000:],
    "zero-filled tail": lambda data: data[:3000].ljust(len(data) - 2, b"\0") + EOI,
    "last scan lost": lambda data: data[: data.rfind(SOS)] + EOI,
}
JPEG_QUIRKS = {
    "no EOI": lambda data: data[:-2],
    "trailer": lambda data: data + b"\xff\xda trailer",
    "zero padding": lambda data: data[:-2] + bytes(500) + EOI,
    "short padding": lambda data: data[:-2] + b"padding" * 2 + EOI,
    "stray header bytes": lambda data: data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    "JFIF version 3": lambda data: data.replace(b"JFIF\0\x01", b"JFIF\0\x03"),
}


@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("damage", JPEG_DAMAGE)
@pytest.mark.parametrize("reduction", [1, 8])
def test_jpeg_with_lost_data_fails(tmp_path, options, damage, reduction):
    (path := tmp_path / "x.jpg").write_bytes(JPEG_DAMAGE[damage](encode("JPEG", **options)))
    with pytest.raises(UnreadableError):
        read_pixels(path, reduction)


@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("quirk", JPEG_QUIRKS)
def test_jpeg_with_harmless_defect_is_decoded(tmp_path, options, quirk):
    (tmp_path / "intact.jpg").write_bytes(data := encode("JPEG", **options))
    (tmp_path / "quirk.jpg").write_bytes(JPEG_QUIRKS[quirk](data))
    assert np.array_equal(read_pixels(tmp_path / "quirk.jpg"), read_pixels(tmp_path / "intact.jpg"))


def test_baseline_jpeg_with_zeroed_scan_parameters_is_decoded():
    data = encode("JPEG")
    quirk = data.replace(b"\x11\x00\x3f\x00", b"\x11\x00\x00\x00", 1)
    assert quirk != data and np.array_equal(decode_jpeg(quirk), decode_jpeg(data))


def test_twelve_bit_jpeg_is_checked_too():
    data = imagecodecs.jpeg8_encode(RGB * np.uint16(16), bitspersample=12)
    assert decode_jpeg(data).shape == RGB.shape
    with pytest.raises(ValueError, match="premature end"):
        decode_jpeg(data[: len(data) // 2] + EOI)


@given(st.sampled_from(JPEG_OPTIONS), st.floats(0, 0.999))
def test_jpeg_cut_anywhere_fails(options, fraction):
    data = encode("JPEG", **options)
    with pytest.raises(ValueError):
        decode_jpeg(data[: int((len(data) - 3) * fraction)] + EOI)


@pytest.mark.parametrize("no_jp2", [False, True])
@pytest.mark.parametrize("damage", ["tile lost", "cut, with EOC", "cut, length unset"])
@pytest.mark.parametrize("reduction", [1, 4])
def test_jpeg_2000_with_lost_data_fails(tmp_path, no_jp2, damage, reduction):
    data = encode("JPEG2000", tile_size=(64, 64), no_jp2=no_jp2)
    (path := tmp_path / "intact.jp2").write_bytes(data)
    assert np.array_equal(read_pixels(path), RGB)
    last_tile = data.rfind(SOT)
    damaged = bytearray(data[: last_tile if damage == "tile lost" else -100] + EOI)
    if damage == "cut, length unset":  # zero means that the tile-part extends to EOC
        struct.pack_into(">I", damaged, last_tile + 6, 0)
    if not no_jp2:  # zero means that the box extends to the end of the file
        struct.pack_into(">I", damaged, data.find(b"jp2c") - 4, 0)
    (path := tmp_path / "damaged.jp2").write_bytes(damaged)
    with pytest.raises(UnreadableError):
        read_pixels(path, reduction)


@pytest.mark.parametrize("image_format", ["JPEG", "JPEG2000", "PNG"])
def test_preallocated_partial_copy_fails(tmp_path, image_format):
    data = encode(image_format)
    (path := tmp_path / "x").write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    with pytest.raises(UnreadableError):
        read_pixels(path)


def write_zarr(path, pixels, zarr_format=3, **options):
    """Write `pixels` channel first, and return the paths of the chunk files."""
    zarr.create_array(
        path, data=np.moveaxis(pixels, 2, 0), chunks=(1, 32, 32), zarr_format=zarr_format, **options
    )
    return sorted(file for file in path.rglob("[0-9]*") if file.is_file())


@pytest.mark.parametrize("options", [{}, {"zarr_format": 2}, {"shards": (1, 64, 64)}])
@pytest.mark.parametrize("damage", ["one chunk", "one channel", "most chunks", "short chunk"])
def test_partly_copied_zarr_fails(tmp_path, options, damage):
    files = write_zarr(path := tmp_path / "x.zarr", RGB, **options)
    assert np.array_equal(read_pixels(path), RGB)
    if damage == "short chunk":
        files[5].write_bytes(files[5].read_bytes()[:100])
    lost_count = {"one chunk": 1, "one channel": len(files) // 3, "most chunks": len(files) - 2}
    for file in files[: lost_count.get(damage, 0)]:
        file.unlink()
    with pytest.raises(UnreadableError):
        read_pixels(path)


def test_zarr_with_omitted_empty_chunks_is_decoded(tmp_path):
    pixels = RGB.copy()
    pixels[:, :40] = 0
    assert len(write_zarr(path := tmp_path / "x.zarr", pixels)) == 3 * 5 * 6
    assert np.array_equal(read_pixels(path), pixels)


def test_scan_names_damaged_masters_and_analyses_their_originals(cli, tmp_path):
    pixels = simulate_sheet().pixels
    (masters := tmp_path / "masters").mkdir()
    for state in ("intact", "damaged"):
        (masters / f"{state}.jpg").write_bytes(data := encode("JPEG", pixels, quality=95))
        tifffile.imwrite(masters / f"{state}.tif", pixels, compression="lzw", tile=(256, 256))
        zarr.create_array(masters / f"{state}.zarr", data=pixels, chunks=(128, 128))
    (masters / "damaged.jpg").write_bytes(JPEG_DAMAGE["cut, with EOI"](data))
    scale_byte_count(masters / "damaged.tif", 0.4, index=0)
    for file in (masters / "damaged.zarr/c").glob("*/[01]"):
        file.unlink()
    options = ["--out", tmp_path / "out", "--only", "chain-lines", "--workers", 1, "--json"]
    summary = json.loads(cli("scan", masters, *options, expect=3).stdout)
    suffixes = ("jpg", "tif", "zarr")
    failed_ids = sorted(failure["id"] for failure in summary["failures"])
    assert failed_ids == [f"masters/damaged.{suffix}" for suffix in suffixes]
    for suffix in suffixes:
        sidecar = json.loads((tmp_path / f"out/masters/intact.{suffix}.json").read_text())
        assert len(sidecar["chain_lines"]["lines"]) >= 4
