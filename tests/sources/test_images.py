import csv
import struct

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from archivetool.errors import TooLargeError, UnreadableError
from archivetool.imaging.resample import reduce_by
from archivetool.interfaces import Region
from archivetool.sources.images import (
    count_pages,
    open_image,
    opened_image,
    pillow_formats,
    streaming,
)

RNG = np.random.default_rng(0)
RGB = cv2.resize(
    RNG.integers(20, 236, (7, 9, 3), np.uint8), (203, 149), None, 0, 0, cv2.INTER_LINEAR
)
RGB[:20, :20] = 255
GREY = cv2.cvtColor(RGB, cv2.COLOR_RGB2GRAY)
ZEROS = np.zeros_like(GREY)
RGB_16_BIT = RGB.astype(np.uint16) * 257


def compute_mean_error(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual.astype(float) - expected).mean()


def create_tiff_writer(samples, **keywords):
    return lambda path: tifffile.imwrite(path, samples, **keywords)


def create_pillow_writer(pillow_image, kind, **keywords):
    return lambda path: pillow_image.save(path, kind, **keywords)


def create_codec_writer(encode, samples):
    return lambda path: path.write_bytes(encode(samples))


def encode_lab():
    values = cv2.cvtColor(RGB / np.float32(255), cv2.COLOR_RGB2Lab) * (2.55, 1, 1)
    return np.rint(values).astype(int).astype(np.uint8)


OPAQUE = np.dstack([RGB, np.full_like(GREY, 255)])
TRANSPARENT_CORNER = OPAQUE.copy()
TRANSPARENT_CORNER[:20, :20] = 0
COLOUR_WRITERS = {
    "16-bit": create_tiff_writer(RGB_16_BIT, photometric="rgb"),
    "big-endian": create_tiff_writer(RGB_16_BIT, photometric="rgb", byteorder=">"),
    "float": create_tiff_writer(RGB / np.float32(255), photometric="rgb"),
    "float to 255": create_tiff_writer(RGB.astype(np.float32), photometric="rgb"),
    "planar": create_tiff_writer(
        np.moveaxis(RGB, 2, 0), photometric="rgb", planarconfig="separate"
    ),
    "alpha": create_tiff_writer(TRANSPARENT_CORNER, photometric="rgb", extrasamples=["unassalpha"]),
    "premultiplied": create_tiff_writer(
        TRANSPARENT_CORNER, photometric="rgb", extrasamples=["assocalpha"]
    ),
    "lab": create_tiff_writer(encode_lab(), photometric="cielab"),
    "one strip": create_tiff_writer(RGB, compression="lzw", rowsperstrip=149),
    "jpeg tiles": create_tiff_writer(
        RGB, compression="jpeg", tile=(64, 64), compressionargs={"level": 98}
    ),
    "cmyk": create_pillow_writer(Image.fromarray(RGB).convert("CMYK"), "TIFF"),
    "cmyk jpeg": create_pillow_writer(Image.fromarray(RGB).convert("CMYK"), "JPEG", quality=98),
    "ycbcr": create_pillow_writer(Image.fromarray(RGB).convert("YCbCr"), "TIFF"),
    "webp": create_pillow_writer(Image.fromarray(TRANSPARENT_CORNER), "WEBP", lossless=True),
    "png with alpha": create_pillow_writer(Image.fromarray(TRANSPARENT_CORNER), "PNG"),
    "bmp": create_pillow_writer(Image.fromarray(RGB), "BMP"),
    "extra samples 0, 0": create_tiff_writer(
        np.dstack([RGB, ZEROS, ZEROS]), photometric="rgb", extrasamples=[0, 0]
    ),
    "extra samples 0, 2": create_tiff_writer(
        np.dstack([TRANSPARENT_CORNER[..., :3], ZEROS, TRANSPARENT_CORNER[..., 3]]),
        photometric="rgb",
        extrasamples=[0, 2],
    ),
    "extra samples 2, 0": create_tiff_writer(
        np.dstack([TRANSPARENT_CORNER, ZEROS]), photometric="rgb", extrasamples=[2, 0]
    ),
    "cmyk with a saved channel": create_tiff_writer(
        np.dstack([255 - RGB, ZEROS, ZEROS]), photometric="separated", extrasamples=[0]
    ),
    "signed": create_tiff_writer((RGB_16_BIT - 32768).view(np.int16), photometric="rgb"),
    "signed jpeg 2000": create_codec_writer(imagecodecs.jpeg2k_encode, (RGB - 128).view(np.int8)),
    "jpeg 2000 with alpha": create_pillow_writer(Image.fromarray(TRANSPARENT_CORNER), "JPEG2000"),
    "jpeg 2000 with an unmarked channel": create_pillow_writer(
        Image.fromarray(np.dstack([RGB, ZEROS])), "JPEG2000", no_jp2=True
    ),
    "cmyk jpeg 2000": create_pillow_writer(Image.fromarray(RGB).convert("CMYK"), "JPEG2000"),
    "zarr with a fourth channel": lambda path: write_ome_zarr(path, np.dstack([RGB, ZEROS + 9])),
    "16-bit png": create_codec_writer(imagecodecs.png_encode, RGB_16_BIT),
    "16-bit jpeg 2000": create_codec_writer(imagecodecs.jpeg2k_encode, RGB_16_BIT),
}
GREY_WRITERS = {
    "extra samples 0, 0": create_tiff_writer(
        np.dstack([GREY, ZEROS, ZEROS]), photometric="minisblack", extrasamples=[0, 0]
    ),
    "zarr with a second channel": lambda path: write_ome_zarr(path, np.dstack([GREY, ZEROS + 9])),
    "16-bit signed jpeg 2000": create_codec_writer(
        imagecodecs.jpeg2k_encode, (GREY * np.uint16(257) - 32768).view(np.int16)
    ),
    "16-bit": create_tiff_writer(GREY.astype(np.uint16) * 257),
    "min-is-white": create_tiff_writer(255 - GREY, photometric="miniswhite"),
    "palette": create_pillow_writer(Image.fromarray(GREY).convert("P"), "TIFF"),
    "palette png": create_pillow_writer(Image.fromarray(GREY).convert("P"), "PNG"),
    "16-bit jpeg 2000": create_codec_writer(
        imagecodecs.jpeg2k_encode, GREY.astype(np.uint16) * 257
    ),
}


def write_twelve_bits(path):
    values = np.rint(GREY * (4095 / 255)).astype(">u2")
    bits = np.unpackbits(values.view(np.uint8), axis=1).reshape(149, 203, 16)[..., 4:]
    packed = np.packbits(bits.reshape(149, -1), axis=1)
    tifffile.imwrite(path, packed)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["BitsPerSample"].overwrite(12)
        file.pages[0].tags["ImageWidth"].overwrite(203)


GREY_WRITERS["12-bit"] = write_twelve_bits


@pytest.mark.parametrize("kind", COLOUR_WRITERS)
def test_every_colour_encoding_gives_the_same_pixels(tmp_path, kind):
    COLOUR_WRITERS[kind](path := tmp_path / "master")
    assert compute_mean_error(open_image(path).read(), RGB) < 1.5


@pytest.mark.parametrize("kind", GREY_WRITERS)
def test_every_grey_encoding_gives_the_same_pixels_and_keeps_its_depth(tmp_path, kind):
    GREY_WRITERS[kind](path := tmp_path / "master")
    assert compute_mean_error(open_image(path).read()[..., 1], GREY) < 0.6
    assert open_image(path).read(grey=True).itemsize == (2 if "-bit" in kind else 1)


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_at_every_reduction(tmp_path, kind, orientation):
    pillow_image = Image.fromarray(RGB)
    pillow_image.getexif()[274] = orientation
    pillow_image.save(
        path := tmp_path / "master",
        kind,
        exif=pillow_image.getexif(),
        quality=98 if kind != "TIFF" else None,
    )
    upright = np.asarray(ImageOps.exif_transpose(pillow_image))
    image = open_image(path)
    assert (image.height, image.width, image.orientation) == (*upright.shape[:2], orientation)
    assert compute_mean_error(image.read(reduction=4), reduce_by(upright, 4)) < 2.5
    assert compute_mean_error(image.read(), upright) < 2


@pytest.mark.parametrize(
    ("write", "dpi"),
    [
        (create_pillow_writer(Image.fromarray(RGB), "TIFF"), None),
        (create_pillow_writer(Image.fromarray(RGB), "JPEG", exif=Image.Exif().tobytes()), None),
        (create_pillow_writer(Image.fromarray(RGB), "JPEG", dpi=(400, 400)), 400),
        (create_pillow_writer(Image.fromarray(RGB), "JPEG", dpi=(200, 400)), 400),
        (create_tiff_writer(RGB, resolution=(100, 100), resolutionunit="CENTIMETER"), 254),
        (create_tiff_writer(RGB, resolution=(300, 300), resolutionunit="NONE"), None),
    ],
)
def test_the_resolution_is_what_the_file_says_and_no_more(tmp_path, write, dpi):
    write(path := tmp_path / "master")
    assert open_image(path).resolution_metadata.tag_dpi == (dpi and pytest.approx(dpi))


@pytest.mark.parametrize("layout", ["subifds", "marked", "unmarked"])
def test_pyramid_levels_are_not_pages_and_the_right_one_is_read(tmp_path, layout):
    with tifffile.TiffWriter(path := tmp_path / "pyramid.tif") as file:
        file.write(RGB, tile=(32, 32), subifds=2 if layout == "subifds" else None)
        for factor in (2, 4):  # each level has its own shade, which shows the one that was read
            level = np.full_like(reduce_by(RGB, factor), factor)
            file.write(level, tile=(32, 32), subfiletype=int(layout != "unmarked"))
    assert count_pages(path) == 1
    assert [open_image(path).read(reduction=r).mean() for r in (2, 4, 8)] == [2, 4, 4]
    assert compute_mean_error(open_image(path).read(), RGB) == 0


def test_pages_are_counted_without_thumbnails(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "pages.tif") as file:
        file.write(RGB[::8, ::8], subfiletype=1)
        file.write(RGB)
        file.write(GREY[:100, :70])
    assert count_pages(path) == 2
    assert [open_image(path, page).width for page in (1, 2)] == [203, 70]


@pytest.mark.parametrize("levels", [1, 5])
@pytest.mark.parametrize("reduction", [2, 4, 8])
def test_jpeg_2000_of_odd_size_is_reduced_in_place(tmp_path, levels, reduction):
    Image.fromarray(RGB[:145, :201]).save(path := tmp_path / "odd.jp2", num_resolutions=levels + 1)
    expected = reduce_by(RGB[:145, :201], reduction)
    actual = open_image(path).read(reduction=reduction)
    assert compute_mean_error(actual, expected) < 0.35 * compute_mean_error(
        expected[:, 1:], expected[:, :-1]
    )


def test_a_camera_preview_is_never_read_as_the_image(tmp_path):
    small = Image.fromarray(RGB[::4, ::4])
    Image.fromarray(RGB).save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[small])
    assert open_image(tmp_path / "a.jpg").read().shape == RGB.shape
    with tifffile.TiffWriter(tmp_path / "raw.tif") as file:
        file.write(RGB[::4, ::4], subfiletype=1, subifds=1)
        file.write(RGB_16_BIT[..., 0], photometric="cfa")
    assert open_image(tmp_path / "raw.tif").read().shape == RGB.shape


@pytest.mark.parametrize("kind", ["TIFF", "JPEG", "PNG", "JPEG2000", "WEBP", "BMP"])
def test_truncated_pixels_are_an_error(tmp_path, kind):
    Image.fromarray(RGB).save(path := tmp_path / "cut", kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UnreadableError):
        open_image(path).read()


def test_a_small_file_that_claims_to_be_vast_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "vast.tif", GREY, tile=(32, 32))
    with tifffile.TiffFile(path, mode="r+") as file:
        for name in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[name].overwrite(70_000)
    with pytest.raises(TooLargeError, match="70000 x 70000"):
        open_image(path)
    Image.fromarray(GREY).save(path := tmp_path / "vast.jpg")
    path.write_bytes(path.read_bytes().replace(struct.pack(">HH", 149, 203), b"\xea\x60" * 2, 1))
    with pytest.raises(TooLargeError, match="tiled TIFF"):
        open_image(path)


def write_ome_zarr(path, pixels=RGB, channel_axis="c", unit="micrometer", pixel_size=100):
    group = zarr.create_group(path)
    datasets = []
    for level in range(2):
        planes = np.moveaxis(reduce_by(pixels, 2**level), 2, 0)
        group.create_array(str(level), data=planes, chunks=(1, 40, 40))
        scale = {"type": "scale", "scale": [1, pixel_size * 2**level, pixel_size * 2**level]}
        datasets.append({"path": str(level), "coordinateTransformations": [scale]})
    axes = [{"name": channel_axis}, *({"name": name, "unit": unit} for name in "yx")]
    group.attrs["ome"] = {"multiscales": [{"axes": axes, "datasets": datasets}]}


def test_bioformats2raw_series_are_pages_with_their_scale(tmp_path):
    zarr.create_group(path := tmp_path / "x.zarr").attrs["ome"] = {"bioformats2raw.layout": 3}
    write_ome_zarr(path / "0", channel_axis="channel", unit="inch", pixel_size=1 / 300)
    write_ome_zarr(path / "1", RGB[:50])
    assert count_pages(path) == 2 and open_image(path, 2).height == 50
    assert compute_mean_error((image := open_image(path)).read(), RGB) == 0
    assert image.resolution_metadata.tag_dpi == pytest.approx(300)


def test_a_tiled_page_of_half_the_size_is_not_a_pyramid_level(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "pages.tif") as file:
        file.write(RGB, tile=(32, 32), subfiletype=2)
        file.write(255 - reduce_by(RGB, 2), tile=(32, 32), subfiletype=2)
    assert count_pages(path) == 2
    assert compute_mean_error(open_image(path).read(reduction=2), reduce_by(RGB, 2)) == 0


def write_jp2(path, boxes):
    """Write `RGB` with the payloads in `boxes` added to the header."""
    data = imagecodecs.jpeg2k_encode(RGB)
    start = data.index(b"jp2h") - 4
    end = start + int.from_bytes(data[start : start + 4])
    header = data[start + 8 : end] + b"".join(pack_box(*item) for item in boxes.items())
    path.write_bytes(data[:start] + pack_box(b"jp2h", header) + data[end:])


def pack_box(box_type, payload):
    return struct.pack(">I4s", len(payload) + 8, box_type) + payload


@pytest.mark.parametrize(
    ("boxes", "dpi"),
    [
        ({b"resd": (30000, 254, 2)}, 300),
        ({b"resc": (59055, 1, -1)}, 150),
        ({b"resc": (7200, 254, 2), b"resd": (40000, 254, 2)}, 400),
        ({b"resc": (60000, 254, 2), b"resd": (15000, 254, 2)}, 600),
        ({b"resc": (1, 0, 2)}, None),
    ],
)
def test_jp2_resolution_boxes(tmp_path, boxes, dpi):
    resolution = b"".join(
        pack_box(box_type, struct.pack(">4H2b", *fraction * 2, exponent, exponent))
        for box_type, (*fraction, exponent) in boxes.items()
    )
    write_jp2(path := tmp_path / "x.jp2", {b"res ": resolution})
    assert open_image(path).resolution_metadata.tag_dpi == (dpi and pytest.approx(dpi, abs=0.01))


@pytest.mark.parametrize(("jfif", "exif", "dpi"), [(72, 150, 150), (300, 72, 300), (72, 72, 72)])
def test_a_placeholder_resolution_yields_to_a_real_one(tmp_path, jfif, exif, dpi):
    tags = Image.Exif()
    tags.update({282: exif, 283: exif, 296: 2, 0x8769: {0xA405: 26, 0x829D: 1.8}})
    Image.fromarray(RGB).save(path := tmp_path / "x.jpg", dpi=(jfif, jfif), exif=tags)
    metadata = open_image(path).resolution_metadata
    assert (metadata.tag_dpi, metadata.focal_length_35mm) == (dpi, 26)
    assert metadata.has_exposure_data


@pytest.mark.parametrize("kind", ["TIFF", "JPEG", "PNG"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_non_square_pixels_are_resampled_to_the_finer_axis(tmp_path, kind, orientation):
    squashed = Image.fromarray(cv2.resize(RGB, (203, 72), interpolation=cv2.INTER_AREA))
    squashed.getexif()[274] = orientation
    squashed.save(path := tmp_path / "fax", kind, dpi=(204, 98), exif=squashed.getexif())
    expected = np.rot90(cv2.resize(RGB, (203, 150)), 0 if orientation == 1 else -1).copy()
    image = open_image(path)
    assert image.resolution_metadata.tag_dpi == pytest.approx(204, abs=0.05)
    assert image.resolution_metadata.stored_size == (203, 72)[:: 1 if orientation == 1 else -1]
    assert compute_mean_error(image.read(), expected) < 4
    assert compute_mean_error(image.read(reduction=4), reduce_by(expected, 4)) < 4


def write_pyramid(path):
    with tifffile.TiffWriter(path) as file:
        file.write(RGB_16_BIT // 64, tile=(32, 32), extratags=[(274, "H", 1, 7)])
        file.write(RGB_16_BIT[:-1:4, :-3:4] // 16, tile=(32, 32), subfiletype=1)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("kind", ["JPEG", "JPEG2000", "PNG", "pyramid"])
def test_pixels_do_not_depend_on_earlier_reads(tmp_path, monkeypatch, kind, is_streamed):
    monkeypatch.setattr(pillow_formats, "JPEG_REDUCTIONS", {np.inf: (1, 4)})
    if is_streamed:
        monkeypatch.setattr(opened_image, "MAX_IN_MEMORY_PIXELS", 100)
        monkeypatch.setattr(opened_image, "STREAMED_OVERVIEW_PIXELS", 8000)
    path = tmp_path / "master"
    write_pyramid(path) if kind == "pyramid" else Image.fromarray(RGB).save(path, kind)
    regions = st.none() | st.builds(Region, *[st.integers(0, 140)] * 2, *[st.integers(1, 90)] * 2)
    reads = st.tuples(regions, st.sampled_from([1, 2, 4, 8, 16]), st.booleans())

    @settings(max_examples=15)
    @given(st.lists(reads, min_size=2, max_size=5))
    def check_sequence(sequence):
        image = open_image(path)
        for region, reduction, grey in sequence:
            expected = open_image(path).read(region, reduction, grey=grey)
            assert np.array_equal(image.read(region, reduction, grey=grey), expected)

    check_sequence()


def test_running_out_of_memory_is_not_damage(tmp_path, monkeypatch):
    def fail_allocation(*_, **__):
        raise ValueError("Insufficient memory (case 4)")

    monkeypatch.setattr("simplejpeg.decode_jpeg", fail_allocation)
    Image.fromarray(RGB).save(path := tmp_path / "x.jpg")
    with pytest.raises(MemoryError):
        open_image(path).read()


STREAMED_WRITERS = {
    "tiled": create_tiff_writer(RGB, tile=(32, 48), compression="zlib", bigtiff=True),
    "striped": create_tiff_writer(RGB_16_BIT, photometric="rgb", rowsperstrip=7, compression="lzw"),
    "uncompressed": create_tiff_writer(RGB_16_BIT, photometric="rgb", byteorder=">"),
    "planar": create_tiff_writer(
        np.moveaxis(RGB, 2, 0), planarconfig="separate", photometric="rgb", tile=(32, 32)
    ),
    "turned": create_tiff_writer(np.rot90(RGB), tile=(32, 32), extratags=[(274, "H", 1, 6)]),
    "zarr": lambda path: zarr.create_array(path, data=RGB, chunks=(50, 60, 3)),
    "ome-zarr": write_ome_zarr,
}


@pytest.mark.parametrize("kind", STREAMED_WRITERS)
def test_streaming_gives_the_pixels_of_decoding_whole(tmp_path, monkeypatch, kind):
    STREAMED_WRITERS[kind](path := tmp_path / "large")
    monkeypatch.setattr(opened_image, "MAX_IN_MEMORY_PIXELS", 100)
    monkeypatch.setattr(streaming, "BLOCK_PIXELS", 3000)
    image = open_image(path)
    assert compute_mean_error(image.read(reduction=4), reduce_by(RGB, 4)) < 1
    assert image.resolution_metadata.tag_dpi == (pytest.approx(254) if kind == "ome-zarr" else None)

    @given(st.integers(0, 190), st.integers(0, 140), st.integers(1, 90))
    def check_window(x, y, side):
        assert (
            compute_mean_error(
                image.read(Region(x, y, side, side)), RGB[y : y + side, x : x + side]
            )
            == 0
        )

    check_window()


def test_real_files_have_their_listed_sizes(reference_data):
    with (reference_data / "formats/images.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    for row in rows:
        path = reference_data / "formats/images" / row["file"]
        if "header only" in row["kind"]:
            with pytest.raises(UnreadableError):
                open_image(path).read(reduction=2)
            continue
        image = open_image(path)
        actual = (
            image.width,
            image.height,
            count_pages(path),
            image.orientation,
        )
        assert actual == tuple(int(row[k]) for k in ("width", "height", "pages", "orientation")), (
            row
        )
        assert image.read(reduction=4).shape == (-(-image.height // 4), -(-image.width // 4), 3)
        if row["dpi"] != "disputed":
            dpi = None if row["dpi"] == "none" else pytest.approx(float(row["dpi"]), abs=0.05)
            assert image.resolution_metadata.tag_dpi == dpi, row
