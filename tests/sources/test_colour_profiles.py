"""An embedded ICC profile is applied once, and equally in every format."""

import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from archivetool.sources.images import open_image
from archivetool.sources.images.colour_profiles import apply_icc_profile
from tests.sources.test_images import GREY, RGB, RGB_16_BIT, compute_mean_error, pack_box
from tests.sources.writers import decode_srgb, write_heic

SRGB = imagecodecs.cms_profile("srgb")


def convert_from_srgb(pixels, profile):
    flags = imagecodecs.CMS.FLAGS.NOOPTIMIZE
    return imagecodecs.cms_transform(pixels, SRGB, profile, flags=flags)


def write_with_profile(path, kind, samples, profile):
    if kind == "TIFF":
        tifffile.imwrite(path, samples, iccprofile=profile)
    elif kind == "HEIC":
        write_heic(path, samples, icc_profile=profile)
    elif kind == "JP2":
        data = imagecodecs.jpeg2k_encode(samples)
        header, colour = data.index(b"jp2h") - 4, data.index(b"colr") - 4
        header_end, colour_end = (
            i + struct.unpack_from(">I", data, i)[0] for i in (header, colour)
        )
        boxes = data[header + 8 : colour] + pack_box(b"colr", b"\x02\0\0" + profile)
        boxes += data[colour_end:header_end]
        path.write_bytes(data[:header] + pack_box(b"jp2h", boxes) + data[header_end:])
    else:
        Image.fromarray(samples).save(path, kind, icc_profile=profile, quality=99, lossless=True)
    return path


@pytest.mark.parametrize("kind", ["TIFF", "JPEG", "PNG", "WEBP", "JP2", "HEIC"])
@pytest.mark.parametrize("profile_name", ["adobergb", "displayp3", "linearrgb"])
def test_every_format_gives_the_srgb_pixels(tmp_path, kind, profile_name):
    profile = imagecodecs.cms_profile(profile_name)
    samples = convert_from_srgb(RGB, profile)
    assert compute_mean_error(samples, RGB) > 4
    path = write_with_profile(tmp_path / "x", kind, samples, profile)
    assert compute_mean_error(open_image(path).read(), RGB) < (3 if kind in "HEIC JPEG" else 1)
    assert compute_mean_error(open_image(path, colour_managed=False).read(), samples) < 3


@pytest.mark.parametrize("kind", ["TIFF", "JP2"])
def test_sixteen_bit_samples_keep_their_precision(tmp_path, kind):
    profile = imagecodecs.cms_profile("gray", gamma=1.0)
    path = write_with_profile(tmp_path / "grey", kind, decode_srgb(GREY), profile)
    assert compute_mean_error(open_image(path).read(grey=True), GREY * np.uint16(257)) < 20
    profile = imagecodecs.cms_profile("rec2020")
    path = write_with_profile(
        tmp_path / "rgb", kind, convert_from_srgb(RGB_16_BIT, profile), profile
    )
    assert compute_mean_error(open_image(path).read(), RGB) < 0.1


def test_colours_outside_srgb_are_clipped_as_little_cms_does():
    pixels = np.random.default_rng(0).integers(0, 256, (50, 50, 3), np.uint8)
    profile = imagecodecs.cms_profile("rec2020")
    expected = imagecodecs.cms_transform(
        pixels, profile, SRGB, flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE
    )
    assert np.abs(apply_icc_profile(pixels, profile).astype(int) - expected).max() <= 1


@pytest.mark.parametrize(
    "profile", [SRGB, SRGB[:200], b"not a profile", imagecodecs.cms_profile("gray", gamma=1.0)]
)
def test_srgb_damaged_and_mismatched_profiles_leave_the_pixels_unchanged(tmp_path, profile):
    path = write_with_profile(tmp_path / "x", "TIFF", RGB, profile)
    assert np.array_equal(open_image(path).read(), RGB)
