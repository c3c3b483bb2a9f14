"""PDF, camera RAW and HEIC give the pixels and the scale of the plain file."""

import random
from contextlib import suppress

import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageOps

from archivetool.errors import TooLargeError, UnreadableError
from archivetool.sources.images import count_pages, open_image
from tests.sources.test_images import GREY, RGB, compute_mean_error
from tests.sources.writers import (
    build_pdf_image,
    build_pdf_stream,
    build_scan_page,
    decode_srgb,
    write_dng,
    write_heic,
    write_pdf,
)

HIDDEN_TEXT, STAMP = "BT /F 9 Tf 3 Tr (ocr) Tj ET", "BT /F 20 Tf 5 5 Td (Library) Tj ET"


def apply_orientation(pixels, orientation):
    image = Image.fromarray(pixels)
    image.getexif()[274] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("codec", ["FlateDecode", "DCTDecode", "JPXDecode"])
def test_each_pdf_page_is_its_scan_at_its_own_resolution(tmp_path, codec):
    pages = [
        build_scan_page(RGB, 300, HIDDEN_TEXT, codec=codec),
        build_scan_page(GREY, 150, STAMP, codec=codec),
    ]
    path = write_pdf(tmp_path / "book.pdf", pages)
    assert count_pages(path) == 2
    for page, pixels, dpi in ((1, RGB, 300), (2, GREY, 150)):
        image = open_image(path, page)
        assert image.resolution_metadata.tag_dpi == pytest.approx(dpi)
        error = compute_mean_error(image.read(grey=pixels is GREY), pixels)
        assert error <= (1.5 if codec == "DCTDecode" else 0)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("matrix", ["203 0 0 149 0 0", "203 0 0 -149 0 149", "0 203 -149 0 149 0"])
def test_a_scan_is_oriented_as_the_page_shows_it(tmp_path, rotation, matrix):
    size = (149, 203) if matrix.startswith("0") else (203, 149)
    page = (size, f"{matrix} cm /I0 Do", [build_pdf_image(RGB)], f"/Rotate {rotation}")
    path = write_pdf(tmp_path / "page.pdf", [page])
    with pypdfium2.PdfDocument(path) as document:
        expected = document[0].render(rev_byteorder=True).to_numpy()[..., :3]
    assert compute_mean_error(open_image(path).read(), expected) < 1


def test_a_scan_inside_a_form_has_the_combined_scale(tmp_path):
    entries = "/Subtype /Form /BBox [0 0 9 9] /Matrix [2 0 0 2 0 0]"
    form = build_pdf_stream(entries, b"2.03 0 0 1.49 0 0 cm /I0 Do")
    page = ((48.72, 35.76), "12 0 0 12 0 0 cm /I1 Do", [build_pdf_image(RGB), form], "")
    image = open_image(write_pdf(tmp_path / "page.pdf", [page]))
    assert image.resolution_metadata.tag_dpi == pytest.approx(300)
    assert compute_mean_error(image.read(), RGB) == 0


@pytest.mark.parametrize("entries", ["", "/Decode [1 0]", "/ImageMask true"])
def test_bilevel_scans_keep_their_polarity(tmp_path, entries):
    is_white = GREY > 100
    page = build_scan_page(~is_white if "Decode" in entries else is_white, 200, entries=entries)
    image = open_image(write_pdf(tmp_path / "page.pdf", [page]))
    assert compute_mean_error(image.read(grey=True), is_white * 255) < 1
    assert image.resolution_metadata.tag_dpi == pytest.approx(200)


def test_a_composed_page_is_rendered_at_the_resolution_of_its_images(tmp_path):
    strips = [build_pdf_image(RGB[:100]), build_pdf_image(RGB[100:])]
    operators = "0.24 0 0 0.24 0 0 cm q 203 0 0 100 0 49 cm /I0 Do Q 203 0 0 49 0 0 cm /I1 Do"
    pages = [((48.72, 35.76), operators, strips, ""), ((72, 36), STAMP, [], "")]
    composed = open_image(path := write_pdf(tmp_path / "book.pdf", pages))
    assert composed.resolution_metadata.tag_dpi == pytest.approx(300)
    assert compute_mean_error(composed.read(), RGB) < 2
    text = open_image(path, 2).read(grey=True)
    assert text.shape == (150, 300) and text.min() < 50 and np.median(text) == 255


def test_a_page_that_crops_an_opening_is_its_half(tmp_path):
    page = (*build_scan_page(RGB, 72)[:3], "/CropBox [100 0 203 149]")
    image = open_image(write_pdf(tmp_path / "page.pdf", [page]))
    assert compute_mean_error(image.read(), RGB[:, 100:]) < 1


@pytest.mark.parametrize(("user_unit", "dpi"), [("1.0", pytest.approx(300)), ("10", None)])
def test_a_redefined_point_gives_no_resolution(tmp_path, user_unit, dpi):
    page = (*build_scan_page(RGB, 300)[:3], f"/UserUnit {user_unit}")
    assert open_image(write_pdf(tmp_path / "page.pdf", [page])).resolution_metadata.tag_dpi == dpi


def test_a_flate_stream_without_its_checksum_is_complete(tmp_path):
    page = build_scan_page(RGB, 300, edit_stream=lambda data: data[:-4])
    assert np.array_equal(open_image(write_pdf(tmp_path / "page.pdf", [page])).read(), RGB)


@pytest.mark.parametrize("codec", ["FlateDecode", "DCTDecode", "JPXDecode"])
def test_only_the_page_with_a_damaged_scan_fails(tmp_path, codec):
    damaged = build_scan_page(
        RGB, 300, codec=codec, edit_stream=lambda data: data[: len(data) // 2]
    )
    path = write_pdf(tmp_path / "book.pdf", [damaged, build_scan_page(RGB, 300, codec=codec)])
    with pytest.raises(UnreadableError):
        open_image(path, 1).read()
    assert open_image(path, 2).read().shape == RGB.shape


def test_locked_truncated_and_oversized_pdfs_fail_with_their_cause(tmp_path):
    encryption = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'1' * 64}> /U <{'2' * 64}> >>"
    pages = [build_scan_page(RGB, 300)]
    with pytest.raises(UnreadableError, match="locked with a password"):
        count_pages(write_pdf(tmp_path / "locked.pdf", pages, encryption))
    path = write_pdf(tmp_path / "cut.pdf", pages * 3)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(UnreadableError, match="truncated"):
        count_pages(path)
    with pytest.raises(TooLargeError):
        open_image(write_pdf(tmp_path / "vast.pdf", [((14400, 14400), STAMP, [], "")]))


@pytest.mark.parametrize("is_mosaic", [True, False])
@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_a_dng_is_developed_from_its_sensor_data(tmp_path, is_mosaic, orientation):
    path = write_dng(tmp_path / "x.dng", RGB, is_mosaic=is_mosaic, orientation=orientation)
    image, expected = open_image(path), apply_orientation(RGB, orientation)
    assert compute_mean_error(image.read(), expected) < 2
    assert (image.orientation, image.read(grey=True).dtype) == (orientation, np.uint16)
    assert image.resolution_metadata.tag_dpi is None and count_pages(path) == 1


def test_a_dng_is_linear_without_colour_management_whatever_its_name(tmp_path):
    image = open_image(write_dng(tmp_path / "x.tif", RGB), colour_managed=False)
    assert compute_mean_error(image.read(), decode_srgb(RGB) / 257) < 2


@pytest.mark.parametrize("orientation", [1, 6, 7])
def test_heic_is_upright_and_has_its_exif_resolution(tmp_path, orientation):
    image = open_image(write_heic(tmp_path / "x.heic", RGB, 400, orientation))
    assert compute_mean_error(image.read(), apply_orientation(RGB, orientation)) < 3
    assert (image.orientation, image.resolution_metadata.tag_dpi) == (orientation, 400)


WRITERS = {
    "x.dng": lambda path: write_dng(path, RGB),
    "x.heic": lambda path: write_heic(path, RGB),
    "x.pdf": lambda path: write_pdf(path, [build_scan_page(RGB, 300, codec="DCTDecode")]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_fails_and_a_corrupt_one_raises_only_unreadable_error(tmp_path, name):
    data, rng = WRITERS[name](tmp_path / name).read_bytes(), random.Random(0)
    for number in range(20):
        (path := tmp_path / f"{number}-{name}").write_bytes(data[: rng.randrange(len(data) - 9)])
        with pytest.raises(UnreadableError):
            open_image(path).read()
        damaged = bytearray(data)
        damaged[rng.randrange(600)] = rng.randrange(256)
        path.write_bytes(damaged)
        with suppress(UnreadableError):
            assert open_image(path).read().ndim == 3
